"""What Chat Completions demands of a list of messages, as rules that mend it. `RULES` gives their order."""

from __future__ import annotations

from collections import defaultdict, deque

from ctxfold.formats import blocks
from ctxfold.formats.openai.build import arguments_text, result_message
from ctxfold.formats.repair import MISSING_RESULT, Draft, Ids, Report, Rule, exchanges, quoting_message
from ctxfold.history import Json, Role

OTHER_SUBSTANCE = ("tool_calls", "function_call", "refusal", "audio")
ROLES = {
    "system": Role.SYSTEM,
    "developer": Role.SYSTEM,
    "user": Role.USER,
    "assistant": Role.ASSISTANT,
    "tool": Role.TOOL,
    "function": Role.TOOL,
}


def loads_tools(raw: Json) -> bool:
    """Kimi adds tools by a system message that has no content."""
    return raw.get("role") == "system" and bool(raw.get("tools"))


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
        elif blocks.is_empty(content) and not loads_tools(raw):
            # Without a blank last user message there would be nothing to answer.
            is_last_request = role == "user" and draft is drafts[-1]
            is_blank_prompt = content == "" and (ROLES[role] is Role.SYSTEM or is_last_request)
            if not is_blank_prompt and not (role == "assistant" and any(map(raw.get, OTHER_SUBSTANCE))):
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
            call = {**call, "function": {**function, "arguments": arguments_text(arguments)}}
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
            stubs.append(Draft(reply.origin, result_message(new["id"], MISSING_RESULT)))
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


RULES: tuple[Rule, ...] = (_drop_empty, _pair_calls)
