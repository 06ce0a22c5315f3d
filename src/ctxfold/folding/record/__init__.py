"""The record: one log of quotations from the folded messages, oldest first.

Room goes in this order to the user's own words (`users_words`), the `assignment`, a model's notes, and the agent's
words and calls (`work`). The `draft` pays for each line and sets them out.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ctxfold.folding import summaries, wording
from ctxfold.folding.pins import detected_pins
from ctxfold.folding.plan import PlanInput
from ctxfold.folding.record import work
from ctxfold.folding.record.draft import Called, Draft
from ctxfold.folding.record.steps import CHARACTERS_PER_TOKEN, LEAST_RESULT, Step, steps_in
from ctxfold.folding.record.users_words import WHOLE_MESSAGE, UsersWords
from ctxfold.folding.task import is_at_work
from ctxfold.history import Entry, Round, Voice, entries_of
from ctxfold.reading.rounds import rounds_of, start_of_last

TAG = "folded_history"
# Where not all of the user's words fit: more keeps more of them, less keeps more of what was done and found.
WORDS_SHARE, WORDS_SHARE_BESIDE_NOTES = 0.85, 0.6
ASSIGNMENT_SHARE = 0.2  # of the budget
SHARE_OF_THE_FOLDED, LEAST_WORK_TOKENS = 0.4, 200  # with more, a fold in an ample room would only copy
COMPACTED_TOKENS = 1000  # of a record beside the client's own summary
READ_ROOMS, LEAST_READ_TOKENS = 25, 20_000  # the agent's work is drawn from so many times its room


@dataclass(frozen=True, slots=True)
class RecordInput:
    cut: int  # the messages before this depth are folded
    hot: Sequence[Round]  # the rounds from the cut on. They may steer a choice, and are never quoted.
    kept: Sequence[int]  # entries before the cut that are sent anyway
    carried_on: Sequence[Entry]  # earlier requests that the live one goes on with
    assignment: Sequence[Step]
    shown: str  # all text that the request has beside the record
    files: str  # the working set
    words: wording.Wording


def tokens_for_words(inputs: PlanInput, most: int) -> int:
    """About the room in which all of the user's words fit with their outcomes, up to `most`."""
    log = inputs.log
    tokens = sum(log.entry(number).message.tokens for number in log.marked("answer", len(log.line)))
    for entry in map(log.entry, reversed(log.requests(len(log.line)))):
        if tokens >= most:
            break
        if entry is not inputs.request:
            tokens += min(entry.message.tokens, WHOLE_MESSAGE // CHARACTERS_PER_TOKEN) + LEAST_RESULT
    return min(tokens, most)


def tokens_for_instructions(inputs: PlanInput, carried_on: Sequence[Entry]) -> int:
    """About the room for the likely instructions, and for the requests that the live one carries on."""
    pins = detected_pins(inputs.log, inputs.log.line)
    tokens = sum(inputs.tokenizer.count(pin.text) + LEAST_RESULT // 2 for pin in pins)
    return tokens + sum(entry.message.tokens + LEAST_RESULT for entry in carried_on)


def tokens_for_assignment(inputs: PlanInput, assignment: Sequence[Step]) -> int:
    return min(sum(_whole_size(inputs, step) for step in assignment), int(inputs.limits.budget * ASSIGNMENT_SHARE))


def write_record(inputs: PlanInput, given: RecordInput, room: int) -> str:
    log, count, heading = inputs.log, inputs.tokenizer.count, given.words.folded
    if given.cut <= log.summarized:  # the client has just made the request small, and must not find it filled again
        room = min(room, COMPACTED_TOKENS)
    frame = count(wording.block(TAG, heading))
    if not given.cut or room < frame:
        return ""
    draft = Draft(inputs, given.words, room - frame)
    users, notes = UsersWords(log, given.cut, given.kept, inputs.settings), ""
    if inputs.limits.preset.keeps_record:
        _take_last_results(inputs, given, draft)
        size = count(summaries.written_notes(inputs, draft.left, given.words))
        share = WORDS_SHARE_BESIDE_NOTES if size else WORDS_SHARE if is_at_work(inputs) else 1
        users.choose(draft, given.carried_on, share, size)
        _take_assignment(inputs, given, draft, size)
        notes = summaries.written_notes(inputs, draft.left, given.words)
        draft.left -= count(notes)
        if draft.left > LEAST_RESULT // 2:
            _take_work(inputs, given, draft, users, has_notes=bool(notes))
    else:
        users.choose_instructions(draft, given.carried_on)
    below = [entry for entry in map(log.entry, given.kept) if entry.voice is Voice.USER]

    def write() -> str:
        return wording.block(TAG, heading, draft.write(below, given.cut), notes)

    return draft.written(write, count, room) or (
        text if count(text := write()) <= room else wording.block(TAG, heading)
    )


def _whole_size(inputs: PlanInput, step: Step) -> int:
    """With a token for the mark of each line."""
    text = f"{step.action.plan}\n{step.output.text}" if step.only_gives_plan else step.output.text
    return inputs.tokenizer.count_up_to(text, inputs.limits.budget) + text.count("\n") + 2 * LEAST_RESULT


def _take_assignment(inputs: PlanInput, given: RecordInput, draft: Draft, notes: int) -> None:
    """The newest first. Those that no longer fit have what is left, since a model's `notes` restate them."""
    leave = max(draft.left - int(inputs.limits.budget * ASSIGNMENT_SHARE), min(notes, draft.left // 2))
    for step in (step for step in given.assignment if step.caller.depth < given.cut):
        if not draft.take(Called(step, _whole_size(inputs, step)), leave=leave):
            inputs.warn(f"the assignment in {step.output.ref} was reduced: it is too large for its share of the budget")
            if (tokens := (draft.left - leave) * 3 // 4) > LEAST_RESULT:
                draft.take(Called(step, tokens))


def _take_work(inputs: PlanInput, given: RecordInput, draft: Draft, users: UsersWords, *, has_notes: bool) -> None:
    log, settings, rounds = inputs.log, inputs.settings, _folded_rounds(inputs, given, draft.left)

    def has_its_request(entry: Entry) -> bool:
        request = log.request_at(entry.number)
        return (
            not request or draft.shows(request) or request.number in given.kept or not users.is_worth_quoting(request)
        )

    folded = sum(entry.message.tokens for entry in entries_of(rounds))
    leave = max(draft.left - max(folded * SHARE_OF_THE_FOLDED, LEAST_WORK_TOKENS), 0)
    offers = work.Work(rounds, given.shown, draft, settings)
    spoken = list(offers.words(has_its_request))
    calls = [] if settings.summary_only else list(offers.calls(given.hot, given.files))
    if settings.summary_tokens is not None:  # it bounds the agent's words, and notes have taken their place
        draft.fill(work.ranked([] if has_notes else spoken), leave=max(draft.left - settings.summary_tokens, leave))
        spoken = []
    draft.fill(work.ranked([*spoken, *calls]), leave=leave)


def _take_last_results(inputs: PlanInput, given: RecordInput, draft: Draft) -> None:
    """The settings may ask for the last results at some length, or for a model's digests of them."""
    settings = inputs.settings
    is_asked_for = settings.max_tool_results or settings.tool_result_tokens
    if settings.summary_only or settings.max_tool_results == 0 or not (is_asked_for or settings.summarizer_digests):
        return
    steps = [step for round_ in _folded_rounds(inputs, given, draft.left) for step in steps_in(round_)]
    steps = steps[-(settings.max_tool_results or summaries.LAST_RESULTS) :]
    tokens = min(settings.tool_result_tokens or summaries.RESULT_TOKENS, draft.left // (2 * len(steps) or 1))
    for step in (step for step in reversed(steps) if not step.reads_file):
        digest = summaries.digest(inputs, step.output.entry, step.output.index, tokens)
        if digest or is_asked_for:
            draft.take(Called(step, tokens, digest=digest))


def _folded_rounds(inputs: PlanInput, given: RecordInput, room: int) -> list[Round]:
    log, kept = inputs.log, set(given.kept)
    start = start_of_last(log, given.cut, max(READ_ROOMS * room, LEAST_READ_TOKENS))
    start = max(start, min(log.summarized, given.cut))  # the client's own summary stands for what it dropped
    rounds = rounds_of(log.entries(start, given.cut))
    return [round_ for round_ in rounds if not kept.issuperset(entry.number for entry in round_.entries)]
