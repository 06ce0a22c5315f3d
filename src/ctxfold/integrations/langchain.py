"""ctxfold for LangChain: `create_agent(model, tools, middleware=[FoldMiddleware(budget=8000)])`."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

from ctxfold.errors import missing_extra

try:
    from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
    from langchain.agents.structured_output import ToolStrategy
    from langchain.tools import ToolRuntime
    from langchain_core.messages import AIMessage, HumanMessage
    from langchain_core.tools import StructuredTool
    from langchain_core.utils.function_calling import convert_to_openai_tool
    from langgraph.runtime import ExecutionInfo
except ImportError as error:
    raise missing_extra("langchain", "FoldMiddleware") from error

from ctxfold.core import Tool
from ctxfold.formats import FORMATS
from ctxfold.history import Json
from ctxfold.integrations._adapter import Adapter
from ctxfold.integrations._calls import Call, Request
from ctxfold.integrations._langchain_messages import content_pieces, restore, transcribe, with_calls
from ctxfold.integrations._transcript import as_json
from ctxfold.models.usage import Reply, output_for_notes, tool_choice_for_notes
from ctxfold.settings import RECALL_TOOL

__all__ = ["FoldMiddleware"]


class FoldMiddleware(Adapter, AgentMiddleware[Any, Any, Any]):
    """Fits each model call to the budget, keyed by `thread_id`, and leaves the agent's state whole.

    Takes the settings of `Conversation`. Put it after any middleware that adds messages, tools or a prompt.
    """

    @cached_property
    def tools(self) -> list[StructuredTool]:  # type: ignore[override]
        return list(map(self._as_tool, self._own_tools))

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        call, sent = self._fit(request)
        return _taken(call, request, handler(sent), lambda prompt: _notes_in(handler(_asking(sent, prompt))))

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ModelResponse[Any]:
        call, sent = await asyncio.to_thread(self._fit, request, asyncio.get_running_loop())

        async def ask(prompt: str) -> Reply:
            return _notes_in(await handler(_asking(sent, prompt)))

        return await asyncio.to_thread(_taken, call, request, await handler(sent), ask)

    def _fit(
        self, given: ModelRequest[Any], loop: asyncio.AbstractEventLoop | None = None
    ) -> tuple[Call, ModelRequest[Any]]:
        transcript = transcribe(given.messages)
        names = (getattr(given.model, field, None) for field in ("model_name", "model", "model_id"))
        request = Request(
            transcript.messages,
            system=[piece.value for piece in content_pieces(given.system_message)] if given.system_message else None,
            tools=_definitions(given),
            model=next((name for name in names if isinstance(name, str)), None),
            loop=loop,
            tool_choice=as_json(given.tool_choice),
            id=_conversation_id(given.runtime.execution_info if given.runtime else None, given.state),
        )
        call = self._call(request, given)
        sent = given.override(messages=restore(transcript, call.messages(given.model_settings.get("cache_control"))))
        if call.is_changed and getattr(given.model, "use_previous_response_id", False):
            # The model would send only the newest messages, and the provider would put the whole history before them.
            unchained = {"use_previous_response_id": False, "use_responses_api": True}
            sent = sent.override(model=given.model.model_copy(update=unchained))
        return call, _with_tools_folded(sent, call) if call.folded_tools else sent

    def _as_tool(self, tool: type[Tool]) -> StructuredTool:
        def run(runtime: ToolRuntime[Any, Any], **arguments: Any) -> str:
            messages = runtime.state["messages"]
            asking = max((place for place, message in enumerate(messages) if message.type == "ai"), default=None)
            history = transcribe(messages[:asking]).messages
            request = Request(history, id=_conversation_id(runtime.execution_info, runtime.state))
            return self._conversations.answer(request, tool.name, arguments, as_sent=False)

        return StructuredTool(name=tool.name, description=tool.description, args_schema=tool.parameters, func=run)


def _taken(
    call: Call, given: ModelRequest[Any], response: ModelResponse[Any], ask: Callable[[str], Any]
) -> ModelResponse[Any]:
    """Learns from the response, and gives it as the agent is to get it."""
    replies = [message for message in response.result if isinstance(message, AIMessage)]
    for reply in replies:  # an inner middleware may call the model in a loop
        is_of_request = reply is replies[0] and not _used_server_tools(reply)
        call.take_usage(reply.usage_metadata, _reported_cost(reply), is_of_request=is_of_request)
    call.store_reply(lambda: transcribe([*given.messages, *replies[-1:]]).messages[len(given.messages) :])
    call.take_notes(ask)
    return replace(response, result=with_calls(response.result, call.unwrap)) if call.folded_tools else response


def _with_tools_folded(sent: ModelRequest[Any], call: Call) -> ModelRequest[Any]:
    function = call.recall_function
    recall = StructuredTool(name=RECALL_TOOL, description=function["description"], args_schema=function["parameters"])
    names = (FORMATS["openai"].function_in(definition).get("name") for definition in call.request.tools)
    kept = ((name, tool) for name, tool in zip(names, sent.tools, strict=False) if name not in call.folded_tools)
    tools = [recall if name == RECALL_TOOL else tool for name, tool in kept]
    return sent.override(tools=tools, messages=with_calls(sent.messages, call.wrap))


def _asking(call: ModelRequest[Any], prompt: str) -> ModelRequest[Any]:
    """The call with one more message, and free to answer in prose. Its handler runs the model, and never a tool."""
    limit = call.model_settings.get("max_tokens", getattr(call.model, "max_tokens", None))
    needed = output_for_notes(limit, getattr(call.model, "model", None))
    is_remote = any(isinstance(tool, dict) and tool.get("type") in ("mcp", "mcp_toolset") for tool in call.tools)
    is_remote = is_remote or bool(getattr(call.model, "mcp_servers", None))  # which only Claude's class has
    choice = tool_choice_for_notes(call.tool_choice, has_remote_tools=is_remote)
    settings = {name: value for name, value in call.model_settings.items() if name != "stop"}
    return call.override(
        messages=[*call.messages, HumanMessage(prompt)],
        tool_choice={"type": "none"} if choice == "none" and hasattr(call.model, "mcp_servers") else choice,
        response_format=None,
        model_settings=settings | ({} if needed == limit else {"max_tokens": needed}),
    )


def _notes_in(response: ModelResponse[Any]) -> Reply:
    reply = next(message for message in response.result if isinstance(message, AIMessage))
    return Reply(str(reply.text), usage=reply.usage_metadata, calls_a_tool=bool(reply.tool_calls))


def _conversation_id(run: ExecutionInfo | None, state: Mapping[str, Any]) -> str | None:
    """The thread's id, extended for an agent inside a graph or a tool, which has a history of its own."""
    if run is None or run.thread_id in (None, ""):
        return None
    *outer, _ = (step.partition(":")[0] for step in run.checkpoint_ns.split("|"))
    if not outer:
        return str(run.thread_id)
    nodes = (node for node in outer if not node.isdigit())  # numbers count the calls within a node
    return "/".join((str(run.thread_id), *nodes, *(str(first.id) for first in state["messages"][:1])))


def _definitions(call: ModelRequest[Any]) -> list[Json]:
    """The tools, and the schema of a structured reply, which costs as much as a tool."""
    tools = [tool if isinstance(tool, dict) else convert_to_openai_tool(tool) for tool in call.tools]
    if call.response_format is not None:
        tools += (spec.json_schema for spec in ToolStrategy(call.response_format.schema).schema_specs)
    definitions: list[Json] = as_json(tools)
    return definitions


def _reported_cost(reply: AIMessage) -> Any:
    metadata = reply.response_metadata
    return metadata.get("cost", (metadata.get("token_usage") or {}).get("cost"))


def _used_server_tools(reply: AIMessage) -> bool:
    """Whether the provider ran tools for this reply, whose usage then also counts what those read."""
    return any(block["type"] == "server_tool_call" for block in reply.content_blocks)
