"""ctxfold for LiteLLM: `litellm.callbacks = [FoldHook(budget=8000)]`.

In its proxy, put `callbacks: ctxfold.integrations.litellm.hook` under `litellm_settings`. That hook takes its settings
from the environment.
"""

from __future__ import annotations

import asyncio
import hashlib
import weakref
from collections.abc import Callable
from contextvars import ContextVar
from functools import cache, partial
from typing import Any

from ctxfold.errors import ConfigError, CtxfoldError, InputError, missing_extra

try:
    import litellm
    from litellm.integrations.custom_logger import CustomLogger
except ImportError as error:
    raise missing_extra("litellm", "FoldHook") from error

from ctxfold.core import stated_budget
from ctxfold.formats import APIS, Api, plain, plain_value
from ctxfold.formats.blocks import without
from ctxfold.formats.catalog import model_facts
from ctxfold.history import Json
from ctxfold.integrations._adapter import HELD_BY_PROVIDER, Adapter
from ctxfold.integrations._calls import Call, Request
from ctxfold.models.usage import Reply, least_output
from ctxfold.settings import FormatName

__all__ = ["FoldHook"]

# By LiteLLM's type of call: its format, and the function that makes it without a stream.
_CALLS: dict[str, tuple[FormatName, str]] = {
    "acompletion": ("openai", "acompletion"),
    "anthropic_messages": ("anthropic", "anthropic_messages"),
    "aresponses": ("responses", "aresponses"),
    "agenerate_content": ("gemini", "agenerate_content"),
    "agenerate_content_stream": ("gemini", "agenerate_content"),
}
_OF_ONE_CALL = ("stream", "stream_options", "litellm_logging_obj", "litellm_call_id")
# A call's details, which all loggers get, hold a `Take` under this key. A closure shows them nothing of the request.
_TAKE = "ctxfold"
_asks_for_notes = ContextVar("ctxfold_asks_for_notes", default=False)

Take = Callable[[Any], None]  # is given the reply


class FoldHook(Adapter, CustomLogger):
    """Fits each request once its deployment is chosen. Takes the settings of `Conversation`.

    A conversation's id is `litellm_session_id`, in the proxy after a hash of the caller's key and a slash.
    """

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        CustomLogger.__init__(self)
        self._types: weakref.WeakKeyDictionary[object, str] = weakref.WeakKeyDictionary()  # by each call's logger

    def fit(self, **arguments: Any) -> Json:
        """For `litellm.completion(**hook.fit(model=..., messages=...))`: LiteLLM runs no hook before a sync call."""
        sent, take = self._fit(arguments, "acompletion", None)

        def on_details(details: Json) -> None:
            details.setdefault(_TAKE, take)
            if callers := arguments.get("logger_fn"):
                callers(details)

        return sent | {"logger_fn": on_details}

    async def async_pre_call_deployment_hook(self, kwargs: Json, call_type: Any) -> Json | None:
        kind, logger = str(getattr(call_type, "value", "")), kwargs.get("litellm_logging_obj")
        # LiteLLM translates between APIs by calling itself, with what has been fitted already.
        if kind not in _CALLS or _asks_for_notes.get() or not logger or self._types.setdefault(logger, kind) != kind:
            return None
        sent, logger.model_call_details[_TAKE] = await asyncio.to_thread(
            self._fit, kwargs, kind, asyncio.get_running_loop()
        )
        return sent

    def log_pre_api_call(self, model: str, messages: Any, kwargs: Json) -> None:
        if kwargs.get("call_type") == "completion" and _TAKE not in kwargs:
            self._conversations.warn("A sync call was not fitted: write litellm.completion(**hook.fit(...)).")

    def log_success_event(self, kwargs: Json, response_obj: Any, start_time: Any, end_time: Any) -> None:
        if take := kwargs.pop(_TAKE, None):
            take(response_obj)

    async def async_log_success_event(self, kwargs: Json, response_obj: Any, start_time: Any, end_time: Any) -> None:
        await asyncio.to_thread(self.log_success_event, kwargs, response_obj, start_time, end_time)

    def _fit(self, body: Json, kind: str, loop: asyncio.AbstractEventLoop | None) -> tuple[Json, Take | None]:
        """A gateway serves all sorts of requests, so one that cannot be fitted goes on as it came."""
        api = APIS[_CALLS[kind][0]]
        try:
            call = self._call(self._request(api, body, loop), body)
        except CtxfoldError as error:
            self._conversations.warn(f"A request was not fitted: {error}")
            return body, None
        sent = api.with_history(body, call.messages()) if call.is_changed else body
        sent = api.with_tools(sent, call.result.tools) if call.folded_tools else sent
        return sent, lambda response: _take_reply(call, _CALLS[kind][1], sent, response)

    def _request(self, api: Api, body: Json, loop: asyncio.AbstractEventLoop | None) -> Request:
        settings, model = self._conversations.settings, str(body.get("model"))
        owner, session = _owner(body), _session(body)
        if owner and settings.user:
            raise ConfigError(
                "one user is set, who would share a memory with every key: make user a function of the id"
            )
        if not isinstance(history := api.history(body), list):
            raise InputError(HELD_BY_PROVIDER if api.is_continued(body) else f"no list is given as {api.history_key}=")
        if not stated_budget(settings, model_facts(settings.model or model, api.format)):
            raise ConfigError(f"no budget is set, and the window of {model} is not known")
        return Request(
            list(map(plain, history)),
            api.system(body),
            api.tools(body) or (),
            model=model,
            format=api.format,
            loop=loop,
            tool_choice=api.tool_choice(body),
            may_fold_tools=not owner,  # a caller of the proxy cannot reach our recall tool
            owner=owner,
            id=f"{owner}/{session}" if owner and session else session,
        )


