"""Running one job at a time off the request's path, in a way that can be stopped at once."""

from __future__ import annotations

import asyncio
import contextvars
import os
import threading
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any
from weakref import WeakSet

# A cancelled job ends in a moment, unless a user's async function blocks its loop or ignores the cancellation.
STOP_SECONDS = 2.0


class Worker:
    """A thread lives as long as its job, so an idle conversation has none."""

    def __init__(self, *, keeps_loop: bool) -> None:
        """`keeps_loop` runs every job on one loop, since a user's async function may hold connections tied to it."""
        self._keeps_loop = keeps_loop
        self._loop: asyncio.AbstractEventLoop | None = None
        self._thread: threading.Thread | None = None
        self._task: asyncio.Task[None] | None = None
        self._retired = False
        self._lock = threading.Lock()
        _workers.add(self)

    @property
    def busy(self) -> bool:
        return self._thread is not None and self._thread.is_alive()

    def start(self, job: Callable[[], Coroutine[Any, Any, None]]) -> bool:
        with self._lock:
            if self._retired or self.busy:
                return False
            if self._loop is None or self._loop.is_closed():
                self._loop = asyncio.new_event_loop()
            self._task = self._loop.create_task(job(), context=contextvars.copy_context())
            self._spawn(self._run, self._task)
            return True

    def wait(self, seconds: float) -> bool:
        """Whether the job has ended."""
        if self._thread:
            self._thread.join(seconds)
        return not self.busy

    def stop(self) -> None:
        if self._task and self.busy:
            with suppress(RuntimeError):  # it has just ended, and closed its loop
                self._task.get_loop().call_soon_threadsafe(self._task.cancel)
            self.wait(STOP_SECONDS)

    def retire(self) -> None:
        """Stops the job, and takes no other."""
        with self._lock:
            self._retired = True
        self.stop()

    def close(self) -> None:
        """Closes the loop that was kept. Call `retire` first."""
        self._keeps_loop = False
        if self._loop and not self.busy and not self._loop.is_closed():
            self._spawn(_wind_up, self._loop)  # this thread may be running a loop of its own
            self.wait(STOP_SECONDS)

    def start_afresh(self) -> None:
        """Forgets the parent's loop in a forked child, which has none of its threads."""
        # Closing the loop, as collecting it would, changes a selector that the parent still uses.
        _inherited.append((self._loop, self._task))
        self._loop = self._task = self._thread = None
        self._lock = threading.Lock()

    def _spawn(self, work: Callable[[Any], None], argument: object) -> None:
        self._thread = threading.Thread(target=work, args=[argument], name="ctxfold-summarizer", daemon=True)
        self._thread.start()

    def _run(self, task: asyncio.Task[None]) -> None:
        loop = task.get_loop()
        try:
            with suppress(asyncio.CancelledError):
                loop.run_until_complete(task)
        finally:
            if not self._keeps_loop:
                _wind_up(loop)


_workers: WeakSet[Worker] = WeakSet()
_inherited: list[object] = []


def _after_fork() -> None:
    for worker in _workers:
        worker.start_afresh()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def _wind_up(loop: asyncio.AbstractEventLoop) -> None:
    """Closes the loop and its executor, which has threads after a host's lookup or `asyncio.to_thread`."""
    loop.run_until_complete(loop.shutdown_asyncgens())
    loop.run_until_complete(loop.shutdown_default_executor())
    loop.close()
