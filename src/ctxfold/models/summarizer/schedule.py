"""When the summarizer writes, and when a request waits for it.

Notes are asked for once a fold is due, and a fold that can wait then waits for them, so that as a rule no request does.
The conversation's own model reads the request that was just sent, so it is asked only after that was answered.
"""

from __future__ import annotations

import re
import threading
import time
from asyncio import AbstractEventLoop
from collections.abc import Callable
from contextvars import Context, copy_context
from dataclasses import replace
from typing import Any

from ctxfold.folding.costs import cache_lifetime, fold_choice
from ctxfold.folding.plan import PlanInput
from ctxfold.folding.planner import Outcome
from ctxfold.folding.summaries import has_room_for_notes, latest_notes, notes_tokens, wanted_digests
from ctxfold.folding.task import question_of
from ctxfold.history import Voice
from ctxfold.history.log import Log
from ctxfold.history.records import Record
from ctxfold.models.summarizer.clients import Client, Function, client_for
from ctxfold.models.summarizer.grounding import REF
from ctxfold.models.summarizer.handover import Voices
from ctxfold.models.summarizer.transcript import size_of
from ctxfold.models.summarizer.worker import Worker
from ctxfold.models.summarizer.writer import DigestOrder, NotesOrder, Writer
from ctxfold.models.usage import SummarizerUsage
from ctxfold.reading.rounds import round_at, rounds_of
from ctxfold.settings import SAME_MODEL, Settings

LEAD_REQUESTS = 2  # notes are due so many requests before the budget, where a fold can wait no longer
GROWTH_MEMORY = 0.7  # how slowly one large turn is forgotten
LEAST_NEW_SHARE = 0.1  # of the budget: where every request folds, less than this is not worth a call
MOST_UNREAD_SHARE = 0.4  # of a request: with more than this in no notes, they are written again
LAST_MOMENT = 0.9  # of the cache's lifetime: in a pause, notes are written then
MOST_REQUESTS = 500  # of the user's messages, to compare notes with
MOST_DIGESTS = 16  # for one fold, the newest first


class Summarizer:
    """One for each conversation. All but `interrupt` is called under the conversation's lock."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._wait = settings, settings.summarizer_wait
        self._client = None if settings.summarizer == SAME_MODEL else client_for(settings)
        self._writer = Writer(settings)
        self._worker = Worker(keeps_loop=callable(settings.summarizer))
        self._last_read = 0  # the newest entry that the latest job draws on
        self._overdue = False  # a request has waited for the running job in vain, so no other will
        self._lacks_notes = False  # none have been asked for that would do for the coming fold
        self._size, self._growth, self._last_fitted = 0, 0.0, 0  # of the request before
        self._due: tuple[NotesOrder, float] | None = None  # with the time at which to ask
        self._timer: threading.Timer | None = None
        self.begin(None)

    @property
    def awaits_notes(self) -> bool:
        """Whether a fold that can wait should."""
        return not (self._writer.health.paused or self._overdue) and (self._worker.busy or self._lacks_notes)

    @property
    def wants_own_model(self) -> bool:
        """Whether `ask_own_model` has anything to ask."""
        return self._client is None and self._due is not None

    def begin(self, loop: AbstractEventLoop | None) -> None:
        """A request starts. An async function runs on `loop`, the caller's."""
        if self._timer:
            self._timer.cancel()
        self._loop, self._waited, self._may_start = loop, 0.0, True
        self._due = self._timer = None

    def store(self, write: Callable[[list[Record]], bool]) -> bool:
        """Hands over what is finished. It is kept until `write` has succeeded."""
        records = self._writer.finished[:]
        if stored := write(records):
            del self._writer.finished[: len(records)]
        return stored

    def wait_for(self, inputs: PlanInput, outcome: Outcome) -> bool:
        """For a fold that could not be put off. True if the request should be planned again."""
        if not outcome.folded:
            return False
        if not self._is_running(inputs.log):
            if self._writer.finished:
                return True
            if not (self._client and self._may_start and self._start(self._client, *_lacking(inputs, outcome))):
                return False
            self._may_start = False
        if inputs.limits.slides and self._size:  # the next request folds again
            return False
        if self._overdue or self._waited >= self._wait:
            inputs.warn(f"the summarizer was not done within {self._wait:g} s, so this fold goes without it")
            return False
        began = time.monotonic()
        self._overdue = not self._worker.wait(self._wait - self._waited)
        self._waited += time.monotonic() - began
        return self._overdue or bool(self._writer.finished)

    def end(self, inputs: PlanInput, outcome: Outcome) -> SummarizerUsage:
        """A request is decided. Sees to the notes for the next fold, and tells what has happened."""
        usage, problems = self._writer.take_news()
        if outcome.folded and self._writer.health.paused:
            problems.append(self._writer.health.notice)
        for problem in problems:
            inputs.warn(problem)
        size, self._last_fitted = outcome.tokens - outcome.request.recalled_tokens, inputs.log.last
        is_first, self._growth = not self._size, max(size - (self._size or size), self._growth * GROWTH_MEMORY)
        self._size, self._lacks_notes = size, _lacks_notes(inputs, outcome, self._last_read)
        if self._lacks_notes and not (self._is_running(inputs.log) or self._writer.finished):
            delay = _notes_due_in(inputs, outcome, size, self._growth)
            if delay is not None and (order := self._order_ahead(inputs, outcome)):
                self._due = order, time.monotonic() + delay
            if self._client and not is_first:  # a first request may be the only one, and the call thrown away
                self._start_when_due(self._client, copy_context())
        return replace(usage, waited=self._waited)

    def ask_own_model(self, last: int, ask: Callable[[str], Any], loop: AbstractEventLoop | None) -> None:
        """The request that ended at `last` was answered. `ask` sends it again with a prompt added, and gives a `Reply`.

        It runs in an empty context, so that no framework takes the call for a part of its run.
        """
        if self._due and not self._client and self._last_fitted == last:
            self._loop = loop
            self._start_when_due(Function(ask, self._settings), Context())

    def forget(self) -> None:
        """Messages were erased, or the conversation was deleted and its numbers will name others."""
        self.begin(self._loop)
        self._worker.stop()
        self._writer.finished.clear()
        self._last_read = 0

    def interrupt(self) -> None:
        """Ends the running job, and with it a request's wait. From any thread."""
        self._worker.stop(for_good=True)

    def close(self) -> None:
        """Follows `interrupt`."""
        self.begin(None)
        self._worker.close()
        if self._client:
            self._client.close(0 if self._overdue else self._wait)

    def _order_ahead(self, inputs: PlanInput, outcome: Outcome) -> NotesOrder | None:
        log, end = inputs.log, len(inputs.log.line)
        if not self._client:
            while end and log.entry(log.line[end - 1]).voice is Voice.NOTICE:  # the next request may not have it
                end -= 1
            order = _notes_order(inputs, max(outcome.plan.fold.cut, log.dropped), end, outcome.plan.fold.warm)
            size = round(outcome.tokens * inputs.limits.ratio)
            return order and replace(order, sent=outcome.request.messages, model=inputs.settings.model or "", size=size)
        newest = rounds_of(log.entries(outcome.plan.fold.cut))[-1:]  # a retry may replace it
        return _notes_order(inputs, None, newest[0].start if newest else end)

    def _start_when_due(self, client: Client, context: Context) -> None:
        if not self._due:
            return
        (order, at), self._due = self._due, None
        if (delay := at - time.monotonic()) <= 0:
            context.run(self._start, client, order, [])
        else:
            self._timer = threading.Timer(delay, context.run, (self._start, client, order, []))
            self._timer.daemon = True
            self._timer.start()

    def _start(self, client: Client, notes: NotesOrder | None, digests: list[DigestOrder]) -> bool:
        if not (notes or digests) or self._writer.health.paused:
            return False
        self._last_read = notes.entries[-1].number if notes else digests[0].wanted.piece.entry.number
        self._overdue, self._lacks_notes, client.loop = False, self._lacks_notes and not notes, self._loop
        return self._worker.start(lambda: self._writer.write(client, notes, digests))

    def _is_running(self, log: Log) -> bool:
        """A job on a branch that was abandoned is stopped."""
        if self._worker.busy and not log.on_line(self._last_read):
            self._worker.stop()
        return self._worker.busy


