"""The store in PostgreSQL, for replicas on several machines. Words are found by full-text search, vectors by pgvector.

Neither ranks anything: they hand over counts and vectors, so that a request is the same on every back end.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import msgspec
import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.sql import SQL, Identifier

from ctxfold.errors import StoreError
from ctxfold.stores import blocks, deadline
from ctxfold.stores.base import Passage
from ctxfold.stores.pool import Pool
from ctxfold.stores.postgres_connection import Connection, connect, is_idle
from ctxfold.stores.postgres_schema import MIGRATION_LOCK, MIGRATIONS, VECTORS
from ctxfold.stores.sql import SqlStore, Transaction

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

# Set for each transaction, not for the session, so that a pooler such as PgBouncer may stand in between.
_SETTINGS = f"""
    SET LOCAL search_path = ctxfold;
    SET LOCAL jit = off;
    SET LOCAL lock_timeout = '{deadline.WAIT_SECONDS:g}s';
    SET LOCAL idle_in_transaction_session_timeout = '{deadline.WAIT_SECONDS:g}s';
"""
_BEGIN_WRITE = "BEGIN ISOLATION LEVEL READ COMMITTED;" + _SETTINGS
_BEGIN_READ = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;" + _SETTINGS


class PostgresStore(SqlStore):
    def __init__(self, url: str, *, create: bool = True) -> None:
        options = _parse(url)
        address = ":".join(options[part] for part in ("host", "port") if part in options)
        self.name = f"The store 'postgresql://{address}/{options.get('dbname', '')}'"
        environment = {name: value for name, value in os.environ.items() if name.startswith("PG")}  # libpq reads these
        identity = frozenset((environment | options).items())
        self._pool = Pool(partial(connect, options), is_idle, delays_forks=False).join(identity, self)
        try:
            with deadline.shared_deadline():
                self._prepare(create)
        except BaseException:
            self.close()
            raise

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[_PostgresTransaction]:
        with deadline.shared_deadline():
            try:
                with self._begun(write) as connection:
                    try:
                        yield _PostgresTransaction(connection, self.name)
                    except BaseException:
                        with suppress(psycopg.Error):
                            connection.rollback()
                        raise
                    connection.commit()
            except (psycopg.Error, TimeoutError) as error:
                raise self._explain(error) from None  # the cause holds the password

    def scrub(self, *, routine: bool) -> None:
        """The server's own vacuum does this."""

    def close(self) -> None:
        self._pool.leave(self)

    @contextmanager
    def _begun(self, write: bool) -> Iterator[Connection]:
        """A connection in a transaction. If the server has restarted, it is a new one."""
        for may_retry in (True, False):
            with self._pool.connection(self) as connection:
                try:
                    connection.execute(_BEGIN_WRITE if write else _BEGIN_READ)
                except psycopg.Error:
                    if not connection.broken:
                        raise
                    self._pool.close_idle()  # the others are likely dead too
                    if not may_retry or deadline.expired():
                        raise
                else:
                    yield connection
                    return

    def _explain(self, error: psycopg.Error | TimeoutError) -> StoreError:
        if isinstance(error, TimeoutError) or deadline.expired():
            return StoreError(f"{self.name} did not answer within {deadline.limit():g} seconds.")
        cause = error.diag.message_primary or str(error).partition("\n")[0]  # further lines may quote a row
        return StoreError(f"{self.name} cannot be used: {cause}")

    def _prepare(self, create: bool) -> None:
        with self.transaction(write=False) as db:
            if (encoding := db.run("SHOW server_encoding")[0][0]) not in ("UTF8", "SQL_ASCII"):
                raise StoreError(f"{self.name} is encoded as {encoding}. ctxfold needs a database in UTF8.")
            version = self._version(db)
            if version == len(MIGRATIONS) and (db.has_vectors() or not create):
                return
        if not version and not create:
            raise StoreError(f"{self.name} is empty: nothing has been stored in it.")
        with self.transaction(write=True) as db:
            db.run("SELECT pg_advisory_xact_lock(?)", MIGRATION_LOCK)
            db.migrate(self._version(db))  # another replica may have been first
            if not db.has_vectors():
                db.try_to_add_vectors()

    def _version(self, db: _PostgresTransaction) -> int:
        if not (tables := db.tables()):
            return 0
        if "format" not in tables:
            raise StoreError(f"{self.name} has a schema 'ctxfold' that is not a ctxfold store. It was left as it is.")
        versions = db.run("SELECT version FROM ctxfold.format")
        if len(versions) != 1:
            raise self.damaged("it has no format version")
        self.check_version(versions[0][0], len(MIGRATIONS))
        return int(versions[0][0])


