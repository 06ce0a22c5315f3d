"""A message with its contents gone, which still holds its place in a valid request.

What is known to be structure is kept and all else is dropped, so that no unknown field or block keeps any text.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from ctxfold.formats import blocks, gemini_parts
from ctxfold.formats.base import Format
from ctxfold.formats.responses_calls import FAMILIES
from ctxfold.history import Json, Message, Role

FORGOTTEN = "[forgotten]"

_FRAME = ("type", "role", "id", "status", "phase", "call_id", "tool_call_id", "caller")
_CHOICES = ("type", "button")  # in a built-in tool's action, these take only certain words


def without_results(wire: Format, raw: Json, results: Collection[int]) -> Json:
    erased = wire.with_results(raw, dict.fromkeys(results, FORGOTTEN))
    if "content" not in erased and "output" not in erased:
        return erased
    kept = _only(erased, *_FRAME, "name", "output", "content")
    if isinstance(kept.get("content"), list):  # a stored cache marker would stay when the client's has moved on
        kept["content"] = [blocks.without(block, *blocks.MARKER_KEYS) for block in kept["content"]]
    return kept


def without_own_words(wire: Format, message: Message) -> Json:
    """Without its text, attachments, thinking and the arguments of its calls. Its results stay."""
    raw = message.raw
    if message.role is Role.TOOL:
        return raw if message.results else _bare_output(raw)
    if message.calls and raw.get("type") in FAMILIES:
        return _bare_item(raw)
    if wire.name == "gemini":
        parts = [bare for part in gemini_parts.parts_of(raw) if (bare := _bare_part(part))]
        return wire.with_text({**_only(raw, "role"), "parts": parts}, FORGOTTEN)
    if raw.get("type", "message") != "message" or "role" not in raw:  # reasoning, or a provider's own call
        return {"role": "assistant", "content": FORGOTTEN} if message.role is Role.ASSISTANT else wire.user(FORGOTTEN)
    bare = {**_only(raw, *_FRAME), "content": _bare_blocks(raw.get("content"), has_id="id" in raw)}
    if calls := blocks.blocks_in(raw.get("tool_calls")):
        bare["tool_calls"] = list(map(_bare_call, calls))
    if isinstance(call := raw.get("function_call"), dict):
        bare["function_call"] = {**_only(call, "name"), "arguments": "{}"}
    return wire.with_text(bare, FORGOTTEN)


def _bare_blocks(content: Any, *, has_id: bool) -> list[Json] | str:
    """Calls and results. A provider's own call stays while its result is still to come."""
    given = blocks.blocks_in(content)
    answered = {block.get("tool_use_id") for block in given}
    kept = []
    for block in given:
        if block.get("type") == "tool_result":
            kept.append(blocks.without(block, *blocks.MARKER_KEYS))
        elif str(block.get("type")).endswith("tool_use") and block.get("id") not in answered:
            kept.append({**_only(block, *_FRAME, "name", "server_name"), "input": {}})
    return kept if kept or (has_id and isinstance(content, list)) else ""


def _bare_call(call: Json) -> Json:
    if isinstance(custom := call.get("custom"), dict):
        return {**_only(call, "id", "type"), "custom": {**_only(custom, "name"), "input": FORGOTTEN}}
    return {**_only(call, "id", "type"), "function": {**_only(call.get("function") or {}, "name"), "arguments": "{}"}}


def _bare_item(item: Json) -> Json:
    bare = _only(item, *_FRAME, "name", "namespace")
    for field in ("input", "action", "actions", "operation", "pending_safety_checks"):
        if field in item:
            bare[field] = _blank(item[field])
    return {**bare, "arguments": "{}"} if "arguments" in item else bare


def _bare_output(item: Json) -> Json:
    """An output that is read as a whole, such as a program's or a tool search's."""
    blank: Json = {key: [] if isinstance(value, list) else _blank(value) for key, value in item.items()}
    return blank | _only(item, *_FRAME, "approval_request_id", "execution")


def _bare_part(part: Json) -> Json | None:
    if call := gemini_parts.field(part, gemini_parts.CALL):
        return {gemini_parts.spelling(part, gemini_parts.CALL): {**_only(call, "id", "name"), "args": {}}}
    return part if gemini_parts.field(part, gemini_parts.RESPONSE) else None


def _blank(value: Any) -> Any:
    """The same shape, with no text of its own."""
    if isinstance(value, dict):
        kept = {key: inner if key in _CHOICES else _blank(inner) for key, inner in value.items()}
        return {**kept, "env": {}} if "env" in kept else kept
    if isinstance(value, list):
        return list(map(_blank, value))
    return FORGOTTEN if isinstance(value, str) else value


def _only(holder: Json, *keys: str) -> Json:
    return {key: value for key, value in holder.items() if key in keys}
