"""Gemini CLI's session files: one object with `messages` or, in newer releases, a line for each change to it."""

from __future__ import annotations

from typing import Any

from ctxfold.formats.gemini.parts import CALL, RESPONSE, SIGNATURE, STAND_IN_SIGNATURE, with_parts
from ctxfold.history import Json, Voice
from ctxfold.inputs.entries import Entry, listed, mapping, objects, string, text_of, time_of
from ctxfold.inputs.notes import Notes
from ctxfold.inputs.writer import Writer
from ctxfold.reading.voices import is_summary, voice_of

_FOR_THE_SCREEN = ("info", "error", "warning")


def recognizes(entry: Json) -> bool:
    return ("sessionId" in entry and "projectHash" in entry) or (entry.get("type") == "gemini" and "content" in entry)


def read(entries: list[Json]) -> Writer:
    writer, results = Writer("gemini", "gemini_cli"), list[Json]()  # those of the latest reply
    session = _Session(writer)
    for entry in writer.each(entries):
        session.apply(entry)
    for record in writer.each([*session.records.values()]):
        writer.at, parts = time_of(record.get("timestamp")), _parts(record.get("content"))
        if record.get("type") == "gemini":
            results, calls = [], objects(record.get("toolCalls"))
            writer.replied(string(record, "model"), record.get("tokens"))
            _add(writer, "model", _with_calls(parts, calls))
            for call in calls:
                writer.at = time_of(call.get("timestamp")) or writer.at
                _add_results(writer, results, _response(call))
        elif record.get("type") == "user" and any(RESPONSE in part for part in parts):
            _add_results(writer, results, parts)
        elif record.get("type") == "user":
            _add(writer, "user", parts)
        elif record.get("type") not in _FOR_THE_SCREEN:
            writer.skip(record.get("type"))
    return writer


class _Session:
    """The original records. The agent writes its whole history anew when it resumes, compacts or trims it."""

    def __init__(self, notes: Notes) -> None:
        self.records: dict[str, Entry] = {}
        self._current: dict[str, Entry] = {}  # the history as the agent holds it
        self._notes = notes

    def apply(self, entry: Entry) -> None:
        if "$rewindTo" in entry:
            ids = [*self._current]
            self._abandon(ids[ids.index(entry["$rewindTo"]) :] if entry["$rewindTo"] in ids else [])
        elif "type" in entry:  # a later line with the same id is a newer version
            key = string(entry, "id") or entry.place
            self.records[key] = self._current[key] = entry
        elif "$set" in entry or "sessionId" in entry:
            given = self._notes.each((mapping(entry, "$set") or entry).get("messages"))
            self._replace({string(record, "id") or record.place: record for record in given})
        else:
            self._notes.skip(None)

    def _replace(self, history: dict[str, Entry]) -> None:
        old, new = _first_said(self._current), _first_said(history)
        if not old:
            self.records |= history
        elif not new:
            return  # on its way to resuming
        elif new == old:
            ids = [*self._current]
            self._abandon(ids[max(place for place, key in enumerate(ids) if key in history) + 1 :])
        else:
            compacted = is_summary(text_of(history[new]))
            self._notes.compactions += compacted
            if compacted or _parts(history[new].get("content")) == _parts(self._current[old].get("content")):
                # Under new ids, these are copies, which some releases also log one by one.
                ids = [*history]
                for key in ids[ids.index(new) :] if new in self.records else ():
                    self.records.pop(key, None)
        self._current = dict(history) if old else self._current | history

    def _abandon(self, ids: list[str]) -> None:
        for key in ids:
            del self._current[key]
            if (record := self.records.pop(key, None)) and record.get("type") in ("user", "gemini"):
                self._notes.abandoned += 1


def _first_said(records: dict[str, Entry]) -> str:
    """The id of the first user message after the agent's own opening."""
    for key, record in records.items():
        if record.get("type") == "user" and (voice_of(said := text_of(record), None) is Voice.USER or is_summary(said)):
            return key
    return ""


def _parts(content: Any) -> list[Json]:
    """Without thoughts, which are not sent again."""
    parts = ({"text": part} if isinstance(part, str) else part for part in listed(content))
    return [part for part in parts if isinstance(part, dict) and part.get("text") != "" and not part.get("thought")]


def _with_calls(parts: list[Json], calls: list[Json]) -> list[Json]:
    if not any(CALL in part for part in parts):
        parts += ({CALL: {key: call[key] for key in ("id", "name", "args") if key in call}} for call in calls)
    if first := next((part for part in parts if CALL in part), None):
        first.setdefault(SIGNATURE, STAND_IN_SIGNATURE)  # the log has none, and a call needs one
    return parts


def _add_results(writer: Writer, results: list[Json], parts: list[Json]) -> None:
    """A result may be logged with its call, in a user message after it, or both. It is written once."""
    ids = [mapping(part, RESPONSE).get("id") for part in results]
    results += [
        part for part in parts if part not in results and (mapping(part, RESPONSE).get("id") or part) not in ids
    ]
    if not ids:
        _add(writer, "user", results)


def _add(writer: Writer, role: str, parts: list[Json]) -> None:
    if parts:
        writer.add(with_parts({"role": role}, parts))


def _response(call: Json) -> list[Json]:
    """Older releases logged some results as bare text."""
    parts = _parts(call.get("result"))
    if not parts or any(RESPONSE in part for part in parts):
        return parts
    output = "\n".join(string(part, "text") for part in parts if "text" in part)
    response = {key: call[key] for key in ("id", "name") if key in call} | {"response": {"output": output}}
    return [{RESPONSE: response}, *(part for part in parts if "text" not in part)]
