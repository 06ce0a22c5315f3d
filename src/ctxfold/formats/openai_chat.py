"""OpenAI Chat Completions, and the many servers that copy it."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from typing import Any

from ctxfold.errors import InputError
from ctxfold.formats import blocks
from ctxfold.formats.common import CALL_TOKENS, MESSAGE_TOKENS, CommonFormat
from ctxfold.formats.meter import Meter
from ctxfold.formats.repair import MISSING_RESULT, Draft, Ids, Report, exchanges, quoting_message
from ctxfold.history import Call, Json, Message, Role

# Where compatible servers and gateways put a reply's reasoning. Some send it under two of these at once.
THINKING_FIELDS = ("reasoning_content", "reasoning", "reasoning_details", "thinking_blocks")
_READ_FIELDS = frozenset({"role", "content", "name", "tool_calls", "tool_call_id", "function_call", *THINKING_FIELDS})
_OWN_FIELDS = ("tool_calls", "tool_call_id", "function_call", *THINKING_FIELDS)
_OWN_BLOCKS = ("image_url", "file", "audio_url", "video_url")
_OTHER_SUBSTANCE = ("tool_calls", "function_call", "refusal", "audio")
_ROLES = {
    "system": Role.SYSTEM,
    "developer": Role.SYSTEM,
    "user": Role.USER,
    "assistant": Role.ASSISTANT,
    "tool": Role.TOOL,
    "function": Role.TOOL,
}


def _drop_empty(drafts: list[Draft], report: Report) -> list[Draft]:
    kept = []
    for draft in drafts:
        index, raw = draft
        role, content = raw["role"], raw.get("content")
        if raw.get("tool_calls") == []:
            report(index, "'tool_calls' is empty")
            raw = blocks.without(raw, "tool_calls")
        if role in ("tool", "function"):
            if content == [] or (content is None and role == "tool"):
                report(index, "the result has no content")
                raw = {**raw, "content": ""}
        elif blocks.is_empty(content):
            # Without a blank last user message there would be nothing to answer.
            is_last_request = role == "user" and draft is drafts[-1]
            is_blank_prompt = content == "" and (_ROLES[role] is Role.SYSTEM or is_last_request)
            if not is_blank_prompt and not (role == "assistant" and any(map(raw.get, _OTHER_SUBSTANCE))):
                report(index, "the message is empty")
                continue
        kept.append(draft if raw is draft.raw else Draft(index, raw))
    return kept


def _pair_calls(drafts: list[Draft], report: Report) -> list[Draft]:
    """Each reply's results come straight after it, one for each call."""
    mended: list[Draft] = []
    for replies, rest in exchanges(drafts):
        offered: defaultdict[str, deque[int]] = defaultdict(deque)
        for place, draft in enumerate(rest):
            if draft.raw["role"] == "tool":
                offered[draft.raw.get("tool_call_id") or ""].append(place)
        taken: set[int] = set()
        lifted: list[Draft] = []
        for reply in replies:
            if not reply.raw.get("tool_calls"):
                mended.append(reply)
                continue
            sound = _with_sound_calls(reply, report)
            answers, stubs = _find_results(reply, sound, offered, report)
            mended.append(sound)
            for count, (place, call_id) in enumerate(answers):
                if place != count or reply is not replies[-1]:
                    report(rest[place].origin, "the result does not follow its call")
                taken.add(place)
                mended.append(_sound_result(rest[place], call_id, lifted, report))
            mended += stubs
        mended += lifted
        mended += (_quote_if_result(draft, report) for place, draft in enumerate(rest) if place not in taken)
    return mended


def _with_sound_calls(reply: Draft, report: Report) -> Draft:
    """Ids need only differ within one reply: some servers number each reply's calls from zero."""
    ids, calls = Ids(), []
    for call in reply.raw["tool_calls"]:
        if (given := ids.claim(call.get("id") or "call")) != call.get("id"):
            report(reply.origin, "a call's id is missing or used twice")
            call = {**call, "id": given}
        function = call.get("function")
        if function is not None and not isinstance(arguments := function.get("arguments"), str):
            report(reply.origin, "a call's arguments are not a string")
            call = {**call, "function": {**function, "arguments": _arguments(arguments)}}
        calls.append(call)
    return reply if calls == reply.raw["tool_calls"] else Draft(reply.origin, {**reply.raw, "tool_calls": calls})


def _find_results(
    reply: Draft, sound: Draft, offered: dict[str, deque[int]], report: Report
) -> tuple[list[tuple[int, str]], list[Draft]]:
    """The places of the reply's results with the ids that they must bear, and stubs for the calls that have none."""
    answers, stubs = [], []
    for old, new in zip(reply.raw["tool_calls"], sound.raw["tool_calls"], strict=True):
        if places := offered.get(old.get("id") or ""):
            answers.append((places.popleft(), new["id"]))
        else:
            report(reply.origin, f"call {new['id']!r} has no result")
            stubs.append(Draft(reply.origin, _result(new["id"], MISSING_RESULT)))
    return sorted(answers), stubs


