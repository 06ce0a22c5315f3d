"""The wire formats: telling them apart, and reading, counting, checking, mending and editing their messages."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ctxfold.formats.anthropic import Anthropic
from ctxfold.formats.base import Format
from ctxfold.formats.blocks import blocks_in
from ctxfold.formats.catalog import gpt_version
from ctxfold.formats.gemini import Gemini
from ctxfold.formats.openai_chat import OpenAIChat
from ctxfold.formats.responses import Responses
from ctxfold.formats.values import digest, plain, plain_value
from ctxfold.history import Json

__all__ = ["FORMATS", "detect", "digest", "format_of_body", "is_system", "plain", "plain_value", "system_key"]

# Of two formats that own a message, the earlier is detected.
FORMATS: dict[str, Format] = {wire.name: wire for wire in (OpenAIChat(), Anthropic(), Responses(), Gemini())}


def detect(
    messages: Sequence[Json], system: Any = None, tools: Sequence[Json] | None = None, model: str | None = None
) -> str | None:
    """The name of the first format of which the request shows a sign. None while it reads the same in every format.

    A `system` of plain text is the weakest sign, since it may hold the Responses API's `instructions`, and for a GPT
    model it is none. Nor is a cache marker: gateways accept it in the chat format too.
    """
    for message in (*messages, system):
        if isinstance(message, dict) and (wire := next((f for f in FORMATS.values() if f.owns(message)), None)):
            return wire.name
    for tool in blocks_in(list(tools) if isinstance(tools, list | tuple) else None):
        if wire := next((f for f in FORMATS.values() if f.owns_tool(tool)), None):
            return wire.name
    return Anthropic.name if system and gpt_version((model or "").lower()) is None else None


def format_of_body(body: Json) -> Format | None:
    """The first format that keeps its messages where this request does."""
    return next((wire for wire in FORMATS.values() if wire.history_key in body), None)


def system_key(body: Json, wire: Format) -> str:
    """Where this request has its system prompt, or would have it."""
    return next((key for key in wire.system_keys if key in body), wire.system_keys[0])


def is_system(raw: Json) -> bool:
    """Whether the message, if it opens a history, is part of the system prompt."""
    kinds = ("message", "additional_tools")  # Codex puts its tools before its prompt
    return raw.get("role") in ("system", "developer") and raw.get("type", "message") in kinds
