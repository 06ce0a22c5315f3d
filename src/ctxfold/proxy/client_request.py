"""A client's request for a model, read once. Nothing here needs the store."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from starlette.requests import Request

from ctxfold.core import RecallTool
from ctxfold.formats import Api, Route
from ctxfold.formats.streams import dump, load_object, objects_in
from ctxfold.history import Json
from ctxfold.proxy.callers import Caller, caller_of
from ctxfold.proxy.guard import decompressed
from ctxfold.proxy.options import Options
from ctxfold.proxy.senders import Sender, Side, sender_of
from ctxfold.proxy.unfitted import Unfitted
from ctxfold.settings import RECALL_TOOL


@dataclass(frozen=True, slots=True)
class ClientRequest:
    route: Route
    content: bytes  # as it came, decompressed
    envelope: Json  # the same as `body`, unless the route wraps its request
    body: Json
    caller: Caller
    sender: Sender
    hides: bool  # we offer the recall tool, and hide its calls from the client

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
        """The client's, and ours if we offer it."""
        own = self.api.tools(self.body)
        return self.api.with_tool(objects_in(own), RecallTool.definition(self.api.format)) if self.hides else own

    def encode(self, body: Json) -> bytes:
        """What to send for this body: the client's own bytes, if nothing has changed."""
        if body == self.body:
            return self.content
        key = self.api.envelope_key(self.envelope)
        return dump({**self.envelope, key: body} if key else body)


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
    offers = is_wanted and sender.side is not Side.APART and not route.compacts
    return ClientRequest(route, content, envelope, body, caller, sender, offers and _takes_recall_tool(api, body))


def _takes_recall_tool(api: Api, body: Json) -> bool:
    """False if the client has a tool of that name, or if `tools` is malformed and must reach the upstream so."""
    listed = objects_in(api.tools(body))
    is_free = api.tools(body) in (None, listed) and RECALL_TOOL not in api.tool_names(listed)
    return is_free and api.takes_recall_tool(body)
