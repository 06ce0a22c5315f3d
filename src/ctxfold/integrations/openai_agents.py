"""ctxfold for the OpenAI Agents SDK: `RunConfig(call_model_input_filter=FoldFilter(budget=8000))`.

The SDK tells a filter nothing of its run. A tool learns more, so the recall tool's `is_enabled`, which is asked just
before the filter and under the same span, hands the run's context over. That span exists with tracing off too.
"""

from __future__ import annotations

import asyncio
import copy
import inspect
import weakref
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, cast

from ctxfold.errors import BudgetError, ConfigError, missing_extra

try:
    from agents import (
        Agent,
        AgentOutputSchema,
        AgentOutputSchemaBase,
        FunctionTool,
        Handoff,
        Model,
        ModelResponse,
        RunContextWrapper,
        RunHooks,
        Usage,
        get_current_span,
        handoff,
    )
    from agents.models.openai_responses import Converter
    from agents.run import CallModelData, ModelInputData
    from agents.tool_context import ToolContext
except ImportError as error:
    raise missing_extra("openai-agents", "FoldFilter") from error

from ctxfold.core import RecallTool
from ctxfold.formats import plain
from ctxfold.formats.responses.api import ResponsesApi
from ctxfold.formats.responses.calls import is_for_client
from ctxfold.formats.tools import StreamedCalls, unwrap_calls
from ctxfold.history import Json
from ctxfold.integrations._adapter import Adapter
from ctxfold.integrations._conversations import AgentConversation, Conversations, FoldedTools, Request
from ctxfold.integrations._transcript import as_json

__all__ = ["FoldFilter"]

_API = ResponsesApi()


@dataclass(frozen=True)
class _Call:
    """A call of the model. The tools that it asks for inherit it, as they run in the same context."""

    conversations: Conversations
    conversation: AgentConversation
    request: Request
    agent: Agent[Any]
    usage: Usage  # of its run
    folded: FoldedTools | None


@dataclass(frozen=True)
class _AwaitingUsage:
    """A request that was sent, whose usage its run will have by the next call."""

    request: Request
    usage: Usage  # of its run
    requests_before: int


_current_call: ContextVar[_Call | None] = ContextVar("ctxfold_call", default=None)
_run_of_span: weakref.WeakKeyDictionary[object, RunContextWrapper[Any]] = weakref.WeakKeyDictionary()
_folding_models: weakref.WeakValueDictionary[int, Model] = weakref.WeakValueDictionary()  # by their ids
_last_call: weakref.WeakKeyDictionary[AgentConversation, _AwaitingUsage] = weakref.WeakKeyDictionary()


class _StoreReply(RunHooks[Any]):
    async def on_llm_end(self, context: RunContextWrapper[Any], agent: Agent[Any], response: ModelResponse) -> None:
        call = _current_call.get()
        if call and call.usage is context.usage and call.agent is agent:
            await asyncio.to_thread(
                call.conversation.store_reply, call.request, lambda: list(map(plain, response.to_input_items()))
            )


class FoldFilter(Adapter):
    """A `call_model_input_filter` that fits each model call to the budget, and leaves the session whole.

    Takes the settings of `Conversation`. Add `recall_tool` to the agent's tools.
    """

    async def __call__(self, data: CallModelData[Any]) -> ModelInputData:
        return await self._filter(None, data)

    def for_conversation(self, id: str) -> Callable[[CallModelData[Any]], Awaitable[ModelInputData]]:
        """The filter for the runs of one conversation, such as a session's `session_id`."""
        self.conversation(id)
        return partial(self._filter, id)

    @cached_property
    def recall_tool(self) -> FunctionTool:
        """Lets the model search the conversation of its run, and read originals."""
        schema = RecallTool.definition("responses")["parameters"]
        return FunctionTool(
            RecallTool.name, RecallTool.description, schema, _recall, strict_json_schema=False, is_enabled=_note_run
        )

    @cached_property
    def hooks(self) -> RunHooks[Any]:
        """For a run's `hooks=`. With a user, they store each turn's reply, which a filter is never shown."""
        return _StoreReply()

    def model(self, model: Model) -> Model:
        """For an agent's `model=`. With it tool definitions fold too, which a filter alone cannot bring about."""
        if not isinstance(model, Model):
            raise ConfigError(f"model must be a Model, such as MultiProvider().get_model(NAME), not {model!r}")
        folding: Any = copy.copy(model)  # of the same class, since the runner asks much else of a model
        folding.get_response = partial(_get_response, model, id(folding))
        folding.stream_response = partial(_stream_response, model, id(folding))
        return _folding_models.setdefault(id(folding), folding)

    async def _filter(self, conversation_id: str | None, data: CallModelData[Any]) -> ModelInputData:
        agent, given = data.agent, data.model_data
        span = get_current_span()
        run = (span and _run_of_span.get(span)) or RunContextWrapper(data.context)
        tools = await _definitions(agent, run)
        if span:
            _run_of_span.pop(span, None)
        items = await asyncio.to_thread(lambda: [plain(item) for item in given.input])
        if items and str(items[0].get("type")).endswith("_output"):
            self._conversations.warn("The provider holds this conversation's history, so ctxfold cannot fold it.")
            return given
        model = getattr(agent.model, "model", agent.model)
        name = model if isinstance(model, str) else None
        loop = asyncio.get_running_loop()
        context = await asyncio.to_thread(self._context_for, items, data, loop)
        request = Request(conversation_id, items, given.instructions, tools, name, "responses", loop, context)
        if (is_ours := id(agent.model) in _folding_models) or self._conversations.asks_own_model:
            from ctxfold.integrations._openai_agents_notes import own_model, runner_state  # it needs the SDK's insides
        may_fold = is_ours and runner_state()["run_config"].model in (None, agent.model)
        request = replace(request, tool_choice=as_json(agent.model_settings.tool_choice), may_fold_tools=may_fold)
        conversation, fitted, folded = await asyncio.to_thread(self._fit, request, run.usage)
        _current_call.set(_Call(self._conversations, conversation, request, agent, run.usage, folded))
        if self._conversations.asks_own_model:
            await asyncio.to_thread(conversation.take_notes, request, own_model(runner_state(), data, fitted))
        return given if fitted == items else ModelInputData(cast(Any, fitted), given.instructions)

    def _fit(self, request: Request, usage: Usage) -> tuple[AgentConversation, list[Json], FoldedTools | None]:
        try:
            conversation, fitted, folded = self._conversations.send(request, partial(_learn, request))
        except BudgetError as error:
            if error.part == "tool definitions" and not request.may_fold_tools:
                error.args = (f"{error}. Definitions fold if the agent has recall_tool, and model=fold.model(...)",)
            raise
        _last_call[conversation] = _AwaitingUsage(request, usage, len(usage.request_usage_entries))
        conversation.before_close = _record_usage
        return conversation, fitted, folded


