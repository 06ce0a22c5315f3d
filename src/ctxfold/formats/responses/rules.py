"""What the Responses API demands of a list of items, as rules that mend it. `RULES`, at the end, gives their order."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from ctxfold.formats import blocks
from ctxfold.formats.repair import MISSING_RESULT, Draft, Rule, quoting_message
from ctxfold.formats.responses.calls import FAMILIES, OUTPUTS, call_id_of, caller_of, output_content, stub_for
from ctxfold.formats.streams import objects_in
from ctxfold.history import Json, Role

ROLES = {"system": Role.SYSTEM, "developer": Role.SYSTEM, "user": Role.USER, "assistant": Role.ASSISTANT}
_STATE_TYPES = frozenset(
    {"compaction", "compaction_trigger", "additional_tools", "configuration_update", "mcp_list_tools"}
)
_NOTICE_TYPES = ("current_time_reminder", "reasoning_deadline")
# A reference stands for a stored item, of which only the start of its id tells. Any other may be a call.
_REFERRED_TYPES = {
    "rs": "reasoning",
    "msg": "message",
    "cmp": "compaction",
    "mcpl": "mcp_list_tools",
    "fco": "function_call_output",
    "ctco": "custom_tool_call_output",
}


def type_of(item: Json) -> str:
    kind: str = item.get("type") or ("item_reference" if "id" in item and "role" not in item else "message")
    return kind


def referred_type(item: Json) -> str:
    """The type of the item, or of the one that it refers to, if its id tells."""
    kind = type_of(item)
    return _REFERRED_TYPES.get(str(item.get("id")).partition("_")[0], kind) if kind == "item_reference" else kind


def role_of(item: Json) -> Role:
    if type_of(item) == "message":
        return ROLES[item["role"]]
    kind = referred_type(item)
    if kind in _STATE_TYPES:
        return Role.STATE
    if kind in _NOTICE_TYPES:
        return Role.SYSTEM
    return Role.TOOL if kind in OUTPUTS or kind.endswith("_output") else Role.ASSISTANT


def asks_for_compaction(item: Json) -> bool:
    return item.get("type") == "compaction_trigger"


def text_type_of(message: Json) -> str:
    return "output_text" if message["role"] == "assistant" else "input_text"


def _is_needless(message: Json, previous: Json) -> bool:
    """An empty message is, unless it is a blank system prompt or the stored item that some reasoning led to."""
    content = message.get("content")
    if not blocks.is_empty(content) or (content == "" and role_of(message) is Role.SYSTEM):
        return False
    return not (message["role"] == "assistant" and message.get("id") and referred_type(previous) == "reasoning")


def _with_text_types(draft: Draft) -> Draft:
    wanted, content = text_type_of(draft.raw), objects_in(draft.raw.get("content"))
    if all(part["type"] == wanted for part in content if part["type"] in blocks.TEXT_TYPES):
        return draft
    for place, part in enumerate(content):
        if part["type"] in blocks.TEXT_TYPES:
            content[place] = blocks.text_block(part["text"], wanted) | blocks.longest_marker([part])
    return draft.mended(f"a text part of this role must have the type {wanted!r}", {**draft.raw, "content": content})


def _mend_items(drafts: list[Draft]) -> Iterator[Draft]:
    previous: Json = {}
    for draft in drafts:
        raw, kind = draft.raw, type_of(draft.raw)
        if kind == "message":
            is_blank_request = draft is drafts[-1] and (raw["role"], raw.get("content")) == ("user", "")
            if not is_blank_request and _is_needless(raw, previous):
                draft.report("the message is empty")
                continue
            draft = _with_text_types(draft)
        elif asks_for_compaction(raw) and draft is not drafts[-1]:
            draft.report("a compaction trigger must be the last item")
            continue
        elif kind == "reasoning" and raw.get("summary") is None:
            draft = draft.mended("the reasoning has no 'summary'", {**raw, "summary": []})
        elif kind == "function_call" and not isinstance(raw.get("arguments"), str):
            arguments = blocks.as_text(raw.get("arguments") or {})
            draft = draft.mended("the call's arguments are not a string", {**raw, "arguments": arguments})
        elif kind in ("function_call_output", "custom_tool_call_output") and raw.get("output") is None:
            draft = draft.mended("the result has no 'output'", {**raw, "output": ""})
        previous = raw
        yield draft


def _quote_orphans(drafts: list[Draft]) -> Iterator[Draft]:
    """An output may come at any distance after its call. Each stored call that is referred to may get one."""
    waiting: defaultdict[tuple[str, str], int] = defaultdict(int)
    references = 0
    for draft in drafts:
        raw, kind = draft.raw, type_of(draft.raw)
        references += referred_type(raw) == "item_reference"
        if kind in FAMILIES:
            waiting[FAMILIES[kind].output, call_id_of(raw)] += 1
        elif kind in OUTPUTS:
            key = (kind, call_id_of(raw))
            stands_alone = not key[1] and (raw.get("name") or not OUTPUTS[kind].arguments)
            if waiting[key]:
                waiting[key] -= 1
            elif references and not stands_alone:
                references -= 1
            elif not stands_alone:
                draft = draft.mended("the result has no call", quoting_message(output_content(raw), "input_text"))
        yield draft


def _unanswered_calls(drafts: list[Draft]) -> set[int]:
    """Their places. A stored output does not say which call it answers, so it is taken for the latest one's."""
    waiting: defaultdict[tuple[str, str], list[int]] = defaultdict(list)
    stored: list[tuple[str, int]] = []
    for place, (_, raw, _) in enumerate(drafts):
        kind = type_of(raw)
        if kind in FAMILIES and _owes_output(raw):
            waiting[FAMILIES[kind].output, call_id_of(raw)].append(place)
        elif kind in OUTPUTS and (calls := waiting.get((kind, call_id_of(raw)))):
            calls.pop()
        elif kind == "item_reference" and referred_type(raw) in OUTPUTS:
            stored.append((referred_type(raw), place))
    owed = {place: output for (output, _), calls in waiting.items() for place in calls}
    for output, end in stored:
        owed.pop(max((place for place in owed if place < end and owed[place] == output), default=-1), None)
    return set(owed)


