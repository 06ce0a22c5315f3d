"""LangChain's messages, as `dumpd`, `messages_to_dict`, `model_dump` and LangChain.js write them."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby
from typing import Any

from ctxfold.formats.blocks import as_text
from ctxfold.history import Json
from ctxfold.inputs.chat_writer import ChatWriter, media_block, text_blocks
from ctxfold.inputs.entries import Entry, keyword, listed, mapping, objects, string
from ctxfold.inputs.notes import Notes
from ctxfold.inputs.source import Input

_ROLES = {
    **dict.fromkeys(("human", "user"), "user"),
    **dict.fromkeys(("ai", "assistant"), "assistant"),
    **dict.fromkeys(("tool", "function"), "tool"),
    **dict.fromkeys(("system", "developer"), "system"),
}
_CALL_FIELDS = ("tool_calls", "invalid_tool_calls", "tool_call_chunks")
_FIELDS = ("content", "name", "additional_kwargs", "response_metadata", "artifact", *_CALL_FIELDS)
# A provider's own blocks for a reply's calls, which `tool_calls` repeats, and for its thinking.
_CALLS = ("tool_use", "tool_call", "function_call")
_SERVER_BLOCKS = ("server_tool_call", "server_tool_result")
_THINKING = ("thinking", "redacted_thinking", "reasoning")


def recognizes(message: Json) -> bool:
    if "lc" in message:
        return "kwargs" in message and "Message" in str(listed(message.get("id"))[-1:])
    if keyword(message, "role") in ("human", "ai"):
        return "content" in message
    fields = mapping(message, "data") or message
    is_typed = "role" not in message and _kind(message) in ("human", "ai", "tool", "system", "chat", "function")
    return is_typed and "content" in fields and (_kind(message) in ("human", "ai") or "additional_kwargs" in fields)


def read(messages: Sequence[Any]) -> Input:
    writer = ChatWriter()
    for message in writer.notes.numbered(messages):
        _add(writer, message)
        writer.end_reply()
    return writer.written()


def _kind(message: Json) -> str:
    """The classes HumanMessage and HumanMessageChunk are both "human"."""
    name = str(listed(message.get("id") or "")[-1]).lower() if "lc" in message else keyword(message, "type")
    return name.removesuffix("chunk").removesuffix("message")


def _add(writer: ChatWriter, message: Entry) -> None:
    fields = mapping(message, "kwargs") or mapping(message, "data") or message
    role = _ROLES.get(keyword(fields, "role") or _kind(message))
    if role is None or "content" not in fields:
        writer.notes.skip(string(fields, "role") or _kind(message), message.place)
        return
    writer.notes.fields(fields, _FIELDS, message.place)
    content = fields["content"]
    if role == "tool":  # a tool may return any objects
        content = [as_text(item) if isinstance(item, dict) and "type" not in item else item for item in listed(content)]
    given = writer.notes.blocks(content, message.place)
    if role == "tool":
        blocks = [sent for block in given for sent in _block(block, writer.notes, message.place)]
        writer.result(string(fields, "tool_call_id"), blocks, string(fields, "name"))
        return
    for kind, run in groupby(given, lambda block: block["type"] if block["type"] in _SERVER_BLOCKS else ""):
        if kind == "server_tool_call":
            for call in run:
                writer.call(string(call, "id"), string(call, "name"), call.get("args"))
        elif kind == "server_tool_result":
            for result in run:
                writer.result(string(result, "tool_call_id"), text_blocks(result.get("output")))
            writer.end_reply()
        else:
            said = [sent for block in run for sent in _block(block, writer.notes, message.place)]
            writer.say(role, said, string(fields, "name"))
    if role == "assistant":
        metadata = mapping(fields, "response_metadata")
        writer.models[string(metadata, "model_name") or string(metadata, "model")] += 1
        for call in _calls(fields, given):
            function = mapping(call, "function") or call
            arguments = next((function[key] for key in ("args", "arguments", "input") if key in function), None)
            writer.call(string(call, "call_id") or string(call, "id"), string(function, "name"), arguments)


def _calls(fields: Json, blocks: list[Json]) -> list[Json]:
    """Older versions kept a reply's calls only in the provider's form."""
    extra = mapping(fields, "additional_kwargs")
    parsed = objects(fields.get("tool_calls")) + objects(fields.get("invalid_tool_calls"))
    in_content = [block for block in blocks if block["type"] in _CALLS]
    return parsed or objects(extra.get("tool_calls")) or objects(extra.get("function_call")) or in_content


def _block(block: Json, notes: Notes, place: str) -> list[Json]:
    kind = block["type"]
    if kind in ("text", "text-plain") and string(block, "text"):
        return text_blocks(block["text"])
    if kind in ("image_url", "input_audio") or "file" in block:  # OpenAI's own
        return [block | {kind: {"url": block[kind]}} if string(block, kind) and kind == "image_url" else block]
    if kind in ("image", "file", "audio", "video", "document", "text-plain"):
        holder = mapping(block, "source") or block
        source = string(holder, "url") or string(holder, "base64") or string(holder, "data")
        media_type = string(holder, "mime_type") or string(holder, "media_type") or kind
        return text_blocks(source) if holder.get("type") == "text" else [media_block(notes, source, media_type)]
    if kind not in (*_CALLS, *_THINKING):
        notes.skip(kind, place)
    return []