def _sound_result(result: Draft, call_id: str, lifted: list[Draft], report: Report) -> Draft:
    """A tool message takes only text, so its attachments go to `lifted`, to follow the results in a user message."""
    raw = result.raw if result.raw.get("tool_call_id") == call_id else {**result.raw, "tool_call_id": call_id}
    content = blocks.blocks_in(raw["content"])
    if attachments := [block for block in content if block["type"] in blocks.ATTACHMENT_TYPES]:
        report(result.origin, "a tool message holds an image or a file")
        lifted.append(Draft(result.origin, quoting_message([blocks.text_block(f"Of call {call_id}:"), *attachments])))
        kept = [block for block in content if block["type"] not in blocks.ATTACHMENT_TYPES]
        raw = {**raw, "content": kept or "[The result is attached to a message below.]"}
    return result if raw is result.raw else Draft(result.origin, raw)


def _quote_if_result(draft: Draft, report: Report) -> Draft:
    if draft.raw["role"] != "tool":
        return draft
    report(draft.origin, "the result has no call")
    return Draft(draft.origin, quoting_message(draft.raw["content"]))


class OpenAIChat(CommonFormat):
    name = "openai"
    roles = _ROLES
    rules = (_drop_empty, _pair_calls)
    has_local_rules = True

    def owns(self, raw: Json) -> bool:
        if "role" not in raw or "parts" in raw:
            return False
        if raw["role"] in ("tool", "function") or (len(raw) > 2 and any(map(raw.get, _OWN_FIELDS))):
            return True
        mistral = any(isinstance(block.get("thinking"), list) for block in blocks.blocks_in(raw.get("content")))
        return mistral or blocks.has_block(raw, _OWN_BLOCKS)

    def owns_tool(self, tool: Json) -> bool:
        return "function" in tool or "custom" in tool

    def read(self, raw: Json, meter: Meter) -> Message:
        role = self._role(raw)
        calls = _read_calls(raw)
        if calls and role is not Role.ASSISTANT:
            raise InputError(f"only an assistant message can hold 'tool_calls', and this one's role is {raw['role']!r}")
        tokens = MESSAGE_TOKENS + sum(CALL_TOKENS + meter.text(c.name) + meter.text(c.arguments) for c in calls)
        if name := blocks.string(raw, "name", optional=True):
            tokens += 1 + meter.text(name)
        opaque = any(value and key not in _READ_FIELDS for key, value in raw.items())
        if role is Role.TOOL:
            # A legacy function message names its call by the function's name.
            call_id = name if raw["role"] == "function" else blocks.string(raw, "tool_call_id", optional=True)
            result = blocks.read_result(call_id, raw.get("content"), meter, "content")
            return Message(raw, role, tokens + result.tokens, results=(result,), opaque=opaque)
        content = blocks.read_content(raw.get("content"), meter)
        blocks.refuse_anthropic_blocks(content, self.name)
        thoughts = [raw[key] for key in THINKING_FIELDS if raw.get(key)]
        tokens += content.tokens + max(map(meter.unknown, thoughts), default=0)
        tokens += sum(meter.unknown(part) for part in (*content.others, raw.get("refusal")) if part)
        opaque = opaque or bool(content.others)
        return Message(
            raw,
            role,
            tokens,
            content.text,
            calls,
            attachments=content.attachments,
            thinking=bool(thoughts),
            opaque=opaque,
            speaker=name,
            blocks=content.texts,
            images=content.images,
            signed=bool(thoughts) and _relays_claude(raw),
        )

    def with_results(self, raw: Json, texts: Mapping[int, str]) -> Json:
        if 0 not in texts or self.roles[raw["role"]] is not Role.TOOL:
            return raw
        return {**raw, "content": blocks.replace_output(raw.get("content"), texts[0], self.text_type)}

    def without_thinking(self, raw: Json) -> Json | None:
        """DeepSeek, Kimi and Gemini refuse a request from which their thinking is missing, so only Claude's goes."""
        if not _relays_claude(raw):
            return raw
        rest = blocks.without(raw, *THINKING_FIELDS)
        return rest if not blocks.is_empty(rest.get("content")) or any(map(rest.get, _OTHER_SUBSTANCE)) else None

    def tool(self, name: str, description: str, parameters: Json) -> Json:
        return {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}

    def answer(self, results: Sequence[tuple[Call, str]]) -> list[Json]:
        return [_result(call.id, text) for call, text in results]


def _relays_claude(raw: Json) -> bool:
    """Whether the message holds Claude's thinking, which gateways relay in these two fields."""
    details = blocks.blocks_in(raw.get("reasoning_details"))
    return bool(raw.get("thinking_blocks")) or any(str(each.get("format")).startswith("anthropic") for each in details)


def _result(call_id: str, text: str) -> Json:
    return {"role": "tool", "tool_call_id": call_id, "content": text}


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
            calls.append(Call(call_id, kind, _arguments(call.get(kind))))
    if raw.get("function_call") is not None:
        name, arguments = _name_and_arguments(raw["function_call"], "function_call", "arguments")
        calls.append(Call(name, name, arguments))
    return tuple(calls)


def _name_and_arguments(function: Any, where: str, key: str) -> tuple[str, str]:
    if not isinstance(function, dict):
        raise blocks.wrong(where, "an object", function)
    return blocks.string(function, "name", where), _arguments(function.get(key))


def _arguments(value: Any) -> str:
    return "{}" if value is None else blocks.as_text(value)