def _for_model(method: Any, model_id: int, *arguments: Any, **fields: Any) -> tuple[Any, FoldedTools | None]:
    """What the model's method gives when it has only the tools that stay."""
    call, bound = _current_call.get(), inspect.signature(method).bind(*arguments, **fields)
    if folded := call.folded if call and id(call.agent.model) == model_id else None:
        recall: Json = {"description": folded.description, "params_json_schema": folded.parameters}
        kept = (tool for tool in bound.arguments["tools"] if getattr(tool, "qualified_name", "") not in folded.names)
        bound.arguments["tools"] = [replace(tool, **recall) if tool.name == RecallTool.name else tool for tool in kept]
    return method(*bound.args, **bound.kwargs), folded


async def _get_response(model: Model, model_id: int, /, *arguments: Any, **fields: Any) -> Any:
    asked, folded = _for_model(model.get_response, model_id, *arguments, **fields)
    response = await asked
    for place, item in enumerate(response.output) if folded else ():
        if folded and unwrap_calls(_API.wire, [raw := item.to_dict()], folded.callable):
            response.output[place] = type(item).construct(**raw)
    return response


async def _stream_response(model: Model, model_id: int, /, *arguments: Any, **fields: Any) -> AsyncIterator[Any]:
    events, folded = _for_model(model.stream_response, model_id, *arguments, **fields)
    calls = StreamedCalls[Any](_API, folded.callable if folded else ())
    async with aclosing(events):
        async for event in events:
            if not (folded and calls.holds(event, event.to_dict(warnings=False))):
                yield event
    for event in calls.released(lambda event, data: type(event).construct(**data)):
        yield event


def _note_run(run: RunContextWrapper[Any], agent: object) -> bool:
    if span := get_current_span():
        _run_of_span[span] = run
    return True


async def _recall(context: ToolContext[Any], arguments: str) -> str:
    call = _current_call.get()
    # A context outlives its run, so the call may be that of an earlier run, and of another user.
    if call is None or call.usage is not context.usage or call.agent is not context.agent:
        return "Error: this run's history is not kept by ctxfold, so there is nothing to look up."
    return await asyncio.to_thread(call.conversations.recall, call.request, arguments)


def _learn(request: Request, conversation: AgentConversation) -> None:
    """Learns from the usage of the call before this one."""
    last, input_tokens = _last_call.get(conversation), _record_usage(conversation)
    if last and input_tokens and not any(map(_ran_on_server, request.messages[len(last.request.messages) :])):
        conversation.learn(last.request, input_tokens)


def _record_usage(conversation: AgentConversation) -> int | None:
    """Stores the last call's usage and returns its input tokens, if its run has made no other request since."""
    if (last := _last_call.pop(conversation, None)) is None:
        return None
    # Agents that run as tools add their requests to the same run, in no fixed order. A failed try adds an empty one.
    reported = [entry for entry in last.usage.request_usage_entries[last.requests_before :] if entry.input_tokens]
    if len(reported) != 1:
        return None
    conversation.record_usage(last.request, reported[0])
    return reported[0].input_tokens


def _ran_on_server(item: Json) -> bool:
    kind = str(item.get("type"))
    if kind == "shell_call":
        return bool((item.get("environment") or {}).get("type", "local") != "local")
    return kind in ("program", "compaction") or (kind.endswith("_call") and not is_for_client(item))


async def _definitions(agent: Agent[Any], run: RunContextWrapper[Any]) -> list[Json]:
    """Tools, those of MCP servers too, handoffs and the schema of a structured reply."""
    handoffs = [target if isinstance(target, Handoff) else handoff(target) for target in agent.handoffs]
    # With no model's name, a computer would be described in an old form that only a started one can give.
    converted = Converter.convert_tools(
        await agent.get_all_tools(run), handoffs, model="any", allow_opaque_tool_search_surface=True
    )
    definitions: list[Json] = [tool for tool in as_json(converted.tools) if not tool.get("defer_loading")]
    output = agent.output_type
    if not isinstance(output, AgentOutputSchemaBase):
        output = AgentOutputSchema(output or str, strict_json_schema=False)
    return definitions if output.is_plain_text() else [*definitions, output.json_schema()]
