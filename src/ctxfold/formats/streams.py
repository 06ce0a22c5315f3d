"""JSON and the two kinds of stream, as they are on the wire."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

import msgspec

from ctxfold.history import Json

_BLANK_LINE = re.compile(rb"\n\r?\n|\r\r")
_LONGEST_BLANK_LINE = 3
_STRUCTURE, _IN_STRING = re.compile(rb'[{}"\]]'), re.compile(rb'["\\]')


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


class ArraySplitter:
    """Cuts a JSON array that arrives in pieces into its objects."""

    def __init__(self) -> None:
        self.is_closed = False  # the array's last bracket has come
        self._held = bytearray()
        self._searched = self._depth = 0
        self._in_string = False

    def feed(self, chunk: bytes) -> Iterator[bytes]:
        self._held += chunk
        while found := (_IN_STRING if self._in_string else _STRUCTURE).search(self._held, self._searched):
            mark, self._searched = bytes(found[0]), found.end()
            if mark == b"\\":
                self._searched += 1  # the escaped character may be in the next chunk
            elif mark == b'"':
                self._in_string = not self._in_string
            elif mark == b"{":
                self._depth += 1
            elif not self._depth:
                self.is_closed = mark == b"]"
            elif mark == b"}":
                self._depth -= 1
                if not self._depth:
                    element = bytes(self._held[self._held.index(b"{") : self._searched])
                    del self._held[: self._searched]
                    self._searched = 0
                    yield element
        self._searched = max(self._searched, len(self._held))


class EventStream:
    """Reads the streams of a request's rounds, and writes the one that the client gets: as server-sent events."""

    is_sse = True

    def start_round(self) -> None:
        self._events = EventSplitter()

    def read(self, chunk: bytes) -> Iterator[tuple[bytes, bytes]]:
        """Each event that the chunk completes, and its data."""
        return ((event, data_of(event)) for event in self._events.feed(chunk))

    def event(self, data: Json) -> bytes:
        return as_event(data)

    def framed(self, event: bytes) -> bytes:
        """An event as it is to be written next."""
        return event

    def end(self, last: Json | None = None) -> bytes:
        """What ends the stream, after an event of our own if there is one."""
        return self.event(last) if last else bytes(self._events.rest)


class ArrayStream(EventStream):
    """The same, as one JSON array, which is how Gemini streams unless it is asked for events."""

    is_sse = False

    def __init__(self) -> None:
        self._is_open = False

    def start_round(self) -> None:
        self._elements = ArraySplitter()

    def read(self, chunk: bytes) -> Iterator[tuple[bytes, bytes]]:
        return ((element, element) for element in self._elements.feed(chunk))

    def event(self, data: Json) -> bytes:
        return dump(data)

    def framed(self, event: bytes) -> bytes:
        if not event:
            return b""
        lead, self._is_open = b",\r\n" if self._is_open else b"[", True
        return lead + event

    def end(self, last: Json | None = None) -> bytes:
        """An array that the upstream left open stays open, so that no client takes it for whole."""
        written = self.framed(self.event(last)) if last else b""
        return written + (b"]" if self._is_open else b"[]") if last or self._elements.is_closed else b""
