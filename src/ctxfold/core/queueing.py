"""Waiting in line: a lock that survives a fork, and one store deadline for callers who queue behind each other."""

from __future__ import annotations

import os
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager

from ctxfold.stores import deadline

_last_store_timeout = float("-inf")  # when a call in this process last ran out of time for a store


@contextmanager
def store_deadline(queued_at: float) -> Iterator[None]:
    """One deadline for all store waits in the block, for a caller who has been in a queue since `queued_at`.

    If a call ran out of time meanwhile, the queue was waiting for the store too, and that time counts. Otherwise each
    caller would wait the whole deadline in turn. Time spent behind a call that was merely slow does not count.
    """
    global _last_store_timeout
    with deadline.shared_deadline(spent=max(_last_store_timeout - queued_at, 0)):
        try:
            yield
        finally:
            if deadline.expired():
                _last_store_timeout = time.monotonic()


class ForkSafeLock:
    """A reentrant lock that starts free in a child process, where the thread that held it does not exist."""

    def __init__(self) -> None:
        self.current = threading.RLock()  # use as `with lock.current:`
        _locks.add(self)

    @contextmanager
    def with_store_deadline(self) -> Iterator[None]:
        """Holds the lock for work that uses a store."""
        queued_at = time.monotonic()
        with self.current, store_deadline(queued_at):
            yield


def _free_all() -> None:
    for lock in _locks:
        lock.current = threading.RLock()


_locks: weakref.WeakSet[ForkSafeLock] = weakref.WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_free_all)
