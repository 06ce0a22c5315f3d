"""What Gemini demands of a list of contents, as rules that mend it. `RULES`, at the end, gives their order."""

from __future__ import annotations

from ctxfold.formats.blocks import without
from ctxfold.formats.gemini.parts import (
    CALL,
    RESPONSE,
    SIGNATURE,
    STAND_IN_SIGNATURE,
    field,
    fields_in,
    is_blank,
    is_media,
    is_model,
    media_owners,
    name_and_id,
    parts_of,
    read_call,
    response_part,
    response_text,
    spelling,
    with_parts,
)
from ctxfold.formats.repair import MISSING_RESULT, NO_USER_MESSAGE, Draft, Report, Rule, exchanges, quoted
from ctxfold.history import Call, Json, Result, answered_calls


def _with_parts(draft: Draft, parts: list[Json]) -> Draft:
    raw = with_parts(draft.raw, parts)
    return draft if raw == draft.raw else Draft(draft.origin, raw)


def _sound_contents(drafts: list[Draft], report: Report) -> list[Draft]:
    kept = []
    for draft in drafts:
        parts = parts_of(draft.raw)
        if with_parts(draft.raw, parts) != draft.raw:
            report(draft.origin, "a content must have the role 'user' or 'model', and a list of objects as 'parts'")
        filled = [_sound_part(part, draft.origin, report) for part in parts if not is_blank(part)]
        if not filled:
            report(draft.origin, "the message is empty")
            continue
        if len(filled) < len(parts):
            report(draft.origin, "a part is empty")
        kept.append(_with_parts(draft, filled))
    return kept


def _sound_part(part: Json, origin: int, report: Report) -> Json:
    if (call := field(part, CALL)) is not None and not isinstance(call.get("args"), dict | None):
        report(origin, "a call's 'args' is not an object")
        part = {**part, spelling(part, CALL): {**call, "args": {"input": call["args"]}}}
    if (answer := field(part, RESPONSE)) is not None and not isinstance(given := answer.get("response"), dict):
        report(origin, "a result's 'response' is not an object")
        part = {**part, spelling(part, RESPONSE): {**answer, "response": {} if given is None else {"output": given}}}
    return part


def _pair_calls(drafts: list[Draft], report: Report) -> list[Draft]:
    """A reply that makes calls is one content, and the next content answers all of them."""
    mended: list[Draft] = []
    for replies, rest in exchanges(drafts, is_model):
        parts = [part for reply in replies for part in reply.raw["parts"]]
        calls = [read_call(call) for call in fields_in(parts, CALL)]
        if calls and len(replies) > 1:  # the SDK's chat keeps each chunk of a stream as a content
            report(replies[0].origin, "a reply that makes calls is split over several contents")
            replies = [_with_parts(replies[0], parts)]
        mended += replies
        mended += _answered(calls, rest, replies[0].origin if replies else 0, report)
    return mended


def _answered(calls: list[Call], rest: list[Draft], origin: int, report: Report) -> list[Draft]:
    """`rest` with one response for each call in its first content, and its other responses quoted."""
    contents = [_grouped(draft.raw["parts"]) for draft in rest]
    found = [(place, group) for place, groups in enumerate(contents) for group in groups if fields_in(group, RESPONSE)]
    if not calls and not found:
        return rest
    answers: dict[int, tuple[int, list[Json]]] = {}  # by the index of the call: the place of its content, and its parts
    for (place, group), index in zip(found, answered_calls(calls, [_keys_of(g[0]) for _, g in found]), strict=True):
        if index is None:
            report(rest[place].origin, "a result has no call")
            group[:1] = _quotation(group[0])
            continue
        if place:
            report(rest[place].origin, "a result is not in the content after its call")
        group[0] = _named(group[0], calls[index], origin, report)
        answers[index] = place, group
    places = [place for place, _ in answers.values()]
    own: list[Draft] = []
    if places.count(0) < len(calls):  # they are gathered, in the order of their calls
        gathered: list[Json] = []
        for index, call in enumerate(calls):
            if index in answers:
                gathered += answers[index][1]
                answers[index][1].clear()
            else:
                report(origin, f"call {call.id!r} has no result")
                gathered.append(response_part(call, {"error": MISSING_RESULT}))
        if 0 in places:
            contents[0].insert(0, gathered)
        else:
            own = [Draft(origin, {"role": "user", "parts": gathered})]
    remains = ([part for group in groups for part in group] for groups in contents)
    return own + [_with_parts(draft, parts) for draft, parts in zip(rest, remains, strict=True) if parts]


def _grouped(parts: list[Json]) -> list[list[Json]]:
    """Each response with the media that follow it, and each other part by itself."""
    groups: list[list[Json]] = []
    owners = media_owners(parts)
    for place, part in enumerate(parts):
        if place in owners:
            groups[-1].append(part)
        else:
            groups.append([part])
    return groups


def _keys_of(part: Json) -> Result:
    name, call_id = name_and_id(field(part, RESPONSE), RESPONSE)
    return Result(call_id, "", 0, name=name)


def _named(part: Json, call: Call, origin: int, report: Report) -> Json:
    if (answer := field(part, RESPONSE)).get("name") == call.name:
        return part
    report(origin, "a result does not bear the name of its call")
    return {**part, spelling(part, RESPONSE): {**answer, "name": call.name}}


def _quotation(part: Json) -> list[Json]:
    answer = field(part, RESPONSE)
    return [{"text": quoted(response_text(answer["response"]))[0]["text"]}, *filter(is_media, parts_of(answer))]


def _open_with_user(drafts: list[Draft], report: Report) -> list[Draft]:
    """A greeting may come first, and a call may not."""
    if not drafts or not fields_in(drafts[0].raw["parts"], CALL):
        return drafts
    report(drafts[0].origin, "a call does not follow a user's turn")
    return [Draft(drafts[0].origin, {"role": "user", "parts": [{"text": NO_USER_MESSAGE}]}), *drafts]


def sign_current_turn(drafts: list[Draft], report: Report) -> list[Draft]:
    """From Gemini 3 on, the first call of each step since the user last spoke must bear a signature."""
    mended = list(drafts)
    for position in reversed(range(len(drafts))):
        origin, raw = drafts[position]
        parts = list(raw["parts"])
        if not is_model(raw) and not fields_in(parts, RESPONSE):
            break
        first = next((place for place, part in enumerate(parts) if field(part, CALL) is not None), None)
        if first is not None and not field(parts[first], SIGNATURE):
            report(origin, "a call of the current turn has no thought signature")
            parts[first] = without(parts[first], "thought_signature") | {SIGNATURE: STAND_IN_SIGNATURE}
            mended[position] = _with_parts(drafts[position], parts)
    return mended


RULES: tuple[Rule, ...] = (_sound_contents, _pair_calls, _open_with_user)
