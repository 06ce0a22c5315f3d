"""Bedrock's streams: binary frames, each with two lengths, headers, a JSON payload and two checksums."""

from __future__ import annotations

import struct
import zlib
from base64 import b64encode
from collections.abc import Iterator

from ctxfold.formats.media import decoded
from ctxfold.formats.streams import EventStream, load_object
from ctxfold.history import Json
from ctxfold.text.json_codec import encode_json

CONTENT_TYPE = "application/vnd.amazon.eventstream"
_PRELUDE, _CHECKSUM = struct.Struct(">III"), 4
_STRING = 7
_VALUE_BYTES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}  # by a header's type. The others state their length.


class ConverseFrames(EventStream):
    """An event is its payload under its type, as the SDKs show it. An exception is one under "error"."""

    is_sse = False

    def read(self, chunk: bytes) -> Iterator[tuple[bytes, bytes]]:
        """What is damaged is not read, and reaches the client as it came."""
        self._held += chunk
        while len(self._held) >= _PRELUDE.size:
            length, header_length, checksum = _PRELUDE.unpack_from(self._held)
            if checksum != zlib.crc32(self._held[:8]) or not _PRELUDE.size < length <= len(self._held):
                return
            frame, start = self._taken(length), _PRELUDE.size + header_length
            headers, is_whole = _headers(frame[_PRELUDE.size : start]), frame == _with_checksum(frame[:-_CHECKSUM])
            yield frame, self._data(headers, frame[start:-_CHECKSUM]) if is_whole else b""

    def event(self, data: Json) -> bytes:
        ((kind, payload),) = self._enclosed(data).items()
        if kind == "error":
            return _frame({":exception-type": payload["type"], ":message-type": "exception"}, payload)
        return _frame({":event-type": kind, ":message-type": "event"}, payload)

    def _data(self, headers: dict[str, str], payload: bytes) -> bytes:
        content = load_object(payload) or {}
        if kind := headers.get(":event-type"):
            return self._event_data(kind, content)
        return encode_json({"error": {"type": headers.get(":exception-type"), **content}})

    def _event_data(self, kind: str, content: Json) -> bytes:
        return encode_json({kind: content})

    def _enclosed(self, data: Json) -> Json:
        return data


class ChunkFrames(ConverseFrames):
    """Those of InvokeModel: each holds one of the model's own events."""

    def _event_data(self, kind: str, content: Json) -> bytes:
        return decoded(str(content.get("bytes"))) if kind == "chunk" else b""

    def _enclosed(self, data: Json) -> Json:
        return data if data.keys() == {"error"} else {"chunk": {"bytes": b64encode(encode_json(data)).decode()}}


def _headers(data: bytes) -> dict[str, str]:
    """Those that are strings."""
    headers, at = {}, 0
    while at + (data[at] if at < len(data) else 0) + 1 < len(data):
        name, at = data[at + 1 : at + 1 + data[at]], at + 2 + data[at]
        size = _VALUE_BYTES.get(data[at - 1], 2 + int.from_bytes(data[at : at + 2]))
        if data[at - 1] == _STRING:
            headers[name.decode(errors="replace")] = data[at + 2 : at + size].decode(errors="replace")
        at += size
    return headers


def _frame(headers: dict[str, str], payload: Json) -> bytes:
    fields = (
        (name.encode(), value.encode()) for name, value in {**headers, ":content-type": "application/json"}.items()
    )
    head = b"".join(bytes([len(name), *name, _STRING]) + len(value).to_bytes(2) + value for name, value in fields)
    rest = head + encode_json(payload)
    prelude = _with_checksum(struct.pack(">II", _PRELUDE.size + len(rest) + _CHECKSUM, len(head)))
    return _with_checksum(prelude + rest)


def _with_checksum(data: bytes) -> bytes:
    return data + zlib.crc32(data).to_bytes(_CHECKSUM)
