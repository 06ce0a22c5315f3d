"""Running code that may hang or raise anything, such as a user's function, so that its caller can stop waiting."""

from __future__ import annotations

import contextvars
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any


def start_call(function: Callable[[], Any]) -> tuple[threading.Thread, Future[Any]]:
    """Starts the function in a daemon thread. An executor would keep the process from exiting while it hangs."""
    answer: Future[Any] = Future()
    answer.set_running_or_notify_cancel()

    def call() -> None:
        try:
            answer.set_result(function())
        except BaseException as error:
            # Passed on as they are, StopIteration would hang whoever awaits it, and CancelledError or SystemExit
            # would end the caller.
            is_odd = isinstance(error, StopIteration) or not isinstance(error, Exception)
            answer.set_exception(RuntimeError(repr(error)) if is_odd else error)

    thread = threading.Thread(target=contextvars.copy_context().run, args=[call], name="ctxfold-call", daemon=True)
    thread.start()
    return thread, answer