def _metadata(body: Json) -> list[Json]:
    return [found for key in ("litellm_metadata", "metadata") if isinstance(found := body.get(key), dict)]


def _owner(body: Json) -> str:
    """From the object that the proxy's authentication made. No field of a request's JSON can pass for that."""
    for caller in (metadata.get("user_api_key_auth") for metadata in _metadata(body)):
        if hasattr(caller, "api_key"):
            who = [getattr(caller, name) for name in ("api_key", "user_id", "team_id")]
            return hashlib.sha256(repr(who).encode()).hexdigest()[:16]
    return ""


def _session(body: Json) -> str | None:
    """None also for an id that the proxy made up for this one request."""
    is_made_up = any(metadata.get("litellm_session_id_generated") for metadata in _metadata(body))
    return None if is_made_up else str(body.get("litellm_session_id") or "") or None


def _take_reply(call: Call, function: str, sent: Json, response: Any) -> None:
    """LiteLLM logs the reply of most APIs as a chat completion."""
    reply = plain_value(response)
    api = APIS["openai" if "choices" in reply else call.request.format]
    call.take_usage(api.usage(reply), is_of_request=bool(api.usage_of_request(reply)))
    if api.format == call.request.format:
        call.store_reply(lambda: api.messages(reply))
    call.take_notes(partial(_ask, call.request.format, function, sent))


async def _ask(format: FormatName, function: str, sent: Json, prompt: str) -> Reply:
    _asks_for_notes.set(True)
    api = APIS[format]
    asking = api.followed_by(without(sent, *_OF_ONE_CALL), prompt, least_output(sent.get("model")))
    reply = plain_value(await getattr(litellm, function)(**asking))
    return Reply(api.text(reply), api.is_cut_short(reply), usage=api.usage(reply), calls_a_tool=bool(api.calls(reply)))


@cache
def __getattr__(name: str) -> FoldHook:
    """Makes `hook` when the proxy asks for it, so that importing this module opens no store."""
    if name != "hook":
        raise AttributeError(name)
    return FoldHook()
