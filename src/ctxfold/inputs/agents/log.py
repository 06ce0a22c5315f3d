"""What the readers share: their result, their warnings, and safe access to JSON of any shape."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from ctxfold.history import Json
from ctxfold.settings import FormatName

_MOST_KINDS_NAMED = 5
_LONGEST_KIND = 40


@dataclass(frozen=True, slots=True)
class AgentLog:
    agent: str
    format: FormatName
    messages: list[Json]
    times: list[datetime | None]  # one for each message
    model: str | None = None  # the one that wrote most replies
    system: str | None = None
    warnings: list[str] = field(default_factory=list)


@dataclass(slots=True)
class Notes:
    """Counts of what a reader passed over."""

    cut_off: bool = False
    unreadable: list[int] = field(default_factory=list)  # line numbers
    unknown: Counter[str] = field(default_factory=Counter)
    side_chain: int = 0
    abandoned: int = 0
    compactions: int = 0

    def skip(self, kind: object) -> None:
        self.unknown[kind[:_LONGEST_KIND] if isinstance(kind, str) and kind else "no type"] += 1

    def warnings(self) -> list[str]:
        found = []
        if self.cut_off:
            found.append("Skipped 1 cut-off last line.")
        if self.unreadable:
            lines = _count(len(self.unreadable), "unreadable line")
            found.append(f"Skipped {lines}, starting at line {self.unreadable[0]}.")
        if self.unknown:
            kinds = ", ".join(f"{kind!r} ({count})" for kind, count in self.unknown.most_common(_MOST_KINDS_NAMED))
            found.append(f"Skipped {_count(self.unknown.total(), 'unknown entry', 'unknown entries')}: {kinds}.")
        if self.side_chain:
            found.append(f"Left out {_count(self.side_chain, 'side-chain message')}: subagents have their own context.")
        if self.abandoned:
            found.append(f"Left out {_count(self.abandoned, 'message')} on abandoned branches.")
        if self.compactions:
            found.append(
                f"Undid {_count(self.compactions, 'compaction')} by the agent: the original messages are used."
            )
        return found


def parse_lines(lines: Sequence[str], notes: Notes) -> list[Json]:
    entries = []
    last = 0
    for number, line in enumerate(lines, 1):
        if not (line := line.lstrip("\ufeff").strip()):
            continue
        last = number
        if (entry := _parse(line)) is None:
            notes.unreadable.append(number)
        else:
            entries.append(entry)
    if notes.unreadable[-1:] == [last]:
        notes.unreadable.pop()
        notes.cut_off = True
    return entries


def _parse(line: str) -> Json | None:
    try:
        return json.loads(line) if line.startswith("{") else None
    except (ValueError, RecursionError):
        return None


def last_branch(entries: Sequence[Json], leaf: int, id_key: str, *parent_keys: str) -> set[int]:
    """The positions of the entry at `leaf` and of its ancestors.

    An entry that names no parent at all, or one that is not above it in the file, follows the entry before it. So a
    damaged line costs one message and not all that came before, and there can be no cycle.
    """
    positions: dict[str, int] = {}
    for position, entry in enumerate(entries):
        positions.setdefault(string(entry, id_key), position)
    branch = set()
    while leaf >= 0:
        branch.add(leaf)
        entry = entries[leaf]
        parent = next(filter(None, (string(entry, key) for key in parent_keys)), "")
        if not parent and parent_keys[0] in entry:
            break
        leaf = min(positions.get(parent, leaf), leaf) if parent else leaf
        if leaf in branch:
            leaf -= 1
    return branch


def string(source: Json, key: str) -> str:
    value = source.get(key)
    return value if isinstance(value, str) else ""


def mapping(source: Json, key: str) -> Json:
    value = source.get(key)
    return value if isinstance(value, dict) else {}


def blocks_of(content: Any) -> list[Json]:
    """Content as a list of blocks, without the empty texts that providers refuse."""
    if isinstance(content, str):
        content = [{"type": "text", "text": content}]
    if not isinstance(content, list):
        return []
    blocks = [block for block in content if isinstance(block, dict) and string(block, "type")]
    return [block for block in blocks if block["type"] != "text" or string(block, "text").strip()]


def time_of(entry: Json) -> datetime | None:
    try:
        time = datetime.fromisoformat(string(entry, "timestamp"))
    except ValueError:
        return None
    return time if time.tzinfo else time.replace(tzinfo=UTC)


def most_used(models: Counter[str]) -> str | None:
    return next((model for model, _ in models.most_common() if model), None)


def _count(number: int, one: str, many: str = "") -> str:
    return f"{number} {one if number == 1 else many or one + 's'}"
