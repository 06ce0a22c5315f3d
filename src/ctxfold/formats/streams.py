"""JSON and the two kinds of stream, as they are on the wire."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

from ctxfold.history import Json
from ctxfold.text.json_codec import encode_json, json_or

_BLANK_LINE = re.compile(rb"\n\r?\n|\r\r")
_LONGEST_BLANK_LINE = 3
_AROUND_MESSAGES = 3  # levels of a body, which do not count as their depth
_first_value = json.JSONDecoder().raw_decode


def load_object(text: str | bytes) -> Json | None:
    """None for anything but a JSON object."""
    return value if isinstance(value := json_or(text, frame=_AROUND_MESSAGES), dict) else None


def as_object(value: Any) -> Json:
    """Replies come from many servers, which put null where others leave a field out."""
    return value if isinstance(value, dict) else {}


def objects_in(value: Any) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def as_event(data: Json) -> bytes:
    kind = data.get("type")
    name = f"event: {kind}\n".encode() if isinstance(kind, str) and kind.isprintable() else b""
    return b"%sdata: %s\n\n" % (name, encode_json(data))


class EventStream:
    """Reads the streams of a request's rounds, and writes the one that the client gets: as server-sent events."""

    is_sse = True

    def start_round(self) -> None:
        self._held = bytearray()

    def read(self, chunk: bytes) -> Iterator[tuple[bytes, bytes]]:
        """Each event that the chunk completes, byte for byte, and its data."""
        searched = max(len(self._held) - _LONGEST_BLANK_LINE, 0)
        self._held += chunk
        while blank := _BLANK_LINE.search(self._held, searched):
            event, searched = self._taken(blank.end()), 0
            lines = (line[5:].removeprefix(b" ") for line in event.splitlines() if line.startswith(b"data:"))
            yield event, b"\n".join(lines)

    def event(self, data: Json) -> bytes:
        return as_event(data)

    def framed(self, event: bytes) -> bytes:
        """An event as it is to be written next."""
        return event

    def end(self, last: Json | None = None) -> bytes:
        """What ends the stream, after an event of our own if there is one."""
        return self.event(last) if last else bytes(self._held)

    def _taken(self, length: int) -> bytes:
        taken = bytes(self._held[:length])
        del self._held[:length]
        return taken


class ArrayStream(EventStream):
    """The same, as one JSON array, which is how Gemini streams unless it is asked for events."""

    is_sse = False
    _is_open = False

    def read(self, chunk: bytes) -> Iterator[tuple[bytes, bytes]]:
        self._held += chunk
        while b"}" in chunk and (start := self._held.find(b"{")) >= 0:
            try:
                _, end = _first_value(self._held.decode("latin-1"), start)  # so that a character is a byte
            except (ValueError, RecursionError):  # the rest of it is still to come
                return
            element = self._taken(end)[start:]
            yield element, element

    def event(self, data: Json) -> bytes:
        return encode_json(data)

    def framed(self, event: bytes) -> bytes:
        if not event:
            return b""
        lead, self._is_open = b",\r\n" if self._is_open else b"[", True
        return lead + event

    def end(self, last: Json | None = None) -> bytes:
        """An array that the upstream left open stays open, so that no client takes it for whole."""
        written = self.framed(self.event(last)) if last else b""
        is_closed = self._held.strip(b"[ \t\r\n") == b"]"
        return written + (b"]" if self._is_open else b"[]") if last or is_closed else b""
