"""Writing to a terminal or a pipe. Text from a history is shown, and never obeyed."""

from __future__ import annotations

import io
import logging
import re
import sys
import time
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from typing import Any

from ctxfold.text.json_codec import dump_json

# DEL and the C1 controls, the marks that reorder or break a line, and lone surrogates, which UTF-8 cannot hold.
_BEYOND_ASCII = "\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff"
_UNSAFE_IN_JSON = re.compile(f"[{_BEYOND_ASCII}]")  # JSON escapes the other controls by itself
_UNSAFE = re.compile(f"[\x00-\x08\x0b-\x1f{_BEYOND_ASCII}]")  # tab and newline stay


def use_utf8() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace", newline="\n")


def printable(text: str) -> str:
    """The text with each control code written out as an escape."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str) -> str:
    return printable(" ".join(text.split()))


def as_json(value: Any, indent: int | None = 2) -> str:
    text = dump_json(value, spaced=True, indent=indent, default=datetime.isoformat)
    return _UNSAFE_IN_JSON.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def say(text: str) -> None:
    """A result. It is flushed at once, so that a closed pipe or a full disk is noticed while it can be handled."""
    print(text, flush=True)


def note(text: str) -> None:
    """Anything that is not the result."""
    print(printable(text), file=sys.stderr, flush=True)


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        note(f"Warning: {one_line(warning)}")


class LoggedWarnings(logging.Handler):
    """Shows them in the form of every other warning."""

    def emit(self, record: logging.LogRecord) -> None:
        warn([record.getMessage()])


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def table(rows: Sequence[Sequence[str]], *, right: Collection[int] = ()) -> str:
    """Rows in aligned columns. `right` names the columns that hold numbers."""
    cells = [[one_line(cell) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]

    def padded(column: int, cell: str) -> str:
        gap = " " * (widths[column] - _width(cell))
        return gap + cell if column in right else cell + gap

    return "\n".join("  ".join(padded(*cell) for cell in enumerate(row)).rstrip() for row in cells)


def _width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)


class Progress:
    """Shows how far a job is: in place on a terminal, and as a line for each tenth in a log."""

    def __init__(self, label: str, quiet_seconds: float = 0) -> None:
        self._label, self._shows_from = label, time.monotonic() + quiet_seconds
        self._tenths: int | None = None

    def __call__(self, done: int, total: int) -> None:
        if self._tenths is None and (done >= total or time.monotonic() < self._shows_from):
            return  # over in one step, or it may yet be over soon
        line = f"{self._label}: {done:,} of {total:,}"
        tenths = done * 10 // max(total, 1)
        if sys.stderr.isatty():
            print(f"\r{line}", end="\n" if done >= total else "", file=sys.stderr, flush=True)
        elif tenths != self._tenths:
            note(line)
        self._tenths = tenths
