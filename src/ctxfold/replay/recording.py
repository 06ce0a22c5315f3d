"""Recorded runs, from files, folders and stores."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

from ctxfold.driver import meter_for
from ctxfold.errors import InputError
from ctxfold.files import UnreadableError, read_text
from ctxfold.history import Json
from ctxfold.inputs import SIZE_LIMIT, read_input
from ctxfold.inputs.agents import AgentLog, read_agent_log
from ctxfold.journal import Journal
from ctxfold.records import Attached, Logged, Moved, Pinned, Record, Unpinned, decode
from ctxfold.stores.base import Shelf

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
    ends_in_request: bool = True  # whether what follows the last reply was sent; in an agent's log it may be /exit
    # From a store, by the index of a message: the records that bring it, with its ref and the pins of its time.
    records: Mapping[int, Sequence[Record]] = field(default_factory=dict)

    def time(self, index: int) -> datetime | None:
        return self.times[index] if self.times else None


def logs_in(folder: Path) -> list[Path]:
    """At any depth, in order of name, without hidden files."""
    found = (path for path in folder.rglob("*") if path.suffix.lower() in LOG_SUFFIXES and path.is_file())
    return sorted(path for path in found if not any(part.startswith(".") for part in path.relative_to(folder).parts))


def from_file(path: str) -> Recording:
    if log := _agent_log(path):
        return Recording(
            name=path,
            messages=log.messages,
            system=log.system,
            model=log.model,
            format=log.format,
            times=log.times,
            warnings=[f"{path}: {warning}" for warning in log.warnings],
            ends_in_request=False,
        )
    read = read_input(path)
    return Recording(
        name=read.name,
        messages=read.messages,
        system=read.system,
        tools=read.tools,
        model=read.model,
        format=read.format,
        warnings=read.warnings,
    )


def _agent_log(path: str) -> AgentLog | None:
    """`read_input` reads these too, but without the times, which decide whether the cache has expired."""
    if path == "-" or not Path(path).is_file():  # a pipe can be read only once
        return None
    try:
        with Path(path).open("rb") as stream:
            return read_agent_log(read_text(stream, SIZE_LIMIT).split("\n"))
    except (UnreadableError, OSError):
        return None  # `read_input` says why


def from_shelf(name: str, shelf: Shelf) -> Recording:
    """The current branch, from its very start, without the folds that were made of it. The shelf is only read."""
    log = Journal(shelf, meter_for(None)).catch_up()
    if not log.line:
        raise InputError(f"{name}: holds no messages")
    indexes = {number: len(log.opening) + depth for depth, number in enumerate(log.line)}
    records: dict[int, list[Record]] = {index: [] for index in indexes.values()}
    index = len(log.opening)
    for record in decode(shelf.read(0)):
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
