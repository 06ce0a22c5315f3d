"""The JSON values in a text: one, or several in a row."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterator
from typing import Any

from ctxfold.text.files import UnreadableError, place

_BETWEEN_VALUES = re.compile(r"[\s,\ufeff]*")  # files that were joined keep their byte order marks
_DEEPEST = 100  # levels of nesting; whatever handles a message later must be able to recurse through it
_TOO_DEEP = f"nested more than {_DEEPEST} levels deep"


def values_in(text: str, start: int) -> list[tuple[int, Any]]:
    """Each JSON value in the text, with its line. Places count from the top of the text, not from `start`."""
    try:
        values = list(_strict_values(text, start))
    except json.JSONDecodeError as error:
        values = [(text.count("\n", 0, start) + 1, _as_json5(text[start:], error))]
    except RecursionError:
        raise UnreadableError(_TOO_DEEP) from None
    except ValueError:
        raise UnreadableError("holds a number with too many digits") from None
    level = [value for _, value in values]
    for _ in range(_DEEPEST):
        level = [inner for value in level for inner in _children(value) if isinstance(inner, dict | list)]
    if level:
        raise UnreadableError(_TOO_DEEP)
    return values


def _children(value: Any) -> Collection[Any]:
    return value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()


def _strict_values(text: str, offset: int) -> Iterator[tuple[int, Any]]:
    decoder, line, counted = json.JSONDecoder(), 1, 0
    while offset < len(text):
        value, end = decoder.raw_decode(text, offset)
        line, counted = line + text.count("\n", counted, offset), offset
        yield line, value
        gap = _BETWEEN_VALUES.match(text, end)
        offset = gap.end() if gap else end


def _as_json5(text: str, error: json.JSONDecodeError) -> Any:
    """People who type JSON leave comments, single quotes and trailing commas in it."""
    import pyjson5

    try:
        return pyjson5.decode(text, maxdepth=_DEEPEST)
    except pyjson5.Json5NestingTooDeep:
        raise UnreadableError(_TOO_DEEP) from None
    except (pyjson5.Json5Exception, ValueError, OverflowError):  # the last two for an escape that names no character
        cut_short = not error.doc[error.pos :].strip() or error.msg.startswith("Unterminated")
        cause = "the file ends in the middle of a value" if cut_short else error.msg.removesuffix(" at")
        raise UnreadableError(f"{place(error.doc, error.pos)}: not valid JSON: {cause}") from None
