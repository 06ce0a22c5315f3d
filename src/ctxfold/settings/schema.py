"""The fields of `Settings` as a table, and the wording of what can be wrong with a key or a value."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Mapping
from dataclasses import fields
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, NamedTuple, Union, get_args, get_origin, get_type_hints

import msgspec

from ctxfold.errors import ConfigError
from ctxfold.settings import Settings
from ctxfold.settings.kinds import Kind, plain

# How alike two names must be, from 0 to 1.
WORTH_SUGGESTING = 0.5
SURELY_A_TYPO = 0.8  # where keys that belong to someone else are allowed

_MOST_QUOTED = 60  # characters
# What other libraries call the budget. By spelling alone, max_tokens would be taken for warm_tokens.
_MEANS_BUDGET = ("maxtokens", "maxinputtokens", "tokenlimit", "contextwindow", "contextlength")


class Setting(NamedTuple):
    type: Any  # what msgspec checks: without None and functions
    kind: Kind
    takes_function: bool = False
    default: Any = None
    help: str = ""

    @property
    def allowed(self) -> str:
        return self.kind.allowed + ", or a function" * self.takes_function

    def checked(self, value: Any, label: str, *, typed: bool = True) -> Any:
        """The value as it is kept. Where a person typed it, a text may stand for a number, a switch or a list."""
        if self.takes_function and callable(value):
            return value
        try:
            read = self.kind.parse(value.strip()) if typed and isinstance(value, str) else value
            return msgspec.convert(self.kind.tidy(read), self.type)
        except (ValueError, TypeError, AttributeError, OverflowError, RecursionError):
            raise ConfigError(f"{label} must be {self.allowed}{self._instead(value)}") from None

    def _instead(self, value: Any) -> str:
        """Free text is not repeated, since it might be a key in the wrong place."""
        base = get_args(self.type)[0]
        if isinstance(value, str):
            is_quotable = (base in (bool, int, float) or isinstance(base, str)) and not {"@", "="} & {*value}
            return ", not empty" if not value.strip() else f", not {quoted(value)}" if is_quotable else ""
        if isinstance(value, bool | int | float):
            shown = f", not {str(value).lower()}" if abs(value) < 10**_MOST_QUOTED else ""
            return "; put it in quotes" if base is str else shown
        return "" if get_origin(base) else f", not a {type(value).__name__}"


def one_of(*choices: str) -> Setting:
    allowed, by_plain = f"one of {', '.join(choices)}", {plain(choice): choice for choice in choices}
    kind = Kind(allowed if choices[1:] else choices[0], f"[{'|'.join(choices)}]", tidy=lambda v: by_plain.get(plain(v)))
    return Setting(Literal[choices], kind)


@cache
def all_settings() -> Mapping[str, Setting]:
    hints, settings = get_type_hints(Settings, include_extras=True), {}
    for field in (field for field in fields(Settings) if field.metadata):
        hint = hints[field.name]
        first, *others = get_args(hint) if get_origin(hint) in (Union, UnionType) else [hint]
        setting = one_of(*get_args(first)) if get_origin(first) is Literal else Setting(first, get_args(first)[-1])
        takes_function = any(other is not NoneType for other in others)
        settings[field.name] = setting._replace(takes_function=takes_function, default=field.default, **field.metadata)
    return settings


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
