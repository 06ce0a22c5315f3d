"""The scripts of the conversations in a file, a folder or a store."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from datetime import datetime
from pathlib import Path

from ctxfold.core import read_log
from ctxfold.errors import InputError
from ctxfold.history.records import Attached, Logged, Moved, Pinned, Record, Unpinned, decode
from ctxfold.inputs import Input, read_inputs
from ctxfold.replay.script import Script, script_of
from ctxfold.settings import Settings
from ctxfold.stores.base import StoredConversation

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
    scripts, problems, files = [], list[str](), files_of(log)
    for history in (history for file in files for history in read_inputs(file, wanted, problems.append)):
        try:
            scripts.append(script_of(history, settings))
        except InputError as error:
            problems.append(str(error))
    if not scripts:
        cause = problems[0] if problems else f"no file ends in {', '.join(_SUFFIXES)}"
        raise InputError(cause if files == [log] else f"{log} holds no log to replay: {cause}")
    for problem in problems:
        warn(f"Skipped {problem}")
    return scripts


def stored_script(name: str, stored: StoredConversation, settings: Settings) -> Script:
    """The current branch, from its very start, without the folds that were made of it. The store is only read."""
    log = read_log(stored)
    if not log.line:
        raise InputError(f"{name}: holds no messages")
    records: dict[int, list[Record]] = {number: [] for number in log.line}
    latest = log.line[0]
    for record in decode(stored.read(0)):
        if isinstance(record, Logged) and record.number in records:
            latest = record.number
        if isinstance(record, Logged | Attached | Pinned | Unpinned):
            records[latest].append(record)
    logged = [log.record(number) for number in log.line]
    unsent = f"{name}: its documents are not sent, as the store does not say which request had which."
    history = Input(
        name=name,
        messages=[*log.opening, *(record.raw for record in logged)],
        format=logged[-1].format,
        times=[None] * len(log.opening) + [datetime.fromisoformat(one.at) if one.at else None for one in logged],
        warnings=(unsent,) if log.documents else (),
    )
    # `Moved` leads back from any abandoned branch.
    return script_of(history, settings, {f"m{number}": [*own, Moved(last=number)] for number, own in records.items()})
