"""Building chat messages, for those who translate another tool's messages into them."""

from __future__ import annotations

from typing import Any

from ctxfold.formats.blocks import as_text
from ctxfold.history import Call, Json

CALLS, ANSWERS = "tool_calls", "tool_call_id"
CLAUDES_THINKING, OTHER_THINKING = "thinking_blocks", "reasoning_details"
# Where compatible servers and gateways put a reply's reasoning. Some send it under two of these at once.
THINKING_FIELDS = ("reasoning_content", "reasoning", OTHER_THINKING, CLAUDES_THINKING)


def arguments_text(value: Any) -> str:
    return "{}" if value is None else as_text(value)


def call_entry(call_id: str | None, name: str, arguments: Any) -> Json:
    """One of a reply's `CALLS`."""
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments_text(arguments)}}


def calls_in(message: Json) -> list[Call]:
    """Those that `call_entry` made."""
    return [Call(call["id"], **call["function"]) for call in message.get(CALLS, ())]


def result_message(call_id: str, content: str | list[Json]) -> Json:
    return {"role": "tool", ANSWERS: call_id, "content": content}


def attachment_block(media_type: str, location: str, name: str = "") -> Json:
    """`location` is a link, a data URL or base64. It is empty for a file that the provider keeps."""
    if media_type.startswith("image"):
        return {"type": "image_url", "image_url": {"url": location}}
    if media_type.startswith("audio"):
        return {"type": "input_audio", "input_audio": {"data": location}}
    return {"type": "file", "file": ({"filename": name} if name else {}) | {"file_data": location}}
