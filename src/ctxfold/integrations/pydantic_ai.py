"""ctxfold for Pydantic AI: `Agent(model, capabilities=[FoldCapability(budget=8000)])`."""

from __future__ import annotations

import asyncio
import copy
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Self

from ctxfold.errors import missing_extra

try:
    from pydantic_ai import FunctionToolset, RunContext, Tool
    from pydantic_ai.capabilities import AbstractCapability
    from pydantic_ai.messages import (
        CompactionPart,
        ModelMessage,
        ModelRequest,
        ModelResponse,
        NativeToolCallPart,
        ToolCallPart,
        ToolReturnPart,
    )
    from pydantic_ai.models import ModelRequestContext, ModelRequestParameters
except ImportError as error:
    raise missing_extra("pydantic-ai", "FoldCapability") from error

from ctxfold.conversation import Config
from ctxfold.core import RecallTool
from ctxfold.formats import FORMATS
from ctxfold.history import Json
from ctxfold.integrations._adapter import Adapter, Context
from ctxfold.integrations._conversations import MAX_OPEN, AgentConversation, FoldedTools, Request
from ctxfold.integrations._pydantic_ai_messages import History
from ctxfold.integrations._transcript import as_json
from ctxfold.models.usage import Reply, output_for_notes

__all__ = ["FoldCapability"]


class FoldCapability(Adapter, AbstractCapability[Any]):
    """Fits each model request to the budget, keyed by `conversation_id`, and leaves `all_messages()` whole.

    Takes the settings of `Conversation`.
    """

    def __init__(
        self,
        *,
        recall_tool: bool = True,
        context: Context | None = None,
        max_open: int = MAX_OPEN,
        config: Config | None = None,
        **settings: Any,
    ) -> None:
        super().__init__(context=context, max_open=max_open, config=config, **settings)
        self._offers_recall = recall_tool
        self._last: tuple[AgentConversation, Request] | None = None  # set only on the copy that each run has
        self._messages: list[ModelMessage] = []  # those of that request, before they were fitted
        self._folded: FoldedTools | None = None

    async def for_run(self, ctx: RunContext[Any]) -> Self:
        return copy.copy(self)

    def get_toolset(self) -> FunctionToolset[Any] | None:
        if not self._offers_recall:
            return None
        schema = RecallTool.definition("responses")["parameters"]
        tool: Tool[Any] = Tool.from_schema(
            self._recall, RecallTool.name, RecallTool.description, schema, takes_ctx=True
        )
        return FunctionToolset([tool], id="ctxfold")

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        messages = await asyncio.to_thread(self._fit, ctx, request_context, asyncio.get_running_loop())
        fitted = replace(request_context, messages=messages)
        return _with_tools_folded(fitted, self._folded) if self._folded else fitted

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: ModelResponse
    ) -> ModelResponse:
        if self._last:
            await asyncio.to_thread(self._take_reply, *self._last, request_context, response)
        return _with_calls(response, self._folded.unwrap) if self._folded else response

    def _take_reply(
        self, conversation: AgentConversation, request: Request, call: ModelRequestContext, response: ModelResponse
    ) -> None:
        _take_usage(conversation, request, response)
        said = [*self._messages, response]
        conversation.store_reply(request, lambda: History(said).transcript.messages[len(request.messages) :])
        conversation.take_notes(request, partial(_ask, replace(call, messages=list(call.messages))))

    def _fit(
        self, ctx: RunContext[Any], call: ModelRequestContext, loop: asyncio.AbstractEventLoop
    ) -> list[ModelMessage]:
        history, parameters = History(call.messages), call.model_request_parameters
        instructions = [part.content for part in parameters.instruction_parts or ()]
        request = Request(
            ctx.conversation_id or None,
            history.transcript.messages,
            system="\n\n".join(dict.fromkeys(instructions + history.setup_texts)),
            tools=_definitions(parameters),
            model=call.model.model_name,
            loop=loop,
            context=self._context_for(history.transcript.messages, ctx, loop),
            automatic_marker=_automatic_marker(call),
            tool_choice=[as_json(_settings(call).get("tool_choice")), *(tool.name for tool in parameters.output_tools)],
            may_fold_tools=not any(tool.defer_loading for tool in parameters.function_tools),
        )
        conversation, fitted, self._folded = self._conversations.send(request)
        self._last, self._messages = (conversation, request), list(call.messages)
        return history.restore(fitted)

    def _recall(self, ctx: RunContext[Any], /, **arguments: Any) -> str:
        if self._last:
            return self._conversations.recall(self._last[1], arguments)
        # The run resumes one that stopped before this call was answered.
        asking = max(place for place, message in enumerate(ctx.messages) if isinstance(message, ModelResponse))
        request = Request(ctx.conversation_id or None, History(ctx.messages[:asking]).transcript.messages)
        return self._conversations.recall(request, arguments, as_sent=False)


def _with_tools_folded(call: ModelRequestContext, folded: FoldedTools) -> ModelRequestContext:
    recall: Json = {"description": folded.description, "parameters_json_schema": folded.parameters, "strict": False}
    kept = (tool for tool in call.model_request_parameters.function_tools if tool.name not in folded.names)
    tools = [replace(tool, **recall) if tool.name == RecallTool.name else tool for tool in kept]
    return replace(
        call,
        messages=[_with_calls(message, folded.wrap) for message in call.messages],
        model_request_parameters=replace(call.model_request_parameters, function_tools=tools),
    )


def _with_calls(message: Any, change: Callable[[str, Any], tuple[str, Json] | None]) -> Any:
    """With the name and arguments that `change` gives for each call, if any. A result repeats the name."""
    parts = list(message.parts)
    for place, part in enumerate(parts):
        if isinstance(part, ToolCallPart) and (new := change(part.tool_name, part.args)):
            parts[place] = replace(part, tool_name=new[0], args=new[1])
        elif isinstance(part, ToolReturnPart) and (new := change(part.tool_name, None)):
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
    if settings.get("tool_choice") not in (None, "auto", "none"):
        del settings["tool_choice"]
    if limit := output_for_notes(settings.get("max_tokens")):
        settings["max_tokens"] = limit
    reply = await call.model.request([*call.messages, ModelRequest.user_text_prompt(prompt)], settings, parameters)
    return Reply(
        reply.text or "", reply.finish_reason == "length", usage=reply.usage, calls_a_tool=bool(reply.tool_calls)
    )


def _automatic_marker(call: ModelRequestContext) -> Json | None:
    settings = _settings(call)
    lifetime = settings.get("anthropic_cache") or settings.get("anthropic_cache_messages")
    return {"type": "ephemeral", "ttl": "5m" if lifetime is True else lifetime} if lifetime else None


def _take_usage(conversation: AgentConversation, request: Request, response: ModelResponse) -> None:
    if not _sums_several_passes(response):
        conversation.learn(request, response.usage.input_tokens)
    conversation.record_usage(request, response.usage, (response.provider_details or {}).get("cost"))


def _sums_several_passes(response: ModelResponse) -> bool:
    """Whether its usage covers more than our request: the provider's own tools or compaction, or a failed attempt."""
    on_server = any(isinstance(part, NativeToolCallPart | CompactionPart) for part in response.parts)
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
