"""Reading and writing JSON. What is read here is of limited depth, so later code may recurse through it freely.

msgspec does the work where it can. It refuses the lone surrogates that JavaScript writes, and NaN; those go to `json`.
"""

from __future__ import annotations

import gc
import json
from collections.abc import Callable, Collection, Iterator
from typing import Any, TypeVar

import msgspec

MOST_DEPTH = 100

T = TypeVar("T")


class TooDeepError(ValueError):
    def __init__(self) -> None:
        super().__init__(f"nested more than {MOST_DEPTH} levels deep")


def load_json(text: str | bytes, *, frame: int = 0, **hooks: Any) -> Any:
    """Raises ValueError. `frame` is how many outer levels do not count, and `hooks` are those of `json.loads`."""
    return within_depth(lambda: json.loads(text, **hooks) if hooks else _parse(text), frame)


def json_or(text: str | bytes, default: Any = None, **hooks: Any) -> Any:
    """The value that the text is, or else the default."""
    try:
        return load_json(text, **hooks)
    except ValueError:
        return default


def within_depth(parse: Callable[[], T], frame: int = 0) -> T:
    """What a parser gives, unless that is too deep."""
    try:
        level = [value := parse()]
    except RecursionError:
        raise TooDeepError from None
    for _ in range(MOST_DEPTH + frame):
        if not (level := gc.get_referents(*level)):  # the members of the lists and objects, at the speed of C
            return value
    if any(isinstance(member, dict | list) for member in level):
        raise TooDeepError
    return value


def dump_json(value: Any, *, spaced: bool = False, ascii: bool = False, **options: Any) -> str:
    """For a reader: unless `ascii`, with no needless escape. `options` are those of `json.dumps`."""
    return json.dumps(value, ensure_ascii=ascii, separators=None if spaced else (",", ":"), **options)


def encode_json(value: Any) -> bytes:
    """For a file or the wire: valid UTF-8, whatever the value's texts hold."""
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:  # only a surrogate fails, and its backslash form is also its JSON escape
        return dump_json(value).encode(errors="backslashreplace")


def scalars_in(value: Any, skipped: Collection[str] = ()) -> Iterator[Any]:
    """Every value inside that is no list, object or null, but for those under these keys."""
    if isinstance(value, dict):
        value = [inner for key, inner in value.items() if key not in skipped]
    if isinstance(value, list | tuple):
        yield from (scalar for inner in value for scalar in scalars_in(inner, skipped))
    elif value is not None:
        yield value


def _parse(text: str | bytes) -> Any:
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, UnicodeError):
        return json.loads(text)