def _stub_missing(drafts: list[Draft]) -> Iterator[Draft]:
    """A stub goes after the call's reply and the outputs that follow that."""
    unanswered, stubs, previous = _unanswered_calls(drafts), list[Draft](), None
    for place, draft in enumerate(drafts):
        role = role_of(draft.raw) if unanswered else None
        if stubs and role is not Role.TOOL and not (role is Role.ASSISTANT and previous is Role.ASSISTANT):
            yield from stubs
            stubs = []
        if place in unanswered:
            stub = stub_for(draft.raw, MISSING_RESULT)
            stubs.append(draft.mended(f"call {call_id_of(draft.raw)!r} has no result", stub))
        previous = role
        yield draft
    yield from stubs


def _owes_output(call: Json) -> bool:
    if call["type"] == "tool_search_call":
        return call.get("execution") == "client" and bool(call.get("call_id"))
    return bool(FAMILIES[call["type"]].arguments) and not call.get("async")


def _drop_lone_reasoning(drafts: list[Draft]) -> list[Draft]:
    kept: list[Draft] = []
    for draft in reversed(drafts):
        if referred_type(draft.raw) == "reasoning" and not (kept and role_of(kept[-1].raw) is Role.ASSISTANT):
            draft.report("the reasoning is not followed by the message or call that it led to")
        else:
            kept.append(draft)
    return kept[::-1]


def _drop_lost_callers(drafts: list[Draft]) -> Iterator[Draft]:
    """A call may name the program that made it only if that is sent, or may be one of the stored items."""
    programs, may_be_stored = set(), False
    for draft in drafts:
        may_be_stored |= (kind := referred_type(draft.raw)) == "item_reference"
        if kind == "program":
            programs.add(call_id_of(draft.raw))
        elif not may_be_stored and (program := caller_of(draft.raw)) and program not in programs:
            draft = draft.mended("the code that made a call is not there", blocks.without(draft.raw, "caller"))
        yield draft


RULES: tuple[Rule, ...] = (_mend_items, _quote_orphans, _drop_lone_reasoning, _stub_missing, _drop_lost_callers)
