"""ctxfold for the OpenAI Agents SDK: `RunConfig(call_model_input_filter=FoldFilter(budget=8000))`."""

from __future__ import annotations

import asyncio
import copy
import inspect
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from contextlib import aclosing
from contextvars import ContextVar
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple, cast

from ctxfold.errors import BudgetError, ConfigError, missing_extra

try:
    import agents
    from agents.lifecycle import RunHooksBase
    from agents.models.openai_responses import Converter
    from agents.run import CallModelData, ModelInputData
    from agents.tool_context import ToolContext
except ImportError as error:
    raise missing_extra("openai-agents", "FoldFilter") from error

from ctxfold.core import MemoryTool, RecallTool, Tool
from ctxfold.formats import APIS, plain
from ctxfold.formats.responses.calls import is_for_client
from ctxfold.formats.tools import StreamedCalls, unwrap_calls
from ctxfold.history import Json
from ctxfold.integrations._adapter import HELD_BY_PROVIDER, Adapter
from ctxfold.integrations._calls import Call, Request
from ctxfold.integrations._openai_agents_run import RunnerStep, own_model, runner_step
from ctxfold.integrations._transcript import as_json
from ctxfold.settings import SAME_MODEL

__all__ = ["FoldFilter"]

_API = APIS["responses"]
_FOLDING = "_folds_tools"  # an attribute of the models that `FoldFilter.model` makes


class _Current(NamedTuple):
    """The call of a model that is under way. Hooks and tools inherit it, as they run in the same context."""

    call: Call
    agent: agents.Agent[Any]
    usage: agents.Usage  # of its run


_current: ContextVar[_Current | None] = ContextVar("ctxfold_call", default=None)


def _call_of(run: agents.RunContextWrapper[Any], agent: object) -> Call | None:
    """A context outlives its run, so the current call may be that of an earlier run, and of another user."""
    current = _current.get()
    return current.call if current and current.usage is run.usage and current.agent is agent else None


class _StoreReply(agents.RunHooks[Any]):
    async def on_llm_end(
        self, context: agents.RunContextWrapper[Any], agent: agents.Agent[Any], response: agents.ModelResponse
    ) -> None:
        if call := _call_of(context, agent):
            await asyncio.to_thread(call.store_reply, lambda: list(map(plain, response.to_input_items())))


class FoldFilter(Adapter):
    """A `call_model_input_filter` that fits each model call to the budget, and leaves the session whole.

    Takes the settings of `Conversation`. Add `recall_tool` to the agent's tools, and with a user `memory_tool`.
    """

    async def __call__(self, data: CallModelData[Any]) -> ModelInputData:
        return await self._filter(None, data)

    def for_conversation(self, id: str) -> Callable[[CallModelData[Any]], Awaitable[ModelInputData]]:
        """The filter for the runs of one conversation, such as a session's `session_id`."""
        self.conversation(id)
        return partial(self._filter, id)

    @cached_property
    def recall_tool(self) -> agents.FunctionTool:
        """Lets the model search the conversation of its run, and read originals."""
        return self._as_tool(RecallTool)

    @cached_property
    def memory_tool(self) -> agents.FunctionTool:
        """Lets the model remember or withhold something when the user asks it to."""
        return self._as_tool(MemoryTool)

    @cached_property
    def hooks(self) -> agents.RunHooks[Any]:
        """They store each reply for the user's other chats. A run's own hooks must call their `on_llm_end`."""
        return _StoreReply()

    def model(self, model: agents.Model) -> agents.Model:
        """For an agent's or a run's `model=`. With it tool definitions fold too, which a filter cannot change."""
        if not isinstance(model, agents.Model):
            raise ConfigError(f"model must be a Model, such as MultiProvider().get_model(NAME), not {model!r}")
        folding: Any = copy.copy(model)  # of the same class, since the runner asks much else of a model
        folding.get_response, folding.stream_response = partial(_get_response, model), partial(_stream_response, model)
        setattr(folding, _FOLDING, True)
        return cast(agents.Model, folding)

    async def _filter(self, id: str | None, data: CallModelData[Any]) -> ModelInputData:
        given, step = data.model_data, await runner_step(data)
        _current.set(None)
        if step.variables.get("server_conversation_tracker"):
            self._conversations.warn(HELD_BY_PROVIDER)
            return given
        call = await asyncio.to_thread(self._fit, id, data, step, asyncio.get_running_loop())
        _current.set(_Current(call, data.agent, step.run.usage))
        if call.settings.user and type(hooks := step.variables.get("hooks")) is RunHooksBase:
            hooks.on_llm_end = self.hooks.on_llm_end  # type: ignore[method-assign]  # the empty ones that the run made
        if call.settings.summarizer == SAME_MODEL:
            await asyncio.to_thread(call.take_notes, own_model(step, data, call.messages()))
        return ModelInputData(cast(Any, call.messages()), given.instructions) if call.is_changed else given

    def _fit(self, id: str | None, data: CallModelData[Any], step: RunnerStep, loop: asyncio.AbstractEventLoop) -> Call:
        name, usage = getattr(step.model, "model", step.model), step.run.usage
        request = Request(
            list(map(plain, data.model_data.input)),
            data.model_data.instructions,
            _definitions(data.agent, step),
            model=name if isinstance(name, str) else None,
            format="responses",
            loop=loop,
            tool_choice=as_json(data.agent.model_settings.tool_choice),
            may_fold_tools=hasattr(step.model, _FOLDING),
            id=id,
        )
        try:
            call = self._call(request, data)
        except BudgetError as error:
            if error.part == "tool definitions" and not request.may_fold_tools:
                error.add_note("Definitions fold if the agent has fold.recall_tool, and model=fold.model(...).")
            raise
        call.on_next = partial(_take_usage, call, usage, len(usage.request_usage_entries))
        return call

    def _as_tool(self, tool: type[Tool]) -> agents.FunctionTool:
        async def run(context: ToolContext[Any], arguments: str) -> str:
            if not (call := _call_of(context, context.agent)):
                return "Error: this run's history is not kept by ctxfold, so this tool has nothing to work on."
            return await asyncio.to_thread(self._conversations.answer, call.request, tool.name, arguments)

        return agents.FunctionTool(tool.name, tool.description, tool.parameters, run, strict_json_schema=False)


