"""One limit on all the waiting that a call does for a store: for locks, for a connection and for a server's answer.

Only waiting counts. A fit that spends minutes on its summarizer or on indexing can still store the result.
"""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Protocol

# In seconds. Longer waits outlast more of another writer's work; shorter ones report a stalled store sooner.
WAIT_SECONDS: float = 60
PING_SECONDS: float = 3


class _Lock(Protocol):
    def acquire(self, *, timeout: float) -> bool: ...

    def release(self) -> None: ...


@dataclass(slots=True)
class _Allowance:
    limit: float
    left: float
    ended: bool = False  # a task started in the block inherits the context, and may outlive the block


_current: ContextVar[_Allowance | None] = ContextVar("ctxfold_store_deadline", default=None)


@contextmanager
def shared_deadline(seconds: float | None = None, *, spent: float = 0) -> Iterator[None]:
    """Let the store operations in this block wait for `seconds` in all, by default WAIT_SECONDS.

    An operation that would wait longer raises StoreError. An inner block cannot extend an outer one.
    `spent` is time that the caller has already waited, in a queue behind other calls.
    """
    seconds = WAIT_SECONDS if seconds is None else seconds
    outer = _allowance()
    granted = min(seconds, outer.left) - spent
    inner = _Allowance(min(seconds, outer.limit), granted)
    token = _current.set(inner)
    try:
        yield
    finally:
        _current.reset(token)
        inner.ended = True
        outer.left -= granted + spent - inner.left


@contextmanager
def waiting() -> Iterator[float]:
    """Count the time in this block against the deadline. Gives the seconds that are left."""
    allowance, start = _allowance(), time.monotonic()
    left = allowance.left
    try:
        yield max(left, 0)
    finally:
        allowance.left = min(allowance.left, left - (time.monotonic() - start))  # a wait within a wait counts once


@contextmanager
def holding(lock: _Lock) -> Iterator[None]:
    """Hold a lock or a semaphore. Raises TimeoutError if it is not free by the deadline."""
    with waiting() as seconds:
        if not lock.acquire(timeout=seconds):
            raise TimeoutError
    try:
        yield
    finally:
        lock.release()


def renew() -> None:
    """Give the present call its whole allowance again. For a job of many steps, each of which shows progress."""
    allowance = _allowance()
    allowance.left = allowance.limit


def expired() -> bool:
    return _allowance().left <= 0


def limit() -> float:
    """The seconds that the present call was given, for an error's message."""
    return _allowance().limit


def _allowance() -> _Allowance:
    allowance = _current.get()
    return allowance if allowance and not allowance.ended else _Allowance(WAIT_SECONDS, WAIT_SECONDS)