def _lacks_notes(inputs: PlanInput, outcome: Outcome, asked_through: int) -> bool:
    """One call for each fold, whether or not it brings notes, unless much has happened since."""
    log, fold, latest = inputs.log, outcome.plan.fold, latest_notes(inputs)
    read = max(filter(log.on_line, (asked_through, latest.through if latest else 0)), default=0)
    unread = log.tokens_through(log.last) - log.tokens_through(read)
    if not has_room_for_notes(inputs):
        return False
    if inputs.limits.slides:
        return log.depth(read) <= fold.cut and unread >= inputs.limits.budget * LEAST_NEW_SHARE
    return read < max(fold.last, 1) or unread > outcome.tokens * MOST_UNREAD_SHARE


def _notes_due_in(inputs: PlanInput, outcome: Outcome, size: int, growth: float) -> float | None:
    """The seconds after which to ask for notes, if no request has come. None if no fold is in sight."""
    limits = inputs.limits
    if limits.slides:
        return 0 if len(inputs.log.requests(len(inputs.log.line))) >= limits.keep_recent else None
    if size > min(limits.trigger, limits.budget - LEAD_REQUESTS * growth):
        return 0
    if inputs.settings.fold_on != "cost":
        return None
    if (choice := fold_choice(inputs, outcome.plan, outcome.request)).pays:
        return 0
    return cache_lifetime(inputs) * LAST_MOMENT if choice.later(1, is_cached=False).pays else None


def _lacking(inputs: PlanInput, outcome: Outcome) -> tuple[NotesOrder | None, list[DigestOrder]]:
    """What a fold lacks, and is worth holding a request up for."""
    # The question that the text answered: a later one may yet be edited away, and would live on in the digest.
    digests = [
        DigestOrder(wanted, question_of(inputs.log.request_at(wanted.piece.entry.number)))
        for wanted in wanted_digests(inputs, outcome.plan)[:MOST_DIGESTS]
    ]
    notes = _notes_order(inputs, None, outcome.plan.fold.cut)
    is_much = notes and (not notes.previous or size_of(notes.entries) > inputs.limits.budget * MOST_UNREAD_SHARE)
    return notes if is_much else None, digests


def _notes_order(inputs: PlanInput, start: int | None, end: int, record: str = "") -> NotesOrder | None:
    """For notes on the messages between these depths. They start by default where the latest notes end."""
    log, previous = inputs.log, latest_notes(inputs)
    if start is None:
        start = log.depth(previous.through) + 1 if previous else 0
    if start >= end or not has_room_for_notes(inputs):
        return None
    entries, requests = log.entries(start, end), [*map(log.entry, log.requests(end)[-MOST_REQUESTS:])]
    earlier, question = previous.text if previous else "", question_of(log.request_at(entries[0].number))
    cited = {int(ref[1:].partition(".")[0]) for ref in re.findall(REF, f"{earlier}\n{record}")}
    older = (round_at(log, log.entry(n)) for n in sorted(cited) if 0 < n < entries[0].number and log.on_line(n))
    voices = Voices(requests, [*older, *rounds_of(entries)], earlier)
    return NotesOrder(earlier, entries, voices, notes_tokens(inputs), question)
