"""The conversations that the proxy has open. They are a cache: the store has all that matters."""

from __future__ import annotations

import logging
import time
from collections import OrderedDict
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import lru_cache, partial

import anyio
from anyio.to_thread import run_sync
from msgspec import structs

from ctxfold.core.calibration import learned_ratio
from ctxfold.core.driver import Driver
from ctxfold.history import Json
from ctxfold.history.records import Calibrated, Moved
from ctxfold.proxy.apis.base import Api
from ctxfold.proxy.detours import Detours
from ctxfold.report import Report
from ctxfold.settings import Settings
from ctxfold.stores.base import Store, StoredConversation

MOST_CHATS = 1024
MOST_BYTES = 128 << 20  # of their requests; in memory they take several times as much
MOST_WARNINGS = 100  # that a conversation remembers, so as not to repeat them

logger = logging.getLogger("ctxfold.proxy")


@dataclass(frozen=True, slots=True)
class Measure:
    """A request that was sent, for comparing with its usage. By then the conversation may have sent another."""

    model: str
    tokens: int  # before any margin
    ratio: float | None  # as learned until then

    def teaches(self, reported: int) -> bool:
        return learned_ratio(self.ratio, reported, self.tokens) is not None


class Chat(Driver):
    """A driver with what only the proxy needs. All that reaches into the driver or its report is here."""

    def __init__(self, stored: StoredConversation, settings: Settings) -> None:
        super().__init__(stored, settings, lru_cache(MOST_WARNINGS)(partial(logger.warning, "%s")))
        self.copies = False
        self._detours: Detours | None = None

    def with_detours(self, api: Api, history: Sequence[Json], stamp: str) -> list[Json]:
        with self._lock:
            log = self._catch_up()
            if self._detours is None or self._detours.log is not log:
                self._detours = Detours(log)
            return self._detours.restore(api, history, stamp)

    def measure(self, report: Report) -> Measure:
        model = self.settings.model or ""
        return Measure(model, report._request.tokens, report._scene.log.ratios.get(model))

    @staticmethod
    def has_attachments(report: Report) -> bool:
        return any(m.attachments or any(r.attachments for r in m.results) for m in report._request.messages)

    def calibrate(self, measure: Measure, reported: int) -> None:
        with self._lock:
            for log in self._attempts():
                ratio = learned_ratio(log.ratios.get(measure.model), reported, measure.tokens) if log.line else None
                if ratio is None or self._journal.write([Calibrated(model=measure.model, ratio=ratio)]):
                    return

    def unsign(self, report: Report) -> None:
        """From now on, leave out all the thinking that this request had."""
        fold = structs.replace(report._plan.fold, strategy=self.settings.strategy, budget=report.budget)
        with self._lock:
            for log in self._attempts():
                if self._journal.write([structs.replace(fold, last=log.last)]):
                    return

    def undo_graft(self, report: Report) -> bool:
        """Whether the history was taken for the end of a longer one. If so, the next fit reads it from the root."""
        if report._start:
            with self._lock:
                any(self._journal.write([Moved(last=0)]) for _ in self._attempts())
        return bool(report._start)

    def is_at(self, report: Report) -> bool:
        """Whether the branch that was last read is this request's. Another replica may have moved it."""
        log = self._journal.log
        return log is report._scene.log and log.line == report._line[: report._end]


@dataclass(slots=True)
class Seat:
    """A conversation's place in the cache. Its requests queue here, where waiting takes no thread."""

    stored: StoredConversation
    chat: Chat | None = None  # made in a thread, since it may load a tokenizer
    lock: anyio.Lock = field(default_factory=anyio.Lock)
    users: int = 0
    size: int = 0
    used: float = 0


class Chats:
    """For the event loop's thread only."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._seats: OrderedDict[tuple[str, str], Seat] = OrderedDict()
        self._size = 0

    def __len__(self) -> int:
        return len(self._seats)

    @asynccontextmanager
    async def seat(self, namespace: str, conversation: str, size: int) -> AsyncIterator[Seat]:
        key = (namespace, conversation)
        seat = self._seats[key] = self._seats.get(key) or Seat(self._store.conversation(*key))
        self._seats.move_to_end(key)
        self._size += max(size - seat.size, 0)
        seat.size, seat.used = max(size, seat.size), time.monotonic()
        seat.users += 1
        try:
            async with seat.lock:
                yield seat
        finally:
            seat.users -= 1
            await self.evict()

    async def evict(self, unused_for: float = float("inf")) -> None:
        """Closes those that are over the bounds, and those unused for so many seconds."""
        limit, count, size, leaving = time.monotonic() - unused_for, len(self._seats), self._size, []
        for key, seat in self._seats.items():
            if count <= MOST_CHATS and size <= MOST_BYTES and seat.used > limit:
                break
            if not seat.users:
                leaving.append(key)
                count, size = count - 1, size - seat.size
        self._size = size
        with anyio.CancelScope(shield=True):
            for chat in filter(None, [self._seats.pop(key).chat for key in leaving]):
                await run_sync(chat.close)  # it may have a summary to store
