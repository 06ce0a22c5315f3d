"""Putting the pieces of another tool's messages together in the Chat Completions format."""

from __future__ import annotations

from collections import Counter
from datetime import datetime
from typing import Any

from ctxfold.formats.blocks import as_text, text_block
from ctxfold.formats.openai.build import CALLS, attachment_block, call_entry, result_message
from ctxfold.history import Json
from ctxfold.inputs.entries import most_used
from ctxfold.inputs.notes import Notes
from ctxfold.inputs.source import Input


class ChatWriter:
    """Texts and calls gather in one reply until `end_reply`, another speaker, or a text that follows a call."""

    def __init__(self) -> None:
        self.notes = Notes()
        self.models: Counter[str] = Counter()
        self.at: datetime | None = None  # of what is added next
        self._messages: list[Json] = []
        self._times: list[datetime | None] = []
        self._reply: Json | None = None
        self._calls = 0
        self._unanswered: list[str] = []  # of the latest reply
        self._result: Json | None = None

    def say(self, role: str, blocks: list[Json], name: str = "") -> None:
        if not blocks:
            return
        if role != "assistant" or not self._reply or CALLS in self._reply:
            self._start(role, name)
        self._messages[-1]["content"] += blocks

    def call(self, call_id: str, name: str, arguments: Any) -> str:
        """Returns the call's id, which is made up if it has none."""
        self._calls += 1
        call_id = call_id or f"call_{self._calls}"
        reply = self._reply or self._start("assistant")
        reply.setdefault(CALLS, []).append(call_entry(call_id, name, arguments))
        self._unanswered.append(call_id)
        return call_id

    def result(self, call_id: str, blocks: list[Json], name: str = "") -> None:
        """With no id it answers the first open call, or goes on with the result before, or gets a bare call."""
        if not call_id and not self._unanswered and self._result:
            self._result["content"] += blocks
            return
        call_id = call_id or next(iter(self._unanswered), "") or self.call("", name or "tool", None)
        self._unanswered = [other for other in self._unanswered if other != call_id]
        self._result = self._add(result_message(call_id, list(blocks)))

    def end_reply(self) -> None:
        self._reply = None

    def written(self) -> Input:
        return Input(
            messages=[message | {"content": _content(message)} for message in self._messages],
            times=self._times,
            model=most_used(self.models),
            format="openai",
            warnings=self.notes.warnings(),
        )

    def _start(self, role: str, name: str = "") -> Json:
        message = self._add({"role": role, "content": []} | ({"name": name} if name else {}))
        self._reply, self._unanswered, self._result = message if role == "assistant" else None, [], None
        return message

    def _add(self, message: Json) -> Json:
        self._messages.append(message)
        self._times.append(self.at)
        return message


def text_blocks(value: Any) -> list[Json]:
    """Text as it is, and any other value as JSON."""
    return [] if value is None or value == "" else [text_block(as_text(value))]


def media_block(notes: Notes, source: str, media_type: str, name: str = "") -> Json:
    """`source` is a link, a data URL or bare base64. The format takes a link to an image, but to no other file."""
    if source and ":" not in source[:10]:
        source = f"data:{media_type or 'application/octet-stream'};base64,{source}"
    if media_type.startswith("image") and source.startswith(("data:", "http")):
        return attachment_block(media_type, source)
    if source.startswith("data:"):
        return attachment_block("", source, name or "file")
    return notes.absent(name or source)


def _content(message: Json) -> str | list[Json] | None:
    blocks: list[Json] = message["content"]
    if any(block["type"] != "text" for block in blocks):
        return blocks
    return "\n\n".join(block["text"] for block in blocks) if blocks or message["role"] == "tool" else None
