"""The wire formats, one in each folder, and what they share.

A folder has a `Format` (base.py), which reads, counts, mends and edits messages, and an `Api` (api.py), which knows the
routes, requests, replies and streams. registry.py lists them.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from ctxfold.formats.api import Api, Route
from ctxfold.formats.catalog import gpt_version
from ctxfold.formats.registry import APIS, FORMATS
from ctxfold.formats.streams import objects_in
from ctxfold.formats.values import digest, plain, plain_value, with_bytes
from ctxfold.history import Json

__all__ = [
    "APIS",
    "FORMATS",
    "Api",
    "Route",
    "api_of_body",
    "detect",
    "digest",
    "is_system",
    "plain",
    "plain_value",
    "route_of",
    "with_bytes",
]

_ROUTES = [(rf"{ending}\Z", route) for api in APIS.values() for ending, route in api.routes().items()]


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
    for tool in objects_in(list(tools) if isinstance(tools, list | tuple) else None):
        if wire := next((f for f in FORMATS.values() if f.owns_tool(tool)), None):
            return wire.name
    return "anthropic" if system and gpt_version((model or "").lower()) is None else None


def api_of_body(body: Json) -> Api | None:
    """Of the APIs that keep their messages where this request does, the one of which it shows a sign, or the first."""
    apis = [api for api in APIS.values() if api.history_key in body]
    signed = (api for api in apis if detect(objects_in(body[api.history_key]), tools=api.tools(body)) == api.format)
    return next(signed, apis[0]) if apis else None


def route_of(path: str) -> Route | None:
    """By how the path ends, since Azure, Vertex and gateways each put something in front."""
    path = "/" + "/".join(filter(None, path.split("/")))
    for ending, route in _ROUTES:
        if found := re.search(ending, path):
            return route and route._replace(model=found.groupdict().get("model"))
    return None


def is_system(raw: Json) -> bool:
    """Whether the message, if it opens a history, is part of the system prompt."""
    kinds = ("message", "additional_tools")  # Codex puts its tools before its prompt
    return raw.get("role") in ("system", "developer") and raw.get("type", "message") in kinds
