"""The store in one SQLite file, which threads and processes may share."""

from __future__ import annotations

import logging
import os
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from ctxfold.errors import StoreError
from ctxfold.stores import deadline
from ctxfold.stores.base import FORMAT
from ctxfold.stores.pool import Pool, process_lock
from ctxfold.stores.sql.database import Transaction
from ctxfold.stores.sql.store import SqlStore
from ctxfold.stores.sqlite.schema import APPLICATION_ID, migrate
from ctxfold.stores.sqlite.transaction import SqliteTransaction

_OWNER_ONLY = 0o600  # SQLite gives its side files the mode of the main one
_CHECKED_WHOLE = 8 << 20  # bytes; in a larger file, damage is found when it is read, so that opening stays quick
_READER_WAIT_SECONDS = 5  # how long a deletion waits for readers to leave the write-ahead log
# SQLite itself waits this long for a lock, and we then try again. Between tries the connection is free for a reader,
# and a fork or Ctrl-C can go ahead.
_TRY_SECONDS = 0.05
_RETRY_PAUSE = 0.002
# Between short tries, other processes get to write. In a long one, SQLite can go on waiting for a reader's lock that
# has since passed to newer readers, which are not in its way.
_CHECKPOINT_TRY_SECONDS = 0.5

T = TypeVar("T")
_log = logging.getLogger("ctxfold")


