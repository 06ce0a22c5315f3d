"""When the summarizer writes, and when a request waits for it."""

from __future__ import annotations

import time
from asyncio import AbstractEventLoop
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from ctxfold.errors import BudgetError
from ctxfold.folding.plan import PlanInput, Wanted
from ctxfold.folding.planner import Outcome
from ctxfold.folding.summaries import latest_summary
from ctxfold.folding.task import question_of
from ctxfold.history.log import Log
from ctxfold.history.records import Record
from ctxfold.models.summarizer.clients import client_for
from ctxfold.models.summarizer.transcript import size_of
from ctxfold.models.summarizer.worker import Worker
from ctxfold.models.summarizer.writer import DigestOrder, SummaryOrder, Writer
from ctxfold.models.usage import SummarizerUsage
from ctxfold.settings import Settings

# Writing starts so many requests before the trigger, or this share of it. Earlier is more often in time; later
# leaves less of the fold to the extractive summary.
LEAD_REQUESTS, LEAD_SHARE = 2, 0.1
GROWTH_MEMORY = 0.7  # how slowly one large turn is forgotten
LEAST_NEW_SHARE = 0.1  # of the budget: less than this is not worth a call, and joins the next summary
MOST_UNREAD_SHARE = 0.4  # of the budget: up to this much, a fold does not wait for the summary to catch up
MOST_DIGESTS = 16  # for one fold, the newest first


class Summarizer:
    """One for each conversation. All but `interrupt` is called under the conversation's lock."""

    def __init__(self, settings: Settings) -> None:
        self._wait = settings.summarizer_wait
        self._client = client_for(settings)
        self._writer = Writer(self._client, settings)
        self._worker = Worker(keeps_loop=callable(settings.summarizer))
        self._last_read = 0  # the newest entry that the running job draws on
        self._overdue = False  # a request has waited for the running job in vain, so no other will
        self._prepared = False  # a job was started ahead of the coming fold
        self._size: int | None = None  # of the request before
        self._tried_size = 0  # of the request at which a fold was last tried out
        self._growth = 0.0
        self.begin(None)

    def begin(self, loop: AbstractEventLoop | None) -> None:
        """A request starts. An async function runs on `loop`, the caller's."""
        self._loop, self._waited, self._may_start = loop, 0.0, True

    def store(self, write: Callable[[list[Record]], bool]) -> bool:
        """Hands over what is finished. It is kept until `write` has succeeded."""
        records = self._writer.finished[:]
        if stored := write(records):
            del self._writer.finished[: len(records)]
        return stored

    def wait_for(self, inputs: PlanInput, outcome: Outcome) -> bool:
        """Waits for what a fold lacks, if it lacks much. True if the request should be planned again."""
        if not outcome.folded:
            return False
        summary, digests = _orders(inputs, outcome)
        if not ((summary and _is_much(inputs, summary)) or (digests and not self._prepared)):
            return False
        if not self._is_running(inputs.log):
            if self._writer.finished:
                return True
            if not self._may_start or not self._start(summary, digests):
                return False
            self._may_start = False
        if self._overdue or self._waited >= self._wait:
            inputs.warn(f"the summarizer was not done within {self._wait:g} s, so extracts stand in until a later fold")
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
        # A first request may be the only one, and then a call made ahead would be paid for and thrown away.
        if before is not None:
            self._growth = max(size - before, self._growth * GROWTH_MEMORY)
            if not (self._is_running(inputs.log) or self._writer.finished or self._writer.health.paused):
                self._prepare(inputs, outcome, size, try_fold)
        return replace(usage, waited=self._waited)

    def forget(self) -> None:
        """The conversation was deleted, and its numbers will name other messages."""
        self._worker.stop()
        self._writer.finished.clear()

    def interrupt(self) -> None:
        """Ends the running job, and with it a request's wait. From any thread."""
        self._worker.retire()

    def close(self) -> None:
        """Follows `interrupt`."""
        self._worker.close()
        self._client.close(0 if self._overdue else self._wait)

    def _prepare(
        self, inputs: PlanInput, outcome: Outcome, size: int, try_fold: Callable[[PlanInput], Outcome]
    ) -> None:
        limits = inputs.limits
        if not limits.preset.keeps_record:
            return
        if not limits.slides:
            lead = limits.trigger * LEAD_SHARE
            if size + max(LEAD_REQUESTS * self._growth, lead) < limits.trigger or size < self._tried_size + lead:
                return
            self._tried_size = size
            inputs = replace(inputs, wanted=Wanted(), warn=lambda _: None)
            with suppress(BudgetError):
                outcome = try_fold(inputs)
        summary, digests = _orders(inputs, outcome)
        if summary and summary.previous and size_of(summary.entries) < limits.budget * LEAST_NEW_SHARE:
            summary = None
        self._prepared |= self._start(summary, digests)

    def _start(self, summary: SummaryOrder | None, digests: list[DigestOrder]) -> bool:
        if not (summary or digests) or self._writer.health.paused:
            return False
        read = [order.wanted.entry.number for order in digests] + ([summary.entries[-1].number] if summary else [])
        self._last_read, self._overdue = max(read), False
        self._client.loop = self._loop
        return self._worker.start(lambda: self._writer.write(summary, digests))

    def _is_running(self, log: Log) -> bool:
        """A job on a branch that was abandoned is stopped."""
        if self._worker.busy and not log.on_line(self._last_read):
            self._worker.stop()
        return self._worker.busy


def _orders(inputs: PlanInput, outcome: Outcome) -> tuple[SummaryOrder | None, list[DigestOrder]]:
    """They hold frozen values only, since the log moves on while a job runs."""
    assert inputs.wanted
    log, cut = inputs.log, outcome.plan.fold.cut
    newest = sorted(inputs.wanted.digests.values(), key=lambda wanted: -wanted.entry.number)[:MOST_DIGESTS]
    # The question that the text answered: a later one may yet be edited away, and would live on in the digest.
    digests = [DigestOrder(wanted, question_of(log.request_at(wanted.entry.number))) for wanted in newest]
    previous = latest_summary(log, len(log.line))  # even one past the cut, so that nothing is read twice
    start = log.depth(previous.through) + 1 if previous else 0
    if start >= cut or cut not in inputs.wanted.summary_tokens:
        return None, digests
    entries = log.entries(start, cut)
    question = question_of(log.request_at(entries[0].number))
    text = previous.text if previous else ""
    # One cramped fold shows less of the summary, but must not shrink it for all that follow.
    tokens = max(inputs.wanted.summary_tokens[cut], inputs.tokenizer.count(text))
    return SummaryOrder(text, entries, question, tokens), digests


def _is_much(inputs: PlanInput, order: SummaryOrder) -> bool:
    """Whether more is unread than was read ahead, and too much to leave to extracts."""
    if not order.previous:
        return True
    log = inputs.log
    last_cut = next((fold.cut for fold in reversed(log.folds) if log.on_line(fold.anchor)), 0)
    ahead = size_of(log.entries(last_cut, order.entries[0].depth))
    return size_of(order.entries) > max(ahead, inputs.limits.budget * MOST_UNREAD_SHARE)
