"""What the proxy must know of each API beyond its history: its routes, its replies and its streams."""

from __future__ import annotations

import re
from typing import NamedTuple

from ctxfold.proxy.apis.base import Api
from ctxfold.proxy.apis.chat import ChatCompletions
from ctxfold.proxy.apis.gemini import CountTokens, GenerateContent
from ctxfold.proxy.apis.messages import Messages
from ctxfold.proxy.apis.responses import Responses


class Route(NamedTuple):
    name: str
    api: Api
    counts: bool = False  # it only counts tokens
    streams: bool = False  # whatever the body says
    compacts: bool = False  # the reply will replace the history
    model: str | None = None  # as the path names it


_GOOGLE_MODEL = r"/(?:models/(?P<model>[^/:]+)|(?:tunedModels|endpoints)/[^/:]+)"
_CLAUDE_ON_VERTEX = r"/publishers/anthropic/models/"
# By how a path ends, since Azure, Vertex and gateways each put something in front. The first match wins.
_ROUTES = (
    (r"/chat/completions", Route("chat", ChatCompletions())),
    (r"/(?:threads|conversations|sessions)/[^/]+/messages", None),  # these add one message to a stored history
    (r"/messages", Route("messages", Messages())),
    (r"/messages/count_tokens", Route("count_tokens", Messages(), counts=True)),
    (_CLAUDE_ON_VERTEX + "count-tokens:rawPredict", Route("count_tokens", Messages(), counts=True)),
    (_CLAUDE_ON_VERTEX + "(?P<model>[^/:]+):(?:raw|streamRaw)Predict", Route("messages", Messages())),
    (r"/responses", Route("responses", Responses())),
    (r"/responses/compact", Route("compact", Responses(), compacts=True)),
    (r"/responses/input_tokens", Route("input_tokens", Responses(), counts=True)),
    (_GOOGLE_MODEL + ":generateContent", Route("generate_content", GenerateContent())),
    (_GOOGLE_MODEL + ":streamGenerateContent", Route("generate_content", GenerateContent(), streams=True)),
    (_GOOGLE_MODEL + ":countTokens", Route("count_contents", CountTokens(), counts=True)),
)
_ENDINGS = [(re.compile(rf"{ending}\Z"), route) for ending, route in _ROUTES]


def route_of(path: str) -> Route | None:
    path = "/" + "/".join(filter(None, path.split("/")))
    for ending, route in _ENDINGS:
        if found := ending.search(path):
            return route and route._replace(model=found.groupdict().get("model"))
    return None
