"""Reading and writing JSON so that no value changes, and placing a note in it."""

from __future__ import annotations

import json
from typing import Any

import msgspec

NOTE_KEY = "_note"


def _as_written(number: str) -> msgspec.Raw:
    """A float would turn the price 1.10 into 1.1, and round a long decimal."""
    return msgspec.Raw(number.encode())


_DECODER = json.JSONDecoder(parse_float=_as_written, parse_constant=_as_written, strict=False)


def load(text: str) -> Any:
    """The object, array or string that the text is. None for any other text."""
    text = text.lstrip("\ufeff \t\r\n")
    try:
        return _DECODER.decode(text) if text.startswith(("{", "[", '"')) else None
    except (ValueError, RecursionError):
        return None


def dump(value: Any) -> str:
    """Without spaces, and with no escape that JSON does not demand."""
    try:
        return msgspec.json.encode(value).decode()
    except UnicodeEncodeError:  # a lone surrogate can only be written as an escape
        if isinstance(value, dict):
            return "{" + ",".join(f"{dump(key)}:{dump(item)}" for key, item in value.items()) + "}"
        if isinstance(value, list):
            return "[" + ",".join(map(dump, value)) + "]"
        return json.dumps(value, ensure_ascii=False).encode("utf-8", "backslashreplace").decode()


def with_note(value: Any, note: str) -> str:
    """The value as JSON, with the note as its first member."""
    if isinstance(value, dict):
        key = NOTE_KEY
        while key in value:
            key = "_" + key
        return dump({key: note.strip("[]"), **value})
    return dump([note, *value] if isinstance(value, list) else f"{note}\n{value}")
