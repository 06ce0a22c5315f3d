"""Reading and editing Anthropic's messages."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ctxfold.errors import InputError
from ctxfold.formats import blocks
from ctxfold.formats.anthropic import rules
from ctxfold.formats.anthropic.build import MARKER, THINKING_TYPES, result_block
from ctxfold.formats.anthropic.rules import SERVER_CALL_TYPES, caller_of
from ctxfold.formats.base import CallPiece, Format, Keys, call_key, call_tokens, is_deferred, tool_key
from ctxfold.formats.blocks import blocks_of
from ctxfold.formats.catalog import claude_version
from ctxfold.formats.meter import Meter
from ctxfold.formats.streams import objects_in
from ctxfold.history import Call, Json, Message, Result, Role

BLOCK_TOKENS = 12  # the tags around a call or a result
BUILT_IN_TOOL_TOKENS = 750  # a tool that Anthropic defines is one line in the request, and a page in the prompt
# Other makers answer to Claude's names too, and demand their thinking back. DeepSeek signs it with a UUID.
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_ROLES = {"user": Role.USER, "assistant": Role.ASSISTANT, "system": Role.SYSTEM}
_OWNERS = {"tool_use": "assistant", "tool_result": "user"}
_OWN_BLOCKS = frozenset(
    {"image", "document", "search_result", "compaction", "container_upload", "tool_addition", "tool_removal"}
).union(_OWNERS, THINKING_TYPES, SERVER_CALL_TYPES)


class Anthropic(Format):
    name = "anthropic"
    roles = _ROLES
    rules = rules.RULES
    keys = Keys(
        structure=("tool_use_id", "media_type", "signature", "encrypted_index", "cache_control"),
        data=("input",),
        kinds=r"compaction|(?:redacted_)?thinking|\w*tool_(?:use|result)",
    )
    closing_roles: tuple[Role, ...] = (Role.ASSISTANT, Role.SYSTEM)
    tool_preamble_tokens = 350

    def owns(self, raw: Json) -> bool:
        return blocks.has_block(raw, _OWN_BLOCKS) or (raw.get("role") == "system" and "clear_at" in raw)

    def owns_tool(self, tool: Json) -> bool:
        return "input_schema" in tool or str(tool.get("type"))[-8:].isdigit()  # its own are dated: bash_20250124

    def read(self, raw: Json, meter: Meter) -> Message:
        role, content = self._role(raw), blocks.read_content(raw.get("content"), meter)
        for kind in (block["type"] for block in content.others):
            if _OWNERS.get(kind, raw["role"]) != raw["role"]:
                raise InputError(f"a {kind} block in 'content' needs the role {_OWNERS[kind]!r}, not {raw['role']!r}")
        calls = tuple(map(_read_call, blocks_of(raw, "tool_use")))
        results = tuple(_read_result(block, meter) for block in blocks_of(raw, "tool_result"))
        thoughts = [block for block in content.others if block["type"] in THINKING_TYPES]
        unread = [block for block in content.others if block["type"] not in (*_OWNERS, *THINKING_TYPES)]
        tokens = call_tokens(calls, meter, BLOCK_TOKENS) + sum(BLOCK_TOKENS + result.tokens for result in results)
        tokens += sum(_thinking_tokens(block, meter) for block in thoughts) + sum(map(meter.unknown, unread))
        if results and len(results) == len(raw["content"]):
            role = Role.TOOL
        elif _is_state(raw):
            role = Role.STATE
        defines = tuple(dict.fromkeys(key for block in content.others for key in _defined_by(block)))
        needs = dict.fromkeys(key for block in content.others for key in _needed_by(block) if key not in defines)
        message = content.message(
            raw,
            role,
            meter,
            tokens,
            calls=calls,
            results=results,
            thinking=bool(thoughts),
            opaque=len(raw) > 2 or bool(unread),
            signed=any(not _UUID.fullmatch(str(block.get("signature"))) for block in thoughts),
            defines=defines,
            needs=tuple(needs),
            restarts_context=bool(unread) and rules.holds_compaction(raw),
        )
        return replace(message, text="", blocks=(), expires=role is Role.SYSTEM) if rules.expires(raw) else message

    def deferred_tokens(self, tools: Sequence[Json] | None, meter: Meter) -> dict[str, int]:
        return {tool_key(tool.get("name")): self._count_tool(tool, meter) for tool in tools or () if is_deferred(tool)}

    def with_results(self, raw: Json, texts: Mapping[int, str]) -> Json:
        """A result keeps its references to tools, without which they would not be loaded."""

        def new_content(block: Json, text: str) -> str | list[Json]:
            loads = blocks_of(block, "tool_reference")
            said = blocks.as_blocks(text) if loads != block.get("content") else []
            return [*said, *(blocks.without(load, MARKER) for load in loads)] if loads else text

        found = enumerate(blocks_of(raw, "tool_result"))
        return _with_outputs(raw, {index: new_content(block, texts[index]) for index, block in found if index in texts})

    def without_thinking(self, raw: Json) -> Json | None:
        content = objects_in(raw.get("content"))
        kept = [block for block in content if block["type"] not in THINKING_TYPES]
        if len(kept) == len(content):
            return raw
        return {**raw, "content": kept} if kept else None

    def is_signed(self, block: Json) -> bool:
        return block.get("type") == "thinking" and bool(block.get("signature"))

    def marks_compaction(self, raw: Json) -> bool:
        return rules.holds_compaction(raw)

    def tool(self, name: str, description: str, parameters: Json) -> Json:
        return {"name": name, "description": description, "input_schema": parameters}

    def function_in(self, tool: Json) -> Json:
        """One that code may call has to be known to that code."""
        return tool if "input_schema" in tool and not tool.get("allowed_callers") else {}

    def call_pieces(self, raw: Json) -> Iterator[CallPiece]:
        return (CallPiece(block, "input") for block in blocks_of(raw, "tool_use"))

    def loads_tools(self, model: str | None) -> bool:
        return model is None or (claude_version(model) or (0, 0)) >= (4, 5)

    def as_deferred(self, tool: Json) -> Json:
        return blocks.without(tool, *blocks.MARKER_KEYS) | {"defer_loading": True}

    def loading(self, raw: Json, tools: Mapping[int, Sequence[Json]]) -> list[Json]:
        outputs = {i: [{"type": "tool_reference", "tool_name": tool["name"]} for tool in tools[i]] for i in tools}
        return [_with_outputs(raw, outputs)]

    def answer(self, results: Sequence[tuple[Call, str]]) -> list[Json]:
        content = [result_block(call.id, text) for call, text in results]
        return [{"role": "user", "content": content}] if content else []

    def _count_tool(self, tool: Json, meter: Meter) -> int:
        return super()._count_tool(tool, meter) + (0 if "input_schema" in tool else BUILT_IN_TOOL_TOKENS)


def _with_outputs(raw: Json, outputs: Mapping[int, Any]) -> Json:
    """With the content of some results, by index, replaced. A cache marker inside one moves to the result."""
    content = objects_in(raw.get("content"))
    places = [place for place, block in enumerate(content) if block["type"] == "tool_result"]
    for index, output in outputs.items():
        block = content[places[index]]
        content[places[index]] = {**block, **blocks.longest_marker([block]), "content": output}
    return {**raw, "content": content} if places else raw


def _thinking_tokens(block: Json, meter: Meter) -> int:
    """The text may be a summary, or empty. The signature then holds what the model will read."""
    shown = meter.text(blocks.string(block, "thinking", block["type"], optional=True))
    return max(shown, meter.sealed(block.get("signature") or block.get("data")))


def _read_call(block: Json) -> Call:
    call_id, name = blocks.string(block, "id", "tool_use", optional=True), blocks.string(block, "name", "tool_use")
    return Call(call_id, name, blocks.as_text(block.get("input") or {}), from_code=bool(caller_of(block)))


def _defined_by(block: Json) -> Iterator[str]:
    """A search that the client or the provider ran, a system message and a compaction can each load tools."""
    kind, content = block.get("type"), block.get("content")
    if kind in SERVER_CALL_TYPES:
        yield call_key(block.get("id"))
    elif kind == "tool_reference":
        yield tool_key(block.get("tool_name") or block.get("name"))
    elif kind == "tool_addition":
        yield from _defined_by(tool) if isinstance(tool := block.get("tool"), dict) else ()
    else:
        found = content.get("tool_references") if isinstance(content, dict) else block.get("tool_changes") or content
        yield from (key for inner in objects_in(found) for key in _defined_by(inner))


def _needed_by(block: Json) -> Iterator[str]:
    if block["type"] == "tool_use":
        yield tool_key(block["name"])
    elif block["type"].endswith("_tool_result"):
        yield call_key(block.get("tool_use_id"))
    if program := caller_of(block):
        yield call_key(program)


def _read_result(block: Json, meter: Meter) -> Result:
    call_id = blocks.string(block, "tool_use_id", "tool_result", optional=True)
    failed = bool(block.get("is_error")) or block.get("status") == "failed"
    return blocks.read_result(call_id, block.get("content"), meter, "tool_result.content", is_error=failed)


def _is_state(raw: Json) -> bool:
    if raw["role"] == "system":
        return rules.changes_setup(raw)
    return rules.holds_compaction(raw) and len(raw["content"]) == 1
