"""Codex's rollout files: Responses items in order, among events that are only for the screen."""

from __future__ import annotations

from ctxfold.formats.responses.format import is_known_item, user_item
from ctxfold.history import Json, Voice
from ctxfold.inputs.entries import mapping, objects, string, text_of, time_of
from ctxfold.inputs.writer import Writer
from ctxfold.reading.voices import voice_of

_ENVELOPES = ("session_meta", "response_item", "turn_context", "event_msg", "compacted")
_NOT_SENT = ("", "ghost_snapshot", "other")


def recognizes(entry: Json) -> bool:
    return (entry.get("type") in _ENVELOPES and bool(mapping(entry, "payload"))) or entry.get("record_type") == "state"


def read(entries: list[Json]) -> Writer:
    writer, model = Writer("responses", "codex"), ""
    for entry in writer.each(entries):
        (kind, payload), writer.at = _opened(entry), time_of(entry.get("timestamp"))
        if kind == "session_meta":
            prompt = string(mapping(payload, "base_instructions") or payload, "text", "instructions")
            writer.system = writer.system or prompt
        elif kind == "turn_context":
            writer.replied(model := string(payload, "model"))
        elif kind == "response_item" and string(payload, "type"):
            _add(writer, [payload])
        elif kind == "compacted" and any(map(_starts_a_turn, writer.messages)):
            writer.compactions += 1
        elif kind == "compacted":  # it stands for messages that are not in this file
            summary = [user_item(text)] if (text := string(payload, "message")) else []
            _add(writer, objects(payload.get("replacement_history")) or summary)
        elif kind != "event_msg":
            writer.skip(kind)
        elif payload.get("type") == "thread_rolled_back":
            _roll_back(writer, payload.get("num_turns"))
        elif counts := mapping(payload, "info"):  # each is logged more than once, with the same total
            writer.replied(model, counts.get("last_token_usage"), str(counts.get("total_token_usage")))
    return writer


def _opened(entry: Json) -> tuple[object, Json]:
    """Its kind and its payload. The first releases wrote no envelopes: a header, state markers and bare items."""
    if "payload" not in entry:
        if "record_type" in entry or "instructions" in entry:
            return "session_meta", entry
        if entry.get("type") == "message" or is_known_item(entry):
            return "response_item", entry
    return entry.get("type"), mapping(entry, "payload")


def _add(writer: Writer, items: list[Json]) -> None:
    for item in items:
        if string(item, "type") not in _NOT_SENT:
            writer.add({key: value for key, value in item.items() if value is not None})


def _roll_back(writer: Writer, turns: object) -> None:
    left = turns if isinstance(turns, int) else 0
    while writer.messages and left > 0:
        left -= _starts_a_turn(writer.messages.pop())
        writer.times.pop()
        writer.abandoned += 1


def _starts_a_turn(item: Json) -> bool:
    return item.get("role") == "user" and voice_of(text_of(item), None) is Voice.USER
