"""Codex's rollout files: Responses items in order, among events that are only for the screen."""

from __future__ import annotations

from collections import Counter
from datetime import datetime

from ctxfold.history import Json
from ctxfold.inputs.agents.log import AgentLog, Notes, blocks_of, mapping, most_used, string, time_of

_ENVELOPES = ("session_meta", "response_item", "turn_context", "event_msg", "compacted")
_NOT_SENT = ("ghost_snapshot", "other")
# Codex writes these in the user's name. They start no turn.
_CONTEXT_OPENINGS = ("<environment_context>", "<user_instructions>", "<turn_aborted>", "# AGENTS.md instructions")

_Timed = tuple[Json, datetime | None]


def recognizes(entry: Json) -> bool:
    return (entry.get("type") in _ENVELOPES and bool(mapping(entry, "payload"))) or entry.get("record_type") == "state"


def read(entries: list[Json], notes: Notes) -> AgentLog:
    items: list[_Timed] = []
    models: Counter[str] = Counter()
    system = ""
    for entry in map(_enveloped, entries):
        kind, payload, at = entry.get("type"), mapping(entry, "payload"), time_of(entry)
        if kind == "session_meta":
            system = system or string(mapping(payload, "base_instructions"), "text") or string(payload, "instructions")
        elif kind == "turn_context":
            models[string(payload, "model")] += 1
        elif kind == "response_item" and string(payload, "type"):
            items.extend((item, at) for item in _as_sent([payload]))
        elif kind == "compacted" and any(
            item.get("role") != "developer" and not _is_context(item) for item, _ in items
        ):
            notes.compactions += 1
        elif kind == "compacted":
            items.extend((item, at) for item in _replacement(payload))
        elif kind == "event_msg" and payload.get("type") == "thread_rolled_back":
            notes.abandoned += _roll_back(items, payload.get("num_turns"))
        elif kind != "event_msg":
            notes.skip(kind)
    messages, times = [item for item, _ in items], [at for _, at in items]
    return AgentLog("Codex", "responses", messages, times, most_used(models), system or None, notes.warnings())


def _enveloped(entry: Json) -> Json:
    """The first releases wrote a header, state markers and bare items."""
    if "payload" in entry:
        return entry
    if "record_type" in entry:
        return {"type": "event_msg"}
    if "instructions" in entry:
        return {"type": "session_meta", "payload": entry}
    if entry.get("type") in ("message", "reasoning") or "call_id" in entry:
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
    return (
        [{"type": "message", "role": "user", "content": [{"type": "input_text", "text": summary}]}] if summary else []
    )


def _roll_back(items: list[_Timed], turns: object) -> int:
    """Takes the last user turns away, and says how many items that was."""
    before = len(items)
    left = turns if isinstance(turns, int) else 0
    while items and left > 0:
        item, _ = items.pop()
        if item.get("role") == "user" and not _is_context(item):
            left -= 1
    return before - len(items)


def _is_context(item: Json) -> bool:
    return any(string(block, "text").startswith(_CONTEXT_OPENINGS) for block in blocks_of(item.get("content"))[:1])
