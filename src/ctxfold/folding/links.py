"""Rounds that others depend on: a provider's compaction, the code behind a call, the search that loaded a tool."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ctxfold.formats.base import tool_key
from ctxfold.history import Entry, Message, Role, Round, entries_of
from ctxfold.history.log import Log
from ctxfold.history.records import Fold
from ctxfold.reading.rounds import rounds_of


def last_restart(rounds: Sequence[Round]) -> int | None:
    """The index of the round with the provider's latest compaction. The model sees nothing before it."""
    found = (i for i in reversed(range(len(rounds))) if any(e.message.restarts_context for e in rounds[i].entries))
    return next(found, None)


def in_sending_order(log: Log, fold: Fold) -> list[Entry]:
    """The entries that a fold keeps, then those after its cut. A compaction at the cut or before it goes first."""
    entries = [*map(log.entry, fold.kept), *log.entries(fold.cut)]
    place = next((i for i, e in enumerate(entries[: len(fold.kept) + 1]) if e.message.restarts_context), 0)
    if not place:
        return entries
    compaction, *later = rounds_of(entries[place:])
    return [*compaction.entries, *entries[:place], *entries_of(later)]


def first_free_place(messages: Sequence[Message]) -> int:
    """Where text can be added so that the model sees it: after a compaction, its results, and other state."""
    place = max((index + 1 for index, message in enumerate(messages) if message.restarts_context), default=0)
    while place < len(messages) and (messages[place].role is Role.STATE or (place and messages[place].results)):
        place += 1
    return place


def needed_rounds(rounds: Sequence[Round], is_sent: Callable[[Round], bool]) -> list[Round]:
    """The rounds that are not sent, and without which the provider would not take those that are."""
    missing: set[str] = set()
    needed = []
    for round_ in reversed(rounds):
        if not is_sent(round_):
            if missing.isdisjoint(_defined_by(round_)):
                continue
            needed.append(round_)
        for entry in reversed(round_.entries):
            missing = missing.difference(entry.message.defines).union(entry.message.needs)
    return needed


def tool_searches(rounds: Sequence[Round]) -> list[Round]:
    """The latest round that loaded each tool, newest first. Without it the model can no longer call the tool."""
    latest = {key: round_ for round_ in rounds for key in _defined_by(round_) if key.startswith(tool_key(""))}
    return sorted(set(latest.values()), key=lambda round_: -round_.start)


def waits_for_code(round_: Round) -> bool:
    return any(call.from_code for call in round_.calls)


def _defined_by(round_: Round) -> set[str]:
    return {key for entry in round_.entries for key in entry.message.defines}
