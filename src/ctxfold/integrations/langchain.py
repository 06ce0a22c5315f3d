"""ctxfold for LangChain: `create_agent(model, tools, middleware=[FoldMiddleware(budget=8000)])`."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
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

from ctxfold.conversation import Config
from ctxfold.core import RecallTool
from ctxfold.formats import FORMATS
from ctxfold.history import Json
from ctxfold.integrations._adapter import Adapter, Context
from ctxfold.integrations._conversations import MAX_OPEN, FoldedTools, Request
from ctxfold.integrations._langchain_messages import content_pieces, restore, transcribe, with_calls
from ctxfold.integrations._transcript import as_json
from ctxfold.models.usage import Reply, output_for_notes

__all__ = ["FoldMiddleware"]

# Takes the reply and a way to ask for notes, and gives the reply as the agent is to get it.
Learn = Callable[[ModelResponse[Any], Callable[[str], Any]], ModelResponse[Any]]


class FoldMiddleware(Adapter, AgentMiddleware[Any, Any, Any]):
    """Fits each model call to the budget, keyed by `thread_id`, and leaves the agent's state whole.

    Takes the settings of `Conversation`. Put it after any middleware that adds messages, tools or a prompt.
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
        self.tools = [self._recall_tool()] if recall_tool else []

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        fitted, learn = self._fit(request)
        return learn(handler(fitted), lambda prompt: _notes_in(handler(_asking(fitted, prompt))))

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ModelResponse[Any]:
        fitted, learn = await asyncio.to_thread(self._fit, request, asyncio.get_running_loop())
        response = await handler(fitted)

        async def ask(prompt: str) -> Reply:
            return _notes_in(await handler(_asking(fitted, prompt)))

        return await asyncio.to_thread(learn, response, ask)

    def _fit(
        self, call: ModelRequest[Any], loop: asyncio.AbstractEventLoop | None = None
    ) -> tuple[ModelRequest[Any], Learn]:
        transcript = transcribe(call.messages)
        names = (getattr(call.model, field, None) for field in ("model_name", "model", "model_id"))
        request = Request(
            _conversation_id(call.runtime.execution_info if call.runtime else None, call.state),
            transcript.messages,
            system=[piece.value for piece in content_pieces(call.system_message)] if call.system_message else None,
            tools=_definitions(call),
            model=next((name for name in names if isinstance(name, str)), None),
            loop=loop,
            context=self._context_for(transcript.messages, call, loop),
            automatic_marker=call.model_settings.get("cache_control"),
            tool_choice=as_json(call.tool_choice),
        )
        conversation, fitted, folded = self._conversations.send(request)

        def learn(response: ModelResponse[Any], ask: Callable[[str], Any]) -> ModelResponse[Any]:
            # An inner middleware may call the model in a loop. Only the first reply is to the request that we counted.
            replies = [message for message in response.result if isinstance(message, AIMessage)]
            if replies and (usage := replies[0].usage_metadata) and not _used_server_tools(replies[0]):
                conversation.learn(request, usage["input_tokens"])
            for reply in replies:
                conversation.record_usage(request, reply.usage_metadata, _reported_cost(reply))
            said = [*call.messages, *replies[-1:]]
            conversation.store_reply(request, lambda: transcribe(said).messages[len(request.messages) :])
            conversation.take_notes(request, ask)
            return replace(response, result=with_calls(response.result, folded.unwrap)) if folded else response

        sent = call.override(messages=restore(transcript, fitted))
        return _with_tools_folded(sent, request, folded) if folded else sent, learn

    def _recall_tool(self) -> StructuredTool:
        def recall(runtime: ToolRuntime[Any, Any], **arguments: Any) -> str:
            messages = runtime.state["messages"]
            asking = max((place for place, message in enumerate(messages) if message.type == "ai"), default=None)
            history = transcribe(messages[:asking]).messages
            request = Request(_conversation_id(runtime.execution_info, runtime.state), history)
            return self._conversations.recall(request, arguments, as_sent=False)

        schema = RecallTool.definition("responses")["parameters"]
        return StructuredTool(name=RecallTool.name, description=RecallTool.description, args_schema=schema, func=recall)


def _with_tools_folded(call: ModelRequest[Any], request: Request, folded: FoldedTools) -> ModelRequest[Any]:
    recall = StructuredTool(name=RecallTool.name, description=folded.description, args_schema=folded.parameters)
    names = (FORMATS[request.format].function_in(definition).get("name") for definition in request.tools)
    kept = ((name, tool) for name, tool in zip(names, call.tools, strict=False) if name not in folded.names)
    tools = [recall if name == recall.name else tool for name, tool in kept]
    return call.override(tools=tools, messages=with_calls(call.messages, folded.wrap))


def _asking(call: ModelRequest[Any], prompt: str) -> ModelRequest[Any]:
    """The call with one more message, and free to answer in prose. Its handler runs the model, and never a tool."""
    limit = call.model_settings.get("max_tokens", getattr(call.model, "max_tokens", None))
    raised = {} if output_for_notes(limit) == limit else {"max_tokens": output_for_notes(limit)}
    return call.override(
        messages=[*call.messages, HumanMessage(prompt)],
        tool_choice=call.tool_choice if call.tool_choice in ("auto", "none") else None,
        response_format=None,
        model_settings=call.model_settings | raised,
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
