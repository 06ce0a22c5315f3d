"""Turns the keys of a configuration into settings.

A configuration may use the keyword names, the nested `session` vocabulary, or both. With a `session` table it may also
be another program's file, such as openclaw.json, whose own keys are ignored unless they look like a slip for ours.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from ctxfold.errors import ConfigError
from ctxfold.settings.kinds import Table, plain
from ctxfold.settings.schema import SURELY_A_TYPO, WORTH_SUGGESTING, Setting, all_settings, nearest, one_of, unknown

_PRIORITY = one_of("highest", "high", "medium", "normal", "low", "lowest")

# A name is the setting that the key gives. The other keys only describe what the layer is in any case.
SESSION_KEYS: Mapping[str, str | Setting] = {
    "contextCompression.enabled": "enabled",
    "contextCompression.triggerThreshold": "trigger",
    "contextCompression.targetRatio": "target",
    "contextCompression.strategy": "strategy",
    "contextCompression.historyRetention.summaryOnly": "summary_only",
    "contextCompression.historyRetention.maxMessages": "max_hot_messages",
    "layers.hot.type": one_of("full"),
    "layers.hot.max_messages": "max_hot_messages",
    "layers.hot.priority": _PRIORITY,
    "layers.warm.type": one_of("summary"),
    "layers.warm.max_tokens": "warm_tokens",
    "layers.warm.update_strategy": one_of("on_trigger", "on_new_message"),
    "layers.warm.priority": _PRIORITY,
    "layers.cold.type": one_of("vector", "keyword"),
    "layers.cold.storage": "store",
    "layers.cold.retrieval.top_k": "top_k",
    "layers.cold.retrieval.relevance_threshold": "relevance_threshold",
    "layers.cold.priority": _PRIORITY,
}
_TABLES = ("session", "contextCompression", "layers")
_IGNORED = ("statistics", "$schema")
_OPENCLAW_STORE = "session.store"  # where OpenClaw keeps its own sessions: not ours to open


@dataclass
class Reading:
    values: dict[str, Any] = field(default_factory=dict)
    cold_type: str | None = None
    foreign: list[str] = field(default_factory=list)  # the keys that were left to another program
    _given_by: dict[str, str] = field(default_factory=dict)

    def give(self, name: str, value: Any, key: str) -> None:
        earlier = self.values.get(name, value)
        if name == "max_hot_messages":
            value = min(earlier, value)
        elif earlier != value:
            raise ConfigError(f"{self._given_by[name]} and {key} both set {name}, to different values; keep one")
        self.values[name], self._given_by[name] = value, key


def read_configuration(tree: Mapping[Any, Any], *, shared: bool = False) -> Reading:
    """`shared` says that the file is known to be another program's."""
    reading = Reading()
    shared = shared or any(plain(str(key)) == "session" for key in tree)
    _read_table(tree, "", reading, shared)
    return reading


@cache
def _known() -> Mapping[str, str]:
    """Every key and every table that leads to one, by its plain spelling."""
    paths = [*all_settings()]
    for key in SESSION_KEYS:
        parts = key.split(".")
        paths += [".".join(parts[:length]) for length in range(1, len(parts) + 1)]
    return {plain(path): path for path in paths}


def _read_table(table: Mapping[Any, Any], prefix: str, reading: Reading, shared: bool) -> None:
    for name, value in table.items():
        key = f"{prefix}{name}"
        path = plain(key).removeprefix("session.")
        known = "session" if plain(key) == "session" else _known().get(path)
        if plain(str(name)) in _IGNORED:
            continue
        if shared and "." not in path and _is_foreign(key, known, value):
            reading.foreign.append(key)
        elif known is None:
            raise unknown(key, _suggestion(path))
        elif value is None:
            continue
        elif known in SESSION_KEYS or known in all_settings():
            _read_value(known, key, value, reading)
        elif isinstance(value, Mapping):
            _read_table(value, f"{key}.", reading, shared)
        else:
            raise ConfigError(f"{key} must be a table of keys and values")


def _is_foreign(key: str, known: str | None, value: Any) -> bool:
    if plain(key) == _OPENCLAW_STORE:
        return True
    is_table = isinstance(value, Mapping)
    if known is not None:
        return is_table and known in all_settings() and all_settings()[known].type != Table
    # A table named `models` is no slip for `model`, which takes text.
    ours = _TABLES if is_table else [*all_settings()]
    name = key.rpartition(".")[2]
    misplaced = any(plain(name) == plain(path.rpartition(".")[2]) for path in _known().values())
    return not misplaced and nearest(name, ours, SURELY_A_TYPO) is None


def _suggestion(path: str) -> str | None:
    """A sibling that is spelled much the same, or else a key of about that name in any table."""
    parent, _, name = path.rpartition(".")
    paths = [*_known().values(), "session"]
    siblings = {key.rpartition(".")[2]: key for key in paths if plain(key.rpartition(".")[0]) == parent}
    anywhere = {key.rpartition(".")[2]: key for key in reversed(paths)}
    for names, likeness in ((siblings, SURELY_A_TYPO), (anywhere, SURELY_A_TYPO), (siblings, WORTH_SUGGESTING)):
        if match := nearest(name, names, likeness):
            return names[match]
    return None


def _read_value(known: str, key: str, value: Any, reading: Reading) -> None:
    meaning = SESSION_KEYS.get(known, known)
    if isinstance(meaning, str):
        reading.give(meaning, all_settings()[meaning].checked(value, key), key)
        return
    choice = meaning.checked(value, key)
    if known == "layers.warm.update_strategy":
        reading.give("fold_on", "message" if choice == "on_new_message" else "trigger", key)
    elif known == "layers.cold.type":
        reading.cold_type = choice
