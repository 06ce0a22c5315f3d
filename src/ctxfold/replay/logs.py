"""The scripts of all the conversations in a file or a folder."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path

from ctxfold.errors import InputError
from ctxfold.inputs import read_inputs
from ctxfold.replay.recording import from_input
from ctxfold.replay.script import Script, script_of
from ctxfold.settings import Settings

_SUFFIXES = (".json", ".jsonl", ".ndjson", ".txt", ".md")


def files_of(log: str) -> list[str]:
    """The file itself, or those of a folder: at any depth, in order of name, without hidden ones."""
    folder = Path(log)
    if log in ("", "-") or not folder.is_dir():
        return [log]
    found = sorted(path for path in folder.rglob("*") if path.suffix.lower() in _SUFFIXES and path.is_file())
    return [str(path) for path in found if not any(part.startswith(".") for part in path.relative_to(folder).parts)]


def scripts_in(log: str, wanted: Sequence[str], settings: Settings, warn: Callable[[str], None]) -> list[Script]:
    """Agents keep other files beside their logs, and exports hold empty chats, so neither stops the run."""
    scripts, problems = [], list[str]()
    files = files_of(log)
    for file in files:
        try:
            for history in read_inputs(file, wanted, problems.append):
                try:
                    scripts.append(script_of(from_input(history), settings))
                except InputError as error:
                    problems.append(str(error))
        except InputError as error:
            problems.append(str(error))
    if not scripts:
        cause = problems[0] if problems else f"no file ends in {', '.join(_SUFFIXES)}"
        raise InputError(cause if files == [log] else f"{log} holds no log to replay: {cause}")
    for problem in problems:
        warn(f"Skipped {problem}")
    return scripts
