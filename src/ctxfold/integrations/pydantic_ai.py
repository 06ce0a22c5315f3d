"""ctxfold for Pydantic AI: `Agent(model, capabilities=[FoldCapability(budget=8000)])`."""

from __future__ import annotations

import asyncio
import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self, cast

from ctxfold.errors import missing_extra

try:
    from pydantic_ai import FunctionToolset, RunContext, Tool
    from pydantic_ai import messages as pai
    from pydantic_ai.capabilities import AbstractCapability
    from pydantic_ai.models import ModelRequestContext, ModelRequestParameters
except ImportError as error:
    raise missing_extra("pydantic-ai", "FoldCapability") from error

from ctxfold.formats import FORMATS
from ctxfold.history import Json
from ctxfold.integrations._adapter import HELD_BY_PROVIDER, Adapter
from ctxfold.integrations._calls import Call, Request
from ctxfold.integrations._pydantic_ai_messages import History
from ctxfold.integrations._transcript import as_json
from ctxfold.models.usage import Reply, output_for_notes, tool_choice_for_notes
from ctxfold.settings import RECALL_TOOL

__all__ = ["FoldCapability"]


class FoldCapability(Adapter, AbstractCapability[Any]):
    """Fits each model request to the budget, keyed by `conversation_id`, and leaves `all_messages()` whole.

    Takes the settings of `Conversation`.
    """

    # These are set only on the copy that each run has.
    _last: Call | None = None
    _messages: Sequence[pai.ModelMessage] = ()  # of that call, before they were fitted

    async def for_run(self, ctx: RunContext[Any]) -> Self:
        return copy.copy(self)

    def get_toolset(self) -> FunctionToolset[Any] | None:
        tools: list[Tool[Any]] = [
            Tool.from_schema(self._answer, tool.name, tool.description, tool.parameters, takes_ctx=True)
            for tool in self._own_tools
        ]
        return FunctionToolset(tools, id="ctxfold") if tools else None

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        settings = _settings(request_context)
        # With "auto", Pydantic AI sends the whole request by itself once that no longer extends the last one.
        if settings.get("openai_conversation_id") or settings.get("openai_previous_response_id") not in (None, "auto"):
            self._conversations.warn(HELD_BY_PROVIDER)
            return request_context
        return await asyncio.to_thread(self._fit, ctx, request_context, asyncio.get_running_loop())

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: pai.ModelResponse
    ) -> pai.ModelResponse:
        return await asyncio.to_thread(self._taken, self._last, request_context, response) if self._last else response

    def _fit(
        self, ctx: RunContext[Any], given: ModelRequestContext, loop: asyncio.AbstractEventLoop
    ) -> ModelRequestContext:
        history, parameters = History(given.messages), given.model_request_parameters
        instructions = [part.content for part in parameters.instruction_parts or ()]
        request = Request(
            history.transcript.messages,
            system="\n\n".join(dict.fromkeys(instructions + history.setup_texts)),
            tools=_definitions(parameters),
            model=given.model.model_name,
            loop=loop,
            tool_choice=[
                as_json(_settings(given).get("tool_choice")),
                *(tool.name for tool in parameters.output_tools),
            ],
            may_fold_tools=not any(tool.defer_loading for tool in parameters.function_tools),
            id=ctx.conversation_id or None,
        )
        call = self._last = self._call(request, ctx)
        self._messages = list(given.messages)
        sent = replace(given, messages=history.restore(call.messages(_automatic_marker(given))))
        return _with_tools_folded(sent, call) if call.folded_tools else sent

    def _taken(self, call: Call, sent: ModelRequestContext, response: pai.ModelResponse) -> pai.ModelResponse:
        """Learns from the response, and gives it as the agent is to get it."""
        cost = (response.provider_details or {}).get("cost")
        call.take_usage(response.usage, cost, is_of_request=not _sums_several_passes(response))
        call.store_reply(lambda: History([*self._messages, response]).transcript.messages[len(call.request.messages) :])
        call.take_notes(partial(_ask, replace(sent, messages=list(sent.messages))))
        return cast(pai.ModelResponse, _with_calls(response, call.unwrap))

    def _answer(self, ctx: RunContext[Any], /, **arguments: Any) -> str:
        if self._last:
            return self._conversations.answer(self._last.request, ctx.tool_name or "", arguments)
        # The run resumes one that stopped before this call was answered.
        asking = max(place for place, message in enumerate(ctx.messages) if isinstance(message, pai.ModelResponse))
        request = Request(History(ctx.messages[:asking]).transcript.messages, id=ctx.conversation_id or None)
        return self._conversations.answer(request, ctx.tool_name or "", arguments, as_sent=False)


