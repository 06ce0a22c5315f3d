"""A client's request for a model, read once. Nothing here needs the store."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from starlette.requests import Request

from ctxfold.core import MemoryTool, RecallTool, Tool
from ctxfold.formats import APIS, Api, Route
from ctxfold.formats.base import defers_tools
from ctxfold.formats.catalog import model_facts
from ctxfold.formats.reader import reader_for
from ctxfold.formats.streams import load_object, objects_in
from ctxfold.history import Json
from ctxfold.proxy.callers import Caller, caller_of
from ctxfold.proxy.guard import decompressed
from ctxfold.proxy.learned_limits import LearnedLimits
from ctxfold.proxy.options import Options
from ctxfold.proxy.senders import Sender, Side, sender_of
from ctxfold.proxy.unfitted import Unfitted
from ctxfold.settings import OWN_TOOLS, FormatName
from ctxfold.text.json_codec import encode_json

MOST_REMEMBERED_LISTS = 16  # of tools, whose count takes longer than the rest of a request


@dataclass(frozen=True, slots=True)
class ClientRequest:
    route: Route
    content: bytes  # as it came, decompressed
    envelope: Json  # the same as `body`, unless the route wraps its request
    body: Json
    caller: Caller
    sender: Sender
    offered: Sequence[type[Tool]]  # our own tools

    @property
    def hides(self) -> bool:
        """Whether we offer tools, and hide their calls from the client."""
        return bool(self.offered)

    @property
    def api(self) -> Api:
        return self.route.api

    @property
    def history(self) -> Any:
        return self.api.history(self.body)

    @property
    def model(self) -> Any:
        return self.route.model or self.body.get("model")

    @property
    def streams(self) -> bool:
        return self.route.streams or self.body.get("stream") is True

    @property
    def tools(self) -> Any:
        """The client's, and ours."""
        tools = self.api.tools(self.body)
        for tool in self.offered:
            tools = self.api.with_tool(objects_in(tools), tool.definition(self.api.format))
        return tools

    def encode(self, body: Json) -> bytes:
        """What to send for this body: the client's own bytes, if nothing has changed."""
        if body == self.body:
            return self.content
        key = self.api.envelope_key(self.envelope)
        return encode_json({**self.envelope, key: body} if key else body)


def read_request(request: Request, route: Route, sent: bytes, options: Options) -> ClientRequest | Unfitted:
    """The request, or why it is to pass through as it came."""
    api, content = route.api, decompressed(sent, request.headers, options.max_body)
    if not options.settings.enabled:
        return Unfitted.DISABLED
    if (envelope := load_object(content)) is None:
        return Unfitted.INVALID_REQUEST
    body = envelope[key] if (key := api.envelope_key(envelope)) else envelope
    if not api.history(body):
        return Unfitted.HISTORY_AT_PROVIDER if body.get(api.history_key) else Unfitted.NO_HISTORY
    sender = sender_of(request.headers, route, body)
    caller = caller_of(request, options, sender, has_tools=bool(api.tools(body)))
    is_wanted = api.has_tools(body) if options.recall_tool is None else options.recall_tool
    wanted: list[type[Tool]] = [RecallTool] if is_wanted or _needs_tools_folded(route, body, options) else []
    if options.memory and caller.user and not options.shadow:
        wanted.append(MemoryTool)
    offers = wanted and sender.side is not Side.APART and not route.compacts and _takes_our_tools(api, body)
    return ClientRequest(route, content, envelope, body, caller, sender, wanted if offers else ())


def _needs_tools_folded(route: Route, body: Json, options: Options) -> bool:
    """Whether `serve` offers the recall tool unasked: definitions that pass their share can fold only with it."""
    api, settings, model = route.api, options.settings, route.model or body.get("model")
    if options.is_personal or options.shadow or not settings.fold_tools or not (tools := objects_in(api.tools(body))):
        return False
    settings = replace(settings, model=settings.model or str(model or ""), format=api.format)
    if not (budget := LearnedLimits().budget(settings, api.output_tokens(body))):
        return False
    share = budget / model_facts(settings.model, api.format).margin * settings.tools_trigger
    written = encode_json(tools)
    return len(written) > share and _foldable_tokens(written, api.format, settings.model) > share


@lru_cache(MOST_REMEMBERED_LISTS)
def _foldable_tokens(written: bytes, format: FormatName, model: str) -> int:
    tools = json.loads(written)
    if defers_tools(tools, list(map(str, APIS[format].tool_names(tools)))):
        return 0
    return APIS[format].wire.count_frame(None, tools, reader_for(model).meter)[1]


def _takes_our_tools(api: Api, body: Json) -> bool:
    """False if the client has a tool of such a name, or if `tools` is malformed and must reach the upstream so."""
    listed = objects_in(api.tools(body))
    is_free = api.tools(body) in (None, listed) and not any(name in OWN_TOOLS for name in api.tool_names(listed))
    return is_free and api.takes_recall_tool(body)
