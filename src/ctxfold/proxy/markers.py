"""Cache markers for Anthropic clients that set none on their messages."""

from __future__ import annotations

import re

from ctxfold.formats.markers import MOST_MARKERS, CachePoints, marked_at, markers_in, with_marker
from ctxfold.history import Json

_MARKER = re.compile(rb'"cache_control"\s*:\s*\{')  # in a text, the quotes would be escaped
_EPHEMERAL = {"cache_control": {"type": "ephemeral"}}


def has_markers(body: bytes) -> bool:
    return _MARKER.search(body) is not None


def with_markers(body: Json) -> Json:
    """Marks what outlasts a fold, the end of this request, and the end of the last.

    The provider looks back only 20 blocks from a marker, and one round of parallel calls can have more.
    """
    body, messages = dict(body), list(body["messages"])
    if body.get("system"):
        body["system"] = with_marker(body["system"], _EPHEMERAL)
    elif (tools := body.get("tools")) and not tools[-1].get("defer_loading"):
        body["tools"] = [*tools[:-1], tools[-1] | _EPHEMERAL]
    ends = [
        index
        for index, message in enumerate(messages)
        if message["role"] == "user" and (index + 1 == len(messages) or messages[index + 1]["role"] != "user")
    ]
    for index in ends[-2:]:
        messages[index] = {**messages[index], "content": with_marker(messages[index]["content"], _EPHEMERAL)}
    return {**body, "messages": messages}


def at_cache_points(body: Json, points: CachePoints) -> Json:
    """Also marks what stands before excerpts, whether the markers are ours or the provider places one by itself."""
    automatic = {"cache_control": body["cache_control"]} if body.get("cache_control") else None
    most = MOST_MARKERS - len(markers_in(body.get("system"), body.get("tools"))) - bool(automatic)
    return {**body, "messages": marked_at(body["messages"], points, most, automatic)}
