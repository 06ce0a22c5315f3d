"""Building Anthropic's blocks, for its rules and for those who translate another tool's messages into them."""

from __future__ import annotations

import re
from typing import Any

from ctxfold.history import Json

CALL, RESULT, ANSWERS = "tool_use", "tool_result", "tool_use_id"
THINKING_TYPES = ("thinking", "redacted_thinking")
MARKER = "cache_control"
_NOT_IN_ID = re.compile(r"[^A-Za-z0-9_-]")


def legal_id(given: str) -> str:
    return _NOT_IN_ID.sub("_", given)


def call_block(call_id: str, name: str, arguments: Any) -> Json:
    given = arguments if isinstance(arguments, dict) else {"input": arguments} if arguments else {}
    return {"type": CALL, "id": call_id, "name": name, "input": given}


def result_block(call_id: str, content: str | list[Json], is_error: bool = False) -> Json:
    return {"type": RESULT, ANSWERS: call_id, "content": content} | ({"is_error": True} if is_error else {})


def media_block(media_type: str | None, data: str | None) -> Json:
    """`data` is in base64."""
    kind = "document" if media_type == "application/pdf" else "image"
    return {"type": kind, "source": {"type": "base64", "media_type": media_type, "data": data}}


def media_in(block: Json) -> tuple[str, str]:
    """What `media_block` was given."""
    return block["source"]["media_type"], block["source"]["data"]


def thinking_block(text: str, signature: str, *, is_redacted: bool = False) -> Json:
    if is_redacted:
        return {"type": "redacted_thinking", "data": signature}
    return {"type": "thinking", "thinking": text, "signature": signature}


def cache_marker(ttl: str | None = None) -> Json:
    """As the field that sets it."""
    return {MARKER: {"type": "ephemeral"} | ({"ttl": ttl} if ttl else {})}
