"""Runs a program as if the shell had started it: with our terminal, our open files and the signals that we get."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

_FROM_TERMINAL = ("SIGINT", "SIGQUIT", "SIGTSTP", "SIGBREAK")  # a key sends these to us and the child alike
_PASSED = (*_FROM_TERMINAL, "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2")


class Child:
    """While it is entered, the signals above are the child's and do not end this process."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._early: list[int] = []
        self._handlers: dict[int, Any] = {}

    def __enter__(self) -> Child:
        for number in filter(None, (getattr(signal, name, None) for name in _PASSED)):
            if signal.getsignal(number) != signal.SIG_IGN:  # the child inherits that, as under nohup
                self._handlers[number] = signal.signal(number, self._pass_on)
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)

    def run(self, command: Sequence[str], environment: Mapping[str, str]) -> int:
        self._process = process = subprocess.Popen(command, env=environment, close_fds=False)
        for number in self._early:
            process.send_signal(number)
        if sys.platform == "win32":
            return process.wait()
        while os.WIFSTOPPED(status := os.waitpid(process.pid, os.WUNTRACED)[1]):
            if _is_in_foreground() or os.WSTOPSIG(status) != signal.SIGSTOP:  # the shell watches only us
                os.kill(os.getpid(), signal.SIGSTOP)
                os.kill(process.pid, signal.SIGCONT)
        process.returncode = os.waitstatus_to_exitcode(status)
        return process.returncode

    def _pass_on(self, number: int, _: object) -> None:
        if self._process is None:
            self._early.append(number)
        elif self._process.returncode is None and not (
            signal.Signals(number).name in _FROM_TERMINAL and _is_in_foreground()
        ):
            with suppress(ProcessLookupError):
                os.kill(self._process.pid, number)


def end_as(status: int) -> None:
    """Ends this process as the child ended. A shell stops a loop or a script only if the signal itself ended us."""
    if -status in (signal.SIGINT, signal.SIGTERM):
        signal.signal(-status, signal.SIG_DFL)
        signal.raise_signal(-status)
    sys.exit(status if status >= 0 else 128 - status)


def _is_in_foreground() -> bool:
    if sys.platform == "win32":
        return True
    with suppress(OSError), open(os.ctermid(), "rb", buffering=0) as terminal:  # noqa: PTH123
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False
