"""One conversation, open in memory, and every operation on it.

Other threads, processes and machines may write to the same stored conversation. So each operation catches up with the
store, decides, and writes; if someone else wrote first, `_update` runs it again on what they wrote.
"""

from __future__ import annotations

import logging
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeVar

from msgspec import structs

from ctxfold.core.calibration import learned_ratio
from ctxfold.core.copies import ReadOnlyCopy, TrialCopy
from ctxfold.core.fit_request import FitRequest, Fitted
from ctxfold.core.intake import Intake, Mirror
from ctxfold.core.journal import Journal, WriteConflictError
from ctxfold.core.memory import erasing
from ctxfold.core.memory.redaction import Redaction, with_masks
from ctxfold.core.memory.user_memory import UserMemory
from ctxfold.core.pins import Pin, add_pin, list_pins, remove_pin
from ctxfold.core.plan_input import plan_input
from ctxfold.core.queueing import ForkSafeLock
from ctxfold.core.recall_tool import SPARE_HITS, RecallTool, folded_first
from ctxfold.core.request_records import request_records, usage_records
from ctxfold.core.search import ColdLayer, Hit
from ctxfold.core.spans import fit_attributes, fit_span, fold_span, recall_span
from ctxfold.core.system_and_tools import SystemAndTools
from ctxfold.core.turn_context import checked_context, context_records
from ctxfold.errors import BudgetError, StoreError
from ctxfold.folding.cache_points import cache_points
from ctxfold.folding.plan import PlanInput
from ctxfold.folding.planner import Outcome, Planner, new_decisions
from ctxfold.folding.recollect import add_excerpts, plan_recall
from ctxfold.formats import plain, plain_value
from ctxfold.formats.catalog import input_tokens
from ctxfold.formats.markers import MOST_MARKERS, marked_at, markers_in
from ctxfold.formats.reader import reader_for
from ctxfold.history import Json
from ctxfold.history.log import Log
from ctxfold.history.records import Calibrated, Record
from ctxfold.recall.lookup import Lookup
from ctxfold.report import Report, Result
from ctxfold.settings import Settings
from ctxfold.stores.base import DeletedError, Store

if TYPE_CHECKING:
    from ctxfold.models.summarizer import Summarizer

MOST_ATTEMPTS = 1000  # each conflict means that another writer has finished, so only a broken store gets this far
MOST_LOOKUP_ATTEMPTS = 5  # each costs a fit and a search
MOST_REMEMBERED_WARNINGS = 256

T = TypeVar("T")

# Summarizers from before a fork. Collecting one would close an event loop whose selector the parent still uses.
_inherited_summarizers: list[Summarizer | None] = []


def log_once(logger: str = "ctxfold") -> Callable[[str], None]:
    """A function that logs each distinct warning once. A report repeats its warnings on every turn."""
    return lru_cache(MOST_REMEMBERED_WARNINGS)(partial(logging.getLogger(logger).warning, "%s"))


class _Stored(NamedTuple):
    """A request whose messages and documents are in the log."""

    wire: Sequence[Json]  # its history as the caller passed it
    documents: Sequence[int]


class _Planned(NamedTuple):
    inputs: PlanInput
    outcome: Outcome
    warnings: list[str]
    lookup: Lookup | None = None  # what to search for, before the request is complete


