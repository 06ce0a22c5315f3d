"""Codex's rollout files: Responses items in order, among events that are only for the screen."""

from __future__ import annotations

from collections import Counter
from datetime import datetime

from ctxfold.formats.responses.format import is_known_item, user_item
from ctxfold.history import Json
from ctxfold.inputs.agents.voices import is_agents_own
from ctxfold.inputs.entries import Entry, blocks_of, mapping, most_used, string, time_of
from ctxfold.inputs.notes import Notes
from ctxfold.inputs.source import Input

_ENVELOPES = ("session_meta", "response_item", "turn_context", "event_msg", "compacted")
_NOT_SENT = ("ghost_snapshot", "other")

_Timed = tuple[Json, datetime | None]


def recognizes(entry: Json) -> bool:
    return (entry.get("type") in _ENVELOPES and bool(mapping(entry, "payload"))) or entry.get("record_type") == "state"


def read(entries: list[Entry], notes: Notes) -> Input:
    items: list[_Timed] = []
    models: Counter[str] = Counter()
    system = ""
    for given in entries:
        entry = _enveloped(given)
        kind, payload, at = entry.get("type"), mapping(entry, "payload"), time_of(entry.get("timestamp"))
        if kind == "session_meta":
            system = system or string(mapping(payload, "base_instructions"), "text") or string(payload, "instructions")
        elif kind == "turn_context":
            models[string(payload, "model")] += 1
        elif kind == "response_item" and string(payload, "type"):
            items.extend((item, at) for item in _as_sent([payload]))
        elif kind == "compacted" and any(_starts_a_turn(item) for item, _ in items):
            notes.compactions += 1
        elif kind == "compacted":
            items.extend((item, at) for item in _replacement(payload))
        elif kind == "event_msg" and payload.get("type") == "thread_rolled_back":
            notes.abandoned += _roll_back(items, payload.get("num_turns"))
        elif kind != "event_msg":
            notes.skip(kind, given.place)
    return Input(
        messages=[item for item, _ in items],
        times=[at for _, at in items],
        system=system or None,
        model=most_used(models),
        format="responses",
        agent="codex",
        warnings=notes.warnings(),
    )


def _enveloped(entry: Json) -> Json:
    """The first releases wrote a header, state markers and bare items."""
    if "payload" in entry:
        return entry
    if "record_type" in entry:
        return {"type": "event_msg"}
    if "instructions" in entry:
        return {"type": "session_meta", "payload": entry}
    if entry.get("type") == "message" or is_known_item(entry):
        return {"type": "response_item", "payload": entry}
    return entry


def _as_sent(items: object) -> list[Json]:
    return [
        {key: value for key, value in item.items() if value is not None}
        for item in blocks_of(items)
        if item["type"] not in _NOT_SENT
    ]


def _replacement(compacted: Json) -> list[Json]:
    """What stands for messages that are not in this file."""
    if history := _as_sent(compacted.get("replacement_history")):
        return history
    summary = string(compacted, "message")
    return [user_item(summary)] if summary else []


def _roll_back(items: list[_Timed], turns: object) -> int:
    """Takes the last user turns away, and says how many items that was."""
    before = len(items)
    left = turns if isinstance(turns, int) else 0
    while items and left > 0:
        item, _ = items.pop()
        left -= _starts_a_turn(item)
    return before - len(items)


def _starts_a_turn(item: Json) -> bool:
    return item.get("role") == "user" and not is_agents_own(item)
