"""The record: one log of quotations from the folded messages, oldest first.

Room goes to the user's own words (`users_words`), then to a model's summary if there is one, then to reports and calls
(`work`). `speech` and `calls` say what can be quoted, and `writing` sets it out.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ctxfold.folding import summaries, wording
from ctxfold.folding.allocation import MOST_WORK_TOKENS
from ctxfold.folding.horizon import start_of_last
from ctxfold.folding.pins import detected_pins
from ctxfold.folding.plan import PlanInput
from ctxfold.folding.record.calls import all_lines, quotes_of_call
from ctxfold.folding.record.quotes import Kind, Quote, Source
from ctxfold.folding.record.selection import Selection
from ctxfold.folding.record.users_words import UsersWords
from ctxfold.folding.record.work import WorkLimits, choose_work
from ctxfold.folding.record.writing import record_lines
from ctxfold.folding.task import is_at_work
from ctxfold.history import Entry, Round
from ctxfold.reading.rounds import rounds_of

TAG = "folded_history"
# Where not all of the user's words fit: more keeps more of them, less keeps more of what was done and found.
WORDS_SHARE, WORDS_SHARE_BESIDE_SUMMARY = 0.85, 0.6
TOKENS_OF_AN_OUTCOME, MOST_TOKENS_OF_A_MESSAGE = 40, 250  # for estimating the room that the user's words want
TOKENS_OF_A_PIN, MOST_PINS = 20, 2000
COMPACTED_SHARE, LEAST_COMPACTED_TOKENS = 0.03, 400
RESULT_TOKENS, CHOSEN_RESULTS = 300, 3
READ_ROOMS, LEAST_READ_TOKENS = 25, 20_000  # reports and calls are drawn from so many times their room


@dataclass(frozen=True, slots=True)
class RecordInput:
    cut: int  # the messages before this depth are folded
    hot: Sequence[Round]  # the rounds from the cut on. They may steer a choice, and are never quoted.
    kept: Sequence[int]  # entries before the cut that are sent anyway
    carried_on: Sequence[Entry]  # earlier requests that the live one goes on with
    shown: str  # all text that the request has already
    question: str
    words: wording.Wording


def tokens_for_words(inputs: PlanInput, cut: int, most: int) -> int:
    """About the room in which all of the user's words fit with their outcomes, up to `most`."""
    log, tokens = inputs.log, 0
    for number in reversed(log.requests(cut)):
        if tokens >= most:
            break
        if number != getattr(inputs.request, "number", 0):
            tokens += min(log.entry(number).message.tokens, MOST_TOKENS_OF_A_MESSAGE) + TOKENS_OF_AN_OUTCOME
    return min(tokens, most)


def tokens_for_instructions(inputs: PlanInput, carried_on: Sequence[Entry]) -> int:
    """About the room for the likely instructions, and for the requests that the live one carries on."""
    pins = detected_pins(inputs.log, inputs.log.line)
    tokens = sum(inputs.tokenizer.count(pin.text) + TOKENS_OF_A_PIN for pin in pins[-MOST_PINS:])
    return tokens + sum(entry.message.tokens + TOKENS_OF_AN_OUTCOME for entry in carried_on)


def write_record(inputs: PlanInput, given: RecordInput, room: int) -> str:
    log, count = inputs.log, inputs.tokenizer.count
    frame = count(wording.block(TAG, given.words.folded))
    if given.cut <= log.summarized:  # the client has just made the request small, and must not find it filled again
        room = min(room, max(int(inputs.limits.budget * COMPACTED_SHARE), LEAST_COMPACTED_TOKENS))
    if not given.cut or room < frame:
        return ""
    users = UsersWords(log, given.cut, given.kept, inputs.settings)
    if inputs.limits.preset.keeps_record:
        selection, summary = _choose(inputs, given, users, room - frame)
    else:
        selection, summary = Selection(room - frame, inputs.tokenizer, log.withdrawn), ""
        users.choose_instructions(selection, given.carried_on)
    below = [entry for entry in map(log.entry, given.kept) if entry.number in log.requests(given.cut)[-3:]]
    while True:
        lines = record_lines(selection.spans, below, given.cut, given.words)
        text = wording.block(TAG, given.words.folded, *lines, summary)
        if (excess := count(text) - room) <= 0:
            return text
        if not selection.taken:
            return wording.block(TAG, given.words.folded)
        selection.give_back(excess)