class OpenConversation:
    """Safe to share between threads, and to use in the child of a fork. It does not own its store."""

    def __init__(
        self,
        store: Store,
        id: str,
        settings: Settings,
        *,
        warn: Callable[[str], None] | None = None,
        access: Literal["write", "read", "trial"] = "write",
    ) -> None:
        """With `access="read"` any change is an error. With "trial", changes are kept in memory only."""
        stored = store.conversation(settings.namespace, id)
        if access != "write":
            stored = ReadOnlyCopy(stored) if access == "read" else TrialCopy(stored)
        self._store, self._id, self._settings, self._warn = store, id, settings, warn or log_once()
        self._lock, self._process = ForkSafeLock(), os.getpid()
        self._journal = Journal(stored, reader_for(settings.model), settings.user)
        self._mirror, self._prompt = Mirror(), SystemAndTools()
        self._redaction, self._is_read_only = Redaction(settings), access != "write"
        self._is_fold_due = False
        self._summarizer = _summarizer_for(settings)
        self._start_caches(self._journal.log)
        if settings.user and access == "write":
            self._update(self._journal.join)

    # Fitting

    def fit(self, request: FitRequest) -> Fitted:
        """The request within its budget. Its new messages, and the decisions made for it, are stored."""
        with fit_span(self._id, self._settings_for(request)) as attributes, self._call():
            self._read(request)
            planned = self._update(lambda: self._decide(request))
            fitted = self._finish(request, planned)
            attributes |= fit_attributes(fitted.result.report)
            return fitted

    def _decide(self, request: FitRequest) -> _Planned:
        stored = self._store_request(request)
        started = time.time_ns()
        planned = self._plan_with_memory(request, stored)
        planned = self._fetch_needs(request, stored, planned)
        self._write_decisions(planned)
        if planned.outcome.folded:
            fold_span(self._id, started, planned.inputs, planned.outcome)
        return planned

    def trial_fit(self, request: FitRequest) -> Fitted:
        """What `fit` would return now, with nothing stored and no summarizer called."""
        settings = replace(self._settings_for(request), summarizer=None)
        with closing(OpenConversation(self._store, self._id, settings, warn=self._warn, access="trial")) as trial:
            return trial.fit(request)

    def fold_deeper(self, request: FitRequest) -> Fitted:
        """Fits with a fold, whatever the trigger says. The fold holds when later requests have a larger budget."""
        with self._call():
            was_due, self._is_fold_due = self._is_fold_due, True
            try:
                return self.fit(request)
            finally:
                self._is_fold_due &= was_due

    def fold_at_next_fit(self) -> None:
        with self._call():
            self._is_fold_due = True

    def drop_thinking(self, request: FitRequest) -> Fitted:
        """Fits without the thinking so far, which then stays out. For when a provider has rejected its signature."""

        def mark_unsigned() -> None:
            inputs, outcome, *_ = self._decide(request)
            strategy, budget = inputs.settings.strategy, inputs.limits.stated_budget
            fold = structs.replace(outcome.plan.fold, last=inputs.log.last, strategy=strategy, budget=budget)
            self._journal.write([fold])

        with self._call():
            self._read(request)
            self._update(mark_unsigned)
            return self.fit(request)

    def learn(self, usage: Any, fitted: Fitted | None = None, *, settings: Settings | None = None) -> None:
        """Corrects the token estimate by the usage of `fitted`, or else of the last request, made with `settings`."""

        def correct(reported: int) -> None:
            log = self._journal.log
            model = fitted.model if fitted else (settings or self._settings).model or ""
            counted = fitted.counted_tokens if fitted else log.sent.tokens if log.sent else 0
            if log.line and (ratio := learned_ratio(log.ratios.get(model), reported, counted)):
                self._journal.write([Calibrated(model=model, ratio=ratio)])

        if reported := input_tokens(usage):
            self._update(partial(correct, reported))

    def record_usage(self, *usages: Any, model: str | None = None, cost: Any = None, may_repeat: bool = False) -> None:
        """Stores what the provider reported of these replies, for `ctxfold stats`. See `usage_records`."""

        def record() -> None:
            self._journal.write(usage_records(self._journal.log, usages, model, cost=cost, may_repeat=may_repeat))

        if any(map(input_tokens, usages)):
            self._update(record)

    # Storing without fitting

    def store(self, request: FitRequest) -> None:
        """Stores a history and makes no fold, which is safe only on the very messages that the next request has."""
        with self._call():
            self._read(request)
            self._update(lambda: self._store_request(request))

    def store_reply(self, request: FitRequest, fitted: Fitted, reply: Sequence[Json]) -> None:
        """Stores the reply that ends a turn, for the user's other chats: it may be this chat's last.

        One that calls a tool comes with the next request. Nothing is stored if the conversation has moved on.
        """
        settings = self._settings_for(request)

        def add() -> None:
            if self._journal.log.last == fitted.last:
                self._write_intake(self._intake(request, self._mirror)[0])

        with self._call():
            read = [self._journal.log.reader.read(plain(raw), settings.format) for raw in reply]
            if any(message.text for message in read) and not any(message.calls for message in read):
                self._mirror.reflect([*(request.messages or ()), *reply])
                self._update(add)

    def append(self, message: Any, at: datetime | None = None, agent: str = "") -> None:
        def add() -> None:
            intake = Intake(self._journal.log, self._redaction, self._settings.format, datetime.now(UTC), agent)
            intake.message(message, at)
            self._write_intake(intake)

        self._update(add)

    def append_records(self, records: Sequence[Record]) -> None:
        """Copies records of another conversation into this one, with their numbers, to replay it."""
        self._update(lambda: self._journal.write(records))

    # Looking up

    def search(self, query: str, limit: int, progress: Callable[[int, int], None] | None = None) -> list[Hit]:
        def find() -> list[Hit]:
            self._cold.index(self._warn, progress)
            return self._cold.search(query, limit, self._warn)

        with recall_span(self._id, "search") as attributes:
            hits = self._update(find)
            attributes["ctxfold.recall.hits"] = len(hits)
            return hits

    def expand(self, ref: str) -> str:
        with recall_span(self._id, "expand"):
            return self._update(lambda: self._memory.expand(ref))

    def recall_tool(self, settings: Settings | None = None) -> RecallTool:
        """`settings` give the budget and the model that its answers are sized for."""
        return RecallTool(self._search_for_model, self.expand, settings or self._settings)

    def answer_recall(self, request: FitRequest, calls: Sequence[str | Mapping[str, Any]]) -> list[str]:
        """Answers calls of the recall tool from this request's branch, even if other requests move the conversation."""
        tool, journal = self.recall_tool(request.settings), self._journal
        with self._call():
            for _ in range(MOST_LOOKUP_ATTEMPTS):
                self.fit(request)
                position = (journal.log, journal.log.last, journal.log.dropped)
                answers = [(tool(call), (journal.log, journal.log.last, journal.log.dropped)) for call in calls]
                if all(found_at == position for _, found_at in answers):
                    return [text for text, _ in answers]
        return ["Error: the conversation is busy. Try again."] * len(calls)

    def inspect(self, read: Callable[[Log], T]) -> T:
        """What `read` makes of the log, which is up to date and stands still meanwhile. It must not change the log."""
        return self._update(lambda: read(self._journal.log))

    # Pins

    def pin(self, text: str) -> Pin:
        return self._update(lambda: add_pin(self._journal, text, self._redaction.text))

    def pins(self) -> list[Pin]:
        return self._update(lambda: list_pins(self._journal))

    def unpin(self, ref: str) -> None:
        self._update(lambda: remove_pin(self._journal, ref))

    # Ending

    def forget(self, ref: str) -> None:
        """Erases one message, result, document or pin for good, with all that drew on it."""
        with self._call():
            self._require_writable()
            id, local = self._update(lambda: self._memory.locate(ref))
            erasing.forget(self._store, self._settings.namespace, id, local, self._settings.user)
            self._catch_up()

    def delete(self) -> bool:
        with self._call():
            self._require_writable()
            existed = erasing.delete_conversation(self._store, self._settings.namespace, self._id)
            self._journal.forget()
            self._mirror, self._redaction = Mirror(), Redaction(self._settings)
            self._catch_up()
            return existed

    def close(self) -> None:
        """Stops the summarizer and stores what it has finished. All operations still work, without it."""
        if self._summarizer and self._process == os.getpid():
            self._summarizer.interrupt()  # before taking the lock, which a fit holds while it waits for a summary
        with self._call():
            if self._summarizer:
                self._summarizer.close()
                with suppress(StoreError):  # storing a summary only saves a call later
                    self._update(self._store_summaries)
                self._summarizer = None

    # The steps of a fit

    def _read(self, request: FitRequest) -> None:
        """Checks and copies what the caller passed. This happens once, however often the other steps are repeated."""
        model = self._settings_for(request).model
        if request.messages is not None:
            self._mirror.reflect(request.messages)
        self._prompt.update(request.system, request.tools)
        checked_context(request.context)
        if self._journal.log.reader is not (reader := reader_for(model)):
            self._journal.log.measure_with(reader)
        self.learn(request.usage, settings=request.settings)
        self.record_usage(request.usage, may_repeat=True)
        if self._summarizer:
            self._summarizer.begin(request.loop)

    def _store_request(self, request: FitRequest) -> _Stored:
        """Adds the request's new messages and documents to the log, and any summaries that have been finished."""
        mirror = None if request.messages is None else self._mirror
        if mirror and request.forgotten:
            intake, _ = self._intake(replace(request, documents=None), None)
            intake.inherit(mirror, request.forgotten)
            self._write_intake(intake)
        intake, documents = self._intake(request, mirror)
        may_restore = intake.leaves_the_line and not request.self_contained
        if mirror and may_restore and (whole := self._whole_history(request, mirror, documents)):
            mirror = whole
            intake, documents = self._intake(request, mirror)
        self._write_intake(intake)
        self._journal.write(
            context_records(self._journal.log, checked_context(request.context), self._redaction.context)
        )
        self._store_summaries()
        return _Stored(self._redaction.history_to_send(self._journal.log, mirror.raws if mirror else ()), documents)

    def _plan_with_memory(self, request: FitRequest, stored: _Stored) -> _Planned:
        """Plans with the quotations from the user's other chats, which are chosen for a new chat and at each fold."""
        if not (self._settings.user and self._settings_for(request).enabled):
            return self._plan(request, stored)
        inputs = self._plan_input(request, stored, [])
        is_new = self._memory.renew(inputs, folds=False)
        planned = self._plan(request, stored)
        is_stale = planned.outcome.folded and not is_new and self._memory.renew(inputs, folds=True)
        return self._plan(request, stored) if is_stale else planned

    def _plan_input(self, request: FitRequest, stored: _Stored, warnings: list[str]) -> PlanInput:
        return plan_input(
            self._journal.log,
            self._settings_for(request),
            self._prompt,
            documents=stored.documents,
            opening=self._redaction.opening_to_send(self._journal.log),
            wire=stored.wire,
            unmask=self._redaction.context_to_send,
            warn=warnings.append,
            has_summarizer=self._summarizer is not None,
        )

    def _plan(self, request: FitRequest, stored: _Stored) -> _Planned:
        settings = self._settings_for(request)
        warnings = [*settings.warnings, *_about_usage(request.usage)]
        inputs = self._plan_input(request, stored, warnings)
        if not settings.enabled:
            return _Planned(inputs, self._planner.pass_through(inputs), warnings)
        try:
            outcome = self._planner.plan(inputs, forced=self._is_fold_due)
        except BudgetError:  # other chats' quotations, and then the secrets that `redact` masks, are left out first
            if self._memory.give_up():
                return self._plan(request, stored)
            if (wire := with_masks(inputs.log, stored.wire)) == list(stored.wire):
                raise
            planned = self._plan(request, stored._replace(wire=wire))
            planned.warnings.append("the request is too large with its secrets, so they were sent masked")
            return planned
        outcome, lookup = plan_recall(self._planner, inputs, outcome)
        return _Planned(inputs, outcome, warnings, lookup)

    def _fetch_needs(self, request: FitRequest, stored: _Stored, planned: _Planned) -> _Planned:
        """Fetches the passages and the summaries that the plan lacks, and plans on with them."""
        while True:
            if lookup := planned.lookup:
                with recall_span(self._id, "excerpts") as attributes:
                    found = self._cold.recall(lookup, planned.inputs.warn, request.progress)
                    outcome = add_excerpts(self._planner, planned.inputs, planned.outcome, lookup, found)
                    attributes["ctxfold.recall.hits"] = len(outcome.plan.recalled[lookup.request.number].refs)
                planned = planned._replace(outcome=outcome, lookup=None)
            if not (self._summarizer and self._summarizer.wait_for(planned.inputs, planned.outcome)):
                return planned
            self._store_summaries()
            planned = self._plan(request, stored)

    def _write_decisions(self, planned: _Planned) -> None:
        inputs, outcome = planned.inputs, planned.outcome
        decisions = new_decisions(inputs, outcome) if inputs.settings.enabled else []
        self._journal.write([*decisions, *request_records(inputs, outcome, decisions)])

    def _finish(self, request: FitRequest, planned: _Planned) -> Fitted:
        """Lets the summarizer start on the next fold, logs the warnings, and builds the result."""
        inputs, outcome, warnings, _ = planned
        forced, self._is_fold_due = self._is_fold_due, False
        spent = self._summarizer.end(inputs, outcome, self._plan_next_fold) if self._summarizer else None
        for warning in warnings:
            self._warn(warning)
        if forced:
            warnings += _about_forced_fold(inputs, outcome)
        messages, prompt, model = outcome.request.messages, self._prompt, inputs.settings.model or ""
        sent, points = [message.raw for message in messages], cache_points(inputs, outcome)
        if points.ends:
            sent = marked_at(sent, points, MOST_MARKERS - len(markers_in(prompt.system, prompt.tools)))
        if request.copy_messages:
            sent = list(map(plain, sent))
        report = Report(
            inputs, outcome, prompt.system, warnings, spent, prompt.tools, self.expand if self._settings.user else None
        )
        return Fitted(
            Result(sent, plain_value(prompt.system), plain_value(prompt.tools), report),
            model=model,
            counted_tokens=outcome.tokens,
            ratio=inputs.log.ratios.get(model),
            last=inputs.log.last,
            dropped=inputs.log.dropped,
            sent=messages,
            cache_points=points,
        )

    def _intake(self, request: FitRequest, mirror: Mirror | None) -> tuple[Intake, list[int]]:
        """The records that the request would add, and the numbers of its documents."""
        intake = Intake(
            self._journal.log,
            self._redaction,
            self._settings_for(request).format,
            datetime.now(UTC),
            request.agent,
            self._prompt.system,
        )
        if mirror:
            intake.times = request.times
            intake.history(mirror, compacted=request.compacted, from_root=request.self_contained)
        return intake, [] if request.documents is None else intake.documents(request.documents)

    def _whole_history(self, request: FitRequest, mirror: Mirror, documents: Sequence[int]) -> Mirror | None:
        """The whole history, if the caller passed our last request as its history. That is not an edit."""
        log = self._journal.log
        known = [number for number in documents if number <= log.count]
        opening, wire = self._redaction.opening_to_send(log), self._redaction.history_to_send(log, ())
        inputs = plan_input(
            log,
            self._settings_for(request),
            self._prompt,
            documents=known,
            opening=opening,
            wire=wire,
            unmask=self._redaction.context_to_send,
        )
        last = self._planner.last_request(inputs)
        return mirror.after([message.raw for message in last.messages], log)

    def _plan_next_fold(self, inputs: PlanInput) -> Outcome:
        """The fold that would be made now. It is not stored."""
        return self._planner.plan(inputs, forced=True)

    def _write_intake(self, intake: Intake) -> None:
        self._journal.write(intake.records)
        for number, message in intake.readings.items():
            intake.log.remember(number, message)

    def _store_summaries(self) -> None:
        if self._summarizer and not self._summarizer.store(self._journal.try_write):
            raise WriteConflictError

    def _search_for_model(self, query: str, limit: int) -> list[Hit]:
        with self._call():
            hits = self.search(query, limit + SPARE_HITS)
            return folded_first(hits, self._journal.log)[:limit]

    def _require_writable(self) -> None:
        if self._is_read_only:
            raise StoreError("The conversation is open for reading only.")
        if self._settings.user:
            self._catch_up()  # refuses another user's

    def _settings_for(self, request: FitRequest) -> Settings:
        return request.settings or self._settings

    # Keeping in step with other threads and writers

    @contextmanager
    def _call(self) -> Iterator[None]:
        """Gives an operation the conversation to itself, and one deadline for the store. It may be nested."""
        with self._lock.with_store_deadline():
            if self._process != os.getpid():
                self._recover_from_fork()
            yield

    def _update(self, operation: Callable[[], T]) -> T:
        """Catches up with the store and runs the operation, and does so again for as long as its writes conflict."""
        with self._call():
            for _ in range(MOST_ATTEMPTS):
                self._catch_up()
                try:
                    result = operation()
                    self._memory.share()
                    return result
                except WriteConflictError:
                    pass
                except DeletedError:  # by another writer, while the operation read the index
                    self._journal.forget()
        raise StoreError("the conversation changed under every attempt to write to it")

    def _catch_up(self) -> None:
        log = self._journal.catch_up()
        if log is not self._cached_log and self._summarizer:  # the conversation was deleted
            self._summarizer.forget()
        if log is not self._cached_log or log.reader is not self._cached_reader:
            self._start_caches(log)

    def _start_caches(self, log: Log) -> None:
        """Starts what is derived from one log, as one model counts it."""
        self._cached_log, self._cached_reader = log, log.reader
        self._planner = Planner()
        self._memory = UserMemory(self._store, self._id, self._settings, self._journal, writes=not self._is_read_only)
        self._cold = ColdLayer(self._journal.stored, log, self._settings, self._memory)

    def _recover_from_fork(self) -> None:
        """Starts again from the store: a thread that did not survive the fork may have been changing what we hold."""
        self._process = os.getpid()
        self._journal.forget()
        self._mirror, self._prompt = Mirror(), SystemAndTools()
        if self._summarizer:
            _inherited_summarizers.append(self._summarizer)
            self._summarizer = _summarizer_for(self._settings)


def _summarizer_for(settings: Settings) -> Summarizer | None:
    if settings.summarizer is None or not settings.enabled:
        return None
    from ctxfold.models.summarizer import Summarizer  # it imports asyncio, which is slow to load

    return Summarizer(settings)


def _about_usage(usage: Any) -> list[str]:
    if usage is None or input_tokens(usage) is not None:
        return []
    return ["usage was ignored: it has no count in prompt_tokens or input_tokens; pass the reply's usage field"]


def _about_forced_fold(inputs: PlanInput, outcome: Outcome) -> list[str]:
    """Why a fold that the caller asked for did not happen. It goes in the report, and is not logged."""
    if outcome.folded:
        return []
    may_fold = inputs.settings.enabled and inputs.limits.preset.folds
    return [f"nothing was folded: {'it would save nothing' if may_fold else 'folding is off'}"]
