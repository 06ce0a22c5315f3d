"""Recorded runs, from files and stores."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from ctxfold.core import read_log
from ctxfold.errors import InputError
from ctxfold.history import Json
from ctxfold.history.records import Attached, Logged, Moved, Pinned, Record, Unpinned, decode
from ctxfold.inputs import Input
from ctxfold.stores.base import StoredConversation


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
    agent: str = ""  # the profile of the coding agent whose own log it is
    # From a store, by the index of a message: the records that bring it, with its ref and the pins of its time.
    records: Mapping[int, Sequence[Record]] = field(default_factory=dict)

    def time(self, index: int) -> datetime | None:
        return self.times[index] if self.times else None


def from_input(history: Input) -> Recording:
    return Recording(
        name=history.name,
        messages=history.messages,
        system=history.system,
        tools=history.tools,
        model=history.model,
        format=history.format,
        times=history.times,
        warnings=history.warnings,
        agent=history.agent,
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
