"""What the proxy must know of each API beyond its history: its routes, its replies and its streams."""

from __future__ import annotations

from typing import NamedTuple

from ctxfold.proxy.apis.base import Api
from ctxfold.proxy.apis.chat import ChatCompletions
from ctxfold.proxy.apis.messages import Messages
from ctxfold.proxy.apis.responses import Responses


class Route(NamedTuple):
    name: str
    api: Api
    counts: bool = False  # it only counts tokens


_ROUTES = {
    "/chat/completions": Route("chat", ChatCompletions()),
    "/messages": Route("messages", Messages()),
    "/messages/count_tokens": Route("count_tokens", Messages(), counts=True),
    "/responses": Route("responses", Responses()),
    "/responses/input_tokens": Route("input_tokens", Responses(), counts=True),
}


def route_of(path: str) -> Route | None:
    path = "/" + "/".join(filter(None, path.split("/")))
    if path.endswith("/chat/completions"):  # Azure puts the deployment in front
        return _ROUTES["/chat/completions"]
    return _ROUTES.get(path.removeprefix("/v1"))
