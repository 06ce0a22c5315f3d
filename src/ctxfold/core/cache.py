"""The conversations that a long-running process keeps open, so that a request need not read its whole log again."""

from __future__ import annotations

import math
import time
import weakref
from collections import OrderedDict, deque
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Generic, Protocol, TypeVar

from ctxfold.core.queueing import ForkSafeLock
from ctxfold.errors import StoreError


class _Closable(Protocol):
    def close(self) -> None: ...


C = TypeVar("C", bound=_Closable)


@dataclass(eq=False, slots=True)
class _CacheEntry(Generic[C]):
    conversation: C | None = None
    lock: ForkSafeLock = field(default_factory=ForkSafeLock)
    users: int = 0
    size: int = 0
    last_used: float = 0


class ConversationCache(Generic[C]):
    """Holds `OpenConversation`s, or objects that each wrap one. Safe to share between threads.

    One that is in use is never closed. Of the idle ones, the least recently used are closed once there are more than
    `most_idle`, or their sizes add up to more than `most_bytes`.
    """

    def __init__(self, most_idle: int, most_bytes: float = math.inf) -> None:
        self._most_idle, self._most_bytes = most_idle, most_bytes
        self._lock = ForkSafeLock()  # never held while a conversation opens, works or closes
        self._entries: dict[Hashable, _CacheEntry[C]] = {}
        self._idle: OrderedDict[Hashable, _CacheEntry[C]] = OrderedDict()  # the least recently used first
        self._idle_bytes = 0
        # Keys whose holder has been collected. The collector may run under any lock, so it only notes them here.
        self._abandoned: deque[Hashable] = deque()
        self._closed = False

    def __len__(self) -> int:
        return len(self._entries)

    @contextmanager
    def use(self, key: Hashable, open: Callable[[], C], *, size: int = 0) -> Iterator[C]:
        """The conversation under this key, for one thread at a time. `size` is that of its request, in bytes."""
        entry = self._acquire(key, size)
        try:
            with entry.lock.with_store_deadline():
                if entry.conversation is None:
                    entry.conversation = open()
                yield entry.conversation
        finally:
            with self._lock.current:
                self._release(key)
            self.evict()

    def hold(self, key: Hashable, holder: object) -> None:
        """Keeps the conversation open for as long as `holder` exists."""
        self._acquire(key, 0)
        weakref.finalize(holder, self._abandoned.append, key)

    def conversations(self) -> list[C]:
        """Those that are open at this moment."""
        with self._lock.current:
            return [entry.conversation for entry in self._entries.values() if entry.conversation is not None]

    def evict(self, idle_seconds: float = math.inf) -> None:
        """Closes the conversations that are over the bounds, and those that have been idle for so long."""
        evicted, oldest = [], time.monotonic() - idle_seconds
        with self._lock.current:
            while self._abandoned:
                self._release(self._abandoned.popleft())
            while self._idle:
                key, entry = next(iter(self._idle.items()))
                within_bounds = len(self._idle) <= self._most_idle and self._idle_bytes <= self._most_bytes
                if within_bounds and entry.last_used > oldest:
                    break
                del self._idle[key], self._entries[key]
                self._idle_bytes -= entry.size
                evicted.append(entry.conversation)
        for conversation in evicted:
            if conversation is not None:
                conversation.close()

    def close(self) -> None:
        """Closes all of them, and refuses any further use."""
        with self._lock.current:
            self._closed, conversations = True, self.conversations()
            self._entries.clear()
            self._idle.clear()
        for conversation in conversations:
            conversation.close()

    def _acquire(self, key: Hashable, size: int) -> _CacheEntry[C]:
        with self._lock.current:
            if self._closed:
                raise StoreError("the conversations are closed")
            entry = self._entries[key] = self._entries.get(key) or _CacheEntry()
            if self._idle.pop(key, None):
                self._idle_bytes -= entry.size
            entry.users += 1
            entry.size = max(entry.size, size)
            return entry

    def _release(self, key: Hashable) -> None:
        if self._closed:
            return
        entry = self._entries[key]
        entry.users -= 1
        if not entry.users:
            self._idle[key], entry.last_used = entry, time.monotonic()
            self._idle_bytes += entry.size
