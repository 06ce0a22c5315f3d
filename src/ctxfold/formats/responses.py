"""OpenAI Responses: a flat list of items, in which one reply is spread over reasoning, a message and calls."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence

from ctxfold.errors import InputError
from ctxfold.formats import blocks
from ctxfold.formats.common import CALL_TOKENS, MESSAGE_TOKENS, CommonFormat
from ctxfold.formats.meter import Meter
from ctxfold.formats.repair import MISSING_RESULT, Draft, Report, quoting_message
from ctxfold.formats.responses_calls import (
    FAMILIES,
    OUTPUTS,
    call_id_of,
    has_failed,
    output_content,
    stub_for,
    with_output,
)
from ctxfold.history import Call, Json, Message, Role

_ROLES = {"system": Role.SYSTEM, "developer": Role.SYSTEM, "user": Role.USER, "assistant": Role.ASSISTANT}
_STATE_TYPES = frozenset(
    {"compaction", "compaction_trigger", "additional_tools", "configuration_update", "item_reference", "mcp_list_tools"}
)
_OWN_BLOCKS = ("input_text", "output_text", "input_image", "input_file")
_NOTICE_TYPES = ("current_time_reminder", "reasoning_deadline")
_MESSAGE_FIELDS = frozenset({"type", "role", "content", "id", "status", "phase"})
# Any unknown type passes as an item, except these slips: a content block, or a LangChain message.
_NOT_ITEMS = (*blocks.TEXT_TYPES, "tool_use", "tool_result", "thinking", "human", "ai", "system", "tool")


def _type_of(item: Json) -> str:
    kind: str = item.get("type") or ("item_reference" if "id" in item and "role" not in item else "message")
    return kind


def _role_of(item: Json) -> Role:
    kind = _type_of(item)
    if kind == "message":
        return _ROLES[item["role"]]
    if kind in _STATE_TYPES:
        return Role.STATE
    if kind in _NOTICE_TYPES:
        return Role.SYSTEM
    return Role.TOOL if kind in OUTPUTS or kind.endswith("_output") else Role.ASSISTANT


def _text_type(message: Json) -> str:
    return "output_text" if message["role"] == "assistant" else "input_text"


def _is_needless(message: Json, previous: Json) -> bool:
    """An empty message is, unless it is a blank system prompt or the stored item that some reasoning led to."""
    content = message.get("content")
    if not blocks.is_empty(content) or (content == "" and _role_of(message) is Role.SYSTEM):
        return False
    return not (message["role"] == "assistant" and message.get("id") and previous.get("type") == "reasoning")


def _with_text_types(draft: Draft, report: Report) -> Draft:
    wanted, content = _text_type(draft.raw), blocks.blocks_in(draft.raw.get("content"))
    if all(part["type"] == wanted for part in content if part["type"] in blocks.TEXT_TYPES):
        return draft
    report(draft.origin, f"a text part of this role must have the type {wanted!r}")
    content = [
        blocks.text_block(part["text"], wanted) | blocks.longest_marker([part])
        if part["type"] in blocks.TEXT_TYPES
        else part
        for part in content
    ]
    return Draft(draft.origin, {**draft.raw, "content": content})


def _mend_items(drafts: list[Draft], report: Report) -> list[Draft]:
    kept: list[Draft] = []
    for draft in drafts:
        index, raw = draft
        kind = _type_of(raw)
        if kind == "message":
            is_blank_request = draft is drafts[-1] and (raw["role"], raw.get("content")) == ("user", "")
            if not is_blank_request and _is_needless(raw, kept[-1].raw if kept else {}):
                report(index, "the message is empty")
            else:
                kept.append(_with_text_types(draft, report))
        elif kind == "compaction_trigger" and draft is not drafts[-1]:
            report(index, "a compaction trigger must be the last item")
        elif kind == "reasoning" and raw.get("summary") is None:
            report(index, "the reasoning has no 'summary'")
            kept.append(Draft(index, {**raw, "summary": []}))
        elif kind == "function_call" and not isinstance(raw.get("arguments"), str):
            report(index, "the call's arguments are not a string")
            kept.append(Draft(index, {**raw, "arguments": blocks.as_text(raw.get("arguments") or {})}))
        elif kind in ("function_call_output", "custom_tool_call_output") and raw.get("output") is None:
            report(index, "the result has no 'output'")
            kept.append(Draft(index, {**raw, "output": ""}))
        else:
            kept.append(draft)
    return kept


def _quote_orphans(drafts: list[Draft], report: Report) -> list[Draft]:
    """An output may come at any distance after its call. One that follows a reference may answer the stored item."""
    waiting: defaultdict[tuple[str, str], int] = defaultdict(int)
    mended, references = [], 0
    for draft in drafts:
        index, raw = draft
        kind = _type_of(raw)
        references += kind == "item_reference"
        if kind in FAMILIES:
            waiting[FAMILIES[kind].output, call_id_of(raw)] += 1
        elif kind in OUTPUTS:
            key = (kind, call_id_of(raw))
            stands_alone = not key[1] and (raw.get("name") or not OUTPUTS[kind].arguments)
            if waiting[key]:
                waiting[key] -= 1
            elif not stands_alone and not references:
                report(index, "the result has no call")
                draft = Draft(index, quoting_message(output_content(raw), "input_text"))
        mended.append(draft)
    return mended


def _stub_missing(drafts: list[Draft], report: Report) -> list[Draft]:
    """A stub goes after the call's reply and the outputs that follow that."""
    waiting: defaultdict[tuple[str, str], list[int]] = defaultdict(list)
    for place, (_, raw) in enumerate(drafts):
        kind = _type_of(raw)
        if kind in FAMILIES and _owes_output(raw):
            waiting[FAMILIES[kind].output, call_id_of(raw)].append(place)
        elif kind in OUTPUTS and (calls := waiting.get((kind, call_id_of(raw)))):
            calls.pop()
    if not (unanswered := {place for calls in waiting.values() for place in calls}):
        return drafts
    mended: list[Draft] = []
    stubs: list[Draft] = []
    previous = None
    for place, draft in enumerate(drafts):
        role = Role.ASSISTANT if _is_reply(draft.raw) else _role_of(draft.raw)
        if role is not Role.TOOL and not (role is Role.ASSISTANT and previous is Role.ASSISTANT):
            mended += stubs
            stubs = []
        if place in unanswered:
            report(draft.origin, f"call {call_id_of(draft.raw)!r} has no result")
            stubs.append(Draft(draft.origin, stub_for(draft.raw, MISSING_RESULT)))
        mended.append(draft)
        previous = role
    return mended + stubs


