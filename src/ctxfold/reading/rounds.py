"""Telling whose words a message holds, and grouping a run of entries into rounds."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence

from ctxfold.history import Call, Entry, Message, Output, Role, Round, Voice, answered_calls

_OUTPUT_OPENING = re.compile(
    r"\s*(?:<(?:returncode|exit_code|output|observation|stdout|(?:tool|function)[_-](?:results?|response|output)"
    r"|(?:local-command|bash)-std(?:out|err))\b"
    r"|\[(?:tool (?:result|output)\b|\w+(?: for [^\n]{1,200})?\] Result:)"
    r"|(?:observation|(?:tool|command|code|execution|function) (?:output|result)s?|exit ?code"
    r"|观察|(?:工具|执行|命令)(?:返回|输出|结果){1,2})\s*[:：])",
    re.IGNORECASE,
)
_HARNESS_OPENING = re.compile(r"\s*(?:<<<BEGIN_OPENCLAW_INTERNAL_CONTEXT>>>|\[Request interrupted by user[^\]]*\]\s*$)")
_HARNESS_TAG = re.compile(r"<(system-reminder|environment_context|environment_details|turn_aborted|task-notification)>")
_ACTION_LINE = re.compile(r"^Action: *(\S[^\n]*)(?:\nAction Input: *([^\n]*))?", re.MULTILINE)
_FAILED = re.compile(r"\s*(?:<returncode>|<exit_code>|exit ?code:? *)-?[1-9]", re.IGNORECASE)


def own_words(text: str) -> str:
    """A user message without the blocks that a harness put into it."""
    kept, position = [], 0
    while opening := _HARNESS_TAG.search(text, position):
        closing = f"</{opening[1]}>"
        if (end := text.find(closing, opening.end())) < 0:
            break
        kept.append(text[position : opening.start()])
        position = end + len(closing)
    return ("".join(kept) + text[position:]).strip()


def voice_of(message: Message, previous: Entry | None) -> Voice:
    if message.role is Role.ASSISTANT:
        return Voice.ASSISTANT
    if message.role is Role.TOOL:
        return Voice.TOOL
    if message.role is not Role.USER or _HARNESS_OPENING.match(message.text):
        return Voice.NOTICE
    if previous and previous.voice is not Voice.USER and _OUTPUT_OPENING.match(message.text):
        return Voice.TOOL
    if own_words(message.text) or not (message.text or message.results) or message.attachments:
        return Voice.USER
    return Voice.TOOL if message.results else Voice.NOTICE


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
            outputs.append(Output(entry, None, calls[-1] if calls else None, message.text, _failed(message.text)))
    return Round(entries, tuple(calls), tuple(outputs))


def _failed(output: str) -> bool:
    return _FAILED.match(output) is not None


def _written_calls(reply: Entry) -> list[Call]:
    """The command of an agent that has no tool calls: its last fenced block, or its `Action:` line."""
    text = reply.message.text if reply.voice is Voice.ASSISTANT else ""
    if len(pieces := text.split("```")) >= 3:
        language, _, command = pieces[-2].partition("\n")
        return [
            Call("", language.strip()[:20] or "command", json.dumps({"command": command.strip()}, ensure_ascii=False))
        ]
    if action := _ACTION_LINE.search(text):
        return [Call("", action[1], action[2] or "")]
    return []
