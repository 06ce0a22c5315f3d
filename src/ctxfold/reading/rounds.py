"""Groups a run of entries into rounds, and pairs each output with its call."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ctxfold.history import Call, Entry, Output, Round, Voice, answered_calls
from ctxfold.history.log import Log
from ctxfold.text.json_codec import dump_json

_ACTION_LINE = re.compile(r"^Action: *(\S[^\n]*)(?:\nAction Input: *([^\n]*))?", re.MULTILINE)


def rounds_of(entries: Sequence[Entry]) -> list[Round]:
    rounds, start = [], 0
    while start < len(entries):
        end = _round_end(entries, start)
        rounds.append(_round(tuple(entries[start:end])))
        start = end
    return rounds


def _round_end(entries: Sequence[Entry], start: int) -> int:
    """A round reaches to the last output before the next reply, so a note between a call and its result stays in it."""
    end = start + 1
    if entries[start].voice is not Voice.ASSISTANT:
        return end
    while end < len(entries) and entries[end].voice is Voice.ASSISTANT and _one_reply(entries[end - 1], entries[end]):
        end += 1
    for index in range(end, len(entries)):
        entry = entries[index]
        if entry.voice is Voice.ASSISTANT:
            break
        if entry.voice is Voice.TOOL or entry.message.results:
            end = index + 1
    return end


def _one_reply(first: Entry, second: Entry) -> bool:
    """The Responses format spreads one reply over several items. Two plain texts in a row are two replies."""
    return any(m.calls or m.thinking or m.opaque or not m.text for m in (first.message, second.message))


def _round(entries: tuple[Entry, ...]) -> Round:
    calls = [call for entry in entries for call in entry.message.calls]
    by_id = {call.id: call for call in calls}  # for a further result of a call that was still running
    answered = iter(answered_calls(calls, [result for entry in entries for result in entry.message.results]))
    outputs = []
    for entry in entries:
        message = entry.message
        for index, result in enumerate(message.results):
            call = by_id.get(result.call_id) if (place := next(answered)) is None else calls[place]
            outputs.append(Output(entry, index, call, result.text, result.is_error))
        if entry.voice is Voice.TOOL and not message.results:
            calls = calls or _written_calls(entries[0])
            outputs.append(Output(entry, None, calls[-1] if calls else None, message.text))
    return Round(entries, tuple(calls), tuple(outputs))


def _written_calls(reply: Entry) -> list[Call]:
    """The command of an agent that has no tool calls: its last fenced block, or its `Action:` line."""
    text = reply.message.text if reply.voice is Voice.ASSISTANT else ""
    if len(pieces := text.split("```")) >= 3:
        language, _, command = pieces[-2].partition("\n")
        return [Call("", language.strip()[:20] or "command", dump_json({"command": command.strip()}, spaced=True))]
    if action := _ACTION_LINE.search(text):
        return [Call("", action[1], action[2] or "")]
    return []


def round_at(log: Log, entry: Entry) -> Round:
    """The round of an entry on the line, as far as that entry."""
    start = entry.depth
    while start and log.entry(log.line[start]).voice is not Voice.ASSISTANT:
        start -= 1
    while start and log.entry(log.line[start - 1]).voice is Voice.ASSISTANT:
        start -= 1
    return rounds_of(log.entries(start, entry.depth + 1))[-1]


def start_of_last(log: Log, end: int, tokens: int) -> int:
    """The depth at which the last `tokens` before `end` begin, moved on to the start of a round."""
    start = end
    while start and tokens > 0:
        start -= 1
        tokens -= log.entry(log.line[start]).message.tokens
    while start and log.entry(log.line[start]).voice is Voice.TOOL:
        start -= 1
    return start
