"""Reading and writing a file that a user named."""

from __future__ import annotations

import json
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TextIO

MEGABYTE = 1_000_000
# The start of a character in UTF-8, where a line of JSON was cut short: before a line's end, or before the next entry.
_CUT_CHARACTER = rb"(?:[\xc2-\xf4]|[\xe0-\xf4][\x80-\xbf]|[\xf0-\xf4][\x80-\xbf]{2})(?=[\r\n{]|\Z)"


class UnreadableError(Exception):
    """Says where in a file and why. Whoever opened the file adds its name."""


def read_file(path: Path, limit: int) -> str:
    _check_size(path.stat().st_size, limit)
    with path.open("rb") as stream:
        return read_text(stream, limit)


def read_text(stream: BinaryIO, limit: int) -> str:
    """UTF-8, or the Unicode encoding that a byte order mark names. Every line ends in a plain newline."""
    data = stream.read(limit + 1)
    _check_size(len(data), limit)
    try:
        text = _decoded(data)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UnreadableError(f"line {line}: not UTF-8 text; save the file as UTF-8") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _decoded(data: bytes) -> str:
    """A program that is killed may leave a line of its log in mid-character. That line is then merely no valid JSON."""
    encoding = json.detect_encoding(data)
    try:
        return data.decode(encoding)
    except UnicodeDecodeError:
        if not re.match(rb"(?:\xef\xbb\xbf)?\s*\{[^\0]", data):
            raise
    return re.sub(_CUT_CHARACTER, lambda cut: b"\n" if data.startswith(b"{", cut.end()) else b"", data).decode(encoding)


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise UnreadableError(f"larger than the limit of {limit / MEGABYTE:g} MB")


def place(text: str, offset: int) -> str:
    line = text.count("\n", 0, offset) + 1
    column = offset - text.rfind("\n", 0, offset)
    return f"line {line}, column {column}"


@contextmanager
def private_file(path: Path) -> Iterator[TextIO]:
    """Writes UTF-8 text that only its owner can read, like the store. After a failure, an earlier file is as it was.

    A link is followed, and a pipe or a device is written to as it is.
    """
    if path.exists() and not path.is_file():
        with path.open("w", encoding="utf-8", newline="\n") as stream:
            yield stream
        return
    target = path.resolve()
    try:
        descriptor, name = tempfile.mkstemp(prefix=".ctxfold-", dir=target.parent)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    try:
        with os.fdopen(descriptor, "w", encoding="utf-8", newline="\n") as stream:
            yield stream
            stream.flush()
            os.fsync(descriptor)
        Path(name).replace(target)
    finally:
        Path(name).unlink(missing_ok=True)
