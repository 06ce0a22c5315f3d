"""Turning what callers hand over into plain JSON values, and naming a message by its content."""

from __future__ import annotations

import hashlib
import json
import math
from base64 import b64decode, b64encode, urlsafe_b64encode
from collections.abc import Mapping
from datetime import datetime
from enum import Enum
from typing import Any

from ctxfold.errors import InputError
from ctxfold.formats.blocks import BYTES, MARKER_KEYS, TEXT_TYPES
from ctxfold.formats.gemini.parts import SIGNATURE, STAND_IN_SIGNATURE
from ctxfold.formats.registry import FORMATS
from ctxfold.history import Json
from ctxfold.text.json_codec import MOST_DEPTH

_MOST_INTEGER_BITS = 4096  # Python refuses to write a much longer one as JSON

# Fields of the SDKs' reply objects that the APIs do not take back.
_REPLY_ONLY = frozenset({"parsed", "parsed_arguments", "parsed_output", "created_by"})
_REQUIRED_THOUGH_NULL = {
    "code_interpreter_call": ("code", "outputs"),
    "image_generation_call": ("result",),
    "compaction": ("content",),
}

_PARTS_OF_RESPONSES = {"choices": "choices[0].message", "output": "output items", "candidates": "candidates[0].content"}

_BINARY = {key for wire in FORMATS.values() for key in wire.keys.binary}
_MARKER_BLOCKS = {key for wire in FORMATS.values() for key in wire.keys.marker_blocks}

_canonical_json = json.JSONEncoder(sort_keys=True, separators=(",", ":"), check_circular=False).encode


def plain(message: Any) -> Json:
    """A deep copy of a message or item, given as a dict or as an object of a provider's SDK."""
    if not isinstance(message, Mapping) and not is_sdk_object(message):
        raise InputError(f"a message must be an object such as {{'role': ..., 'content': ...}}, not {_kind(message)}")
    copy: Json = _copy(message, 0)
    if copy.keys().isdisjoint(("role", "type", "parts")) and copy.keys() != {"id"}:  # an id refers to a stored item
        if part := next((part for key, part in _PARTS_OF_RESPONSES.items() if key in copy), None):
            raise InputError(f"this is a whole response, not a message: pass its {part}")
        raise InputError("a message needs a 'role', or a 'type' if it is an item of the Responses API")
    if copy.get("type") == "message" and ("stop_reason" in copy or "usage" in copy):  # a whole Anthropic reply
        return {key: copy[key] for key in ("role", "content") if key in copy}
    return copy


def plain_value(value: Any) -> Any:
    """A deep copy of a system prompt or of tool definitions."""
    return _copy(value, 0)


def with_bytes(value: Any) -> Any:
    """A deep copy in which what the caller gave as bytes is bytes again."""
    if isinstance(value, dict):
        if BYTES in value and len(value) == 1 and isinstance(value[BYTES], str):
            return b64decode(value[BYTES])
        return {key: inner if type(inner) is str else with_bytes(inner) for key, inner in value.items()}
    return list(map(with_bytes, value)) if isinstance(value, list) else value


def digest(raw: Json) -> str:
    """A hash that ignores what clients rewrite between turns: key order, cache markers, nulls and the form of text."""
    essence = _essence(raw)
    if essence.get("type") == "message":
        del essence["type"]
    return hashlib.sha256(_canonical_json(essence).encode()).hexdigest()[:24]


def _essence(part: Json) -> Json:
    """Goes no deeper than blocks and calls: in a call's arguments, a null means something."""
    kept = {}
    for key, value in part.items():
        # Gemini CLI gives an unsigned call the stand-in only while its turn lasts.
        if value is False or key in MARKER_KEYS or (key == SIGNATURE and value == STAND_IN_SIGNATURE):
            continue
        if type(value) is list and key in ("content", "output", "tool_calls", "parts"):
            said = (block for block in value if type(block) is not dict or _MARKER_BLOCKS.isdisjoint(block))
            value = [_essence(block) if type(block) is dict else block for block in said]
            if len(value) == 1 and _is_bare_text(value[0]):
                value = value[0].get("text")
        elif type(value) is dict and key not in ("input", "arguments"):
            value = {name: inner for name, inner in value.items() if inner is not None}
        if value not in (None, "", []):
            kept[key] = value
    return kept


def _is_bare_text(block: Any) -> bool:
    return type(block) is dict and block.get("type") in TEXT_TYPES and block.keys() <= {"type", "text"}


def _copy(value: Any, depth: int, in_parts: bool = False) -> Any:
    """In Gemini's parts, bytes and times become text as its SDK would send them. Elsewhere they are a slip."""
    kind = type(value)
    if kind is str or kind is bool or value is None:
        return value
    if depth > MOST_DEPTH:
        raise InputError(f"the value nests more than {MOST_DEPTH} levels deep, or contains itself")
    depth += 1
    if kind is dict:
        return {
            key if type(key) is str else _key(key): inner
            if type(inner) is str
            else {BYTES: b64encode(inner).decode()}
            if key in _BINARY and isinstance(inner, bytes | bytearray)
            else _copy(inner, depth, in_parts or key == "parts")
            for key, inner in value.items()
        }
    if isinstance(value, list | tuple):
        return [_copy(inner, depth, in_parts) for inner in value]
    if isinstance(value, Mapping):
        return _copy(dict(value), depth - 1, in_parts)
    if is_sdk_object(value):
        return _copy(_fields(value), depth - 1, in_parts)
    if in_parts and isinstance(value, bytes | datetime):
        return urlsafe_b64encode(value).decode() if isinstance(value, bytes) else value.isoformat()
    return _copy(value.value, depth) if isinstance(value, Enum) else _scalar(value)


def _scalar(value: Any) -> str | int | float:
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int):
        if value.bit_length() > _MOST_INTEGER_BITS:
            raise InputError(f"an integer has more than {_MOST_INTEGER_BITS} bits")
        return int(value)
    if isinstance(value, float) and math.isfinite(value):
        return float(value)
    raise InputError(f"{value if isinstance(value, float) else _kind(value)} is not JSON")


def _key(key: Any) -> str:
    if isinstance(key, str) or type(key) is int:  # JSON writers turn an integer key into text
        return str(_scalar(key))
    raise InputError(f"a key must be a string, not {_kind(key)}")


def _kind(value: Any) -> str:
    return "null" if value is None else f"a value of type {type(value).__name__}"


def is_sdk_object(value: Any) -> bool:
    return hasattr(type(value), "model_fields")


def _fields(model: Any) -> Json:
    """The fields of a Pydantic object as the API takes them back."""
    declared, given = type(model).model_fields, dict(iter(model))
    kind = given.get("type")
    is_chat_reply = kind is None and given.get("role") == "assistant"
    required = ("content",) if is_chat_reply else _REQUIRED_THOUGH_NULL.get(str(kind), ())
    fields = {
        (declared[name].alias if name in declared else None) or name: value
        for name, value in given.items()
        if (value is not None or name in required) and name not in _REPLY_ONLY and not name.startswith("_")
    }
    if is_chat_reply:
        fields.pop("annotations", None)
        if audio_id := getattr(fields.get("audio"), "id", None):
            fields["audio"] = {"id": audio_id}
    elif kind == "function":
        fields.pop("index", None)  # left on a call that was put together from a stream
    return fields
