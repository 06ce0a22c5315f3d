"""Database connections, in one bounded pool for each location that the process has open.

No connection crosses a fork: a child that used its parent's would garble a PostgreSQL session. SQLite asks for more.
It tracks its file locks for the whole process, so a connection that is merely open at the fork leaves the child
believing in locks that it does not hold. A fork therefore waits until no SQLite connection is in use, and closes all.
"""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Generic, Protocol, TypeVar

from ctxfold.errors import StoreError
from ctxfold.stores import deadline

MOST_CONNECTIONS = 8  # more let more threads read at once, and take more files or server processes


class _Closable(Protocol):
    def close(self) -> None: ...


C = TypeVar("C", bound=_Closable)

# Guards the pools and the stores in memory. It is held across a fork, so that a child inherits no half-made change.
# It is reentrant, because a finalizer may close a pool at any point.
process_lock = threading.Condition(threading.RLock())
_pools: weakref.WeakValueDictionary[Hashable, Pool[Any]] = weakref.WeakValueDictionary()
_pending_forks: set[int] = set()  # the threads that are about to fork


class Pool(Generic[C]):
    """The connections to one location. They are closed when the last of its users leaves."""

    def __init__(self, connect: Callable[[], C], reusable: Callable[[C], bool], *, delays_forks: bool) -> None:
        self._connect = connect
        self._reusable = reusable
        self._delays_forks = delays_forks
        self._users: weakref.WeakSet[object] = weakref.WeakSet()
        self._idle: list[C] = []
        self._in_use = 0
        self._free = threading.Semaphore(MOST_CONNECTIONS)
        self._sole_writer = threading.Lock()
        self._forked_in_use = False
        self.stays_connected = False
        weakref.finalize(self, _close_all, self._idle)

    def join(self, location: Hashable, user: object) -> Pool[C]:
        """Add a user to the location's pool, and return that. It is this pool, unless the process has one already."""
        with process_lock:
            pool: Pool[C] = _pools.setdefault(location, self)
            pool._users.add(user)
        return pool

    def leave(self, user: object) -> None:
        with process_lock:
            self._users.discard(user)
            if not (self._users or self.stays_connected):
                self.close_idle()

    @property
    def is_connected(self) -> bool:
        return bool(self._idle)

    @property
    def blocks_fork(self) -> bool:
        return self._delays_forks and self._in_use > 0

    def sole_writer(self) -> AbstractContextManager[None]:
        """Take turns with the other threads, for a database that has one writer at a time."""
        return deadline.holding(self._sole_writer)

    @contextmanager
    def slot(self, user: object) -> Iterator[None]:
        """The right to use one connection. Raises TimeoutError if none is free by the deadline."""
        if user not in self._users:
            raise StoreError("The store is closed.")
        if self._forked_in_use:
            raise StoreError("The store cannot be used: this process was forked in the middle of a long write to it.")
        with deadline.holding(self._free):
            with deadline.waiting() as seconds, process_lock:
                if self._delays_forks and not process_lock.wait_for(lambda: not _pending_forks, seconds):
                    raise TimeoutError
                self._in_use += 1
            try:
                yield
            finally:
                with process_lock:
                    self._in_use -= 1
                    if _pending_forks:
                        process_lock.notify_all()

    @contextmanager
    def connection(self, user: object) -> Iterator[C]:
        with self.slot(user):
            with process_lock:
                idle = self._idle.pop() if self._idle else None
            connection = idle or self._connect()
            try:
                yield connection
            finally:
                with process_lock:
                    if self._users and self._reusable(connection):
                        self._idle.append(connection)
                    else:
                        connection.close()

    def close_idle(self) -> None:
        _close_all(self._idle)

    def reset_in_child(self) -> None:
        """Forget the parent's other threads, which will never release what they held."""
        self._forked_in_use |= self.blocks_fork
        self._in_use = 0
        self._free = threading.Semaphore(MOST_CONNECTIONS)
        self._sole_writer = threading.Lock()


def _close_all(connections: list[C]) -> None:
    with process_lock:
        while connections:
            connections.pop().close()


def _before_fork() -> None:
    process_lock.acquire()
    _pending_forks.add(threading.get_ident())
    process_lock.wait_for(lambda: not any(pool.blocks_fork for pool in _pools.values()), deadline.WAIT_SECONDS)
    for pool in _pools.values():
        pool.close_idle()


def _after_fork_in_parent() -> None:
    _pending_forks.discard(threading.get_ident())
    process_lock.notify_all()
    process_lock.release()


def _after_fork_in_child() -> None:
    for pool in _pools.values():
        pool.reset_in_child()
    _pending_forks.clear()
    process_lock.notify_all()  # drops the waiters that did not come along
    process_lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork_in_parent, after_in_child=_after_fork_in_child)
