"""LangChain's messages, as `dumpd`, `messages_to_dict`, `model_dump` and LangChain.js write them."""

from __future__ import annotations

from ctxfold.formats.blocks import as_text
from ctxfold.history import Json
from ctxfold.inputs.entries import first, keyword, listed, mapping, objects, string, text_blocks
from ctxfold.inputs.writer import Writer

_ROLES = {
    **dict.fromkeys(("human", "user"), "user"),
    **dict.fromkeys(("ai", "assistant"), "assistant"),
    **dict.fromkeys(("tool", "function"), "tool"),
    **dict.fromkeys(("system", "developer"), "system"),
}
_FIELDS = ("content", "name", "additional_kwargs", "response_metadata", "artifact")
_CALL_FIELDS = ("tool_calls", "invalid_tool_calls", "tool_call_chunks")
_CALLS = ("tool_use", "tool_call", "function_call")  # a provider's own blocks, which `tool_calls` repeats


def recognizes(message: Json) -> bool:
    if "lc" in message:
        return "kwargs" in message and "Message" in str(listed(message.get("id"))[-1:])
    if keyword(message, "role") in ("human", "ai"):
        return "content" in message
    fields = mapping(message, "data") or message
    is_typed = "role" not in message and _kind(message) in ("human", "ai", "tool", "system", "chat", "function")
    return is_typed and "content" in fields and (_kind(message) in ("human", "ai") or "additional_kwargs" in fields)


def read(messages: list[Json]) -> Writer:
    writer = Writer("openai", unsent=(*_CALLS, "thinking", "redacted_thinking", "reasoning"))
    for message in writer.each(messages):
        fields = mapping(message, "kwargs", "data") or message
        role = _ROLES.get(keyword(fields, "role") or _kind(message))
        if role is None or "content" not in fields:
            writer.skip(string(fields, "role") or _kind(message))
            continue
        writer.skip_other_fields(fields, _FIELDS + _CALL_FIELDS)
        writer.end_reply()
        if role == "tool":  # it may return any objects
            items = [
                as_text(one) if isinstance(one, dict) and "type" not in one else one
                for one in listed(fields["content"])
            ]
            writer.result(string(fields, "tool_call_id"), _blocks(writer, writer.typed(items)), string(fields, "name"))
        elif role == "assistant":
            _add_reply(writer, fields)
        else:
            writer.say(role, _blocks(writer, writer.typed(fields["content"])), string(fields, "name"))
    return writer


def _kind(message: Json) -> str:
    """The classes HumanMessage and HumanMessageChunk are both "human"."""
    name = str(listed(message.get("id") or "")[-1]).lower() if "lc" in message else keyword(message, "type")
    return name.removesuffix("chunk").removesuffix("message")


def _add_reply(writer: Writer, fields: Json) -> None:
    parts = writer.typed(fields["content"])
    for part in parts:
        if part["type"] == "server_tool_call":
            writer.call(string(part, "id"), string(part, "name"), part.get("args"))
        elif part["type"] == "server_tool_result":
            writer.result(string(part, "tool_call_id"), text_blocks(part.get("output")))
            writer.end_reply()
        else:
            writer.say("assistant", _blocks(writer, [part]), string(fields, "name"))
    writer.replied(string(mapping(fields, "response_metadata"), "model_name", "model"))
    extra = mapping(fields, "additional_kwargs")  # older versions kept the calls only in the provider's form
    parsed = objects(fields.get("tool_calls")) + objects(fields.get("invalid_tool_calls"))
    in_content = [part for part in parts if part["type"] in _CALLS]
    for call in parsed or objects(extra.get("tool_calls") or extra.get("function_call")) or in_content:
        function = mapping(call, "function") or call
        arguments = first(function, "args", "arguments", "input")
        writer.call(string(call, "call_id", "id"), string(function, "name"), arguments)


def _blocks(writer: Writer, parts: list[Json]) -> list[Json]:
    """OpenAI's own blocks stay, with a bare link put in its place."""
    blocks: list[Json] = []
    for part in parts:
        is_openais = part["type"] in ("image_url", "input_audio") or "file" in part
        link = {"image_url": {"url": part["image_url"]}} if string(part, "image_url") else {}
        blocks += [part | link] if is_openais else writer.content(part)
    return blocks
