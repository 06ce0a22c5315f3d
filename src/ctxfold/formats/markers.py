"""Placing cache markers, for providers that store a prefix only where a request marks it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ctxfold.formats import blocks
from ctxfold.formats.streams import objects_in
from ctxfold.history import Json

MOST_MARKERS = 4
CACHE_POINT = "cachePoint"  # a marker that is a block of its own
_MARKABLE = (*blocks.TEXT_TYPES, "image", "document", "search_result", "tool_use", "tool_result")


class CachePoints(NamedTuple):
    """What a later request will share with one that holds text for one turn only."""

    ends: tuple[int, ...] = ()  # the messages with which those prefixes end, the most useful first
    reuses_all: bool = True  # a tool loop may follow, whose requests begin with all of this one


def markers_in(*contents: Any) -> list[Json]:
    """Each marker in these lists of blocks, tools or messages, as the field that sets it."""
    found = (block for content in contents for block in blocks.nested(objects_in(content)))
    return [{key: block[key]} for block in found for key in (*blocks.MARKER_KEYS, CACHE_POINT) if block.get(key)]


def is_one_text_block(content: Any) -> bool:
    """Whether it is what a string becomes when a client marks it."""
    match content:
        case [{"type": "text", **fields}]:
            return fields.keys() <= {"text", *blocks.MARKER_KEYS}
    return False


def with_marker(content: Any, marker: Json) -> Any:
    """With the marker on the last block that can take one. The same object if there is none.

    A plain string takes only Anthropic's marker, as the name of a text block differs among OpenAI's formats.
    """
    parts = blocks.as_blocks(content) if "cache_control" in marker else objects_in(content)
    for index in reversed(range(len(parts))):
        if parts[index].get("type") in _MARKABLE and parts[index].get("text", "x").strip():
            return [*parts[:index], parts[index] | marker, *parts[index + 1 :]]
    return content


def marked_at(messages: list[Json], points: CachePoints, most: int, automatic: Json | None = None) -> list[Json]:
    """The messages with a marker at each point that the client's own markers would leave uncached.

    They hold no more than `most` markers. `automatic` is one that the provider puts on the last block by itself.
    """
    messages = list(messages)
    for end in points.ends:
        later = markers_in(messages[end + 1 :])
        if not (marker := later[0] if later else automatic) or (place := _markable(messages, end, marker)) is None:
            continue
        if markers_in([messages[place]]):
            continue
        if (spent := _least_useful(messages, points, must=len(markers_in(messages)) >= most)) is not None:
            messages[spent] = unmarked(messages[spent])
        if len(markers_in(messages)) < most:
            messages[place] = {**messages[place], "content": with_marker(messages[place]["content"], marker)}
    return messages


def _markable(messages: Sequence[Json], end: int, marker: Json) -> int | None:
    """The last message up to `end` that can take the marker. OpenAI's stands on input only."""
    for place in range(end, -1, -1):
        content = messages[place].get("content")
        may_take = "cache_control" in marker or messages[place].get("role") != "assistant"
        if may_take and with_marker(content, marker) is not content:
            return place
    return None


def _least_useful(messages: Sequence[Json], points: CachePoints, *, must: bool) -> int | None:
    """The message whose marker should move to a point: one that no request will read, or else the earliest."""
    marked = [place for place, message in enumerate(messages) if markers_in([message])]
    unread = [place for place in marked if place > max(points.ends)]
    if unread and not points.reuses_all:
        return unread[-1]
    spare = [place for place in marked[:-1] if place not in points.ends]
    is_new = len(messages) == max(points.ends) + 2  # later in the loop, the point has been stored
    return next(iter(spare or (unread if is_new else ())), None) if must else None


def unmarked(block: Json, goes: Callable[[Json], bool] = bool) -> Json:
    """Without its marker and those inside it. `goes` is asked about each block, the last first."""
    kept = blocks.without(block, *blocks.MARKER_KEYS) if goes(block) else dict(block)
    for key in ("content", "output"):
        if isinstance(parts := block.get(key), list):
            kept[key] = [unmarked(part, goes) if isinstance(part, dict) else part for part in reversed(parts)][::-1]
    return kept
