"""Marks, on arrival, the few messages that every fold must find again, so that none has to read the whole log."""

from __future__ import annotations

from ctxfold.history import Entry, Output, Role, Voice
from ctxfold.reading.actions.calls import PLAN_KEY
from ctxfold.reading.profiles import profile_of
from ctxfold.reading.voices import answer_in, asks_for_summary, standing_in, standing_in_result

SKILL_FILE = "SKILL.md"


def marks_of(entry: Entry, previous: Entry | None) -> tuple[str, ...]:
    """For `Logged.holds`. A mark says only that the message is worth a look."""
    message = entry.message
    if entry.voice is Voice.ASSISTANT:
        is_summary = previous is not None and previous.voice is Voice.NOTICE and asks_for_summary(previous.message)
        if is_summary:
            return ("standing",)
        signs = (f'"{PLAN_KEY}"', SKILL_FILE)
        return ("assignment",) if any(sign in call.arguments for call in message.calls for sign in signs) else ()
    profile, found = profile_of(entry.agent), []
    calls = {call.id: call for call in previous.message.calls} if previous else {}
    outputs = [Output(entry, i, calls.get(r.call_id), r.text) for i, r in enumerate(message.results)]
    if standing_in(entry) or any(map(standing_in_result, outputs)):
        found.append("standing")
    if any(map(answer_in, outputs)):
        found.append("answer")
    if message.role is Role.SYSTEM and entry.voice is Voice.NOTICE and not profile.system_messages_are_notices:
        found.append("system")
    return tuple(found)
