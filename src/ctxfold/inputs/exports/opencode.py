"""What `opencode export` writes. In version 1 a message has `info` and `parts`, and in version 2 a `type`."""

from __future__ import annotations

from datetime import datetime

from ctxfold.formats.anthropic.build import (
    call_block,
    legal_id,
    media_block,
    result_block,
)
from ctxfold.history import Json
from ctxfold.inputs.anthropic_writer import AnthropicWriter
from ctxfold.inputs.entries import Entry, blocks_of, mapping, objects, string, time_of
from ctxfold.inputs.notes import Notes
from ctxfold.inputs.source import Input

# Reasoning has no signature here, and the others are for the screen.
_NOT_SENT = ("reasoning", "step-start", "step-finish", "snapshot", "patch", "agent", "retry", "subtask")
_BOOKKEEPING = ("agent-switched", "model-switched", "location-switched")
_SENT_AS_TEXT = ("text/plain", "application/x-directory")  # a text part beside such a file holds it


def recognizes(session: Json) -> bool:
    return "id" in mapping(session, "info") and isinstance(session.get("messages"), list)


def read(session: Json) -> Input:
    reader = _Reader()
    undone = string(mapping(session["info"], "revert"), "messageID")  # an undo takes effect at the next message
    messages = list(reader.notes.numbered(session["messages"]))
    ids = [string(mapping(message, "info") or message, "id") for message in messages]
    end = ids.index(undone) if undone and undone in ids else len(ids)
    reader.notes.abandoned = len(ids) - end
    for message in messages[:end]:
        reader.add(message)
    return reader.writer.written(reader.notes, "opencode")


class _Reader:
    def __init__(self) -> None:
        self.writer, self.notes = AnthropicWriter(), Notes()
        self._undoing = False  # the latest compaction, whose summary comes as a reply

    def add(self, message: Entry) -> None:
        info = mapping(message, "info") or message
        kind, at = info.get("role", info.get("type")), time_of(mapping(info, "time").get("created"))
        given = message.get("parts", message.get("content", message.get("text")))
        parts = self.notes.blocks(given, message.place) + [
            file | {"type": "file"} for file in objects(info.get("files"))
        ]
        if kind == "compaction" or any(part["type"] == "compaction" for part in parts):
            self._compact(string(info, "summary"), at)
        elif kind == "assistant":
            self._add_reply(info, parts, at, message.place)
        elif kind in ("user", "synthetic", "system", "skill"):
            self.writer.add_user(self._content(parts, message.place), at)
        elif kind == "shell":
            output = string(info, "output") or string(mapping(info, "output"), "output")
            self.writer.add_user(blocks_of(f"<output>\n$ {string(info, 'command')}\n{output}\n</output>"), at)
        elif kind not in _BOOKKEEPING:
            self.notes.skip(kind, message.place)

    def _compact(self, summary: str, at: datetime | None) -> None:
        """The summary is used only if the file does not hold what it stands for."""
        self._undoing = bool(self.writer.messages)
        self.notes.compactions += self._undoing
        if not self._undoing:
            self.writer.add_user(blocks_of(summary), at)

    def _add_reply(self, info: Json, parts: list[Json], at: datetime | None, place: str) -> None:
        if info.get("summary") is True and self._undoing:
            return
        self.writer.models[string(info, "modelID") or string(mapping(info, "model"), "id")] += 1
        step = 0
        for part in parts:
            step += part["type"] == "step-start"
            if part["type"] != "tool":
                self.writer.add_reply(self._content([part], place), at, (place, step))
                continue
            state, call_id = mapping(part, "state"), string(part, "callID") or string(part, "id")
            name = string(part, "tool") or string(part, "name")
            self.writer.add_reply([call_block(legal_id(call_id), name, state.get("input"))], at, (place, step))
            if state.get("status") in ("completed", "error"):
                ended = time_of(mapping(state, "time").get("end") or mapping(part, "time").get("completed"))
                result = result_block(legal_id(call_id), self._output(state, place), state["status"] == "error")
                self.writer.add_user([result], ended or at)

    def _output(self, state: Json, place: str) -> list[Json]:
        error = string(state, "error") or string(mapping(state, "error"), "message")
        given = (error, state.get("output"), state.get("content"), state.get("attachments"))
        return self._content([part for one in given for part in self.notes.blocks(one, place)], place)

    def _content(self, parts: list[Json], place: str) -> list[Json]:
        blocks = []
        for part in parts:
            if part["type"] == "text":
                blocks += [] if part.get("ignored") else blocks_of(part["text"])
            elif part["type"] == "file":
                blocks += self._file(part)
            elif part["type"] not in _NOT_SENT:
                self.notes.skip(part["type"], place)
        return blocks

    def _file(self, part: Json) -> list[Json]:
        media_type, link = string(part, "mime"), string(part, "url") or string(part, "uri")
        data = string(part, "data") or link.partition(";base64,")[2]
        if data and media_type.startswith(("image/", "application/pdf")):
            return [media_block(media_type, data)]
        if media_type in _SENT_AS_TEXT and "url" in part:
            return []
        return [self.notes.absent(string(part, "filename") or string(part, "name"))]
