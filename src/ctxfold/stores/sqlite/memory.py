"""A store that lasts as long as the process: a SQLite database with no file."""

from __future__ import annotations

import sqlite3
import weakref
from collections.abc import Iterator
from contextlib import contextmanager

from ctxfold.errors import StoreError
from ctxfold.stores.base.store import Store
from ctxfold.stores.pool import Pool
from ctxfold.stores.sqlite.schema import create_tables
from ctxfold.stores.sqlite.transaction import SqliteTransaction

# Many of these stores may be open at once, and most hold little. Small pages make an empty one a third smaller.
_SETTINGS = "PRAGMA page_size = 1024; PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON; PRAGMA temp_store = MEMORY"


class MemoryStore(Store):
    """Its one connection holds the data, so it stays open until nothing refers to the store, and crosses a fork."""

    name = "The store in memory"

    def __init__(self) -> None:
        self._connection = connection = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
        weakref.finalize(self, connection.close).atexit = False  # at exit, conversations are still to be closed
        connection.executescript(_SETTINGS)
        create_tables(SqliteTransaction(connection))
        self._pool = Pool(lambda: connection, bool, delays_forks=True).join(object(), self)  # only for taking turns

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[SqliteTransaction]:
        try:
            with self._pool.sole_writer(), self._pool.slot(self), self._connection as connection:
                connection.execute("BEGIN")
                yield SqliteTransaction(connection)
        except (sqlite3.Error, TimeoutError, OverflowError) as error:
            raise StoreError(f"{self.name} cannot be used: {str(error) or 'another thread holds it'}.") from error
