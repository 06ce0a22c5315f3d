"""A conversation of Claude.ai's export. One message holds a whole turn: its texts, its calls and their results."""

from __future__ import annotations

from ctxfold.formats.anthropic.build import ANSWERS, CALL, RESULT
from ctxfold.history import Json
from ctxfold.inputs.entries import keyword, last_branch, listed, objects, string, text_blocks, time_of
from ctxfold.inputs.writer import Writer

# The export has no signatures, without which thinking is refused. The last two only point to a message's `files`.
_NOT_SENT = ("thinking", "token_budget", "flag", "image", "document")
_PARENT, _NO_PARENT = "parent_message_uuid", "00000000-0000-4000-8000-000000000000"


def recognizes(conversation: Json) -> bool:
    return isinstance(conversation.get("chat_messages"), list)


def read(conversation: Json) -> Writer:
    writer = Writer("anthropic")
    writer.replied(string(conversation, "model"))
    messages = [*writer.each(conversation["chat_messages"])]
    if any(string(message, _PARENT) not in ("", _NO_PARENT) for message in messages):  # older exports are a list
        ids, leaf = [string(message, "uuid") for message in messages], conversation.get("current_leaf_message_uuid")
        branch = last_branch(
            messages, ids.index(leaf) if leaf in ids else len(ids) - 1, "uuid", _PARENT, root=_NO_PARENT
        )
        writer.abandoned, messages = len(ids) - len(branch), [messages[position] for position in sorted(branch)]
    for message in writer.each(messages):
        sender, writer.at = keyword(message, "sender"), time_of(message.get("created_at"))
        parts = writer.typed(message.get("content")) or writer.typed(message.get("text"))
        sent = (part for part in parts if part["type"] not in _NOT_SENT)
        parts = [part | {"type": "text"} if string(part, "text") else part for part in sent]  # such as a voice note
        writer.end_reply()
        if sender == "assistant":
            for part in parts:
                _add_to_turn(writer, part)
        elif sender in ("human", "user"):
            writer.say("user", [*writer.content(parts), *_attached(writer, message)])
        else:
            writer.skip(sender)
    return writer


def _add_to_turn(writer: Writer, part: Json) -> None:
    if part["type"] == CALL:
        writer.call(string(part, "id"), string(part, "name"), part.get("input"))
    elif part["type"] == RESULT:
        output = [block for item in listed(part.get("content")) for block in text_blocks(_output(item))]
        writer.result(string(part, ANSWERS), output, string(part, "name"), is_error=bool(part.get("is_error")))
        if not writer.open_calls:
            writer.end_reply()
    else:
        writer.say("assistant", writer.content(part))


def _attached(writer: Writer, message: Json) -> list[Json]:
    """The export holds the text of documents and pastes, and only the names of other files."""
    files = [*objects(message.get("attachments")), *objects(message.get("files") or message.get("files_v2"))]
    texts = [(string(file, "file_name"), text) for file in files if (text := string(file, "extracted_content"))]
    names = [name for name in dict.fromkeys(string(file, "file_name") for file in files) if name not in dict(texts)]
    quotes = [f"<attachment name={name!r}>\n{text}\n</attachment>" for name, text in texts]
    return [*writer.typed(quotes), *map(writer.absent, names)]


def _output(item: object) -> object:
    """An item of a result: a text, a page that a search found, or else any value."""
    if not isinstance(item, dict) or not isinstance(item.get("text"), str):
        return item
    return "\n".join(filter(None, (string(item, key) for key in ("title", "url", "text"))))
