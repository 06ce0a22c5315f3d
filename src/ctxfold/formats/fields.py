"""Fields of a request or a reply. Any may be null, and one in camelCase may also be spelled in snake_case.

A path is the names of nested fields, joined by dots.
"""

from __future__ import annotations

import re
from functools import cache
from typing import Any

from ctxfold.formats.blocks import without
from ctxfold.formats.streams import as_object, objects_in
from ctxfold.history import Json


@cache
def snake_case(name: str) -> str:
    return re.sub("[A-Z]", lambda capital: f"_{capital[0].lower()}", name)


def spelling(holder: Json, name: str) -> str:
    """The key under which the holder has the field, or else `name`."""
    return snake if holder.get(name) is None and holder.get(snake := snake_case(name)) is not None else name


def field(holder: Any, name: str) -> Any:
    return holder.get(spelling(holder, name)) if isinstance(holder, dict) else None


def at(holder: Any, path: str) -> Any:
    """A list on the way, such as that of a reply's choices, stands for its first object."""
    for name in path.split("."):
        holder = field(next(iter(objects_in(holder)), holder), name)
    return holder


def with_at(holder: Json, path: str, value: Any) -> Json:
    """A copy that has this value there. None takes the field out."""
    name, _, rest = path.partition(".")
    key = spelling(holder, name)
    if rest and (value is not None or field(holder, name)):
        value = with_at(as_object(holder.get(key)), rest, value)
    return without(holder, key) if value is None else {**holder, key: value}
