"""The models that can summarize: an OpenAI-compatible endpoint, Anthropic's, or a function."""

from __future__ import annotations

import asyncio
import inspect
import re
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from typing import Any

from ctxfold.errors import ModelError
from ctxfold.formats import APIS
from ctxfold.formats.streams import as_object
from ctxfold.models.http import Endpoint, Post, Provider, RefusedError, scrubbed
from ctxfold.models.threads import start_call
from ctxfold.models.usage import Reply
from ctxfold.settings import Settings
from ctxfold.text.json_codec import dump_json

_NEW_LIMIT, _OLD_LIMIT = APIS["openai"].output_paths
_KEY = re.compile(r"\b(?:sk-|Bearer )[\w.*-]{6,}|(?:(?<=key=)|(?<=token=))[^\s&'\"]+|(?<=://)[^/\s@]+(?=@)")


class Client(ABC):
    loop: asyncio.AbstractEventLoop | None = None  # of the caller of `afit`

    @abstractmethod
    async def ask(self, prompt: str, most_tokens: int) -> Reply:
        """Every failure is a ModelError, whose message holds no key."""

    def close(self, patience: float) -> None:  # noqa: B027  (only a function leaves anything running)
        pass


class Remote(Client):
    """A model behind Anthropic's API, OpenAI's Chat Completions, or a server that speaks one of them."""

    def __init__(self, provider: Provider, model: str, settings: Settings) -> None:
        route, self._api = "/chat/completions" if provider == "OPENAI" else "/messages", APIS[provider.lower()]
        url, key = settings.summarizer_base_url, settings.summarizer_api_key
        self._endpoint = Endpoint(provider, route, "summarizer", url, key)
        self._model, self._timeout = model, settings.summarizer_timeout
        self._extra = settings.summarizer_extra_body or {}
        # OpenAI's newer models refuse `max_tokens`, and many other servers know nothing else.
        is_new = (provider == "OPENAI" and self._endpoint.is_providers_own) or _NEW_LIMIT in self._extra
        self._limit = _NEW_LIMIT if is_new else _OLD_LIMIT

    async def ask(self, prompt: str, most_tokens: int) -> Reply:
        async with self._endpoint.call(self._timeout) as post:
            try:
                return await self._ask(post, prompt, most_tokens)
            except RefusedError as error:
                if error.status != 400 or _NEW_LIMIT not in str(error):
                    raise
            self._limit = _NEW_LIMIT
            return await self._ask(post, prompt, most_tokens)

    async def _ask(self, post: Post, prompt: str, most_tokens: int) -> Reply:
        body = {"model": self._model, self._api.history_key: [self._api.wire.user(prompt)], self._limit: most_tokens}
        answer = await post({name: value for name, value in (body | self._extra).items() if value is not None})
        api, reply = self._api, as_object(answer)
        said = Reply(api.text(reply), api.is_cut_short(reply), api.is_refusal(reply), api.usage(reply))
        if said == Reply(""):  # gateways send errors with status 200
            raise ModelError(f"the server's answer holds no message: {scrubbed(dump_json(answer), self._endpoint.key)}")
        return said


class Function(Client):
    """A function from prompt to reply, plain or async: a user's, or one that asks a conversation's own model."""

    def __init__(self, function: Callable[[str], Any], settings: Settings) -> None:
        self._function, self._timeout, self._key = function, settings.summarizer_timeout, settings.summarizer_api_key
        self._threads: list[threading.Thread] = []

    async def ask(self, prompt: str, most_tokens: int) -> Reply:
        try:
            async with asyncio.timeout(self._timeout) as limit:
                is_async = inspect.iscoroutinefunction(self._function)
                answer = self._function(prompt) if is_async else await self._in_a_thread(prompt)
                if inspect.isawaitable(answer):
                    answer = await self._on_the_callers_loop(answer)
        except (Exception, asyncio.CancelledError, SystemExit) as error:  # it may raise anything
            if (task := asyncio.current_task()) and task.cancelling():  # the job was stopped: no fault of the function
                raise
            if limit.expired():
                raise ModelError(f"the function did not return within {self._timeout:g} s") from error
            said = scrubbed(_KEY.sub("[key]", str(error)), self._key)
            raise ModelError(f"{type(error).__name__}: {said}") from None
        if isinstance(answer, Reply):
            return answer
        if answer is not None and not isinstance(answer, str):
            raise ModelError(f"the function must return text, not {type(answer).__name__}")
        return Reply(answer or "")

    def close(self, patience: float) -> None:
        """A plain function cannot be interrupted. If it outlasts the patience, its thread ends when it returns."""
        deadline = time.monotonic() + patience
        for thread in self._threads:
            thread.join(max(deadline - time.monotonic(), 0.05))

    async def _in_a_thread(self, prompt: str) -> Any:
        thread, answer = start_call(lambda: self._function(prompt))
        self._threads = [*filter(threading.Thread.is_alive, self._threads), thread]
        return await asyncio.wrap_future(answer)

    async def _on_the_callers_loop(self, answer: Awaitable[Any]) -> Any:
        if self.loop is None or not self.loop.is_running():
            return await answer
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(asyncio.wait_for(answer, None), self.loop))


def client_for(settings: Settings) -> Client:
    given = settings.summarizer
    if callable(given):
        return Function(given, settings)
    kind, _, model = str(given).partition(":")
    return Remote("OPENAI" if kind == "openai" else "ANTHROPIC", model.strip(), settings)
