"""A message with its contents gone, which still holds its place in a valid request.

What is known to be structure is kept and all else is dropped, so that no unknown field or block keeps any text.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ctxfold.formats import blocks
from ctxfold.formats.streams import objects_in
from ctxfold.history import Json
from ctxfold.text.json_codec import scalars_in

FORGOTTEN = "[forgotten]"

FRAME = ("type", "role", "id", "status", "phase", "call_id", "tool_call_id", "caller")
_NOT_SAID = ("role", "type", "id", "call_id", "name", "status", "signature", "thoughtSignature", "encrypted_content")


def bare_blocks(content: Any, *, has_id: bool) -> list[Json] | str:
    """Calls and results. A provider's own call stays while its result is still to come."""
    given = objects_in(content)
    answered = {block.get("tool_use_id") for block in given}
    kept = []
    for block in given:
        if block.get("type") == "tool_result":
            kept.append(blocks.without(block, *blocks.MARKER_KEYS))
        elif str(block.get("type")).endswith("tool_use") and block.get("id") not in answered:
            kept.append({**only(block, *FRAME, "name", "server_name"), "input": {}})
    return kept if kept or (has_id and isinstance(content, list)) else ""


def all_said_in(raw: Json) -> Iterator[str]:
    """The texts and numbers of a message, in its thinking and arguments too."""
    return (str(value) for value in scalars_in(raw, _NOT_SAID) if type(value) in (str, int))


def only(holder: Json, *keys: str) -> Json:
    return {key: value for key, value in holder.items() if key in keys}
