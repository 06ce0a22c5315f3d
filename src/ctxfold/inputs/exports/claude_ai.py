"""A conversation of Claude.ai's export. One message holds a whole turn: its texts, its calls and their results."""

from __future__ import annotations

from datetime import datetime
from itertools import count

from ctxfold.formats.anthropic.build import (
    ANSWERS,
    CALL,
    RESULT,
    call_block,
    legal_id,
    result_block,
)
from ctxfold.formats.blocks import as_text, text_block
from ctxfold.history import Json
from ctxfold.inputs.anthropic_writer import AnthropicWriter
from ctxfold.inputs.entries import Entry, blocks_of, keyword, last_branch, listed, objects, string, time_of
from ctxfold.inputs.notes import Notes
from ctxfold.inputs.source import Input

_NOT_SENT = ("thinking", "token_budget", "flag")  # the export has no signatures, without which thinking is refused
_FILES = ("image", "document")  # blocks that only point to one of the message's `files`
_NO_PARENT = "00000000-0000-4000-8000-000000000000"


def recognizes(conversation: Json) -> bool:
    return isinstance(conversation.get("chat_messages"), list)


def read(conversation: Json) -> Input:
    reader = _Reader()
    messages = list(reader.notes.numbered(conversation["chat_messages"]))
    branch = _shown_branch(messages, string(conversation, "current_leaf_message_uuid"))
    reader.notes.abandoned = len(messages) - len(branch)
    for position in sorted(branch):
        reader.add(messages[position])
    reader.writer.models[string(conversation, "model")] += 1
    return reader.writer.written(reader.notes)


def _shown_branch(messages: list[Entry], leaf: str) -> set[int]:
    """Older exports name no parents, and are a list."""
    links = [
        {"id": string(message, "uuid")}
        | ({"parent": parent.replace(_NO_PARENT, "")} if (parent := string(message, "parent_message_uuid")) else {})
        for message in messages
    ]
    if not any(link.get("parent") for link in links):
        return set(range(len(links)))
    last = next((position for position, link in enumerate(links) if leaf and link["id"] == leaf), len(links) - 1)
    return last_branch(links, last, "id", "parent")


class _Reader:
    def __init__(self) -> None:
        self.writer, self.notes = AnthropicWriter(), Notes()
        self._numbers = count(1)

    def add(self, message: Entry) -> None:
        at, sender = time_of(message.get("created_at")), keyword(message, "sender")
        given = self.notes.blocks(message.get("content"), message.place) or blocks_of(message.get("text"))
        blocks = [block for block in given if block["type"] not in (*_NOT_SENT, *_FILES)]
        if sender == "assistant":
            self._add_turn(blocks, at, message.place)
        elif sender in ("human", "user"):
            said = [text for block in blocks for text in self._text(block, message.place)]
            self.writer.add_user([*said, *self._attached(message)], at)
        else:
            self.notes.skip(sender, message.place)

    def _add_turn(self, blocks: list[Json], at: datetime | None, place: str) -> None:
        reply, unanswered = next(self._numbers), dict[str, str]()  # the names of calls, by id
        for block in blocks:
            if block["type"] == CALL:
                call_id = string(block, "id") or f"toolu_{next(self._numbers)}"
                unanswered[call_id] = string(block, "name")
                self.writer.add_reply(
                    [call_block(legal_id(call_id), unanswered[call_id], block.get("input"))], at, reply
                )
            elif block["type"] == RESULT:
                named = (other for other, name in unanswered.items() if name == block.get("name"))
                call_id = string(block, ANSWERS) or next(named, next(iter(unanswered), ""))
                unanswered.pop(call_id, None)
                content = [text_block(text) for item in listed(block.get("content")) if (text := _output(item))]
                self.writer.add_user([result_block(legal_id(call_id), content, bool(block.get("is_error")))], at)
                reply = reply if unanswered else next(self._numbers)
            else:
                self.writer.add_reply(self._text(block, place), at, reply)

    def _text(self, block: Json, place: str) -> list[Json]:
        """A voice note has a `text` too."""
        if not (text := string(block, "text")):
            self.notes.skip(block["type"], place)
        return blocks_of(text)

    def _attached(self, message: Json) -> list[Json]:
        """The export holds the text of documents and pastes, and only the names of other files."""
        attachments = objects(message.get("attachments"))
        texts = [(string(one, "file_name"), text) for one in attachments if (text := string(one, "extracted_content"))]
        files = (*attachments, *objects(message.get("files") or message.get("files_v2")))
        held = {name for name, _ in texts}
        names = [name for name in dict.fromkeys(string(file, "file_name") for file in files) if name not in held]
        quotes = [text_block(f"<attachment name={name!r}>\n{text}\n</attachment>") for name, text in texts]
        return [*quotes, *map(self.notes.absent, names)]


def _output(item: object) -> str:
    """An item of a result: a text, a page that a search found, or else its JSON."""
    if not isinstance(item, dict) or not isinstance(item.get("text"), str):
        return as_text(item)
    return "\n".join(filter(None, (string(item, key) for key in ("title", "url", "text"))))
