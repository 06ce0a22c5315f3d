"""The fields of `Settings` as a table, and the wording of what can be wrong with a key or a value."""

from __future__ import annotations

import difflib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from ctxfold.errors import ConfigError
from ctxfold.settings import About, Settings
from ctxfold.settings.kinds import Choice, Functions, Kind, Number, Switch, Table, Text, Texts, plain

# How alike two names must be, from 0 to 1.
WORTH_SUGGESTING = 0.5
SURELY_A_TYPO = 0.8  # where keys that belong to someone else are allowed

_MOST_QUOTED = 60  # characters
# What other libraries call the budget. By spelling alone, max_tokens would be taken for warm_tokens.
_MEANS_BUDGET = ("maxtokens", "maxinputtokens", "tokenlimit", "contextwindow", "contextlength")


@dataclass(frozen=True, slots=True)
class Setting:
    name: str
    kind: Kind
    default: Any
    about: About


@cache
def all_settings() -> Mapping[str, Setting]:
    hints = get_type_hints(Settings)
    return {
        field.name: Setting(field.name, _kind(hints[field.name], about), field.default, about)
        for field in fields(Settings)
        if (about := field.metadata.get("about"))
    }


def _kind(hint: Any, about: About) -> Kind:
    options = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
    first, *others = (option for option in options if option is not NoneType)
    or_function = any(get_origin(other) is Callable for other in others)
    if first is bool:
        return Switch()
    if first in (int, float):
        return Number(about, whole=first is int)
    if first is str:
        return Text(about, or_function=or_function)
    if get_origin(first) is Literal:
        return Choice(*get_args(first), or_function=or_function)
    if get_origin(first) is Sequence:
        return Texts() if get_args(first) == (str,) else Functions()
    if get_origin(first) is dict:
        return Table()
    raise TypeError(f"no kind of setting for {hint}")


def checked(kind: Kind, value: Any, label: str, *, typed: bool = True) -> Any:
    """The value as it is kept. Where a person typed it, a text may stand for a number, a switch or a list."""
    try:
        return kind.check(kind.parse(value) if typed and isinstance(value, str) else value)
    except (ValueError, RecursionError):
        raise ConfigError(f"{label} must be {kind.allowed}{_instead(kind, value)}") from None


def _instead(kind: Kind, value: Any) -> str:
    if isinstance(value, str):
        if not value.strip():
            return ", not empty"
        return f", not {quoted(value)}" if kind.quotable and "@" not in value and "=" not in value else ""
    if isinstance(value, bool | int | float):
        if isinstance(kind, Text):
            return "; put it in quotes"
        return f", not {str(value).lower()}" if abs(value) < 10**_MOST_QUOTED else ""
    return "" if isinstance(kind, Texts | Functions | Table) else f", not a {type(value).__name__}"


def quoted(text: str) -> str:
    return repr(text if len(text) <= _MOST_QUOTED else text[:_MOST_QUOTED] + "...")


def nearest(name: str, known: Iterable[str], likeness: float) -> str | None:
    by_plain = {plain(candidate): candidate for candidate in known}
    matches = difflib.get_close_matches(plain(name[:_MOST_QUOTED]), by_plain, n=1, cutoff=likeness)
    return by_plain[matches[0]] if matches else None


def unknown(name: str, suggestion: str | None) -> ConfigError:
    # A slip such as `api_key:VALUE` makes the value a part of the key.
    shown = name.partition(":")[0].partition("=")[0]
    if plain(shown) in _MEANS_BUDGET:
        suggestion = "budget"
    hint = f"did you mean {suggestion!r}?" if suggestion else "docs/settings.md lists them all"
    return ConfigError(f"unknown setting {quoted(shown)}; {hint}")
