"""Passing every text of a message through a function, in any format, and leaving the message valid."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from ctxfold.formats.registry import FORMATS
from ctxfold.history import Json
from ctxfold.text.json_codec import dump_json, load_json

Mask = Callable[[str], str]

_STRUCTURE = {"role", "type", "id", "name", "caller", "status"}.union(*(f.keys.structure for f in FORMATS.values()))
_DATA = {key for wire in FORMATS.values() for key in wire.keys.data}
_LONGEST_QUOTED = 200  # characters; quotation marks tell where a password with odd characters ends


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
        return mask(value) if isinstance(value, str) and value and not _is_encoded(value) else value
    return {key: _field(value, key, mask) for key in value}


def _field(holder: Json, key: str, mask: Mask) -> Any:
    value = holder[key]
    if key in _STRUCTURE or (key == "data" and holder.get("type") in ("base64", "redacted_thinking")):
        return value
    if key == "arguments":
        return _in_json(value, mask) if isinstance(value, str) else _in_data(value, mask)
    return _in_data(value, mask) if key in _DATA else _in_structure(value, mask)


def _in_data(value: Any, mask: Mask, name: str = "") -> Any:
    """A value's name is its key, the name that is paired with it, or the flag before it in a command."""
    if isinstance(value, dict):
        paired = value.get("name", value.get("key"))
        result: Json = {}
        for key, inner in value.items():
            shown = _in_data(key, mask)
            while shown in result:  # several keys may have one mask
                shown = f"{shown} {len(result) + 1}"
            result[shown] = _in_data(inner, mask, paired if key == "value" and isinstance(paired, str) else key)
        return result
    if isinstance(value, list):
        flags = (one if isinstance(one, str) and one.startswith("--") else name for one in ("", *value))
        return [_in_data(inner, mask, flag) for inner, flag in zip(value, flags, strict=False)]
    if type(value) not in (str, int) or value == "":
        return value
    text = _under_name(name, str(value), mask)
    return value if text == str(value) else text


def _under_name(name: str, text: str, mask: Mask) -> str:
    """Some secrets are known only by their names, so a value is shown as `name: "value"` and `name: value` too."""
    alone = mask(text)
    if alone != text or not name:
        return alone
    for quote in ('"', "") if len(text) <= _LONGEST_QUOTED else ("",):
        named = mask(f"{name}: {quote}{text}{quote}")
        shown = named.removeprefix(f"{name}: ").removeprefix(quote).removesuffix(quote)
        if named.startswith(f"{name}: ") and shown != text:
            return shown
    return text


def _in_json(text: str, mask: Mask) -> str:
    """A call's arguments are masked value by value, so that they stay JSON and no escape hides a secret."""
    try:
        arguments = load_json(text)
    except ValueError:
        return mask(text)
    return text if (changed := _in_data(arguments, mask)) == arguments else dump_json(changed, spaced=True)


def _is_encoded(text: str) -> bool:
    return text.startswith("data:") and ";base64," in text[:100]


def _is_signed(block: Any) -> bool:
    return isinstance(block, dict) and any(wire.is_signed(block) for wire in FORMATS.values())
