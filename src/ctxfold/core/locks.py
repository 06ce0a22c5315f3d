"""A lock that still works in the child of a fork."""

from __future__ import annotations

import os
import threading
import weakref


class ForkSafeLock:
    """A reentrant lock that starts free in a child process, where the thread that held it does not exist."""

    def __init__(self) -> None:
        self.current = threading.RLock()  # use as `with lock.current:`
        _locks.add(self)


def _free_all() -> None:
    for lock in _locks:
        lock.current = threading.RLock()


_locks: weakref.WeakSet[ForkSafeLock] = weakref.WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_free_all)
