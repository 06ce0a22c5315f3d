"""Running one job at a time off the request's path, in a way that can be stopped at once."""

from __future__ import annotations

import asyncio
import contextvars
import selectors
import sys
import threading
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

# A cancelled job ends in a moment, unless a user's async function blocks its loop or ignores the cancellation.
STOP_SECONDS = 2.0


class Worker:
    """A thread lives as long as its job, so an idle conversation has none."""

    def __init__(self, *, keeps_loop: bool) -> None:
        """`keeps_loop` runs every job on one loop, since a user's async function may hold connections tied to it."""
        self._keeps_loop, self._runner = keeps_loop, asyncio.Runner(loop_factory=_new_loop)
        self._thread: threading.Thread | None = None
        self._task: asyncio.Task[None] | None = None
        self._retired, self._lock = False, threading.Lock()

    @property
    def busy(self) -> bool:
        return self._thread is not None and self._thread.is_alive()

    def start(self, job: Callable[[], Coroutine[Any, Any, None]]) -> bool:
        with self._lock:
            if self._retired or self.busy:
                return False
            if not self._keeps_loop:
                self._runner = asyncio.Runner(loop_factory=_new_loop)
            task = self._task = self._runner.get_loop().create_task(job(), context=contextvars.copy_context())
            self._spawn(lambda: self._run(task))
            return True

    def wait(self, seconds: float) -> bool:
        """Whether the job has ended."""
        if self._thread:
            self._thread.join(seconds)
        return not self.busy

    def stop(self, *, for_good: bool = False) -> None:
        with self._lock:
            self._retired |= for_good
        if self._task and self.busy:
            with suppress(RuntimeError):  # it has just ended, and closed its loop
                self._task.get_loop().call_soon_threadsafe(self._task.cancel)
            self.wait(STOP_SECONDS)

    def close(self) -> None:
        """Closes the loop that was kept. Stop the job for good first."""
        was_kept, self._keeps_loop = self._keeps_loop, False
        if was_kept and self._task and not self.busy:
            self._spawn(self._runner.close)  # this thread may be running a loop of its own
            self.wait(STOP_SECONDS)

    def _spawn(self, work: Callable[[], None]) -> None:
        self._thread = threading.Thread(target=work, name="ctxfold-summarizer", daemon=True)
        self._thread.start()

    def _run(self, task: asyncio.Task[None]) -> None:
        with suppress(asyncio.CancelledError):
            task.get_loop().run_until_complete(task)
        if not self._keeps_loop:
            self._runner.close()


def _new_loop() -> asyncio.AbstractEventLoop:
    """With poll, since a forked child that dropped the loop would change an epoll that the parent still uses."""
    return asyncio.new_event_loop() if sys.platform == "win32" else asyncio.SelectorEventLoop(selectors.PollSelector())
