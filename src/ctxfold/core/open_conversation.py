"""One conversation, open in memory, and every operation on it. `fitting` has the steps of a fit."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from msgspec import structs

from ctxfold.core.fit_request import FitRequest, Fitted, calibration
from ctxfold.core.fitting import Fitting
from ctxfold.core.intake import Intake, Mirror
from ctxfold.core.memory import erasing
from ctxfold.core.memory.memory_tool import MemoryTool
from ctxfold.core.memory.redaction import Redaction, without_forgotten
from ctxfold.core.memory.rewriting import ErasedText
from ctxfold.core.pins import Pin, add_pin, list_pins, remove_pin
from ctxfold.core.recall_tool import SPARE_HITS, RecallTool, folded_first
from ctxfold.core.request_records import usage_records
from ctxfold.core.search import Hit
from ctxfold.core.spans import fit_attributes, fit_span, recall_span
from ctxfold.core.state import ConversationState
from ctxfold.errors import StoreError
from ctxfold.formats import plain
from ctxfold.formats.usage import input_tokens, request_tokens
from ctxfold.history import Call, Json
from ctxfold.history.log import Log
from ctxfold.history.records import Record
from ctxfold.settings import OWN_TOOLS, Settings
from ctxfold.stores.base import Store

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

MOST_LOOKUP_ATTEMPTS = 5  # each costs a fit and a search
MOST_REMEMBERED_WARNINGS = 256

T = TypeVar("T")


def log_once(logger: str = "ctxfold") -> Callable[[str], None]:
    """A function that logs each distinct warning once. A report repeats its warnings on every turn."""
    return lru_cache(MOST_REMEMBERED_WARNINGS)(partial(logging.getLogger(logger).warning, "%s"))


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
        self._state = ConversationState(store, id, settings, warn or log_once(), access)

    # Fitting

    def fit(self, request: FitRequest) -> Fitted:
        """The request within its budget. Its new messages, and the decisions made for it, are stored."""
        with fit_span(self._state.id, self._settings_for(request)) as attributes, self._state.call():
            fitting = self._begin(request)
            fitted = fitting.finish(self._state.update(fitting.decide), self.expand)
            self._state.memory.study_soon(self._state.warn, request.loop)
            attributes |= fit_attributes(fitted.result.report)
            return fitted

    def trial_fit(self, request: FitRequest) -> Fitted:
        """What `fit` would return now, with nothing stored and no summarizer called."""
        settings = replace(self._settings_for(request), summarizer=None)
        with closing(
            OpenConversation(self._state.store, self._state.id, settings, warn=self._state.warn, access="trial")
        ) as trial:
            return trial.fit(request)

    def fold_deeper(self, request: FitRequest) -> Fitted:
        """Fits with a fold, whatever the trigger says. The fold holds when later requests have a larger budget."""
        with self._state.call():
            was_due, self._state.is_fold_due = self._state.is_fold_due, True
            try:
                return self.fit(request)
            finally:
                self._state.is_fold_due &= was_due

    def fold_at_next_fit(self) -> None:
        with self._state.call():
            self._state.is_fold_due = True

    def drop_thinking(self, request: FitRequest) -> Fitted:
        """Fits without the thinking so far, which then stays out. For when a provider has rejected its signature."""

        def mark_unsigned() -> None:
            inputs, outcome, *_ = Fitting(self._state, request).decide()
            strategy, budget = inputs.settings.strategy, inputs.limits.stated_budget
            fold = structs.replace(outcome.plan.fold, last=inputs.log.last, strategy=strategy, budget=budget)
            self._state.journal.write([fold])

        with self._state.call():
            self._begin(request)
            self._state.update(mark_unsigned)
            return self.fit(request)

    def learn(self, usage: Any, fitted: Fitted | None = None, *, settings: Settings | None = None) -> None:
        """Corrects the token estimate by the usage of `fitted`, or else of the last request, made with `settings`."""

        def correct(reported: int) -> None:
            log = self._state.journal.log
            model = fitted.model if fitted else (settings or self._state.settings).model or ""
            if log.line and (sent := fitted.as_sent if fitted else log.sent):
                self._state.journal.write(calibration(model, log.ratios.get(model), sent, reported))

        if reported := request_tokens(usage):
            self._state.update(partial(correct, reported))

    def record_usage(
        self, *usages: Any, model: str | None = None, cost: Any = None, may_repeat: bool = False, **labels: Any
    ) -> None:
        """Stores what the provider reported of these replies. `labels` are further fields of `Reported`."""

        def record() -> None:
            self._state.journal.write(
                usage_records(self._state.journal.log, usages, model, cost=cost, may_repeat=may_repeat, **labels)
            )

        if any(map(input_tokens, usages)):
            self._state.update(record)

    def take_notes(self, fitted: Fitted, ask: Callable[[str], Any], loop: AbstractEventLoop | None = None) -> None:
        """For `summarizer="same"`, once `fitted` was answered. Returns at once, and has `ask` called if a fold is near.

        `ask` sends that request again with its argument as one more user message, and gives a `Reply`. It may be async,
        and then runs on `loop`.
        """
        with self._state.call():
            if self._state.summarizer:
                self._state.summarizer.ask_own_model(fitted.last, ask, loop)

    # Storing without fitting

    def store(self, request: FitRequest) -> None:
        """Stores a history and makes no fold, which is safe only on the very messages that the next request has."""
        with self._state.call():
            self._state.update(self._begin(request).store_request)

    def store_reply(self, request: FitRequest, fitted: Fitted, reply: Sequence[Json]) -> None:
        """Stores a reply as it comes, for the user's other chats: it may be this chat's last.

        So may a call, since structured answers come as calls. Nothing is stored if the conversation has moved on.
        """
        settings = self._settings_for(request)

        def add() -> None:
            if self._state.journal.log.last == fitted.last:
                self._state.write_intake(Fitting(self._state, request).intake(self._state.mirror)[0])

        with self._state.call():
            read = [self._state.journal.log.reader.read(plain(raw), settings.format) for raw in reply]
            names = {call.name for message in read for call in message.calls}
            if (names or any(message.text for message in read)) and names.isdisjoint(OWN_TOOLS):
                self._state.mirror.reflect([*(request.messages or ()), *reply])
                self._state.update(add)

    def append(self, message: Any, at: datetime | None = None, agent: str = "") -> None:
        def add() -> None:
            state = self._state
            intake = Intake(
                state.journal.log, state.redaction, state.sieve(), state.settings.format, datetime.now(UTC), agent
            )
            intake.message(message, at)
            self._state.write_intake(intake)

        self._state.update(add)

    def append_records(self, records: Sequence[Record]) -> None:
        """Copies records of another conversation into this one, with their numbers, to replay it."""
        self._state.update(lambda: self._state.journal.write(records))

    # Looking up

    def search(self, query: str, limit: int, progress: Callable[[int, int], None] | None = None) -> list[Hit]:
        def find() -> list[Hit]:
            self._state.cold.update(self._state.warn, progress)
            return self._state.cold.search(query, limit, self._state.warn)

        with recall_span(self._state.id, "search") as attributes:
            hits = self._state.update(find)
            attributes["ctxfold.recall.hits"] = len(hits)
            return hits

    def search_abandoned(self, query: str, limit: int) -> list[Hit]:
        return self._state.update(lambda: self._state.cold.search_abandoned(query, limit))

    def expand(self, ref: str) -> str:
        with recall_span(self._state.id, "expand"):
            return self._state.update(lambda: self._state.memory.expand(ref))

    def recall_tool(self, settings: Settings | None = None) -> RecallTool:
        """`settings` give the budget and the model that its answers are sized for."""
        state = self._state
        return RecallTool(self._search_for_model, self.expand, lambda: state.prompt.offered, settings or state.settings)

    def memory_tool(self) -> MemoryTool:
        state = self._state
        settings = replace(state.settings, user=None) if state.is_read_only else state.settings
        return MemoryTool(state.store, state.id, settings, self.inspect)

    def answer_recall(self, request: FitRequest, calls: Sequence[Call]) -> list[str]:
        """Answers calls of our tools from this request's branch, even if other requests move the conversation."""
        tools = {tool.name: tool for tool in (self.recall_tool(request.settings), self.memory_tool())}
        journal = self._state.journal
        with self._state.call():
            for _ in range(MOST_LOOKUP_ATTEMPTS):
                self.fit(request)
                position = (journal.log, journal.log.last, journal.log.dropped)
                texts = (tools[call.name](call.arguments) for call in calls)
                answers = [(text, (journal.log, journal.log.last, journal.log.dropped)) for text in texts]
                if all(found_at == position for _, found_at in answers):
                    return [text for text, _ in answers]
        return ["Error: the conversation is busy. Try again."] * len(calls)

    def inspect(self, read: Callable[[Log], T]) -> T:
        """What `read` makes of the log, which is up to date and stands still meanwhile. It must not change the log."""
        return self._state.update(lambda: read(self._state.journal.log))

    # Pins

    def pin(self, text: str) -> Pin:
        return self._state.update(lambda: add_pin(self._state.journal, text, self._state.redaction.text))

    def pins(self) -> list[Pin]:
        return self._state.update(lambda: list_pins(self._state.journal))

    def unpin(self, ref: str) -> None:
        self._state.update(lambda: remove_pin(self._state.journal, ref))

    # Ending

    def forget(self, refs: Sequence[str], *, dry_run: bool = False) -> list[ErasedText]:
        """Erases messages, results, documents or pins for good, with all that drew on them."""
        state = self._state
        with state.call():
            self._require_writable()
            erased = erasing.forget(
                state.store, state.settings.namespace, state.id, refs, state.settings.user, dry_run=dry_run
            )
            state.catch_up()
            return erased

    def without_forgotten(self, messages: Sequence[Json]) -> list[Json]:
        """For a history that must be sent though its fit has failed. The store is not asked, since it may be why."""
        with self._state.call():
            return without_forgotten(self._state.journal.log, messages)

    def delete(self) -> bool:
        with self._state.call():
            self._require_writable()
            existed = erasing.delete_conversation(self._state.store, self._state.settings.namespace, self._state.id)
            self._state.journal.forget()
            self._state.mirror, self._state.redaction = Mirror(), Redaction(self._state.settings)
            self._state.catch_up()
            self._state.was_deleted = False
            return existed

    def close(self) -> None:
        """Stops the summarizer and stores what it has finished. All operations still work, without it."""
        if self._state.summarizer and self._state.process == os.getpid():
            self._state.summarizer.interrupt()  # before taking the lock, which a fit holds while it waits for a summary
        with self._state.call():
            if self._state.summarizer:
                self._state.summarizer.close()
                with suppress(StoreError):  # storing a summary only saves a call later
                    self._state.update(self._state.store_summaries)
                self._state.summarizer = None

    def _begin(self, request: FitRequest) -> Fitting:
        fitting = Fitting(self._state, request)
        fitting.read()
        if request.usage is not None:
            self.learn(request.usage, settings=request.settings)
            self.record_usage(request.usage, may_repeat=True)
        return fitting

    def _search_for_model(self, query: str, limit: int) -> list[Hit]:
        with self._state.call():
            hits = self.search(query, limit + SPARE_HITS)
            return folded_first(hits, self._state.journal.log)[:limit]

    def _require_writable(self) -> None:
        if self._state.is_read_only:
            raise StoreError("The conversation is open for reading only.")
        if self._state.settings.user:
            self._state.catch_up()  # refuses another user's

    def _settings_for(self, request: FitRequest) -> Settings:
        return request.settings or self._state.settings
