"""The store in one SQLite file, which threads and processes may share."""

from __future__ import annotations

import logging
import os
import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from ctxfold.errors import StoreError
from ctxfold.stores import blocks
from ctxfold.stores.base import Passage
from ctxfold.stores.pool import Pool
from ctxfold.stores.sql import PATIENCE, SqlStore, Transaction, load_counts
from ctxfold.stores.sqlite_schema import APPLICATION_ID, MIGRATIONS

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

_OWNER_ONLY = 0o600  # SQLite gives its side files the mode of the main one
_CHECKED_WHOLE = 8 << 20  # bytes; in a larger file, damage is found when it is read, so that opening stays quick
# Bytes. Other writers wait while the file is rewritten: briefly for a routine pruning, and well within their PATIENCE.
_REWRITTEN_ROUTINELY = 64 << 20
_REWRITTEN_AT_MOST = 1 << 30
_SCRUB_PATIENCE = 5  # seconds that a deletion waits for readers to leave the write-ahead log
_RETRY_PAUSE = 0.005

_log = logging.getLogger("ctxfold")
# Closing a file drops every lock that the process has on it, so no thread may connect while another is creating it.
_creating = threading.Lock()


class SqliteStore(SqlStore):
    def __init__(self, location: str, *, create: bool = True) -> None:
        self.name = f"The store {location!r}"
        try:
            self._path = Path(location).expanduser().resolve()
            self._find_file(create)
        except (OSError, ValueError, RuntimeError) as error:
            raise StoreError(f"{self.name} cannot be opened: {getattr(error, 'strerror', error)}.") from error
        self._pool = Pool(partial(_connect, self._path, "rw"), lambda connection: not connection.in_transaction)
        try:
            with self._explained():
                self._prepare(create)
        except BaseException:
            self.close()
            raise

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[Transaction]:
        # Threads queue for a lock of our own: waiting for SQLite's means polling, and would tie up the connections.
        turn = self._pool.sole_writer if write else nullcontext()
        with self._explained(), turn, self._pool.connection() as connection, connection:
            connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            yield _SqliteTransaction(connection)

    def scrub(self, *, routine: bool) -> None:
        """Deleted rows are zeroed already. But rows that once moved between pages have left copies behind, which only
        a rewrite removes, and the write-ahead log has the pages as they were.
        """
        with self._explained(), self._pool.sole_writer, closing(_connect(self._path, "rw")) as connection:
            try:
                if self._path.stat().st_size <= (_REWRITTEN_ROUTINELY if routine else _REWRITTEN_AT_MOST):
                    connection.execute("VACUUM")
                elif not routine:
                    self._warn_of_traces("it is too large to rewrite while in use")
            except sqlite3.OperationalError as error:  # on a full disk, deleting must still work
                self._warn_of_traces(error)
            connection.execute(f"PRAGMA busy_timeout = {_SCRUB_PATIENCE * 1000}")
            deadline = time.monotonic() + _SCRUB_PATIENCE
            while connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                if time.monotonic() > deadline:
                    self._warn_of_traces("another program is reading it")
                    break
                time.sleep(_RETRY_PAUSE)

    def close(self) -> None:
        self._pool.close()

    def _find_file(self, create: bool) -> None:
        with _creating:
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
        version = self._inspect()
        if not version:
            if not create:
                raise StoreError(f"{self.name} is empty: nothing has been stored in it.")
            self._path.chmod(_OWNER_ONLY)  # someone else may have made the empty file
        with self._pool.connection() as connection:
            _use_write_ahead_log(connection)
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
        with closing(_connect(self._path, "ro" if has_log else "rw")) as connection:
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
    def _explained(self) -> Iterator[None]:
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
            case sqlite3.SQLITE_BUSY:
                cause = f"has been locked by another program for {PATIENCE} seconds"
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
        f"{path.as_uri()}?mode={mode}", uri=True, timeout=PATIENCE, isolation_level=None, check_same_thread=False
    )
    try:
        # NORMAL survives any crash of the process. A power cut may lose the last commits, but not the file.
        connection.executescript("PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON")
    except BaseException:
        connection.close()
        raise
    return connection


def _use_write_ahead_log(connection: sqlite3.Connection) -> None:
    """When several processes switch at once, SQLite fails all but one at once, where elsewhere it would wait."""
    deadline = time.monotonic() + PATIENCE
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if _code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(_RETRY_PAUSE)


def _code(error: Exception) -> int:
    """SQLite's primary result code, which is the low byte of the extended one."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF
