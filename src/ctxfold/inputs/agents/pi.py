"""The session files of pi and OpenClaw: a list or, since entries have a `parentId`, a tree.

Their messages are in a form of their own, whichever provider answered. They are read as Anthropic messages.
Factory's Droid has the same entries, with Anthropic's own blocks in them.
"""

from __future__ import annotations

from datetime import datetime

from ctxfold.formats.anthropic.build import (
    CALL,
    RESULT,
    call_block,
    legal_id,
    media_block,
    result_block,
    thinking_block,
)
from ctxfold.formats.blocks import text_block
from ctxfold.history import Json
from ctxfold.inputs.anthropic_writer import AnthropicWriter
from ctxfold.inputs.entries import Entry, blocks_of, last_branch, mapping, string, time_of
from ctxfold.inputs.notes import Notes
from ctxfold.inputs.source import Input

_BOOKKEEPING = ("session", "session_start", "session_info", "model_change", "thinking_level_change", "custom", "label")
_ROLES_OF_ENTRIES = {"compaction": "compactionSummary", "branch_summary": "branchSummary", "custom_message": "custom"}
_UNFINISHED = ("aborted", "error")  # pi does not send such a reply again


def recognizes(entry: Json) -> bool:
    if entry.get("type") == "session":
        return "id" in entry and "timestamp" in entry
    return entry.get("type") == "message" and "role" in mapping(entry, "message")


def read(entries: list[Entry], notes: Notes) -> Input:
    leaf = max((position for position, entry in enumerate(entries) if "parentId" in entry), default=len(entries) - 1)
    branch = last_branch(entries, leaf, "id", "parentId")
    reader = _Reader(notes)
    for position, entry in enumerate(entries):
        if position in branch or "parentId" not in entry:
            reader.add_entry(entry)
        elif entry.get("type") == "message":
            notes.abandoned += 1
    return reader.writer.written(notes, "pi")


class _Reader:
    def __init__(self, notes: Notes) -> None:
        self.writer = AnthropicWriter()
        self._notes = notes
        self._place = ""
        self._unsent_calls: set[str] = set()

    def add_entry(self, entry: Entry) -> None:
        kind, at, self._place = string(entry, "type"), time_of(entry.get("timestamp")), entry.place
        if kind == "message":
            self._add_message(mapping(entry, "message"), at)
        elif kind in _ROLES_OF_ENTRIES:
            self._add_message({**entry, "role": _ROLES_OF_ENTRIES[kind]}, at)
        elif kind not in _BOOKKEEPING:
            self._notes.skip(kind, entry.place)

    def _add_message(self, message: Json, at: datetime | None) -> None:
        role = message.get("role")
        if role == "compactionSummary" and self.writer.messages:
            self._notes.compactions += 1
        elif role in ("compactionSummary", "branchSummary"):
            self.writer.add_user(blocks_of(string(message, "summary")), at)
        elif role == "bashExecution":
            if not message.get("excludeFromContext"):
                shell = f"<bash-stdout>\n$ {string(message, 'command')}\n{string(message, 'output')}\n</bash-stdout>"
                self.writer.add_user(blocks_of(shell), at)
        elif role not in ("assistant", "toolResult", "user", "custom", "hookMessage") or "content" not in message:
            self._notes.skip(role, self._place)
        elif role == "assistant":
            self._add_reply(message, at)
        elif role != "toolResult":
            self.writer.add_user(self._content(message), at)
        elif (call_id := string(message, "toolCallId")) not in self._unsent_calls:
            self.writer.add_user(
                [result_block(legal_id(call_id), self._content(message), bool(message.get("isError")))], at
            )

    def _add_reply(self, message: Json, at: datetime | None) -> None:
        if message.get("stopReason") in _UNFINISHED:
            self._unsent_calls = {string(block, "id") for block in blocks_of(message["content"])}
            return
        self._unsent_calls = set()
        self.writer.models[string(message, "model")] += 1
        self._notes.fields(message, ("content", "errorMessage", "diagnostics"), self._place)
        self.writer.add_reply(self._content(message), at)

    def _content(self, message: Json) -> list[Json]:
        from_claude = message.get("api") == "anthropic-messages"  # Anthropic accepts only its own thinking
        content = []
        for block in self._notes.blocks(message["content"], self._place):
            kind = block["type"]
            if kind == "text":
                content.append(text_block(block["text"]))
            elif kind == "toolCall":
                content.append(call_block(legal_id(string(block, "id")), string(block, "name"), block.get("arguments")))
            elif kind in (CALL, RESULT) or "source" in block:
                content.append(block)
            elif kind == "image":
                content.append(media_block(string(block, "mimeType"), string(block, "data")))
            elif kind != "thinking":
                self._notes.skip(kind, self._place)
            elif from_claude and (signature := string(block, "thinkingSignature")):
                content.append(
                    thinking_block(string(block, "thinking"), signature, is_redacted=bool(block.get("redacted")))
                )
        return content
