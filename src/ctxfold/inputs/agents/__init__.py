"""The session logs that coding agents write, read as one history.

The history is the branch that the session ended on. Where the agent compacted it, the original messages are read and
its summary is not, because ctxfold is to do that work. What the agents' own texts look like is in their profiles.
"""

from __future__ import annotations

import json
from collections.abc import Sequence

from ctxfold.history import Json
from ctxfold.inputs.agents import claude_code, codex, gemini_cli, pi
from ctxfold.inputs.entries import Entry
from ctxfold.inputs.notes import Notes
from ctxfold.inputs.source import Input

__all__ = ["read_agent_log", "read_entries"]

_READERS = (claude_code, codex, gemini_cli, pi)


def read_entries(entries: list[Entry], notes: Notes) -> Input | None:
    """None if the entries are no agent's log."""
    readers = (reader for entry in entries for reader in _READERS if reader.recognizes(entry))
    return reader.read(entries, notes) if (reader := next(readers, None)) else None


def read_agent_log(lines: Sequence[str]) -> Input | None:
    """The same for lines of JSON. One that cannot be read is skipped with a warning: the agent may be writing it.

    Split the text at line feeds only: `str.splitlines` also splits at characters that JSON leaves unescaped.
    """
    notes, entries, last = Notes(), [], 0
    for number, line in enumerate(lines, 1):
        if not (line := line.lstrip("\ufeff").strip()):
            continue
        last = number
        if (value := _parse(line)) is None:
            notes.unreadable.append(number)
        else:
            entries.append(Entry(value, f"line {number}"))
    if notes.unreadable[-1:] == [last]:
        notes.unreadable.pop()
        notes.cut_off = True
    return read_entries(entries, notes)


def _parse(line: str) -> Json | None:
    try:
        return json.loads(line) if line.startswith("{") else None
    except (ValueError, RecursionError):
        return None
