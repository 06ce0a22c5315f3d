"""Runs one agent behind a proxy of its own: `ctxfold run`."""

from __future__ import annotations

import logging
import shutil
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from logging.handlers import RotatingFileHandler
from pathlib import Path

from platformdirs import user_data_path

from ctxfold.errors import ConfigError
from ctxfold.proxy.options import Options
from ctxfold.proxy.run.child import Child
from ctxfold.proxy.run.launch import Launch
from ctxfold.proxy.run.redirects import redirect
from ctxfold.proxy.server import log_to, serving_in_thread
from ctxfold.settings import SAME_MODEL

LOG_BYTES = 5 << 20  # and one older file of that size


def in_data_folder(name: str) -> Path:
    folder = user_data_path("ctxfold", appauthor=False)
    folder.mkdir(0o700, parents=True, exist_ok=True)
    return folder / name


def run(command: Sequence[str], options: Options, log: Path, *, may_take_notes: bool) -> int:
    """The agent's exit status, which is negative if a signal ended it. `options.upstream` may be empty.

    With `may_take_notes`, an agent that pays by the token has its own model write notes. A subscription's login is for
    the agent's own calls, so ctxfold starts none with it unless the summarizer is set.
    """
    program = shutil.which(command[0])
    if program is None:
        raise ConfigError(f"{command[0]}: no such program, or it may not be run")
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="ctxfold-")))
        launch = Launch(command, options.upstream, scratch, stack)
        redirect(launch)
        log_to(RotatingFileHandler(log, maxBytes=LOG_BYTES, backupCount=1, encoding="utf-8"))
        logging.captureWarnings(True)
        upstreams = {listener.getsockname()[1]: upstream for upstream, listener in launch.listeners.items()}
        options = replace(
            options,
            upstream=next(iter(launch.listeners)),
            upstreams_by_port=upstreams,
            signers=launch.signers,
            access_token=launch.token,
            only_own_user=launch.token in " ".join(launch.arguments),
        )
        if may_take_notes and (launch.credential == "key" or launch.keys) and not options.settings.summarizer:
            options = replace(
                options, settings=replace(options.settings, summarizer=SAME_MODEL), notes_keys=launch.keys
            )
        child = stack.enter_context(Child())  # first, so that a late Ctrl-C does not cut the proxy's stop short
        stack.enter_context(serving_in_thread(options, list(launch.listeners.values())))
        return child.run([program, *launch.arguments], launch.environment)
