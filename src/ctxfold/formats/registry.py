"""The list of formats. All else that is known of one is in its folder."""

from __future__ import annotations

from ctxfold.formats.anthropic.api import Messages
from ctxfold.formats.api import Api
from ctxfold.formats.base import Format
from ctxfold.formats.bedrock.api import ConverseApi
from ctxfold.formats.gemini.api import GenerateContent
from ctxfold.formats.openai.api import ChatCompletions
from ctxfold.formats.responses.api import ResponsesApi

# Of two formats that own a message, or a route, the earlier is detected.
APIS: dict[str, Api] = {
    api.format: api for api in (ChatCompletions(), Messages(), ResponsesApi(), GenerateContent(), ConverseApi())
}
FORMATS: dict[str, Format] = {name: api.wire for name, api in APIS.items()}
