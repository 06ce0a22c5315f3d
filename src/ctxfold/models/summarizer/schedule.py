"""When the summarizer writes, and when a request waits for it.

Another model reads a transcript of the rounds that a fold will take, so it can write at any time. The conversation's
own model reads the request that was just sent, so it must write before the fold and while that request is cached.
"""

from __future__ import annotations

import threading
import time
from asyncio import AbstractEventLoop
from collections.abc import Callable
from contextlib import suppress
from contextvars import Context
from dataclasses import replace
from typing import Any

from ctxfold.errors import BudgetError
from ctxfold.folding.costs import cache_lifetime, fold_choice
from ctxfold.folding.plan import PlanInput
from ctxfold.folding.planner import Outcome
from ctxfold.folding.summaries import LEAST_TOKENS, latest_notes, notes_tokens, wanted_digests
from ctxfold.folding.task import question_of
from ctxfold.history.log import Log
from ctxfold.history.records import Record
from ctxfold.models.summarizer.clients import Client, Function, client_for
from ctxfold.models.summarizer.transcript import size_of
from ctxfold.models.summarizer.worker import Worker
from ctxfold.models.summarizer.writer import DigestOrder, NotesOrder, Writer
from ctxfold.models.usage import SummarizerUsage
from ctxfold.settings import SAME_MODEL, Settings

# Writing starts so many requests before the trigger, or this share of it. Earlier is more often in time; later
# leaves less of the fold to the extractive summary.
LEAD_REQUESTS, LEAD_SHARE = 2, 0.1
GROWTH_MEMORY = 0.7  # how slowly one large turn is forgotten
LEAST_NEW_SHARE = 0.1  # of the budget: less than this is not worth a call, and joins the next summary
MOST_UNREAD_SHARE = 0.4  # of the budget: up to this much, a fold does not wait for the summary to catch up
STALE_SHARE = 0.35  # of a request: when so much is newer than the own model's notes, it writes them again
LAST_MOMENT = 0.9  # of the cache's lifetime: in a pause, the own model is asked then
MOST_REQUESTS = 500  # of the user's messages, to compare notes with
MOST_DIGESTS = 16  # for one fold, the newest first


