"""Cache markers for Anthropic clients that set none."""

from __future__ import annotations

import re
from typing import Any

from ctxfold.formats.blocks import as_blocks
from ctxfold.history import Json

_MARKER = re.compile(rb'"cache_control"\s*:\s*\{')  # in a text, the quotes would be escaped
_MARKABLE = ("text", "image", "document", "search_result", "tool_use", "tool_result")
_EPHEMERAL = {"cache_control": {"type": "ephemeral"}}


def has_markers(body: bytes) -> bool:
    return _MARKER.search(body) is not None


def with_markers(body: Json) -> Json:
    """Marks what outlasts a fold, the end of this request, and the end of the last.

    The provider looks back only 20 blocks from a marker, and one round of parallel calls can have more.
    """
    body, messages = dict(body), list(body["messages"])
    if body.get("system"):
        body["system"] = _marked(body["system"])
    elif (tools := body.get("tools")) and not tools[-1].get("defer_loading"):
        body["tools"] = [*tools[:-1], tools[-1] | _EPHEMERAL]
    ends = [
        index
        for index, message in enumerate(messages)
        if message["role"] == "user" and (index + 1 == len(messages) or messages[index + 1]["role"] != "user")
    ]
    for index in ends[-2:]:
        messages[index] = {**messages[index], "content": _marked(messages[index]["content"])}
    return {**body, "messages": messages}


def _marked(content: Any) -> Any:
    blocks = as_blocks(content)
    for index in reversed(range(len(blocks))):
        if blocks[index].get("type") in _MARKABLE and blocks[index].get("text", "x").strip():
            return [*blocks[:index], blocks[index] | _EPHEMERAL, *blocks[index + 1 :]]
    return content
