"""The JSON values in a text: one, or several in a row. Lines count from the top of the text, not from `start`."""

from __future__ import annotations

import json
import re
from typing import Any

from ctxfold.inputs.entries import Entry
from ctxfold.inputs.notes import counted
from ctxfold.text.files import UnreadableError, place
from ctxfold.text.json_codec import MOST_DEPTH, TooDeepError, json_or, within_depth

_BETWEEN_VALUES = re.compile(r"[\s,\ufeff]*")  # files that were joined keep their byte order marks


def values_in(text: str, start: int) -> list[Any]:
    try:
        placed = within_depth(lambda: _values(text, start), frame=2)
    except ValueError as error:
        cause = str(error) if isinstance(error, TooDeepError) else "holds a number with too many digits"
        raise UnreadableError(cause) from None
    return [Entry(value, f"line {line}") if isinstance(value, dict) else value for line, value in placed]


def intact_lines(text: str, start: int) -> tuple[list[Any], tuple[str, ...]]:
    """The lines that are objects, and warnings about the others."""
    lines = enumerate(text[start:].split("\n"), text.count("\n", 0, start) + 1)  # JSON may hold other line breaks
    values = {number: json_or(filled) for number, line in lines if (filled := line.lstrip("\ufeff").strip())}
    damaged, warnings = [number for number, value in values.items() if not isinstance(value, dict)], []
    if damaged[-1:] == [max(values)]:
        damaged.pop()
        warnings.append("Skipped 1 cut-off last line.")
    if damaged:
        warnings.append(f"Skipped {counted(len(damaged), 'unreadable line')}, starting at line {damaged[0]}.")
    return [Entry(value, f"line {line}") for line, value in values.items() if isinstance(value, dict)], tuple(warnings)


def _values(text: str, start: int) -> list[list[Any]]:
    """Each after its line."""
    decoder, values, line, previous, offset = json.JSONDecoder(), [], 1, 0, start
    while offset < len(text):
        try:
            value, end = decoder.raw_decode(text, offset)
        except json.JSONDecodeError as error:
            return [[text.count("\n", 0, start) + 1, _as_json5(text[start:], error)]]
        line, previous = line + text.count("\n", previous, offset), offset
        values.append([line, value])
        offset = gap.end() if (gap := _BETWEEN_VALUES.match(text, end)) else end
    return values


def _as_json5(text: str, error: json.JSONDecodeError) -> Any:
    """People who type JSON leave comments, single quotes and trailing commas in it."""
    import pyjson5

    try:
        return pyjson5.decode(text, maxdepth=MOST_DEPTH)
    except pyjson5.Json5NestingTooDeep:
        raise TooDeepError from None
    except (pyjson5.Json5Exception, ValueError, OverflowError):  # the last two for an escape that names no character
        cut_short = not error.doc[error.pos :].strip() or error.msg.startswith("Unterminated")
        cause = "the file ends in the middle of a value" if cut_short else error.msg.removesuffix(" at")
        raise UnreadableError(f"{place(error.doc, error.pos)}: not valid JSON: {cause}") from None