class _PostgresTransaction(Transaction):
    row_lock = "FOR UPDATE"
    block_sizes = (4096, 1024)

    def __init__(self, connection: Connection, name: str) -> None:
        self._connection = connection
        self._name = name

    def run(self, statement: str, *parameters: object) -> list[Any]:
        cursor = self._connection.execute(statement.replace("?", "%s"), parameters, binary=True)
        return cursor.fetchall() if cursor.description else []

    def insert(self, table: str, rows: Iterable[Sequence[object]]) -> None:
        with self._connection.cursor().copy(f"COPY {table} FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)

    def insert_passages(self, serial: int, first: int, passages: Iterable[tuple[Passage, dict[str, int]]]) -> None:
        rows = (
            (serial, position, *passage, msgspec.json.encode(counts).decode(), " ".join(map(_lexeme, counts)))
            for position, (passage, counts) in enumerate(passages, first)
        )
        self.insert("passages", rows)

    def loose_postings(self, serial: int, first: int, terms: Sequence[str]) -> dict[str, bytes]:
        rows = self.run(
            """
            WITH matches AS MATERIALIZED (
                SELECT position, counts FROM passages WHERE conversation = ? AND position >= ? AND terms @@ ?::tsquery
            )
            SELECT term, array_agg(ARRAY[position, (counts -> term)::integer] ORDER BY position)
            FROM matches, unnest(?::text[]) AS term WHERE counts -> term IS NOT NULL GROUP BY term
            """,
            *(serial, first, " | ".join(map(_lexeme, terms)), list(terms)),
        )
        return {term: blocks.pack_pairs([number for pair in pairs for number in pair]) for term, pairs in rows}

    def select_vectors(self, serial: int, model: str, first: int) -> NDArray[np.float32]:
        import numpy as np

        rows = self.run(
            "SELECT embedding FROM vectors WHERE conversation = ? AND model = ? AND position >= ? ORDER BY position",
            *(serial, model, first),
        )
        numbers = np.frombuffer(b"".join(embedding for (embedding,) in rows), ">f4").reshape(len(rows), -1)
        return numbers[:, 1:].astype(np.float32)

    def insert_vectors(self, serial: int, model: str, first: int, vectors: NDArray[np.float32]) -> None:
        # On the wire a vector is its width in two bytes, two zero bytes, and its big-endian floats.
        header = vectors.shape[1].to_bytes(2) + bytes(2)
        with self._connection.cursor().copy("COPY vectors FROM STDIN (FORMAT BINARY)") as copy:
            copy.set_types(["bigint", "text", "integer", "bytea"])
            for position, vector in enumerate(vectors.astype(">f4"), first):
                copy.write_row((serial, model, position, header + vector.tobytes()))

    def require_vectors(self) -> None:
        if not self.has_vectors():
            raise StoreError(
                f"{self._name} cannot keep vectors without pgvector. Install it on the server, run "
                "'CREATE EXTENSION vector' in this database as a superuser, and open the store again."
            )

    def has_vectors(self) -> bool:
        return "vectors" in self.tables()

    def tables(self) -> list[str]:
        return [name for (name,) in self.run("SELECT tablename FROM pg_tables WHERE schemaname = 'ctxfold'")]

    def migrate(self, version: int) -> None:
        # IF NOT EXISTS would need the right to create schemas even where an administrator has made this one.
        if not self.run("SELECT 1 FROM pg_namespace WHERE nspname = 'ctxfold'"):
            self.run("CREATE SCHEMA ctxfold")
        for number, migration in enumerate(MIGRATIONS[version:], version + 1):
            self._connection.execute(migration)
            self.run("UPDATE format SET version = ?", number)

    def try_to_add_vectors(self) -> None:
        """Words work without pgvector, so its absence is an error only for whoever asks for vectors."""
        errors = psycopg.errors
        unavailable = (errors.FeatureNotSupported, errors.UndefinedFile, errors.InsufficientPrivilege)
        with suppress(*unavailable), self._connection.transaction():
            self.run("SET LOCAL search_path = public, ctxfold")  # other programs may come to use the extension
            self.run("CREATE EXTENSION IF NOT EXISTS vector")
            [(schema,)] = self.run(
                "SELECT nspname FROM pg_extension JOIN pg_namespace n ON n.oid = extnamespace WHERE extname = 'vector'"
            )
            self._connection.execute(SQL(VECTORS).format(extension_schema=Identifier(schema)))


def _parse(url: str) -> dict[str, str]:
    """The URL's options. A URL that libpq would misread is refused, or its errors would quote part of the password."""
    credentials = url.partition("://")[2].partition("?")[0].rpartition("@")[0]
    with suppress(psycopg.Error, ValueError):
        options = {name: str(value) for name, value in conninfo_to_dict(url).items()}
        if not set(credentials) & set("@/") and set(options.get("port", "")) <= set("0123456789,"):
            return options
    raise StoreError(
        "The store's URL cannot be read. Write it as postgresql://USER:PASSWORD@HOST:PORT/DATABASE, "
        "with any @, /, % or space in the password percent-encoded."
    )


def _lexeme(term: str) -> str:
    """A term, quoted so that a tsvector or a tsquery takes it as it is."""
    return "'" + term.replace("\\", "\\\\").replace("'", "''") + "'"
