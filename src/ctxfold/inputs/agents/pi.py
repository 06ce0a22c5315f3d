"""The session files of pi and OpenClaw: a list or, since entries have a `parentId`, a tree.

Their messages are in a form of their own, whichever provider answered. They are read as Anthropic messages.
"""

from __future__ import annotations

import re
from collections import Counter
from datetime import datetime

from ctxfold.history import Json
from ctxfold.inputs.agents.log import AgentLog, Notes, blocks_of, last_branch, mapping, most_used, string, time_of
from ctxfold.inputs.agents.transcript import Transcript

_BOOKKEEPING = ("session", "session_info", "model_change", "thinking_level_change", "custom", "label")
_UNFINISHED = ("aborted", "error")  # pi does not send such a reply again
_NOT_IN_A_CALL_ID = re.compile(r"[^A-Za-z0-9_-]")


def recognizes(entry: Json) -> bool:
    if entry.get("type") == "session":
        return "id" in entry and "timestamp" in entry
    return entry.get("type") == "message" and "role" in mapping(entry, "message")


def read(entries: list[Json], notes: Notes) -> AgentLog:
    leaf = max((position for position, entry in enumerate(entries) if "parentId" in entry), default=len(entries) - 1)
    branch = last_branch(entries, leaf, "id", "parentId")
    reader = _Reader(notes)
    for position, entry in enumerate(entries):
        if position in branch or "parentId" not in entry:
            reader.add_entry(entry)
        elif entry.get("type") == "message":
            notes.abandoned += 1
    messages, times = reader.transcript.messages, reader.transcript.times
    return AgentLog("pi/OpenClaw", "anthropic", messages, times, most_used(reader.models), None, notes.warnings())


class _Reader:
    def __init__(self, notes: Notes) -> None:
        self.transcript = Transcript()
        self.models: Counter[str] = Counter()
        self._notes = notes
        self._unsent_calls: set[str] = set()

    def add_entry(self, entry: Json) -> None:
        kind, at = entry.get("type"), time_of(entry)
        if kind == "message":
            self._add_message(mapping(entry, "message"), at)
        elif kind == "compaction":
            self._add_message({**entry, "role": "compactionSummary"}, at)
        elif kind == "branch_summary":
            self._add_message({**entry, "role": "branchSummary"}, at)
        elif kind == "custom_message":
            self._add_message({**entry, "role": "custom"}, at)
        elif kind not in _BOOKKEEPING:
            self._notes.skip(kind)

    def _add_message(self, message: Json, at: datetime | None) -> None:
        role = message.get("role")
        if role == "assistant":
            self._add_reply(message, at)
        elif role == "toolResult":
            if string(message, "toolCallId") not in self._unsent_calls:
                self.transcript.add_user([_result(message)], at)
        elif role in ("user", "custom", "hookMessage"):
            self.transcript.add_user(_content(message), at)
        elif role == "compactionSummary" and self.transcript.messages:
            self._notes.compactions += 1
        elif role in ("compactionSummary", "branchSummary"):
            self.transcript.add_user(blocks_of(string(message, "summary")), at)
        elif role == "bashExecution":
            if not message.get("excludeFromContext"):
                shell = f"<bash-stdout>\n$ {string(message, 'command')}\n{string(message, 'output')}\n</bash-stdout>"
                self.transcript.add_user(blocks_of(shell), at)
        else:
            self._notes.skip(role)

    def _add_reply(self, message: Json, at: datetime | None) -> None:
        blocks = blocks_of(message.get("content"))
        if message.get("stopReason") in _UNFINISHED:
            self._unsent_calls = {string(block, "id") for block in blocks}
            return
        self._unsent_calls = set()
        self.models[string(message, "model")] += 1
        from_claude = message.get("api") == "anthropic-messages"
        self.transcript.add_reply([sent for block in blocks if (sent := _reply_block(block, from_claude))], at)


def _reply_block(block: Json, from_claude: bool) -> Json | None:
    if block["type"] == "text":
        return {"type": "text", "text": block["text"]}
    if block["type"] == "toolCall":
        call_id, name = _call_id(string(block, "id")), string(block, "name")
        return {"type": "tool_use", "id": call_id, "name": name, "input": mapping(block, "arguments")}
    signature = string(block, "thinkingSignature")
    if block["type"] != "thinking" or not (from_claude and signature):  # Anthropic accepts only its own thinking
        return None
    if block.get("redacted"):
        return {"type": "redacted_thinking", "data": signature}
    return {"type": "thinking", "thinking": string(block, "thinking"), "signature": signature}


def _result(message: Json) -> Json:
    call_id = _call_id(string(message, "toolCallId"))
    result = {"type": "tool_result", "tool_use_id": call_id, "content": _content(message)}
    return {**result, "is_error": True} if message.get("isError") else result


def _content(message: Json) -> list[Json]:
    content: list[Json] = []
    for block in blocks_of(message.get("content")):
        if block["type"] == "text":
            content.append({"type": "text", "text": block["text"]})
        elif block["type"] == "image":
            source = {"type": "base64", "media_type": string(block, "mimeType"), "data": string(block, "data")}
            content.append({"type": "image", "source": source})
    return content


def _call_id(logged: str) -> str:
    return _NOT_IN_A_CALL_ID.sub("_", logged)
