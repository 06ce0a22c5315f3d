"""Reading and writing JSON so that no value changes, and placing a note in it."""

from __future__ import annotations

import ast
import json
import re
from collections.abc import Iterator
from typing import Any

import msgspec

from ctxfold.text.chunks import CHUNK_CHARACTERS, chunks
from ctxfold.text.json_codec import within_depth

NOTE_KEY = "_note"
# Python's parser needs some hundred times the text's size in memory.
LARGEST_PYTHON_VALUE = 500_000
# A parsed value takes some 60 bytes, and an object or array three times that. A text with more values than both of
# these allow is not parsed.
MOST_VALUES = 2_000_000
CHARACTERS_PER_VALUE = 5

_NEXT_VALUE = re.compile(r"[\s\ufeff]*+(?=[\[{])")
_PYTHON_START = re.compile(r"\s*+(?:[\[({]\s*+){1,4}(?:'|-?\d+[,:] )")
_UNKNOWN_ESCAPE = re.compile(r"""(?<!\\)(?:\\\\)*+\\[^\\'"nrtxuU]""")


def _as_written(number: str) -> msgspec.Raw:
    """A float would turn the price 1.10 into 1.1, and round a long decimal."""
    return msgspec.Raw(number.encode())


_ENCODER = msgspec.json.Encoder()
_DECODER = json.JSONDecoder(parse_float=_as_written, parse_constant=_as_written, strict=False)
# The parser holds the GIL except while it calls back into Python, so for a long text it is given reasons to.
_YIELDING_DECODER = json.JSONDecoder(
    parse_float=_as_written,
    parse_constant=_as_written,
    parse_int=lambda digits: int(digits),
    object_hook=lambda members: members,
    strict=False,
)


def _decoder(text: str) -> json.JSONDecoder:
    if len(text) <= CHUNK_CHARACTERS:
        return _DECODER
    values = sum(chunk.count(",") + 2 * (chunk.count("{") + chunk.count("[")) for chunk in chunks(text))
    if values > max(MOST_VALUES, len(text) // CHARACTERS_PER_VALUE):
        raise ValueError("too many values")
    return _YIELDING_DECODER


def load(text: str) -> Any:
    """The object, array or string that the text is. None for any other text."""
    text = text.lstrip("\ufeff \t\r\n")
    try:
        return within_depth(lambda: _decoder(text).decode(text)) if text.startswith(("{", "[", '"')) else None
    except ValueError:
        return None


def load_each(text: str) -> list[Any]:
    """The objects or arrays that follow one another in the text, as `jq` prints them. Empty for any other text."""
    try:
        return within_depth(lambda: list(_each_value(text)), frame=1) if _NEXT_VALUE.match(text) else []
    except ValueError:
        return []


def _each_value(text: str) -> Iterator[Any]:
    decoder, position = _decoder(text), 0
    while start := _NEXT_VALUE.match(text, position):
        value, position = decoder.raw_decode(text, start.end())
        yield value
    if text[position:].strip():
        raise ValueError("other text follows")


def load_python(text: str) -> Any:
    """The same data from a dict or list as Python prints it, which is what many frameworks make of a tool's value."""
    # A backslash that starts no escape would make the compiler warn.
    if len(text) > LARGEST_PYTHON_VALUE or not _PYTHON_START.match(text) or _UNKNOWN_ESCAPE.search(text):
        return None
    try:
        return load(json.dumps(ast.literal_eval(text.strip())))
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return None


def dump(value: Any) -> str:
    """Without spaces, and with no escape that JSON does not demand."""
    try:
        return _ENCODER.encode(value).decode()
    except UnicodeEncodeError:  # a lone surrogate can only be written as an escape
        if isinstance(value, dict):
            return "{" + ",".join(f"{dump(key)}:{dump(item)}" for key, item in value.items()) + "}"
        if isinstance(value, list):
            return "[" + ",".join(map(dump, value)) + "]"
        return json.dumps(value, ensure_ascii=False).encode("utf-8", "backslashreplace").decode()


def dump_each(values: list[Any]) -> list[str]:
    """Like `dump` for each value, and several times as fast."""
    try:
        return _ENCODER.encode_lines(values).decode().split("\n")[:-1]
    except UnicodeEncodeError:
        return [dump(value) for value in values]


def with_note(value: Any, note: str) -> str:
    """The value as JSON, with the note as its first member."""
    if isinstance(value, list):
        return dump([note.rstrip(), *value])
    key = NOTE_KEY
    while key in value:
        key = "_" + key
    return dump({key: note.strip("[]\n"), **value})
