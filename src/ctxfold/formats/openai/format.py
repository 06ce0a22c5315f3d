"""Reading and editing chat messages."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ctxfold.errors import InputError
from ctxfold.formats import blocks
from ctxfold.formats.base import CallPiece, Format, Keys, call_tokens
from ctxfold.formats.erasing import FORGOTTEN, only
from ctxfold.formats.meter import Meter
from ctxfold.formats.openai.build import THINKING_FIELDS, arguments_text, result_message
from ctxfold.formats.openai.rules import OTHER_SUBSTANCE, ROLES, RULES, loads_tools
from ctxfold.formats.streams import as_object, objects_in
from ctxfold.history import Call, Json, Message, Role

_READ_FIELDS = frozenset({"role", "content", "name", "tool_calls", "tool_call_id", "function_call", *THINKING_FIELDS})
_OWN_FIELDS = ("tool_calls", "tool_call_id", "function_call", *THINKING_FIELDS)
_OWN_BLOCKS = ("image_url", "file", "audio_url", "video_url")


class OpenAIChat(Format):
    name = "openai"
    roles = ROLES
    rules = RULES
    keys = Keys(
        structure=("tool_call_id", "detail", "format", "file_id", "file_data", "input_audio"),
        fields=(*_READ_FIELDS, *OTHER_SUBSTANCE, "tools", "annotations"),
    )
    has_local_rules = True

    def owns(self, raw: Json) -> bool:
        if "role" not in raw or "parts" in raw:
            return False
        if raw["role"] in ("tool", "function") or loads_tools(raw) or (len(raw) > 2 and any(map(raw.get, _OWN_FIELDS))):
            return True
        mistral = any(isinstance(block.get("thinking"), list) for block in objects_in(raw.get("content")))
        return mistral or blocks.has_block(raw, _OWN_BLOCKS)

    def owns_tool(self, tool: Json) -> bool:
        return "function" in tool or "custom" in tool

    def read(self, raw: Json, meter: Meter) -> Message:
        role = self._role(raw)
        calls = _read_calls(raw)
        if calls and role is not Role.ASSISTANT:
            raise InputError(f"only an assistant message can hold 'tool_calls', and this one's role is {raw['role']!r}")
        tokens = call_tokens(calls, meter)
        if name := blocks.string(raw, "name", optional=True):
            tokens += 1 + meter.text(name)
        opaque = any(value and key not in _READ_FIELDS for key, value in raw.items())
        if role is Role.TOOL:
            # A legacy function message names its call by the function's name.
            call_id = name if raw["role"] == "function" else blocks.string(raw, "tool_call_id", optional=True)
            result = blocks.read_result(call_id, raw.get("content"), meter, "content")
            return Message(raw, role, blocks.MESSAGE_TOKENS + tokens + result.tokens, results=(result,), opaque=opaque)
        content, thoughts = self._own_content(raw, meter), [raw[key] for key in THINKING_FIELDS if raw.get(key)]
        tokens += max(map(meter.unknown, thoughts), default=0)
        tokens += sum(meter.unknown(part) for part in (*content.others, raw.get("refusal")) if part)
        opaque = opaque or bool(content.others)
        if loads_tools(raw):
            role, tokens = Role.STATE, tokens + self.count_frame(None, raw["tools"], meter)[1]
        thought = {"thinking": True, "signed": _relays_claude(raw)} if thoughts else {}
        return content.message(raw, role, meter, tokens, calls=calls, opaque=opaque, speaker=name, **thought)

    def with_results(self, raw: Json, texts: Mapping[int, str]) -> Json:
        if 0 not in texts or self.roles[raw["role"]] is not Role.TOOL:
            return raw
        return {**raw, "content": blocks.replace_output(raw.get("content"), texts[0], self.text_type)}

    def without_thinking(self, raw: Json) -> Json | None:
        """DeepSeek, Kimi and Gemini refuse a request from which their thinking is missing, so only Claude's goes."""
        if not _relays_claude(raw):
            return raw
        rest = blocks.without(raw, *THINKING_FIELDS)
        return rest if not blocks.is_empty(rest.get("content")) or any(map(rest.get, OTHER_SUBSTANCE)) else None

    def without_own_words(self, raw: Json) -> Json:
        bare = super().without_own_words(raw)
        if calls := objects_in(raw.get("tool_calls")):
            bare["tool_calls"] = list(map(_bare_call, calls))
        if isinstance(call := raw.get("function_call"), dict):
            bare["function_call"] = {**only(call, "name"), "arguments": "{}"}
        return bare

    def tool(self, name: str, description: str, parameters: Json) -> Json:
        return {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}

    def function_in(self, tool: Json) -> Json:
        return as_object(tool.get("function"))

    def call_pieces(self, raw: Json) -> Iterator[CallPiece]:
        return (CallPiece(self.function_in(call), "arguments") for call in objects_in(raw.get("tool_calls")))

    def answer(self, results: Sequence[tuple[Call, str]]) -> list[Json]:
        return [result_message(call.id, text) for call, text in results]


def _bare_call(call: Json) -> Json:
    if isinstance(custom := call.get("custom"), dict):
        return {**only(call, "id", "type"), "custom": {**only(custom, "name"), "input": FORGOTTEN}}
    return {**only(call, "id", "type"), "function": {**only(call.get("function") or {}, "name"), "arguments": "{}"}}


def _relays_claude(raw: Json) -> bool:
    """Whether the message holds Claude's thinking, which gateways relay in these two fields."""
    details = objects_in(raw.get("reasoning_details"))
    return bool(raw.get("thinking_blocks")) or any(str(each.get("format")).startswith("anthropic") for each in details)


def _read_calls(raw: Json) -> tuple[Call, ...]:
    listed, calls = raw.get("tool_calls"), []
    if listed is not None and not isinstance(listed, list):
        raise blocks.wrong("tool_calls", "a list", listed)
    for index, call in enumerate(listed or ()):
        where = f"tool_calls[{index}]"
        if not isinstance(call, dict):
            raise blocks.wrong(where, "an object", call)
        call_id = blocks.string(call, "id", where, optional=True)
        kind = blocks.string(call, "type", where, optional=True) or "function"
        if kind == "function" or call.get("function") is not None:
            calls.append(Call(call_id, *_name_and_arguments(call.get("function"), f"{where}.function", "arguments")))
        elif kind == "custom":
            calls.append(Call(call_id, *_name_and_arguments(call.get("custom"), f"{where}.custom", "input")))
        else:
            calls.append(Call(call_id, kind, arguments_text(call.get(kind))))
    if raw.get("function_call") is not None:
        name, arguments = _name_and_arguments(raw["function_call"], "function_call", "arguments")
        calls.append(Call(name, name, arguments))
    return tuple(calls)


def _name_and_arguments(function: Any, where: str, key: str) -> tuple[str, str]:
    if not isinstance(function, dict):
        raise blocks.wrong(where, "an object", function)
    return blocks.string(function, "name", where), arguments_text(function.get(key))
