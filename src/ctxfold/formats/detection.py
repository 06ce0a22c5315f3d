"""Telling the format of a request from what only that format has."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ctxfold.formats.blocks import blocks_in
from ctxfold.formats.catalog import gpt_version
from ctxfold.formats.openai_chat import THINKING_FIELDS
from ctxfold.history import Json

_BLOCK_TYPES = {
    "openai": ("image_url", "file", "audio_url", "video_url"),
    "anthropic": (
        *("tool_use", "tool_result", "thinking", "redacted_thinking", "image", "document", "search_result"),
        *("server_tool_use", "mcp_tool_use", "compaction", "container_upload"),
    ),
    "responses": ("input_text", "output_text", "input_image", "input_file"),
}
_FORMAT_OF_BLOCK = {kind: name for name, kinds in _BLOCK_TYPES.items() for kind in kinds}
_CHAT_FIELDS = ("tool_calls", "tool_call_id", "function_call", *THINKING_FIELDS)


def detect(
    messages: Sequence[Json], system: Any = None, tools: Sequence[Json] | None = None, model: str | None = None
) -> str | None:
    """None while the request reads the same in every format.

    `system` is the weakest sign, since it may hold the Responses API's `instructions`, and for a GPT model it is none.
    Nor is a cache marker: gateways accept it in the chat format too.
    """
    for message in messages:
        if isinstance(message, dict) and (name := _of_message(message)):
            return name
    for tool in blocks_in(list(tools) if isinstance(tools, list | tuple) else None):
        if name := _of_tool(tool):
            return name
    return "anthropic" if system and gpt_version((model or "").lower()) is None else None


def _of_message(message: Json) -> str | None:
    content = message.get("content")
    if "role" not in message:
        return "responses" if "type" in message or "id" in message else None
    if message["role"] in ("tool", "function") or (len(message) > 2 and any(map(message.get, _CHAT_FIELDS))):
        return "openai"
    for block in blocks_in(content):
        if isinstance(block.get("thinking"), list):  # Mistral's
            return "openai"
        if name := _FORMAT_OF_BLOCK.get(str(block.get("type"))):
            return name
    return "responses" if message.get("type") in ("message", "additional_tools") or message.get("phase") else None


def _of_tool(tool: Json) -> str | None:
    kind = str(tool.get("type"))
    if "function" in tool or "custom" in tool:
        return "openai"
    if "input_schema" in tool or kind[-8:].isdigit():  # Anthropic dates its own tools: bash_20250124
        return "anthropic"
    return "responses" if kind in ("function", "custom") else None
