"""JSON and server-sent events, as they are on the wire."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

import msgspec

from ctxfold.history import Json

_BLANK_LINE = re.compile(rb"\n\r?\n|\r\r")
_LONGEST_BLANK_LINE = 3


def load_object(text: bytes) -> Json | None:
    """None for anything but a JSON object."""
    try:
        try:
            value = msgspec.json.decode(text)
        except msgspec.DecodeError:  # several times as fast, but it refuses the lone surrogates that JavaScript sends
            value = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def dump(value: Any) -> bytes:
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:
        return json.dumps(value, separators=(",", ":")).encode()


def as_object(value: Any) -> Json:
    """Replies come from many servers, which put null where others leave a field out."""
    return value if isinstance(value, dict) else {}


def objects_in(value: Any) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


class EventSplitter:
    """Cuts a stream into its events. Joined, they and `rest` are the stream again, byte for byte."""

    def __init__(self) -> None:
        self.rest = bytearray()

    def feed(self, chunk: bytes) -> Iterator[bytes]:
        searched = max(len(self.rest) - _LONGEST_BLANK_LINE, 0)
        self.rest += chunk
        while blank := _BLANK_LINE.search(self.rest, searched):
            event = bytes(self.rest[: blank.end()])
            del self.rest[: len(event)]
            searched = 0
            yield event


def data_of(event: bytes) -> bytes:
    return b"\n".join(line[5:].removeprefix(b" ") for line in event.splitlines() if line.startswith(b"data:"))


def as_event(data: Json) -> bytes:
    kind = data.get("type")
    name = f"event: {kind}\n".encode() if isinstance(kind, str) and kind.isprintable() else b""
    return b"%sdata: %s\n\n" % (name, dump(data))
