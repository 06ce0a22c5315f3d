"""The store in PostgreSQL, for replicas on several machines."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

import psycopg
from psycopg.conninfo import conninfo_to_dict

from ctxfold.errors import StoreError
from ctxfold.stores import deadline
from ctxfold.stores.base import FORMAT
from ctxfold.stores.pool import Pool
from ctxfold.stores.postgres.connection import Connection, connect, is_idle
from ctxfold.stores.postgres.schema import MIGRATION_LOCK, migrate, try_to_add_vectors
from ctxfold.stores.postgres.transaction import PostgresTransaction
from ctxfold.stores.sql.store import SqlStore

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
        self._identity, self._pool = identity, Pool(partial(connect, options), is_idle, delays_forks=False)
        self._open(create)

    def reopen(self) -> None:
        """Whoever reopens will do so again, so from now on the idle connections stay until nothing refers to them."""
        self._open(True)
        self._pool.stays_connected = True

    def _open(self, create: bool) -> None:
        self._pool = self._pool.join(self._identity, self)
        try:
            with deadline.shared_deadline():
                self._prepare(create)
        except BaseException:
            self.close()
            raise

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[PostgresTransaction]:
        with deadline.shared_deadline():
            try:
                with self._begun(write) as connection:
                    try:
                        yield PostgresTransaction(connection, self.name)
                    except BaseException:
                        with suppress(psycopg.Error):
                            connection.rollback()
                        raise
                    connection.commit()
            except (psycopg.Error, TimeoutError) as error:
                raise self._explain(error) from None  # the cause holds the password

    def scrub(self) -> None:
        """VACUUM frees the room of old rows without overwriting it, and VACUUM FULL locks out every other caller."""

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
            if version == FORMAT and (db.has_vectors() or not create):
                return
        if not version and not create:
            raise StoreError(f"{self.name} is empty: nothing has been stored in it.")
        with self.transaction(write=True) as db:
            db.run("SELECT pg_advisory_xact_lock(?)", MIGRATION_LOCK)
            migrate(db, self._version(db))  # another replica may have been first
            if not db.has_vectors():
                try_to_add_vectors(db)

    def _version(self, db: PostgresTransaction) -> int:
        if not (tables := db.tables()):
            return 0
        if "format" not in tables:
            raise StoreError(f"{self.name} has a schema 'ctxfold' that is not a ctxfold store. It was left as it is.")
        versions = db.run("SELECT version FROM ctxfold.format")
        if len(versions) != 1:
            raise self.damaged("it has no format version")
        self.check_version(versions[0][0])
        return int(versions[0][0])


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
