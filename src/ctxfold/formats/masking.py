"""Passing every text of a message through a function, in any format, and leaving the message valid."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from typing import Any

from ctxfold.formats.registry import FORMATS
from ctxfold.history import Json

Mask = Callable[[str], str]

_STRUCTURE = {"role", "type", "id", "name", "caller", "status"}.union(*(f.keys.structure for f in FORMATS.values()))
_DATA = {key for wire in FORMATS.values() for key in wire.keys.data}


def masked(raw: Json, mask: Mask) -> Json:
    """The message with its texts masked; the same object if that changes none."""
    result: Json = _in_structure(raw, mask)
    name = raw.get("name") if raw.get("role") not in (None, "tool", "function") else None  # a speaker's, not a tool's
    if name and isinstance(name, str) and (changed := mask(name)) != name:
        result["name"] = re.sub(r"[^A-Za-z0-9_-]", "_", changed)[:64] or "_"  # all that providers take in a name
    return raw if result == raw else result


def _in_structure(value: Any, mask: Mask) -> Any:
    if isinstance(value, list):
        pairs = [(old, _in_structure(old, mask)) for old in value]
        # Thinking that was changed no longer matches its signature, and would be refused.
        return [new for old, new in pairs if new == old or not _is_signed(old)] or [new for _, new in pairs]
    if not isinstance(value, dict):
        return value if isinstance(value, str) and _is_encoded(value) else _in_data(value, mask)
    return {key: _field(value, key, mask) for key in value}


def _field(holder: Json, key: str, mask: Mask) -> Any:
    value = holder[key]
    if key in _STRUCTURE or (key == "data" and holder.get("type") in ("base64", "redacted_thinking")):
        return value
    if key == "arguments":
        return _in_json(value, mask) if isinstance(value, str) else _in_data(value, mask)
    return _in_data(value, mask) if key in _DATA else _in_structure(value, mask)


def _in_data(value: Any, mask: Mask) -> Any:
    if isinstance(value, dict):
        result: Json = {}
        for key, inner in value.items():
            name = _in_data(key, mask)
            while name in result:  # several keys may have one mask
                name = f"{name} {len(result) + 1}"
            result[name] = _under_name(key, inner, mask)
        return result
    if isinstance(value, list):
        return [_in_data(inner, mask) for inner in value]
    return mask(value) if isinstance(value, str) and value else value


def _under_name(name: str, value: Any, mask: Mask) -> Any:
    """Some secrets are known only by their names, so a value is shown to the function as `name: value` too."""
    if not isinstance(value, str) or (alone := _in_data(value, mask)) != value:
        return alone if isinstance(value, str) else _in_data(value, mask)
    named = mask(f"{name}: {value}")
    return named.removeprefix(f"{name}: ") if named.startswith(f"{name}: ") else value


def _in_json(text: str, mask: Mask) -> str:
    """A call's arguments are masked value by value, so that they stay JSON and no escape hides a secret."""
    try:
        arguments = json.loads(text)
        changed = _in_data(arguments, mask)
    except (ValueError, RecursionError):
        return mask(text)
    return text if changed == arguments else json.dumps(changed, ensure_ascii=False)


def _is_encoded(text: str) -> bool:
    return text.startswith("data:") and ";base64," in text[:100]


def _is_signed(block: Any) -> bool:
    return isinstance(block, dict) and any(wire.is_signed(block) for wire in FORMATS.values())