async def _get_response(model: agents.Model, /, *arguments: Any, **fields: Any) -> Any:
    asked, names = _with_tools_folded(model.get_response, *arguments, **fields)
    response = await asked
    for place, item in enumerate(response.output):
        if names and unwrap_calls(_API.wire, [raw := item.to_dict(warnings=False)], names):
            response.output[place] = type(item).construct(**raw)
    return response


async def _stream_response(model: agents.Model, /, *arguments: Any, **fields: Any) -> AsyncIterator[Any]:
    events, names = _with_tools_folded(model.stream_response, *arguments, **fields)
    calls = StreamedCalls[Any](_API, names)
    async with aclosing(events):
        async for event in events:
            if not (names and calls.holds(event, event.to_dict(warnings=False))):
                yield event
    for event in calls.released(lambda event, data: type(event).construct(**data)):
        yield event


def _with_tools_folded(method: Any, /, *arguments: Any, **fields: Any) -> tuple[Any, Collection[str]]:
    """What a model's method gives when it has only the tools that stay, and the names that wrapped calls may have."""
    current, bound = _current.get(), inspect.signature(method).bind(*arguments, **fields)
    tools = bound.arguments["tools"]
    if not (current and current.call.folded_tools and any(tool.name == RecallTool.name for tool in tools)):
        return method(*arguments, **fields), ()
    function = current.call.recall_function
    recall = {"description": function["description"], "params_json_schema": function["parameters"]}
    kept = (tool for tool in tools if getattr(tool, "qualified_name", "") not in current.call.folded_tools)
    bound.arguments["tools"] = [replace(tool, **recall) if tool.name == RecallTool.name else tool for tool in kept]
    return method(*bound.args, **bound.kwargs), current.call.callable_tools


def _take_usage(call: Call, usage: agents.Usage, requests_before: int, following: Request | None) -> None:
    """Agents that run as tools add their requests to the same run, in any order. A failed try adds an empty one."""
    reported = [entry for entry in usage.request_usage_entries[requests_before:] if entry.input_tokens]
    if len(reported) == 1:
        reply = following.messages[len(call.request.messages) :] if following else ()
        call.take_usage(reported[0], is_of_request=bool(following) and not any(map(_ran_on_server, reply)))


def _ran_on_server(item: Json) -> bool:
    kind = str(item.get("type"))
    if kind == "shell_call":
        return bool((item.get("environment") or {}).get("type", "local") != "local")
    return kind in ("program", "compaction") or (kind.endswith("_call") and not is_for_client(item))


def _definitions(agent: agents.Agent[Any], step: RunnerStep) -> list[Json]:
    """Tools, those of MCP servers too, handoffs and the schema of a structured reply."""
    # With no model's name, a computer would be described in an old form that only a started one can give.
    converted = Converter.convert_tools(step.tools, step.handoffs, model="any", allow_opaque_tool_search_surface=True)
    definitions: list[Json] = [tool for tool in as_json(converted.tools) if not tool.get("defer_loading")]
    output = agent.output_type
    if not isinstance(output, agents.AgentOutputSchemaBase):
        output = agents.AgentOutputSchema(output or str, strict_json_schema=False)
    return definitions if output.is_plain_text() else [*definitions, output.json_schema()]
