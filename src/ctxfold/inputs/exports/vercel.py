"""The Vercel AI SDK's messages: UI messages with `parts` or, in older versions, `toolInvocations`; model messages."""

from __future__ import annotations

from ctxfold.formats.openai.build import ANSWERS
from ctxfold.history import Json
from ctxfold.inputs.entries import first, mapping, objects, string, text_blocks, time_of
from ctxfold.inputs.writer import Writer

_FIELDS = ("content", "parts", "toolInvocations", "experimental_attachments", "reasoning", "metadata", "annotations")
_NOT_SENT = ("step-start", "reasoning", "redacted-reasoning", "source", "data-", "tool-approval-")
_DENIED = "The call was denied."


def recognizes(message: Json) -> bool:
    parts, blocks = objects(message.get("parts")), objects(message.get("content"))
    return "role" in message and (
        bool(message.get("toolInvocations") or message.get("experimental_attachments"))
        or any(part.get("type") == "step-start" or "toolCallId" in part or "toolInvocation" in part for part in parts)
        or any(part.get("type") == "text" and "text" in part for part in parts)
        or any(block.get("type") in ("tool-call", "tool-result") or "mediaType" in block for block in blocks)
        or any(block.get("type") == "image" and "image" in block for block in blocks)
    )


def read(messages: list[Json]) -> Writer:
    writer = Writer("openai", unsent=_NOT_SENT)
    for message in writer.each(messages):
        role, writer.at = message.get("role"), time_of(message.get("createdAt"))
        writer.skip_other_fields(message, _FIELDS)
        writer.end_reply()
        if role == "tool" and string(message, "content"):
            writer.result(string(message, ANSWERS), text_blocks(message["content"]))
        elif role in ("system", "user"):
            writer.say(role, writer.content(_parts(writer, message)))
        elif role in ("assistant", "tool"):
            for part in _parts(writer, message):
                _add_to_reply(writer, part)
        else:
            writer.skip(role)
    return writer


def _parts(writer: Writer, message: Json) -> list[Json]:
    """Version 4 repeats its `parts` in `content` and `toolInvocations`."""
    files = [file | {"type": "file"} for file in objects(message.get("experimental_attachments"))]
    if message.get("parts"):
        return writer.typed(message["parts"]) + files
    said, calls, step = writer.typed(message.get("content")), list[Json](), None
    for call in objects(message.get("toolInvocations")):
        if call.get("step") != step:
            calls.append({"type": "step-start"})
        calls.append(call | {"type": "tool-invocation"})
        step = call.get("step")
    # Where steps are numbered, one message holds them all, and its text is that of the last.
    return [*(said + calls if step is None else calls + said), *files]


def _add_to_reply(writer: Writer, part: Json) -> None:
    kind, call = part["type"], mapping(part, "toolInvocation") or part
    call_id, state = string(call, "toolCallId"), string(call, "state")
    if kind == "step-start":
        writer.end_reply()
    elif kind == "steering-message":
        writer.say("user", writer.content(part.get("parts")))
    elif kind == "tool-result":
        writer.result(call_id, _model_output(writer, part), string(part, "toolName"))
    elif kind == "dynamic-tool" or (kind.startswith("tool-") and not kind.startswith(_NOT_SENT)):
        name = string(call, "toolName") or kind.removeprefix("tool-")
        call_id = writer.call(call_id, name, first(call, "input", "args", "rawInput"))
        is_open = state.startswith(("input-", "approval-"))  # some servers store a null output by then
        if state == "output-denied":
            writer.result(call_id, text_blocks(string(mapping(call, "approval"), "reason") or _DENIED))
        elif call.get("errorText") and state != "output-available":
            writer.result(call_id, text_blocks(call["errorText"]))
        elif ("output" in call or "result" in call) and not is_open:
            writer.result(call_id, text_blocks(first(call, "output", "result")))
    else:
        writer.say("assistant", writer.content(part))


def _model_output(writer: Writer, part: Json) -> list[Json]:
    output = mapping(part, "output")
    if output.get("type") == "content":
        return writer.content(output.get("value"))
    if output.get("type") == "execution-denied":
        return text_blocks(string(output, "reason") or _DENIED)
    return text_blocks(output.get("value", first(part, "output", "result")))