def _choose(inputs: PlanInput, given: RecordInput, users: UsersWords, room: int) -> tuple[Selection, str]:
    """The quotes, taken in the order of their claims on the room, and the summary."""
    settings = inputs.settings
    limits = WorkLimits(
        reports=room if settings.summary_tokens is None else settings.summary_tokens,
        result=settings.tool_result_tokens or RESULT_TOKENS,
        results=settings.max_tool_results,
        calls=not settings.summary_only,
    )

    def with_words(share: float) -> Selection:
        selection = Selection(room, inputs.tokenizer, inputs.log.withdrawn)
        if limits.calls and (settings.max_tool_results or settings.tool_result_tokens or settings.summarizer_digests):
            _take_last_results(inputs, selection, _folded_rounds(inputs, given, room), limits)
        users.choose(selection, given.carried_on, share)
        return selection

    summary = ""
    if summaries.latest_notes(inputs):
        selection = with_words(WORDS_SHARE_BESIDE_SUMMARY)
        summary = summaries.written_notes(inputs, selection.room - selection.used, given.words)
        selection.room -= inputs.tokenizer.count(summary)
    if not summary:
        selection = with_words(WORDS_SHARE if is_at_work(inputs) else 1)
    quoted = {source.entry.number for source in selection.spans}.union(given.kept)

    def has_its_request(round_: Round) -> bool:
        """A reply means little without what it answers."""
        request = inputs.log.request_at(round_.entries[0].number)
        return bool(round_.calls) or request is None or request.number in quoted or not users.is_worth_quoting(request)

    rounds = _folded_rounds(inputs, given, min(selection.room - selection.used, MOST_WORK_TOKENS))
    choose_work(selection, list(filter(has_its_request, rounds)), given.hot, given.shown, given.question, limits)
    return selection, summary


def _folded_rounds(inputs: PlanInput, given: RecordInput, room: int) -> list[Round]:
    log, kept = inputs.log, set(given.kept)
    start = start_of_last(log, given.cut, max(READ_ROOMS * room, LEAST_READ_TOKENS))
    start = max(start, min(log.summarized, given.cut))  # the client's own summary stands for what it dropped
    rounds = rounds_of(log.entries(start, given.cut))
    return [round_ for round_ in rounds if not kept.issuperset(entry.number for entry in round_.entries)]


def _take_last_results(inputs: PlanInput, selection: Selection, rounds: Sequence[Round], limits: WorkLimits) -> None:
    """The settings ask for the last results at some length, or for a model's digests of them."""
    count = CHOSEN_RESULTS if limits.results is None else limits.results
    latest = [(r, i) for r in rounds for i in range(len(r.outputs))][-count:] if count else []
    share = (selection.room - selection.used) // (2 * len(latest) or 1)
    for round_, index in reversed(latest):
        output, call = round_.outputs[index], quotes_of_call(round_, index)
        tokens = min(limits.result, share)
        result = call.head.source
        if result.kind is Kind.RESULT and (digest := summaries.digest(inputs, output.entry, output.index, tokens)):
            source = Source(Kind.DIGEST, output.entry, output.ref, digest, call=result.call, outcome=result.outcome)
            selection.take(Quote(source, [(0, len(digest))], needs=call.head.needs))
        elif inputs.settings.max_tool_results or inputs.settings.tool_result_tokens:
            within = selection.used + selection.cost(call.head.needs) + tokens
            for quote in (call.head, *call.rest, *all_lines(call.head)):
                selection.take(quote, within=within)