def _with_tools_folded(sent: ModelRequestContext, call: Call) -> ModelRequestContext:
    function = call.recall_function
    recall = {"description": function["description"], "parameters_json_schema": function["parameters"], "strict": False}
    kept = (tool for tool in sent.model_request_parameters.function_tools if tool.name not in call.folded_tools)
    tools = [replace(tool, **recall) if tool.name == RECALL_TOOL else tool for tool in kept]
    return replace(
        sent,
        messages=[_with_calls(message, call.wrap) for message in sent.messages],
        model_request_parameters=replace(sent.model_request_parameters, function_tools=tools),
    )


def _with_calls(message: Any, change: Callable[[str, Any], tuple[str, Json] | None]) -> Any:
    """With the name and arguments that `change` gives for each call, if any. A result repeats the name."""
    parts: list[Any] = list(message.parts)
    for place, part in enumerate(parts):
        if isinstance(part, pai.ToolCallPart) and (new := change(part.tool_name, part.args)):
            parts[place] = replace(part, tool_name=new[0], args=new[1])
        elif isinstance(part, pai.ToolReturnPart) and (new := change(part.tool_name, None)):
            parts[place] = replace(part, tool_name=new[0])
    return message if parts == message.parts else replace(message, parts=parts)


def _settings(call: ModelRequestContext) -> Json:
    return {**(call.model.settings or {}), **(call.model_settings or {})}


async def _ask(call: ModelRequestContext, prompt: str) -> Reply:
    """Sends the request again with one more message, and free to answer in prose. No tool is run."""
    parameters = replace(call.model_request_parameters, allow_text_output=True)
    if not parameters.output_tools:
        parameters = replace(parameters, output_mode="text", output_object=None)
    settings: Any = _settings(call)
    settings.pop("stop_sequences", None)
    is_remote = any(tool.kind == "mcp_server" for tool in parameters.native_tools)
    if choice := tool_choice_for_notes(settings.pop("tool_choice", None), has_remote_tools=is_remote):
        settings["tool_choice"] = choice
    if limit := output_for_notes(settings.get("max_tokens"), call.model.model_name):
        settings["max_tokens"] = limit
    reply = await call.model.request([*call.messages, pai.ModelRequest.user_text_prompt(prompt)], settings, parameters)
    return Reply(
        reply.text or "", reply.finish_reason == "length", usage=reply.usage, calls_a_tool=bool(reply.tool_calls)
    )


def _automatic_marker(call: ModelRequestContext) -> Json | None:
    settings = _settings(call)
    lifetime = settings.get("anthropic_cache") or settings.get("anthropic_cache_messages")
    return {"type": "ephemeral", "ttl": "5m" if lifetime is True else lifetime} if lifetime else None


def _sums_several_passes(response: pai.ModelResponse) -> bool:
    """Whether its usage covers more than our request: the provider's own tools or compaction, or a failed attempt."""
    on_server = any(isinstance(part, pai.NativeToolCallPart | pai.CompactionPart) for part in response.parts)
    return on_server or bool(response.failed_attempts or response.usage.details.get("compaction_iterations"))


def _definitions(parameters: ModelRequestParameters) -> list[Json]:
    """The tools, and the schema of a structured reply, which costs as much as a tool."""
    tools = [
        FORMATS["openai"].tool(tool.name, tool.description or "", tool.parameters_json_schema)
        for tool in parameters.declared_tool_defs.values()
    ]
    if parameters.output_object and not parameters.output_tools:
        tools.append(parameters.output_object.json_schema)
    definitions: list[Json] = as_json(tools)
    return definitions
