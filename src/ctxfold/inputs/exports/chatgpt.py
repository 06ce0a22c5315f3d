"""A conversation of ChatGPT's export: a tree of messages in `mapping`, of which `current_node` ends the one shown."""

from __future__ import annotations

import re

from ctxfold.formats.anthropic.build import legal_id
from ctxfold.history import Json
from ctxfold.inputs.entries import keyword, listed, mapping, objects, string, text_blocks, time_of
from ctxfold.inputs.writer import Writer

_THINKING = ("thoughts", "reasoning_recap")  # shown to the user, and not sent again
_THINKING_TOOL = "a8km123"  # for some models, the author of such a summary
# Where the many content types that have no `parts` keep their text, in the order in which it is read.
_TEXT_KEYS = ("title", "url", "text", "result", "summary", "user_profile", "user_instructions", "model_set_context")
_CONTEXT = ("user_editable_context", "model_editable_context")  # custom instructions and memories


def recognizes(conversation: Json) -> bool:
    return isinstance(conversation.get("mapping"), dict) and "role" not in conversation


def read(conversation: Json) -> Writer:
    writer = Writer("openai")
    nodes = {key: node for key, node in conversation["mapping"].items() if isinstance(node, dict)}
    branch = _shown_branch(nodes, string(conversation, "current_node"))
    writer.abandoned = sum(bool(node.get("message")) for key, node in nodes.items() if key not in branch)
    for key, node in branch.items():
        if message := mapping(node, "message"):
            writer.place = f"message {key}"
            _add(writer, message)
    return writer


def _shown_branch(nodes: dict[str, Json], leaf: str) -> dict[str, Json]:
    """The nodes from the root to the leaf, or to the latest message if the leaf is not there."""

    def age(key: str) -> float:
        time = time_of(mapping(nodes[key], "message").get("create_time"))
        return time.timestamp() if time else 0

    parents = {string(node, "parent") for node in nodes.values()}
    key = leaf if leaf in nodes else max((key for key in reversed(nodes) if key not in parents), key=age, default="")
    path = {}
    while key in nodes and key not in path:
        path[key] = nodes[key]
        key = string(nodes[key], "parent")
    return dict(reversed(path.items()))


def _add(writer: Writer, message: Json) -> None:
    author, content, metadata = (mapping(message, key) for key in ("author", "content", "metadata"))
    role, kind, recipient = keyword(author, "role"), string(content, "content_type"), string(message, "recipient")
    if kind in _THINKING or author.get("name") == _THINKING_TOOL:
        return
    writer.at = time_of(message.get("create_time"))
    blocks = _blocks(writer, content)
    if kind in _CONTEXT or role == "system":
        custom = mapping(metadata, "user_context_message_data").values()
        writer.say("system", blocks or [block for text in custom for block in text_blocks(text)])
    elif role == "user":
        files = (file for file in objects(metadata.get("attachments")) if "image/" not in string(file, "mime_type"))
        writer.say(role, [*blocks, *(writer.absent(string(file, "name")) for file in files)])
    elif role == "tool":
        writer.result("", blocks, legal_id(string(author, "name")))
        writer.end_reply()
    elif role != "assistant":
        writer.skip(role)
    elif recipient in ("", "all"):
        writer.replied(_api_name(string(metadata, "model_slug")))
        writer.say(role, blocks)
    else:
        text = "\n".join(block["text"] for block in blocks)
        writer.call("", legal_id(recipient), text if text.startswith("{") else {"input": text})


def _blocks(writer: Writer, content: Json) -> list[Json]:
    blocks = writer.typed([string(content, key) for key in _TEXT_KEYS])
    for part in listed(content.get("parts")):
        if not isinstance(part, dict):
            blocks += text_blocks(part)
        elif "asset_pointer" in string(part, "content_type"):
            # Speech comes with its transcription.
            blocks += [] if "audio" in part["content_type"] else [writer.absent(part["content_type"].partition("_")[0])]
        else:
            blocks += _blocks(writer, part)
    if content and not any(isinstance(content.get(key), str | list) for key in ("parts", *_TEXT_KEYS)):
        writer.skip(content.get("content_type"))
    return blocks


def _api_name(slug: str) -> str:
    """The name by which a model's price and window are known: gpt-5-2-thinking is gpt-5.2."""
    return re.sub(r"^gpt-(\d)-(\d)\b", r"gpt-\1.\2", re.sub(r"-(?:thinking|instant|auto|t)\b", "", slug))