def _owes_output(call: Json) -> bool:
    if call["type"] == "tool_search_call":
        return call.get("execution") == "client" and bool(call.get("call_id"))
    return bool(FAMILIES[call["type"]].arguments) and not call.get("async")


def _drop_lone_reasoning(drafts: list[Draft], report: Report) -> list[Draft]:
    kept: list[Draft] = []
    for draft in reversed(drafts):
        if draft.raw.get("type") == "reasoning" and not (kept and _is_reply(kept[-1].raw)):
            report(draft.origin, "the reasoning is not followed by the message or call that it led to")
        else:
            kept.append(draft)
    return kept[::-1]


def _is_reply(item: Json) -> bool:
    """Whether the item is part of a reply, or may stand for one."""
    return _role_of(item) is Role.ASSISTANT or _type_of(item) == "item_reference"


class Responses(CommonFormat):
    name = "responses"
    roles = _ROLES
    rules = (_mend_items, _quote_orphans, _drop_lone_reasoning, _stub_missing)
    history_key = "input"
    system_keys: tuple[str, ...] = ("instructions",)
    text_type = "input_text"

    def is_continued(self, body: Json) -> bool:
        return bool(body.get("previous_response_id") or body.get("conversation"))

    def owns(self, raw: Json) -> bool:
        if "role" not in raw:
            return "type" in raw or "id" in raw
        is_item = raw.get("type") in ("message", "additional_tools") or bool(raw.get("phase"))
        return is_item or blocks.has_block(raw, _OWN_BLOCKS)

    def owns_tool(self, tool: Json) -> bool:
        return tool.get("type") in ("function", "custom", "namespace", "tool_search")

    def read(self, raw: Json, meter: Meter) -> Message:
        if not isinstance(raw, dict):
            raise blocks.wrong("item", "an object", raw)
        if blocks.string(raw, "type", optional=True) in _NOT_ITEMS:
            raise InputError(f"'type' is {raw['type']!r}, which is no message: a message has a 'role' and a 'content'")
        kind = _type_of(raw)
        if kind == "message":
            return self._read_message(raw, meter)
        if kind == "reasoning":
            shown = meter.unknown([raw.get("summary") or [], raw.get("content") or []])
            tokens = MESSAGE_TOKENS + max(shown, meter.sealed(raw.get("encrypted_content")))
            return Message(raw, Role.ASSISTANT, tokens, thinking=True)
        if kind in FAMILIES and (field := FAMILIES[kind].arguments):
            name = blocks.string(raw, "name", optional=kind != "function_call") or kind.removesuffix("_call")
            arguments = blocks.as_text(raw.get(field, raw.get("actions", "")))
            tokens = MESSAGE_TOKENS + CALL_TOKENS + meter.text(name) + meter.text(arguments)
            return Message(raw, Role.ASSISTANT, tokens, calls=(Call(blocks.string(raw, "call_id"), name, arguments),))
        if kind in OUTPUTS and OUTPUTS[kind].arguments:
            result = blocks.read_result(call_id_of(raw), output_content(raw), meter, "output", is_error=has_failed(raw))
            return Message(raw, Role.TOOL, MESSAGE_TOKENS + result.tokens, results=(result,))
        return Message(raw, _role_of(raw), MESSAGE_TOKENS + meter.unknown(blocks.without(raw, "id")), opaque=True)

    def _read_message(self, raw: Json, meter: Meter) -> Message:
        role = self._role(raw)
        if raw.get("tool_calls"):
            raise blocks.foreign("'tool_calls'", "openai", self.name)
        content = blocks.read_content(raw.get("content"), meter)
        blocks.refuse_anthropic_blocks(content, self.name)
        tokens = MESSAGE_TOKENS + content.tokens + meter.unknown(content.others)
        opaque = bool(content.others) or not _MESSAGE_FIELDS.issuperset(raw)
        return Message(
            raw, role, tokens, content.text, attachments=content.attachments, opaque=opaque, blocks=content.texts
        )

    def with_text(self, raw: Json, text: str, *, keep_attachments: bool = False) -> Json:
        if _type_of(raw) != "message":
            return raw
        content = blocks.replace_text(raw.get("content"), text, _text_type(raw), keep_attachments=keep_attachments)
        return {**raw, "content": content}

    def with_results(self, raw: Json, texts: Mapping[int, str]) -> Json:
        family = OUTPUTS.get(_type_of(raw))
        return with_output(raw, texts[0]) if 0 in texts and family and family.arguments else raw

    def without_thinking(self, raw: Json) -> Json | None:
        """Reasoning here is bound to the item after it, not to its prefix, and must stay as long as that item does."""
        return raw

    def marks_compaction(self, raw: Json) -> bool:
        return raw.get("type") == "compaction" or super().marks_compaction(raw)

    def tool(self, name: str, description: str, parameters: Json) -> Json:
        return {"type": "function", "name": name, "description": description, "parameters": parameters, "strict": False}

    def answer(self, results: Sequence[tuple[Call, str]]) -> list[Json]:
        return [{"type": "function_call_output", "call_id": call.id, "output": text} for call, text in results]
