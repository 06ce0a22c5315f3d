"""Playing many jobs, in several processes where that pays."""

from __future__ import annotations

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from itertools import count
from typing import Any

from ctxfold.errors import CtxfoldError
from ctxfold.replay.play import ReplayJob, Run, play

Progress = Callable[[int, int], None]

# Starting a process and loading its tokenizer takes as long as building about this many requests.
REQUESTS_WORTH_A_PROCESS = 400
_PROGRESS_SECONDS = 0.2

_shared: dict[str, Any] = {}  # in a worker: what it shares with the process that started it


def play_all(jobs: Sequence[ReplayJob], processes: int, progress: Progress) -> list[Run]:
    total = sum(len(job.script.steps) for job in jobs)
    processes = min(processes, len(jobs), total // REQUESTS_WORTH_A_PROCESS)
    if processes < 2:
        done = count(1)
        return [play(job, lambda: progress(next(done), total)) for job in jobs]
    try:
        return _play_apart(jobs, processes, lambda done: progress(done, total))
    except BrokenProcessPool:
        raise CtxfoldError("A process of the replay was killed, perhaps for lack of memory. Try --jobs 1.") from None


def _play_apart(jobs: Sequence[ReplayJob], processes: int, progress: Callable[[int], None]) -> list[Run]:
    context = multiprocessing.get_context("spawn")  # the tokenizer has threads, which do not survive a fork
    done, wanted = context.Value("q", 0), context.Value("b", True, lock=False)
    with ProcessPoolExecutor(processes, context, _start_worker, (done, wanted)) as pool:
        try:
            futures = [pool.submit(_play_and_count, job) for job in jobs]
            pending, shown = set(futures), 0
            while pending:
                finished, pending = wait(pending, _PROGRESS_SECONDS, FIRST_EXCEPTION)
                for future in finished:
                    future.result()
                if (now := done.get_obj().value) > shown:  # read without the lock, which a killed worker may hold
                    progress(shown := now)
            return [future.result() for future in futures]
        finally:
            wanted.value = False
            pool.shutdown(cancel_futures=True)


def _start_worker(done: Any, wanted: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to answer
    threading.Thread(target=_end_with_parent, daemon=True).start()
    _shared.update(done=done, wanted=wanted)


def _end_with_parent() -> None:
    """A worker whose parent was killed would otherwise wait for its next job for ever."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _play_and_count(job: ReplayJob) -> Run:
    def advance() -> None:
        if not _shared["wanted"].value:
            raise InterruptedError
        with _shared["done"].get_lock():
            _shared["done"].value += 1

    return play(job, advance)
