"""Connections shared between threads. It starts no thread, and lets no connection cross a fork."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, Generic, Protocol, TypeVar

from ctxfold.errors import StoreError

MOST_CONNECTIONS = 8


class _Closable(Protocol):
    def close(self) -> None: ...


C = TypeVar("C", bound=_Closable)


class Pool(Generic[C]):
    def __init__(self, connect: Callable[[], C], reusable: Callable[[C], bool]) -> None:
        self._connect = connect
        self._reusable = reusable
        self._idle: list[C] = []
        self._closed = False
        self.reset_locks()
        _pools.add(self)
        weakref.finalize(self, _close_all, self._idle)

    @contextmanager
    def connection(self) -> Iterator[C]:
        with self._free:
            if self._closed:
                raise StoreError("The store is closed.")
            try:
                connection = self._idle.pop()
            except IndexError:
                connection = self._connect()
            try:
                yield connection
            finally:
                if self._reusable(connection):
                    self._idle.append(connection)
                else:
                    connection.close()
                if self._closed:
                    self.close_idle()

    def close_idle(self) -> None:
        _close_all(self._idle)

    def close(self) -> None:
        self._closed = True
        self.close_idle()

    def reset_locks(self) -> None:
        self._free = threading.Semaphore(MOST_CONNECTIONS)
        self.sole_writer = threading.Lock()  # for a database that has one writer at a time


def _close_all(connections: list[C]) -> None:
    with suppress(IndexError):  # another thread may take the last one
        while True:
            connections.pop().close()


def _before_fork() -> None:
    # A child that used its parent's connection would garble a PostgreSQL session, or write to SQLite with no lock.
    for pool in list(_pools):
        pool.close_idle()


def _in_child() -> None:
    for pool in list(_pools):
        pool.reset_locks()


_pools: weakref.WeakSet[Pool[Any]] = weakref.WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_in_child)
