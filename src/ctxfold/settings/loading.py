"""Loads settings from a file, then CTXFOLD_* variables, then keywords. The later one wins."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from pathlib import PurePath
from typing import Any

from ctxfold.errors import ConfigError
from ctxfold.settings import Settings
from ctxfold.settings.schema import SURELY_A_TYPO, WORTH_SUGGESTING, all_settings, nearest, unknown
from ctxfold.settings.syntax import ConfigFile
from ctxfold.settings.vocabulary import Reading, read_configuration
from ctxfold.text.files import UnreadableError

__all__ = ["USER_NEEDS_A_STORE", "load_settings"]

USER_NEEDS_A_STORE = "user needs a store, which keeps a user's conversations: name a file or a postgresql:// URL"
_PREFIX = "CTXFOLD_"
_CONFIG_VARIABLE = "CTXFOLD_CONFIG"
_MOST_KEYS_NAMED = 5
_OF_A_REQUEST = ("messages", "system", "tools", "documents", "usage", "compacted")


def load_settings(
    config: str | os.PathLike[str] | Mapping[str, Any] | None = None,
    defaults: Mapping[str, Any] | None = None,
    /,
    **keywords: Any,
) -> Settings:
    """`config` is a file, the name of a bundled configuration, or a mapping. A keyword that is None is not given."""
    keyword_config = keywords.pop("config", None)
    if config is None:
        config = (os.environ.get(_CONFIG_VARIABLE) or None) if keyword_config is None else keyword_config
    reading, warnings = (Reading(), []) if config is None else _from_config(config)
    values = {**(defaults or {}), **reading.values, **dict(_from_variables()), **dict(_from_keywords(keywords))}
    if "user" in values and values.get("store") in (None, ":memory:"):
        raise ConfigError(USER_NEEDS_A_STORE)
    if values.get("fold_on") == "message":
        warnings.append(
            "Folding on every new message changes the start of every request, so the provider's prompt cache cannot"
            " be used. Folding at the trigger usually costs less."
        )
    if reading.cold_type == "vector" and "embedder" not in values:
        warnings.append("layers.cold.type is vector, but no embedder is set, so recall goes by words alone.")
    if reading.cold_type == "keyword" and "embedder" in values:
        warnings.append("layers.cold.type is keyword, but an embedder is set, so recall goes by meaning too.")
    return Settings(**values, warnings=tuple(warnings))


def _from_config(config: object) -> tuple[Reading, list[str]]:
    if not isinstance(config, str | os.PathLike | Mapping):
        raise ConfigError(f"config must be a path or a mapping, not a {type(config).__name__}")
    name = "config" if isinstance(config, Mapping) else os.fsdecode(config)
    is_openclaw = PurePath(name).name.lower() == "openclaw.json"
    source = config if isinstance(config, Mapping | ConfigFile) else ConfigFile(name)
    try:
        reading = read_configuration(source.tree if isinstance(source, ConfigFile) else source, shared=is_openclaw)
    except (ConfigError, UnreadableError) as error:
        raise ConfigError(f"{name}: {error}") from None
    if not (reading.foreign or is_openclaw):
        return reading, []
    named = ", ".join(reading.foreign[:_MOST_KEYS_NAMED]) + (", ..." if reading.foreign[_MOST_KEYS_NAMED:] else "")
    ignored = f"keys that are not ctxfold's were ignored ({named}). " if named else ""
    return reading, [
        f"{name}: {ignored}OpenClaw rejects ctxfold's keys in its own openclaw.json, so keep them in a separate file."
    ]


def _from_variables() -> Iterator[tuple[str, Any]]:
    settings = all_settings()
    for variable in sorted(name for name in os.environ if name.startswith(_PREFIX)):
        name, text = variable.removeprefix(_PREFIX).lower(), os.environ[variable]
        if not text.strip():
            continue
        if name in settings:
            yield name, settings[name].checked(text, variable)
        elif name != "config" and (meant := nearest(name, [*settings, "config"], SURELY_A_TYPO)):
            raise unknown(variable, _PREFIX + meant.upper())


def _from_keywords(keywords: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    settings = all_settings()
    for name, value in keywords.items():
        if name in _OF_A_REQUEST:
            raise ConfigError(f"{name} is not a setting; pass it to a Conversation's fit()")
        if name not in settings:
            raise unknown(name, nearest(name, [*settings, "config"], WORTH_SUGGESTING))
        if value is not None:
            yield name, settings[name].checked(value, name, typed=False)
