"""The Vercel AI SDK's messages: UI messages with `parts` or, in older versions, `toolInvocations`; model messages."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ctxfold.formats.openai.build import ANSWERS
from ctxfold.history import Json
from ctxfold.inputs.chat_writer import ChatWriter, media_block, text_blocks
from ctxfold.inputs.entries import Entry, mapping, objects, string, time_of
from ctxfold.inputs.notes import Notes
from ctxfold.inputs.source import Input

_FIELDS = ("content", "parts", "toolInvocations", "experimental_attachments", "reasoning", "metadata", "annotations")
_OWN_BLOCKS = ("tool-call", "tool-result")
_NOT_SENT = ("reasoning", "redacted-reasoning", "source", "data-", "tool-approval-")  # by the start of their type


def recognizes(message: Json) -> bool:
    if "role" not in message:
        return False
    parts, blocks = objects(message.get("parts")), objects(message.get("content"))
    return (
        bool(message.get("toolInvocations") or message.get("experimental_attachments"))
        or any(part.get("type") == "step-start" or "toolCallId" in part or "toolInvocation" in part for part in parts)
        or any(part.get("type") == "text" and "text" in part for part in parts)
        or any(block.get("type") in _OWN_BLOCKS or "mediaType" in block for block in blocks)
        or any(block.get("type") == "image" and "image" in block for block in blocks)
    )


def read(messages: Sequence[Any]) -> Input:
    writer = ChatWriter()
    for message in writer.notes.numbered(messages):
        writer.at = time_of(message.get("createdAt"))
        writer.notes.fields(message, _FIELDS, message.place)
        if message.get("role") == "tool" and string(message, "content"):
            writer.result(string(message, ANSWERS), text_blocks(message["content"]))
        elif message.get("role") in ("system", "user"):
            writer.say(message["role"], _content(_parts(message, writer.notes), writer.notes, message.place))
        elif message.get("role") in ("assistant", "tool"):
            for part in _parts(message, writer.notes):
                _add_to_reply(writer, part, message.place)
        else:
            writer.notes.skip(message.get("role"), message.place)
        writer.end_reply()
    return writer.written()


def _parts(message: Entry, notes: Notes) -> list[Json]:
    """Version 4 repeats its `parts` in `content` and `toolInvocations`."""
    files = [file | {"type": "file"} for file in objects(message.get("experimental_attachments"))]
    if message.get("parts"):
        return notes.blocks(message["parts"], message.place) + files
    parts: list[Json] = []
    step = None
    for call in objects(message.get("toolInvocations")):
        parts += [{"type": "step-start"}] * (call.get("step") != step)
        parts.append({"type": "tool-invocation", "toolInvocation": call})
        step = call.get("step")
    said = notes.blocks(message.get("content"), message.place)
    # Where steps are numbered, one message holds them all, and its text is that of the last.
    return [*(said + parts if step is None else parts + said), *files]


def _add_to_reply(writer: ChatWriter, part: Json, place: str) -> None:
    kind, call = part["type"], mapping(part, "toolInvocation") or part
    call_id = string(call, "toolCallId")
    if kind == "step-start":
        writer.end_reply()
    elif kind == "steering-message":
        writer.say("user", _content(writer.notes.blocks(part.get("parts"), place), writer.notes, place))
    elif kind == "tool-result":
        writer.result(call_id, _model_output(part, writer.notes, place), string(part, "toolName"))
    elif kind == "dynamic-tool" or (kind.startswith("tool-") and not kind.startswith(_NOT_SENT)):
        name = string(call, "toolName") or kind.removeprefix("tool-")
        call_id = writer.call(call_id, name, call.get("input", call.get("args", call.get("rawInput"))))
        is_open = string(call, "state").startswith(("input-", "approval-"))  # some servers store a null output by then
        if call.get("state") == "output-denied":
            writer.result(call_id, _denial(mapping(call, "approval")))
        elif call.get("errorText") and call.get("state") != "output-available":
            writer.result(call_id, text_blocks(call["errorText"]))
        elif (key := next((key for key in ("output", "result") if key in call), None)) and not is_open:
            writer.result(call_id, text_blocks(call[key]))
    else:
        writer.say("assistant", _content([part], writer.notes, place))


def _model_output(part: Json, notes: Notes, place: str) -> list[Json]:
    output = mapping(part, "output")
    if output.get("type") == "content":
        return _content(notes.blocks(output.get("value"), place), notes, place)
    if output.get("type") == "execution-denied":
        return _denial(output)
    return text_blocks(output["value"] if "value" in output else part.get("output", part.get("result")))


def _denial(approval: Json) -> list[Json]:
    return text_blocks(string(approval, "reason") or "The call was denied.")


def _content(parts: list[Json], notes: Notes, place: str) -> list[Json]:
    blocks = []
    for part in parts:
        kind = part["type"]
        if kind == "text":
            blocks += text_blocks(part["text"])
        elif kind.startswith(("file", "image", "media")):
            holder = mapping(part, "data") or part
            source = string(holder, "url") or string(holder, "data") or string(part, "image")
            media_type = next(filter(None, (string(part, k) for k in ("mediaType", "mimeType", "contentType"))), kind)
            blocks.append(media_block(notes, source, media_type, string(part, "filename") or string(part, "name")))
        elif not kind.startswith(("step-start", *_NOT_SENT)):
            notes.skip(kind, place)
    return blocks
