"""Gemini CLI's session files: one object with `messages` or, in newer releases, a line for each change to it."""

from __future__ import annotations

from collections import Counter
from datetime import datetime
from typing import Any

from ctxfold.formats.gemini.parts import CALL, RESPONSE, SIGNATURE, STAND_IN_SIGNATURE, with_parts
from ctxfold.history import Json
from ctxfold.inputs.agents.voices import holds_summary, is_agents_own
from ctxfold.inputs.entries import Entry, listed, mapping, most_used, objects, string, time_of
from ctxfold.inputs.notes import Notes
from ctxfold.inputs.source import Input

_FOR_THE_SCREEN = ("info", "error", "warning")


def recognizes(entry: Json) -> bool:
    return ("sessionId" in entry and "projectHash" in entry) or (entry.get("type") == "gemini" and "content" in entry)


def read(entries: list[Entry], notes: Notes) -> Input:
    session = _Session(notes)
    for entry in entries:
        session.apply(entry)
    writer = _Writer()
    for record in session.records.values():
        if record.get("type") in ("user", "gemini"):
            writer.add(record)
        elif record.get("type") not in _FOR_THE_SCREEN:
            notes.skip(record.get("type"), record.place)
    return Input(
        messages=writer.messages,
        times=writer.times,
        model=most_used(writer.models),
        format="gemini",
        agent="gemini_cli",
        warnings=notes.warnings(),
    )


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
            given = self._notes.numbered((mapping(entry, "$set") or entry).get("messages"))
            self._replace({string(record, "id") or record.place: record for record in given})
        else:
            self._notes.skip(None, entry.place)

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
            compacted = holds_summary(history[new])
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
        if record.get("type") == "user" and (not is_agents_own(record) or holds_summary(record)):
            return key
    return ""


def _parts(content: Any) -> list[Json]:
    """Without thoughts, which are not sent again."""
    parts = ({"text": part} if isinstance(part, str) else part for part in listed(content))
    return [part for part in parts if isinstance(part, dict) and part.get("text") != "" and not part.get("thought")]


class _Writer:
    """A result may be logged with its call, in a user message after it, or both. It is written once."""

    def __init__(self) -> None:
        self.messages: list[Json] = []
        self.times: list[datetime | None] = []
        self.models: Counter[str] = Counter()
        self._results: list[Json] = []  # of the latest reply

    def add(self, record: Entry) -> None:
        at, parts = time_of(record.get("timestamp")), _parts(record.get("content"))
        if record["type"] == "user":
            self._add_user(parts, at)
            return
        self.models[string(record, "model")] += 1
        calls = objects(record.get("toolCalls"))
        if not any(CALL in part for part in parts):
            parts += ({CALL: {key: call[key] for key in ("id", "name", "args") if key in call}} for call in calls)
        if first := next((part for part in parts if CALL in part), None):
            first.setdefault(SIGNATURE, STAND_IN_SIGNATURE)  # the log has none, and a call needs one
        self._results = []
        self._add("model", parts, at)
        for call in calls:
            self._add_user(_response(call), time_of(call.get("timestamp")) or at)

    def _add_user(self, parts: list[Json], at: datetime | None) -> None:
        if not any(RESPONSE in part for part in parts):
            self._add("user", parts, at)
            return
        ids = [mapping(part, RESPONSE).get("id") for part in self._results]
        new = [p for p in parts if p not in self._results and (mapping(p, RESPONSE).get("id") or p) not in ids]
        if self._results:
            self._results += new
        else:
            self._results = new
            self._add("user", new, at)

    def _add(self, role: str, parts: list[Json], at: datetime | None) -> None:
        if parts:
            self.messages.append(with_parts({"role": role}, parts))
            self.times.append(at)


def _response(call: Json) -> list[Json]:
    """Older releases logged some results as bare text."""
    parts = _parts(call.get("result"))
    if not parts or any(RESPONSE in part for part in parts):
        return parts
    output = "\n".join(string(part, "text") for part in parts if "text" in part)
    response = {key: call[key] for key in ("id", "name") if key in call} | {"response": {"output": output}}
    return [{RESPONSE: response}, *(part for part in parts if "text" not in part)]
