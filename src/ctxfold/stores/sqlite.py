"""The store in one SQLite file, which threads and processes may share."""

from __future__ import annotations

import logging
import os
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

from ctxfold.errors import StoreError
from ctxfold.stores import blocks, deadline
from ctxfold.stores.base import Passage
from ctxfold.stores.pool import Pool, process_lock
from ctxfold.stores.sql import SqlStore, Transaction, load_counts
from ctxfold.stores.sqlite_schema import APPLICATION_ID, MIGRATIONS

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

_OWNER_ONLY = 0o600  # SQLite gives its side files the mode of the main one
_CHECKED_WHOLE = 8 << 20  # bytes; in a larger file, damage is found when it is read, so that opening stays quick
# Bytes. Other writers wait while the file is rewritten: briefly for a routine pruning, and well within their deadline.
_REWRITTEN_ROUTINELY = 64 << 20
_REWRITTEN_AT_MOST = 1 << 30
_SCRUB_PATIENCE = 5  # seconds that a deletion waits for readers to leave the write-ahead log
# SQLite itself waits this long for a lock, and we then try again. Between tries the connection is free for a reader,
# and a fork or Ctrl-C can go ahead.
_TRY_SECONDS = 0.05
_RETRY_PAUSE = 0.002

T = TypeVar("T")
_log = logging.getLogger("ctxfold")


class SqliteStore(SqlStore):
    def __init__(self, location: str, *, create: bool = True) -> None:
        self.name = f"The store {location!r}"
        try:
            self._path = Path(location).expanduser().resolve()
            self._find_file(create)
            identity = (self._path, self._path.stat().st_ino)  # a file that was replaced needs new connections
        except (OSError, ValueError, RuntimeError) as error:
            raise StoreError(f"{self.name} cannot be opened: {getattr(error, 'strerror', error)}.") from error
        self._pool = Pool(partial(_connect, self._path, "rw"), _is_idle, delays_forks=True).join(identity, self)
        try:
            with self._call():
                self._prepare(create)
        except BaseException:
            self.close()
            raise

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[Transaction]:
        # Threads queue for a lock of our own, because waiting for SQLite's means polling.
        with self._call(), self._pool.sole_writer() if write else nullcontext():
            connection, ending = _when_unlocked(partial(self._begin, write))
            with ending:
                yield _SqliteTransaction(connection)

    def scrub(self, *, routine: bool) -> None:
        """Deleted rows are zeroed already. But rows that once moved between pages have left copies behind, which only
        a rewrite removes, and the write-ahead log has the pages as they were.
        """
        with self._call():
            try:
                if self._path.stat().st_size <= (_REWRITTEN_ROUTINELY if routine else _REWRITTEN_AT_MOST):
                    with self._pool.sole_writer():
                        _when_unlocked(partial(self._execute, "VACUUM"))
                elif not routine:
                    self._warn_of_traces("it is too large to rewrite while in use")
            except (sqlite3.OperationalError, TimeoutError) as error:  # on a full disk, deleting must still work
                self._warn_of_traces(error)
            try:
                with deadline.shared_deadline(_SCRUB_PATIENCE), self._pool.sole_writer():
                    _when_unlocked(self._empty_log)
            except TimeoutError:
                self._warn_of_traces("another program is reading it")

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

    def _execute(self, statement: str) -> list[Any]:
        """Run a statement that cannot be part of a transaction."""
        with self._pool.connection(self) as connection:
            return connection.execute(statement).fetchall()

    def _empty_log(self) -> None:
        [(is_busy, _, _)] = self._execute("PRAGMA wal_checkpoint(TRUNCATE)")
        if is_busy:
            raise TimeoutError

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
        if self._pool.is_connected:  # the file was checked when it was first opened
            with self.transaction(write=False) as db:
                if self._version(db) == len(MIGRATIONS):
                    return
        version = _when_unlocked(self._inspect)
        if not version:
            if not create:
                raise StoreError(f"{self.name} is empty: nothing has been stored in it.")
            self._path.chmod(_OWNER_ONLY)  # someone else may have made the empty file
        _when_unlocked(partial(self._execute, "PRAGMA journal_mode = WAL"))
        if version < len(MIGRATIONS):
            with self.transaction(write=True) as db:
                for migration in MIGRATIONS[self._version(db) :]:  # another process may have been first
                    for statement in migration:
                        db.run(statement)
                db.run(f"PRAGMA user_version = {len(MIGRATIONS)}")

    def _inspect(self) -> int:
        """The file's version, found without changing it."""
        # On closing, a writable connection would merge a log that it found; a read-only one would leave a new log.
        has_log = Path(f"{self._path}-wal").exists()
        with self._pool.slot(self), closing(_connect(self._path, "ro" if has_log else "rw")) as connection:
            connection.execute("BEGIN")
            db = _SqliteTransaction(connection)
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
        self.check_version(version, len(MIGRATIONS))
        return version

    def _warn_of_traces(self, cause: object) -> None:
        _log.warning("%s may keep traces of deleted text (%s). Run VACUUM on it when it is idle.", self.name, cause)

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


class _SqliteTransaction(Transaction):
    row_lock = ""  # a writer has the whole file
    block_sizes = (4096, 256)

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def run(self, statement: str, *parameters: object) -> list[Any]:
        return self._connection.execute(statement, parameters).fetchall()

    def insert(self, table: str, rows: Iterable[Sequence[object]]) -> None:
        if rows := list(rows):
            self._connection.executemany(f"INSERT INTO {table} VALUES ({','.join('?' * len(rows[0]))})", rows)

    def insert_passages(self, serial: int, first: int, passages: Iterable[tuple[Passage, dict[str, int]]]) -> None:
        rows = (
            (serial, position, *passage, msgspec.json.encode(counts).decode())
            for position, (passage, counts) in enumerate(passages, first)
        )
        self.insert("passages", rows)

    def loose_postings(self, serial: int, first: int, terms: Sequence[str]) -> dict[str, bytes]:
        rows = self.run(
            "SELECT position, counts FROM passages WHERE conversation = ? AND position >= ? ORDER BY position",
            *(serial, first),
        )
        loose = ((position, load_counts(counts)) for position, counts in rows)
        wanted = set(terms)
        return blocks.pack((position, {t: counts[t] for t in counts.keys() & wanted}) for position, counts in loose)

    def select_vectors(self, serial: int, model: str, first: int) -> NDArray[np.float32]:
        import numpy as np

        numbers = bytearray()
        for (embedding,) in self._connection.execute(
            "SELECT embedding FROM vectors WHERE conversation = ? AND model = ? AND position >= ? ORDER BY position",
            (serial, model, first),
        ):
            numbers += embedding
        return np.frombuffer(numbers, "<f4").astype(np.float32, copy=False)

    def insert_vectors(self, serial: int, model: str, first: int, vectors: NDArray[np.float32]) -> None:
        rows = enumerate(vectors.astype("<f4", copy=False), first)
        self.insert("vectors", ((serial, model, position, vector.tobytes()) for position, vector in rows))

    def require_vectors(self) -> None:
        """Any SQLite can keep them."""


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
