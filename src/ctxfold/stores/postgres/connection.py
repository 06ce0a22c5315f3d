"""A PostgreSQL connection that gives up at the store's deadline.

The server's own timeouts cannot do that when it is the server that has stopped, and TCP's cannot while its machine
still acknowledges packets.
"""

from __future__ import annotations

import os
import threading
import time
from concurrent.futures import Future
from typing import Any, TypeVar

import psycopg
from psycopg.abc import PQGen
from psycopg.pq import TransactionStatus

from ctxfold.stores import deadline

# The URL overrides these. They find a vanished server between calls, so that no call has to wait for it.
_DEFAULTS = {"fallback_application_name": "ctxfold", "keepalives_idle": "30", "tcp_user_timeout": "60000"}
_CONNECT_TIMEOUT = "10"  # seconds for each address, so that the next one is tried in time

T = TypeVar("T")


class Connection(psycopg.Connection[Any]):
    def wait(self, gen: PQGen[T], *args: Any, **kwargs: Any) -> T:
        """Every exchange with the server goes through this method of psycopg's."""
        with deadline.waiting() as seconds:
            try:
                return super().wait(_until(time.monotonic() + seconds, gen), *args, **kwargs)
            except TimeoutError:
                self.pgconn.finish()  # a late answer would be taken for the next statement's
                raise psycopg.OperationalError("the server did not answer") from None


def connect(options: dict[str, str]) -> Connection:
    """Connect in a thread, since libpq's timeout leaves out the name lookup, and starts anew for each address."""
    timeout = os.environ.get("PGCONNECT_TIMEOUT", _CONNECT_TIMEOUT)
    chosen: dict[str, Any] = {**_DEFAULTS, "connect_timeout": timeout, **options, "client_encoding": "utf8"}
    outcome: Future[Connection] = Future()

    def attempt() -> None:
        try:
            outcome.set_result(Connection.connect(autocommit=True, prepare_threshold=None, **chosen))
        except Exception as error:
            outcome.set_exception(error)

    with deadline.waiting() as seconds:
        if not seconds:
            raise TimeoutError
        threading.Thread(target=attempt, name="ctxfold-connect", daemon=True).start()
        try:
            return outcome.result(seconds)
        except BaseException:
            outcome.add_done_callback(_close_if_connected)
            raise


def is_idle(connection: Connection) -> bool:
    return connection.info.transaction_status == TransactionStatus.IDLE


def _until(moment: float, exchange: PQGen[T]) -> PQGen[T]:
    """The same exchange, which raises TimeoutError after that moment. psycopg resumes it ten times a second."""
    try:
        wanted = next(exchange)
        while True:
            ready = yield wanted
            if time.monotonic() > moment:
                raise TimeoutError
            wanted = exchange.send(ready)
    except StopIteration as done:
        result: T = done.value
        return result


def _close_if_connected(outcome: Future[Connection]) -> None:
    if not outcome.exception():
        outcome.result().close()