class Summarizer:
    """One for each conversation. All but `interrupt` is called under the conversation's lock."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._wait = settings, settings.summarizer_wait
        self._client = None if settings.summarizer == SAME_MODEL else client_for(settings)
        self._writer = Writer(settings)
        self._worker = Worker(keeps_loop=callable(settings.summarizer))
        self._last_read = 0  # the newest entry that the running job draws on
        self._overdue = False  # a request has waited for the running job in vain, so no other will
        self._prepared = False  # a job was started ahead of the coming fold
        self._size: int | None = None  # of the request before
        self._tried_size = 0  # of the request at which a fold was last tried out
        self._growth = 0.0
        self._due: tuple[NotesOrder, float] | None = None  # for the own model, and the time at which to ask it
        self._timer: threading.Timer | None = None
        self._has_notes = False  # the own model has been asked for those of the coming fold
        self.begin(None)

    @property
    def awaits_notes(self) -> bool:
        """Whether a fold that can wait should, because the own model has yet to write the notes for it."""
        return not (self._client or self._writer.health.paused) and (self._worker.busy or not self._has_notes)

    def begin(self, loop: AbstractEventLoop | None) -> None:
        """A request starts. An async function runs on `loop`, the caller's."""
        self._loop, self._waited, self._may_start = loop, 0.0, True
        self._call_off()

    def store(self, write: Callable[[list[Record]], bool]) -> bool:
        """Hands over what is finished. It is kept until `write` has succeeded."""
        records = self._writer.finished[:]
        if stored := write(records):
            del self._writer.finished[: len(records)]
        return stored

    def wait_for(self, inputs: PlanInput, outcome: Outcome) -> bool:
        """Waits for what a fold lacks, if it lacks much. True if the request should be planned again."""
        if not outcome.folded or (inputs.limits.slides and not self._client):
            return False
        summary, digests = _orders(inputs, outcome) if self._client else (None, [])
        if self._client and not ((summary and _is_much(inputs, summary)) or (digests and not self._prepared)):
            return False
        if not self._is_running(inputs.log):
            if self._writer.finished:
                return True
            if not (self._client and self._may_start and self._start(self._client, summary, digests)):
                return False
            self._may_start = False
        if self._overdue or self._waited >= self._wait:
            inputs.warn(f"the summarizer was not done within {self._wait:g} s, so this fold goes without it")
            return False
        began = time.monotonic()
        self._overdue = not self._worker.wait(self._wait - self._waited)
        self._waited += time.monotonic() - began
        return self._overdue or bool(self._writer.finished)

    def end(self, inputs: PlanInput, outcome: Outcome, try_fold: Callable[[PlanInput], Outcome]) -> SummarizerUsage:
        """A request is decided. Starts on what the next fold will need, and tells what has happened."""
        usage, problems = self._writer.take_news()
        for problem in problems:
            inputs.warn(problem)
        if outcome.folded:
            self._prepared, self._tried_size = False, 0
            if self._writer.health.paused:
                inputs.warn(self._writer.health.notice)
        size, before = outcome.tokens - outcome.request.recalled_tokens, self._size
        self._size = size
        self._growth = 0 if before is None else max(size - before, self._growth * GROWTH_MEMORY)
        if not (self._is_running(inputs.log) or self._writer.finished or self._writer.health.paused):
            if not self._client:
                self._plan_own_notes(inputs, outcome, size)
            elif before is not None:  # a first request may be the only one, and a call made ahead thrown away
                self._prepare(self._client, inputs, outcome, size, try_fold)
        return replace(usage, waited=self._waited)

    def ask_own_model(self, last: int, ask: Callable[[str], Any], loop: AbstractEventLoop | None) -> None:
        """The request that ended at `last` was answered. `ask` sends it again with a prompt added, and gives a `Reply`.

        It is let go once it has run, or at the next request.
        """
        if not self._due or self._due[0].entries[-1].number != last:
            return
        (order, at), self._due = self._due, None
        self._loop = loop

        def start() -> None:  # in an empty context, so that no framework takes the call for a part of its run
            Context().run(self._start, Function(ask, self._settings), order, [])

        if (delay := at - time.monotonic()) <= 0:
            start()
        else:
            self._timer = threading.Timer(delay, start)
            self._timer.daemon = True
            self._timer.start()

    def forget(self) -> None:
        """Messages were erased, or the conversation was deleted and its numbers will name others."""
        self._call_off()
        self._worker.stop()
        self._writer.finished.clear()
        self._last_read = 0

    def interrupt(self) -> None:
        """Ends the running job, and with it a request's wait. From any thread."""
        self._worker.retire()

    def close(self) -> None:
        """Follows `interrupt`."""
        self._call_off()
        self._worker.close()
        if self._client:
            self._client.close(0 if self._overdue else self._wait)

    def _call_off(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._due = self._timer = None

    def _plan_own_notes(self, inputs: PlanInput, outcome: Outcome, size: int) -> None:
        """Once for each fold, whether or not that call brings notes, unless much has happened since."""
        log, fold, latest = inputs.log, outcome.plan.fold, latest_notes(inputs)
        read = max(filter(log.on_line, (self._last_read, latest.through if latest else 0)), default=0)
        unread = log.tokens_through(log.last) - log.tokens_through(read)
        if inputs.limits.slides:
            self._has_notes = log.depth(read) > fold.cut or unread < inputs.limits.budget * LEAST_NEW_SHARE
        else:
            self._has_notes = read >= max(fold.last, 1) and unread < size * STALE_SHARE
        if self._has_notes or (delay := _notes_due_in(inputs, outcome, size, self._growth)) is None:
            return
        if order := _notes_order(inputs, max(fold.cut, log.dropped), len(log.line)):
            order = replace(order, sent=outcome.request.messages, model=inputs.settings.model or "")
            self._due = order, time.monotonic() + delay
        self._has_notes = order is None

    def _prepare(
        self, client: Client, inputs: PlanInput, outcome: Outcome, size: int, try_fold: Callable[[PlanInput], Outcome]
    ) -> None:
        limits = inputs.limits
        if not limits.preset.keeps_record:
            return
        if not limits.slides:
            lead = min(size, limits.trigger) * LEAD_SHARE
            is_near = size + max(LEAD_REQUESTS * self._growth, lead) >= limits.trigger
            if not (is_near or _fold_pays(inputs, outcome, LEAD_REQUESTS)) or size < self._tried_size + lead:
                return
            self._tried_size = size
            inputs = replace(inputs, warn=lambda _: None)
            with suppress(BudgetError):
                outcome = try_fold(inputs)
        summary, digests = _orders(inputs, outcome)
        if (
            summary
            and summary.previous
            and size_of(summary.entries) < (limits.budget if limits.slides else size) * LEAST_NEW_SHARE
        ):
            summary = None
        self._prepared |= self._start(client, summary, digests)

    def _start(self, client: Client, summary: NotesOrder | None, digests: list[DigestOrder]) -> bool:
        if not (summary or digests) or self._writer.health.paused:
            return False
        read = [order.wanted.piece.entry.number for order in digests] + (
            [summary.entries[-1].number] if summary else []
        )
        self._last_read, self._overdue, self._has_notes = max(read), False, True
        client.loop = self._loop
        return self._worker.start(lambda: self._writer.write(client, summary, digests))

    def _is_running(self, log: Log) -> bool:
        """A job on a branch that was abandoned is stopped."""
        if self._worker.busy and not log.on_line(self._last_read):
            self._worker.stop()
        return self._worker.busy


def _notes_due_in(inputs: PlanInput, outcome: Outcome, size: int, growth: float) -> float | None:
    """The seconds after which the own model is to be asked, if no request has come. None if no fold is in sight."""
    limits = inputs.limits
    if limits.slides:
        return 0 if len(inputs.log.requests(len(inputs.log.line))) >= limits.keep_recent else None
    if size > min(limits.trigger, limits.budget - LEAD_REQUESTS * growth) or _fold_pays(inputs, outcome, 0):
        return 0
    return cache_lifetime(inputs) * LAST_MOMENT if _fold_pays(inputs, outcome, 1, is_cached=False) else None


def _fold_pays(inputs: PlanInput, outcome: Outcome, requests_later: int, *, is_cached: bool = True) -> bool:
    if inputs.settings.fold_on != "cost":
        return False
    choice = fold_choice(inputs, outcome.plan, outcome.request)
    return (choice.later(requests_later, is_cached=is_cached) if requests_later else choice).pays


def _orders(inputs: PlanInput, outcome: Outcome) -> tuple[NotesOrder | None, list[DigestOrder]]:
    log, cut = inputs.log, outcome.plan.fold.cut
    # The question that the text answered: a later one may yet be edited away, and would live on in the digest.
    digests = [
        DigestOrder(wanted, question_of(log.request_at(wanted.piece.entry.number)))
        for wanted in wanted_digests(inputs, outcome.plan)[:MOST_DIGESTS]
    ]
    previous = latest_notes(inputs)
    return _notes_order(inputs, log.depth(previous.through) + 1 if previous else 0, cut), digests


def _notes_order(inputs: PlanInput, start: int, end: int) -> NotesOrder | None:
    """For notes that add the messages between these depths to the latest."""
    log, previous, tokens = inputs.log, latest_notes(inputs), notes_tokens(inputs)
    if start >= end or tokens < LEAST_TOKENS or not inputs.limits.preset.keeps_record:
        return None
    entries, requests = log.entries(start, end), [*map(log.entry, log.requests(end)[-MOST_REQUESTS:])]
    question = question_of(log.request_at(entries[0].number))
    return NotesOrder(previous.text if previous else "", entries, requests, tokens, question)


def _is_much(inputs: PlanInput, order: NotesOrder) -> bool:
    """Whether more is unread than was read ahead, and too much to leave to extracts."""
    if not order.previous:
        return True
    log = inputs.log
    last_cut = next((fold.cut for fold in reversed(log.folds) if log.on_line(fold.anchor)), 0)
    ahead = size_of(log.entries(last_cut, order.entries[0].depth))
    return size_of(order.entries) > max(ahead, inputs.limits.budget * MOST_UNREAD_SHARE)