class SqliteStore(SqlStore):
    def __init__(self, location: str, *, create: bool = True) -> None:
        self.name = f"The store {location!r}"
        self._location, self._is_checked = location, False
        self.reopen(create)

    def reopen(self, create: bool = True) -> None:
        try:
            self._path = Path(self._location).expanduser().resolve()
            self._find_file(create)
            identity = (self._path, self._path.stat().st_ino)  # a file that was replaced needs new connections
        except (OSError, ValueError, RuntimeError) as error:
            raise StoreError(f"{self.name} cannot be opened: {getattr(error, 'strerror', error)}.") from error
        self._pool = Pool(partial(_connect, self._path, "rw"), _is_idle, delays_forks=True).join(identity, self)
        try:
            with self._call():
                self._prepare(create)
            self._is_checked = True
        except BaseException:
            self.close()
            raise

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[SqliteTransaction]:
        # Threads queue for a lock of our own, because waiting for SQLite's means polling.
        with self._call(), self._pool.sole_writer() if write else nullcontext():
            connection, ending = _when_unlocked(partial(self._begin, write))
            with ending:
                yield SqliteTransaction(connection)

    def scrub(self) -> None:
        """Empty the write-ahead log. Deleting has zeroed the pages, but the log has them as they were."""
        try:
            self._checkpoint()
        except StoreError as error:  # on a full disk, or beside a long reader, deleting must still work
            cause = "another program is reading it" if isinstance(error.__cause__, TimeoutError) else error.__cause__
            _log.warning(
                "%s keeps traces of deleted text until the next deletion or its closing (%s).", self.name, cause
            )

    def close(self) -> None:
        self._pool.leave(self)

    def _begin(self, write: bool) -> tuple[sqlite3.Connection, AbstractContextManager[object]]:
        """A connection in a transaction, and the context that ends the transaction and returns the connection."""
        with ExitStack() as stack:
            connection = stack.enter_context(self._pool.connection(self))
            stack.enter_context(connection)
            connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            if not write:  # take the snapshot now, so that no later statement can meet a lock
                connection.execute("PRAGMA schema_version").fetchall()
            return connection, stack.pop_all()

    def _use_write_ahead_log(self) -> None:
        with self._pool.connection(self) as connection:
            connection.execute("PRAGMA journal_mode = WAL").fetchall()

    def _checkpoint(self) -> None:
        """Copy the write-ahead log into the file, and cut it to nothing.

        Writers are kept out meanwhile. Or they would add to the log, and new readers would keep it in use for ever.
        """

        def attempt() -> None:
            with self._pool.connection(self) as connection, deadline.waiting() as seconds:
                connection.execute(f"PRAGMA busy_timeout = {min(seconds, _CHECKPOINT_TRY_SECONDS) * 1000:.0f}")
                try:
                    [(is_busy, _, _)] = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
                finally:
                    connection.execute(f"PRAGMA busy_timeout = {_TRY_SECONDS * 1000:.0f}")
            if is_busy:
                raise TimeoutError

        with self._call(), self._pool.sole_writer(), deadline.shared_deadline(_READER_WAIT_SECONDS):
            _when_unlocked(attempt)

    def _find_file(self, create: bool) -> None:
        # Closing a file drops every lock that the process has on it, so no thread may connect while another creates it.
        with process_lock:
            if create and not self._path.exists():
                if not self._path.parent.is_dir():
                    raise StoreError(f"{self.name} cannot be created: its folder does not exist.")
                with suppress(FileExistsError):
                    os.close(os.open(self._path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, _OWNER_ONLY))
        if not self._path.exists():
            raise StoreError(f"{self.name} does not exist.")
        if not self._path.is_file():
            raise StoreError(f"{self.name} is not a file.")

    def _prepare(self, create: bool) -> None:
        if self._pool.is_connected or self._is_checked:  # the file was checked when it was first opened
            with self.transaction(write=False) as db:
                if self._version(db) == FORMAT:
                    return
        version = _when_unlocked(self._inspect)
        if not version:
            if not create:
                raise StoreError(f"{self.name} is empty: nothing has been stored in it.")
            self._path.chmod(_OWNER_ONLY)  # someone else may have made the empty file
        _when_unlocked(self._use_write_ahead_log)
        if version < FORMAT:
            with self.transaction(write=True) as db:
                migrate(db, self._version(db))  # another process may have been first
            if version:
                with suppress(StoreError):  # this only gives back disk space: the log is as large as the store now
                    self._checkpoint()

    def _inspect(self) -> int:
        """The file's version, found without changing it."""
        # On closing, a writable connection would merge a log that it found; a read-only one would leave a new log.
        has_log = Path(f"{self._path}-wal").exists()
        with self._pool.slot(self), closing(_connect(self._path, "ro" if has_log else "rw")) as connection:
            connection.execute("BEGIN")
            db = SqliteTransaction(connection)
            version = self._version(db)
            size = self._path.stat().st_size
            if size == 1:  # SQLite takes one byte for an empty database
                raise self._foreign()
            if size <= _CHECKED_WHOLE and db.run("PRAGMA quick_check(1)") != [("ok",)]:
                raise self.damaged("it fails SQLite's own check")
            return version

    def _version(self, db: Transaction) -> int:
        application: int = db.run("PRAGMA application_id")[0][0]
        version: int = db.run("PRAGMA user_version")[0][0]
        if application != APPLICATION_ID and (application or version or db.run("SELECT 1 FROM sqlite_master")):
            raise self._foreign()
        self.check_version(version)
        return version

    def _foreign(self) -> StoreError:
        return StoreError(f"{self.name} is not a ctxfold store. It was left as it is.")

    @contextmanager
    def _call(self) -> Iterator[None]:
        """Give the block one deadline, and turn its failures into StoreError."""
        with deadline.shared_deadline():
            try:
                yield
            except (sqlite3.Error, OSError, OverflowError) as error:
                raise self._explain(error) from error

    def _explain(self, error: Exception) -> StoreError:
        match _code(error):
            case sqlite3.SQLITE_NOTADB:
                return self._foreign()
            case sqlite3.SQLITE_CORRUPT:
                return self.damaged(error)
            case sqlite3.SQLITE_FULL:
                cause = "cannot be written: the disk is full. What was stored before is intact"
            case sqlite3.SQLITE_IOERR:
                cause = f"cannot be used ({error}): the disk may be full, over a quota or failing"
            case _ if isinstance(error, TimeoutError):
                cause = f"has been locked by another program or thread for {deadline.limit():g} seconds"
            case sqlite3.SQLITE_READONLY | sqlite3.SQLITE_CANTOPEN:
                cause = f"cannot be used ({error}): this user must be able to write to it and to its folder"
            case _ if "decode to UTF-8" in str(error):  # the rest of this message quotes the stored text
                return self.damaged("it holds text that is not UTF-8")
            case _:
                cause = f"cannot be used: {error}"
        return StoreError(f"{self.name} {cause}.")


def _connect(path: Path, mode: str) -> sqlite3.Connection:
    connection = sqlite3.connect(
        f"{path.as_uri()}?mode={mode}", uri=True, timeout=_TRY_SECONDS, isolation_level=None, check_same_thread=False
    )
    try:
        # NORMAL survives any crash of the process. A power cut may lose the last commits, but not the file.
        connection.executescript("PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON")
    except BaseException:
        connection.close()
        raise
    return connection


def _is_idle(connection: sqlite3.Connection) -> bool:
    return not connection.in_transaction


def _when_unlocked(attempt: Callable[[], T]) -> T:
    """Repeat an attempt while it meets a lock. Raises TimeoutError at the deadline."""
    while True:
        with deadline.waiting():
            try:
                return attempt()
            except (sqlite3.OperationalError, TimeoutError) as error:
                if not isinstance(error, TimeoutError) and _code(error) != sqlite3.SQLITE_BUSY:
                    raise
            time.sleep(_RETRY_PAUSE)  # some statements fail at once, without SQLite's own wait
        if deadline.expired():
            raise TimeoutError


def _code(error: Exception) -> int:
    """SQLite's primary result code, which is the low byte of the extended one."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF
