"""What is held in memory of one conversation, and how it is kept in step with the store.

Other threads, processes and machines may write to the same stored conversation. So each operation catches up with the
store, decides, and writes; if someone else wrote first, `update` runs it again on what they wrote.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Literal, TypeVar

from ctxfold.core.copies import LocalCopy
from ctxfold.core.intake import Intake, Mirror
from ctxfold.core.journal import Journal, WriteConflictError
from ctxfold.core.memory.erasing import keep_out, was_just_deleted
from ctxfold.core.memory.forgotten import Sieve
from ctxfold.core.memory.redaction import Redaction
from ctxfold.core.memory.user_memory import UserMemory
from ctxfold.core.plan_input import SystemAndTools
from ctxfold.core.queueing import ForkSafeLock
from ctxfold.errors import StoreError
from ctxfold.folding.planner import Planner
from ctxfold.formats.reader import reader_for
from ctxfold.history.log import Log
from ctxfold.models.embedder import embedder_for
from ctxfold.settings import Settings
from ctxfold.stores.base import DeletedError, Store

if TYPE_CHECKING:
    from ctxfold.core.search.finder import Finder
    from ctxfold.models.summarizer.schedule import Summarizer

MOST_ATTEMPTS = 1000  # each conflict means that another writer has finished, so only a broken store gets this far

T = TypeVar("T")


class ConversationState:
    """Its fields may be used only within `call` or `update`."""

    _cold: Finder | None

    def __init__(
        self,
        store: Store,
        id: str,
        settings: Settings,
        warn: Callable[[str], None],
        access: Literal["write", "read", "trial"],
    ) -> None:
        stored = store.conversation(settings.namespace, id)
        if access != "write":
            stored = LocalCopy(stored, follows=access == "read")
        self.store, self.id, self.settings, self.warn = store, id, settings, warn
        self._lock, self.process = ForkSafeLock(), os.getpid()
        self.journal = Journal(stored, reader_for(settings.model), settings.user, is_private=not settings.remember)
        self.mirror, self.prompt = Mirror(), SystemAndTools()
        self.redaction, self.is_read_only = Redaction(settings), access != "write"
        self.is_fold_due = False
        self.was_deleted = False  # by someone else, while it was open here
        self.summarizer = _summarizer_for(settings)
        self._start_caches(self.journal.log)
        if settings.user and access == "write":
            self.update(self.journal.join)

    @property
    def cold(self) -> Finder:
        """Made when it is first asked something, since it loads numpy."""
        if self._cold is None:
            from ctxfold.core.search.finder import Finder

            self._cold = Finder(self.journal.stored, self._cached_log, self.settings, self._embedder, self.memory)
        return self._cold

    @contextmanager
    def call(self) -> Iterator[None]:
        """Gives an operation the conversation to itself, and one deadline for the store. It may be nested."""
        with self._lock.with_store_deadline():
            if self.process != os.getpid():
                self._recover_from_fork()
            yield

    def update(self, operation: Callable[[], T]) -> T:
        """Catches up with the store and runs the operation, and does so again for as long as its writes conflict."""
        with self.call():
            for _ in range(MOST_ATTEMPTS):
                self.catch_up()
                try:
                    result = operation()
                    self.memory.share()
                    return result
                except WriteConflictError:
                    pass
                except DeletedError:  # by another writer, while the operation read the index
                    self.journal.forget()
        raise StoreError("the conversation changed under every attempt to write to it")

    def catch_up(self) -> None:
        log = self.journal.catch_up()
        self.was_deleted = not log.line and (self.was_deleted or bool(self._cached_log.line))
        if log is not self._cached_log and self.summarizer:  # the conversation was deleted
            self.summarizer.forget()
        if log is not self._cached_log or log.reader is not self._cached_reader:
            self._start_caches(log)

    def suspend(self) -> None:
        """Drops what a conversation that is opened anew would not have."""
        self.is_fold_due = self.was_deleted = False
        if self.settings.redact:
            self.mirror, self.redaction = Mirror(), Redaction(self.settings)

    def resume(self) -> bool:
        """False if the store no longer goes on from what is held here: it may be a backup that was put in its place."""
        with self.call():
            if not self.journal.is_still_stored():
                return False
            self.summarizer = _summarizer_for(self.settings)
            if self.settings.user and not self.journal.log.user:
                self.update(self.journal.join)
            return True

    def sieve(self, inherited: Collection[str] = ()) -> Sieve:
        log = self.journal.log
        return Sieve(self.store, self.settings.namespace, log.user or self.settings.user, log, inherited)

    def write_intake(self, intake: Intake) -> None:
        if not intake.log.line and intake.ends_in_reply and self._is_closed():
            raise StoreError(f"conversation {self.id!r} was deleted during this turn, so its reply was not stored")
        self.journal.write(intake.records)
        if intake.sieve.late and not self.is_read_only:
            with self.store.editing() as editor:
                keep_out(editor, self.settings.namespace, intake.sieve.user, intake.sieve.late)
        for number, message in intake.readings.items():
            intake.log.remember(number, message)

    def store_summaries(self) -> None:
        if self.summarizer and not self.summarizer.store(self.journal.try_write):
            raise WriteConflictError

    def _is_closed(self) -> bool:
        namespace, user = self.settings.namespace, self.settings.user
        return self.was_deleted or (user is not None and was_just_deleted(self.store, namespace, user, self.id))

    def _start_caches(self, log: Log) -> None:
        """Starts what is derived from one log, as one model counts it."""
        self._cached_log, self._cached_reader = log, log.reader
        self.planner = Planner()
        self.memory = UserMemory(self.store, self.id, self.settings, self.journal, writes=not self.is_read_only)
        self._embedder = embedder_for(self.settings)  # here, so that a missing extra is named at once
        self._cold = None

    def _recover_from_fork(self) -> None:
        """Starts again from the store: a thread that did not survive the fork may have been changing what we hold."""
        self.process = os.getpid()
        self.journal.forget()
        self.mirror, self.prompt = Mirror(), SystemAndTools()
        if self.summarizer:
            self.summarizer = _summarizer_for(self.settings)


def _summarizer_for(settings: Settings) -> Summarizer | None:
    if settings.summarizer is None or not settings.enabled:
        return None
    from ctxfold.models.summarizer.schedule import Summarizer  # it imports asyncio, which is slow to load

    return Summarizer(settings)
