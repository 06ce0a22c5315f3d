"""What Gemini demands of a list of contents, as rules that mend it. `RULES`, at the end, gives their order."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise

from ctxfold.formats.blocks import without
from ctxfold.formats.fields import field, spelling
from ctxfold.formats.gemini import parts as gemini
from ctxfold.formats.gemini.parts import CALL, RESPONSE, SIGNATURE, STAND_IN_SIGNATURE, fields_in
from ctxfold.formats.repair import MISSING_RESULT, NO_USER_MESSAGE, Draft, Rule, exchanges, quoted
from ctxfold.history import Call, Json, Result, answered_calls


def _sound_contents(drafts: list[Draft]) -> Iterator[Draft]:
    for draft in drafts:
        parts = gemini.parts_of(draft.raw)
        if (raw := gemini.with_parts(draft.raw, parts)) != draft.raw:
            reason = "a content must have the role 'user' or 'model', and a list of objects as 'parts'"
            draft = draft.mended(reason, raw)
        filled = [_sound_part(part, draft) for part in parts if not gemini.is_blank(part)]
        if len(filled) < len(parts) or not filled:
            draft.report("a part is empty" if filled else "the message is empty")
        if filled:
            yield draft.having(parts=filled)


def _sound_part(part: Json, draft: Draft) -> Json:
    if (call := field(part, CALL)) is not None and not isinstance(call.get("args"), dict | None):
        draft.report("a call's 'args' is not an object")
        part = {**part, spelling(part, CALL): {**call, "args": {"input": call["args"]}}}
    if (answer := field(part, RESPONSE)) is not None and not isinstance(given := answer.get("response"), dict):
        draft.report("a result's 'response' is not an object")
        part = {**part, spelling(part, RESPONSE): {**answer, "response": {} if given is None else {"output": given}}}
    return part


def _pair_calls(drafts: list[Draft]) -> Iterator[Draft]:
    """A reply that makes calls is one content, and the next content answers all of them."""
    for replies, rest in exchanges(drafts, gemini.is_model):
        parts = [part for reply in replies for part in reply.raw["parts"]]
        calls = list(map(gemini.read_call, fields_in(parts, CALL)))
        if calls and len(replies) > 1:  # the SDK's chat keeps each chunk of a stream as a content
            replies[0].report("a reply that makes calls is split over several contents")
            replies = [replies[0].having(parts=parts)]
        yield from replies
        yield from _answered(calls, replies, rest)


def _answered(calls: list[Call], replies: list[Draft], rest: list[Draft]) -> Iterator[Draft]:
    """`rest` with one response for each call in its first content, and its other responses quoted."""
    contents = [_grouped(draft.raw["parts"]) for draft in rest]
    found = [(place, group) for place, groups in enumerate(contents) for group in groups if fields_in(group, RESPONSE)]
    answers: dict[int, list[Json]] = {}  # by the index of the call
    in_place = 0  # of them, those in the first content
    for (place, group), index in zip(found, answered_calls(calls, [_keys_of(g[0]) for _, g in found]), strict=True):
        answer = field(group[0], RESPONSE)
        if index is None:
            rest[place].report("a result has no call")
            quote = quoted(gemini.response_text(answer["response"]))[0]["text"]
            group[:1] = [{"text": quote}, *filter(gemini.is_media, gemini.parts_of(answer))]
            continue
        if place:
            rest[place].report("a result is not in the content after its call")
        if answer.get("name") != calls[index].name:
            replies[0].report("a result does not bear the name of its call")
            group[0] = {**group[0], spelling(group[0], RESPONSE): {**answer, "name": calls[index].name}}
        answers[index], in_place = group, in_place + (place == 0)
    if in_place < len(calls):  # they are gathered, in the order of their calls
        gathered: list[Json] = []
        for index, call in enumerate(calls):
            if index in answers:
                gathered += answers[index]
                answers[index].clear()
            else:
                replies[0].report(f"call {call.id!r} has no result")
                gathered.append(gemini.response_part(call, {"error": MISSING_RESULT}))
        if in_place:
            contents[0].insert(0, gathered)
        else:
            yield replies[0]._replace(raw={"role": "user", "parts": gathered})
    remains = ([part for group in groups for part in group] for groups in contents)
    yield from (draft.having(parts=parts) for draft, parts in zip(rest, remains, strict=True) if parts)


def _grouped(parts: list[Json]) -> list[list[Json]]:
    """Each response with the media that follow it, and each other part by itself."""
    owners = gemini.media_owners(parts)
    starts = [place for place in range(len(parts) + 1) if place not in owners]
    return [parts[start:end] for start, end in pairwise(starts)]


def _keys_of(part: Json) -> Result:
    name, call_id = gemini.name_and_id(field(part, RESPONSE), RESPONSE)
    return Result(call_id, "", 0, name=name)


def _open_with_user(drafts: list[Draft]) -> Iterator[Draft]:
    """A greeting may come first, and a call may not."""
    if drafts and fields_in(drafts[0].raw["parts"], CALL):
        opening = {"role": "user", "parts": [{"text": NO_USER_MESSAGE}]}
        yield drafts[0].mended("a call does not follow a user's turn", opening)
    yield from drafts


def sign_current_turn(drafts: list[Draft]) -> list[Draft]:
    """From Gemini 3 on, the first call of each step since the user last spoke must bear a signature."""
    for position, draft in reversed(list(enumerate(drafts))):
        parts = list(draft.raw["parts"])
        if not gemini.is_model(draft.raw) and not fields_in(parts, RESPONSE):
            break
        first = next((place for place, part in enumerate(parts) if field(part, CALL) is not None), None)
        if first is not None and not field(parts[first], SIGNATURE):
            draft.report("a call of the current turn has no thought signature")
            parts[first] = without(parts[first], "thought_signature") | {SIGNATURE: STAND_IN_SIGNATURE}
            drafts[position] = draft.having(parts=parts)
    return drafts


RULES: tuple[Rule, ...] = (_sound_contents, _pair_calls, _open_with_user)
