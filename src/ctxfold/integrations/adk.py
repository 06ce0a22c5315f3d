"""ctxfold for Google's Agent Development Kit: `App(name=..., root_agent=agent, plugins=[FoldPlugin(budget=8000)])`."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from urllib.parse import quote

from ctxfold.errors import missing_extra

try:
    from google.adk.agents.callback_context import CallbackContext
    from google.adk.models import BaseLlm, LlmRequest, LlmResponse
    from google.adk.plugins import BasePlugin
    from google.adk.tools import BaseTool
    from google.genai import types
except ImportError as error:
    raise missing_extra("adk", "FoldPlugin") from error

from ctxfold.core import Tool
from ctxfold.formats import APIS, plain, plain_value
from ctxfold.formats.catalog import model_facts
from ctxfold.formats.gemini.parts import CONFIG, PARTS
from ctxfold.formats.tools import unwrap_calls
from ctxfold.history import Json
from ctxfold.integrations._adapter import Adapter
from ctxfold.integrations._calls import Call, Request
from ctxfold.models.usage import Reply, output_for_notes

__all__ = ["FoldPlugin"]

_API = APIS["gemini"]  # ADK's contents are Gemini's, whatever the model
_current: ContextVar[tuple[Call, LlmRequest]] = ContextVar("ctxfold_call")  # parallel agents have a task each


class FoldPlugin(Adapter, BasePlugin):
    """Fits each model request to the budget, and leaves the session whole. Takes the settings of `Conversation`.

    Each agent of a session sees a history of its own, so a conversation's id is APP/USER/SESSION/AGENT.
    """

    name = "ctxfold"

    async def before_model_callback(self, *, callback_context: CallbackContext, llm_request: LlmRequest) -> None:
        call = await asyncio.to_thread(self._fit, callback_context, llm_request, asyncio.get_running_loop())
        _current.set((call, llm_request))

    async def after_model_callback(self, *, callback_context: CallbackContext, llm_response: LlmResponse) -> None:
        if not (llm_response.content and llm_response.content.parts):
            return
        (call, sent), reply = _current.get(), plain(llm_response.content)
        if unwrap_calls(_API.wire, [reply], call.callable_tools):
            llm_response.content = types.Content.model_validate(reply)
        if not llm_response.partial:
            model = callback_context.get_invocation_context().agent.canonical_model
            await asyncio.to_thread(call.take_usage, llm_response.usage_metadata)
            await asyncio.to_thread(call.store_reply, lambda: [reply])
            await asyncio.to_thread(call.take_notes, partial(_ask, model, sent))

    async def close(self) -> None:  # type: ignore[override]
        """Does nothing, since each runner that shares the plugin calls it. Use `with` to close the store."""

    def _fit(self, context: CallbackContext, sent: LlmRequest, loop: asyncio.AbstractEventLoop) -> Call:
        """Changes the request in place, as ADK asks."""
        config = sent.config
        takes_tools = _API.takes_recall_tool({"tools": plain_value(config.tools), CONFIG: _reply_form(sent)})
        own_tools = [_OwnTool(tool) for tool in self._own_tools if takes_tools]
        sent.append_tools(own_tools)
        # Among the contents ADK puts instructions: fixed ones first, and those for this request alone near the end.
        fixed, passing = sent.contents[: sent._static_instruction_prefix_end_index or 0], sent._transient_user_contents
        history = [content for content in sent.contents[len(fixed) :] if all(content is not it for it in passing)]
        instructions = [part for content in (*fixed, *passing) for part in content.parts or ()]
        names = (context.session.app_name, context.user_id, context.session.id, context.agent_name)
        request = Request(
            list(map(plain, history)),
            {PARTS: plain_value([{"text": str(config.system_instruction or "")}, *instructions])},
            plain_value(config.tools) or (),
            model=sent.model,
            format="gemini",
            loop=loop,
            tool_choice=plain_value(config.tool_config),
            id="/".join(quote(name, safe="@") for name in names),
        )
        call = self._call(request, context)
        for tool in own_tools:
            tool.answer = partial(self._conversations.answer, call.request, tool.name)
        if call.is_changed:
            sent.contents, sent._transient_user_contents = [*fixed, *_contents(call)], []
            sent._insert_transient_user_content(passing)
            sent.previous_interaction_id = None  # or the provider would put the whole history before the newest part
        if call.folded_tools:
            config.tools = list(map(types.Tool.model_validate, call.result.tools or ()))
        return call


class _OwnTool(BaseTool):
    answer: Callable[[Json], str]

    def __init__(self, tool: type[Tool]) -> None:
        super().__init__(name=tool.name, description=tool.description)
        self._definition = types.Tool.model_validate(tool.definition("gemini"))

    def _get_declaration(self) -> types.FunctionDeclaration:
        return (self._definition.function_declarations or [])[0]

    async def run_async(self, *, args: Json, tool_context: object) -> Json:
        return {"output": await asyncio.to_thread(self.answer, args)}


def _reply_form(sent: LlmRequest) -> Json:
    return dict(sent.config.model_dump(include={"response_mime_type", "response_modalities", "candidate_count"}))


def _contents(call: Call) -> list[types.Content]:
    """Claude would refuse thinking from before a fold, and Gemini's form does not tell which that is."""
    contents = list(map(types.Content.model_validate, call.messages()))
    if model_facts(call.settings.model, None).bound_thinking:
        for content in contents:
            content.parts = [part for part in content.parts or () if not part.thought]
    return [content for content in contents if content.parts]


async def _ask(model: BaseLlm, sent: LlmRequest, prompt: str) -> Reply:
    """Sends the request again with one more message, and free to answer in prose. No tool is run."""
    freed = dict.fromkeys(("tool_config", "response_schema", "response_json_schema", "response_mime_type"))
    limit = output_for_notes(sent.config.max_output_tokens, model.model)
    config = sent.config.model_copy(update=freed | {"max_output_tokens": limit, "stop_sequences": None})
    contents = [*sent.contents, types.UserContent(prompt)]
    asking = sent.model_copy(update={"contents": contents, "config": config, "previous_interaction_id": None})
    *_, reply = [response async for response in model.generate_content_async(asking)]
    text = "".join(part.text or "" for part in (reply.content and reply.content.parts) or () if not part.thought)
    is_cut = reply.finish_reason == types.FinishReason.MAX_TOKENS
    return Reply(text, is_cut, usage=reply.usage_metadata, calls_a_tool=bool(reply.get_function_calls()))
