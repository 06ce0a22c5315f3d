"""What Chat Completions demands of a list of messages, as rules that mend it. `RULES` gives their order."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterator

from ctxfold.formats import blocks
from ctxfold.formats.openai.build import arguments_text, result_message
from ctxfold.formats.repair import MISSING_RESULT, Draft, Ids, Rule, exchanges, quoting_message
from ctxfold.formats.streams import objects_in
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


def _drop_empty(drafts: list[Draft]) -> Iterator[Draft]:
    for draft in drafts:
        role, content = draft.raw["role"], draft.raw.get("content")
        is_last_request = role == "user" and draft is drafts[-1]  # without it there would be nothing to answer
        if draft.raw.get("tool_calls") == []:
            draft = draft.mended("'tool_calls' is empty", blocks.without(draft.raw, "tool_calls"))
        if role in ("tool", "function"):
            if content == [] or (content is None and role == "tool"):
                draft = draft.mended("the result has no content", {**draft.raw, "content": ""})
        elif blocks.is_empty(content) and not loads_tools(draft.raw):
            is_blank_prompt = content == "" and (ROLES[role] is Role.SYSTEM or is_last_request)
            if not is_blank_prompt and not (role == "assistant" and any(map(draft.raw.get, OTHER_SUBSTANCE))):
                draft.report("the message is empty")
                continue
        yield draft


def _pair_calls(drafts: list[Draft]) -> Iterator[Draft]:
    """Each reply's results come straight after it, one for each call."""
    for replies, rest in exchanges(drafts):
        offered: defaultdict[str, deque[int]] = defaultdict(deque)
        for place, draft in enumerate(rest):
            if draft.raw["role"] == "tool":
                offered[draft.raw.get("tool_call_id") or ""].append(place)
        left, lifted = dict(enumerate(rest)), list[Draft]()
        for reply in replies:
            yield (sound := _with_sound_calls(reply))
            answers, stubs = [], []
            for old, new in zip(reply.raw.get("tool_calls") or (), sound.raw.get("tool_calls") or (), strict=True):
                if places := offered.get(old.get("id") or ""):
                    answers.append((places.popleft(), new["id"]))
                else:
                    stub = result_message(new["id"], MISSING_RESULT)
                    stubs.append(reply.mended(f"call {new['id']!r} has no result", stub))
            for count, (place, call_id) in enumerate(sorted(answers)):
                if place != count or reply is not replies[-1]:
                    rest[place].report("the result does not follow its call")
                yield _without_attachments(left.pop(place).having(tool_call_id=call_id), lifted)
            yield from stubs
        yield from lifted
        yield from map(_quoted_if_result, left.values())


def _with_sound_calls(reply: Draft) -> Draft:
    """Ids need only differ within one reply: some servers number each reply's calls from zero."""
    ids, calls = Ids(), []
    for call in reply.raw.get("tool_calls") or ():
        if (given := ids.claim(call.get("id") or "call")) != call.get("id"):
            reply.report("a call's id is missing or used twice")
            call = {**call, "id": given}
        function = call.get("function")
        if function is not None and not isinstance(arguments := function.get("arguments"), str):
            reply.report("a call's arguments are not a string")
            call = {**call, "function": {**function, "arguments": arguments_text(arguments)}}
        calls.append(call)
    return reply.having(tool_calls=calls) if calls else reply


def _without_attachments(result: Draft, lifted: list[Draft]) -> Draft:
    """A tool message takes only text, so its attachments go to `lifted`, to follow the results in a user message."""
    content = objects_in(result.raw["content"])
    if not (attachments := [block for block in content if block["type"] in blocks.ATTACHMENT_TYPES]):
        return result
    said = [blocks.text_block(f"Of call {result.raw['tool_call_id']}:"), *attachments]
    lifted.append(result.mended("a tool message holds an image or a file", quoting_message(said)))
    kept = [block for block in content if block["type"] not in blocks.ATTACHMENT_TYPES]
    return result.having(content=kept or "[The result is attached to a message below.]")


def _quoted_if_result(draft: Draft) -> Draft:
    is_result = draft.raw["role"] == "tool"
    return draft.mended("the result has no call", quoting_message(draft.raw["content"])) if is_result else draft


RULES: tuple[Rule, ...] = (_drop_empty, _pair_calls)
