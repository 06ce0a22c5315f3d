"""Recorded runs, from files, folders and stores."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

from ctxfold.core import read_log
from ctxfold.errors import InputError
from ctxfold.history import Json
from ctxfold.history.records import Attached, Logged, Moved, Pinned, Record, Unpinned, decode
from ctxfold.inputs import SIZE_LIMIT, parse_input
from ctxfold.inputs.agents import read_agent_log
from ctxfold.stores.base import StoredConversation
from ctxfold.text.files import UnreadableError, read_file, read_text

LOG_SUFFIXES = (".json", ".jsonl", ".ndjson", ".txt", ".md")


@dataclass(frozen=True, kw_only=True)
class Recording:
    name: str
    messages: Sequence[Json]
    system: Any = None
    tools: Sequence[Json] | None = None
    model: str | None = None
    format: str | None = None
    times: Sequence[datetime | None] = ()  # one for each message, or none at all
    warnings: Sequence[str] = ()
    by_agent: bool = False  # a coding agent's own log
    # From a store, by the index of a message: the records that bring it, with its ref and the pins of its time.
    records: Mapping[int, Sequence[Record]] = field(default_factory=dict)

    def time(self, index: int) -> datetime | None:
        return self.times[index] if self.times else None


def logs_in(folder: Path) -> list[Path]:
    """At any depth, in order of name, without hidden files."""
    found = (path for path in folder.rglob("*") if path.suffix.lower() in LOG_SUFFIXES and path.is_file())
    return sorted(path for path in found if not any(part.startswith(".") for part in path.relative_to(folder).parts))


def from_file(path: str) -> Recording:
    """A path of "-" is standard input."""
    name = "standard input" if path == "-" else path
    try:
        text = read_text(sys.stdin.buffer, SIZE_LIMIT) if path == "-" else read_file(Path(path), SIZE_LIMIT)
        read = parse_input(text)
    except UnreadableError as error:
        raise InputError(f"{name}: {error}") from None
    except OSError as error:
        raise InputError(f"{name}: {error.strerror or error}") from None
    # An `Input` has no times, and they decide whether the cache has expired.
    log = read_agent_log(text.split("\n"))
    times = log.times if log and log.messages == read.messages else ()
    return Recording(
        name=name,
        messages=read.messages,
        system=read.system,
        tools=read.tools,
        model=read.model,
        format=read.format,
        times=times,
        warnings=[f"{name}: {warning}" for warning in read.warnings],
        by_agent=bool(times),
    )


def from_stored(name: str, stored: StoredConversation) -> Recording:
    """The current branch, from its very start, without the folds that were made of it. The store is only read."""
    log = read_log(stored)
    if not log.line:
        raise InputError(f"{name}: holds no messages")
    indexes = {number: len(log.opening) + depth for depth, number in enumerate(log.line)}
    records: dict[int, list[Record]] = {index: [] for index in indexes.values()}
    index = len(log.opening)
    for record in decode(stored.read(0)):
        if isinstance(record, Logged):
            index = indexes.get(record.number, index)
        if isinstance(record, Logged | Attached | Pinned | Unpinned):
            records[index].append(record)
    for number, index in indexes.items():
        records[index].append(Moved(last=number))  # back from any abandoned branch
    logged = [log.record(number) for number in log.line]
    times = [datetime.fromisoformat(record.at) if record.at else None for record in logged]
    unsent = f"{name}: its documents are not sent, as the store does not say which request had which."
    return Recording(
        name=name,
        messages=[*log.opening, *(record.raw for record in logged)],
        format=logged[-1].format,
        times=[*[None] * len(log.opening), *times],
        warnings=[unsent] if log.documents else [],
        records=records,
    )
