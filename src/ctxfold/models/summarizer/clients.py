"""The models that can summarize: an OpenAI-compatible endpoint, Anthropic's, or a function."""

from __future__ import annotations

import asyncio
import inspect
import json
import os
import re
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from typing import Any, ClassVar

from ctxfold.errors import ConfigError, ModelError
from ctxfold.history import Json
from ctxfold.models.http import Deadline, RefusedError, post_json, scrubbed
from ctxfold.models.threads import start_call
from ctxfold.models.usage import Reply
from ctxfold.settings import Settings

_KEY = re.compile(r"\b(?:sk-|Bearer )[\w.*-]{6,}|(?:(?<=key=)|(?<=token=))[^\s&'\"]+|(?<=://)[^/\s@]+(?=@)")


class Client(ABC):
    loop: asyncio.AbstractEventLoop | None = None  # of the caller of `afit`

    @abstractmethod
    async def ask(self, prompt: str, most_tokens: int) -> Reply:
        """Every failure is a ModelError, whose message holds no key."""

    def close(self, patience: float) -> None:  # noqa: B027  (only a function leaves anything running)
        pass


class _Endpoint(Client):
    VARIABLES: ClassVar[str]  # what the provider's environment variables start with
    DEFAULT_URL: ClassVar[str]

    def __init__(self, model: str, settings: Settings) -> None:
        own_url = (os.environ.get(f"{self.VARIABLES}_BASE_URL") or self.DEFAULT_URL).rstrip("/")
        base, mark, query = (settings.summarizer_base_url or own_url).partition("?")
        base = base.rstrip("/")
        # The key in the environment is for the server in the environment, and is not shown to another.
        is_own = base.removesuffix("/v1") == own_url.removesuffix("/v1")
        key = settings.summarizer_api_key or (os.environ.get(f"{self.VARIABLES}_API_KEY") if is_own else None)
        self._url = self._address(base) + mark + query
        self._key = (key or "").strip()
        self._model, self._timeout = model, settings.summarizer_timeout
        self._extra = settings.summarizer_extra_body or {}
        self._is_provider = self._url.startswith(f"{self.DEFAULT_URL}/")

    async def _post(self, prompt: str, fields: Json, headers: dict[str, str], deadline: Deadline) -> Reply:
        if self._is_provider and not self._key:
            raise ModelError(f"there is no API key: set {self.VARIABLES}_API_KEY or summarizer_api_key")
        body = {"model": self._model, "messages": [{"role": "user", "content": prompt}], **fields, **self._extra}
        body = {name: value for name, value in body.items() if value is not None}
        answer = await post_json(self._url, body, headers=headers, deadline=deadline)
        try:
            return self._read(answer)
        except (LookupError, TypeError, AttributeError):  # gateways send errors with status 200
            said = scrubbed(json.dumps(answer, ensure_ascii=False), headers)
            raise ModelError(f"the server's answer holds no message: {said}") from None

    @abstractmethod
    def _address(self, base: str) -> str: ...

    @abstractmethod
    def _read(self, answer: Any) -> Reply: ...


class OpenAIChat(_Endpoint):
    VARIABLES, DEFAULT_URL = "OPENAI", "https://api.openai.com/v1"
    _wants_new_limit = False

    async def ask(self, prompt: str, most_tokens: int) -> Reply:
        return await self._ask(prompt, most_tokens, Deadline(self._timeout))

    async def _ask(self, prompt: str, most_tokens: int, deadline: Deadline) -> Reply:
        """OpenAI's newer models refuse `max_tokens`, and many other servers know nothing else."""
        is_new = self._is_provider or self._wants_new_limit or "max_completion_tokens" in self._extra
        limit = {"max_completion_tokens" if is_new else "max_tokens": most_tokens}
        headers = {"authorization": f"Bearer {self._key}"} if self._key else {}
        try:
            return await self._post(prompt, limit, headers, deadline)
        except RefusedError as error:
            if is_new or error.status != 400 or "max_completion_tokens" not in str(error):
                raise
        self._wants_new_limit = True
        return await self._ask(prompt, most_tokens, deadline)

    def _address(self, base: str) -> str:
        return base.removesuffix("/chat/completions") + "/chat/completions"

    def _read(self, answer: Any) -> Reply:
        choice = answer["choices"][0]
        message, reason = choice["message"], choice.get("finish_reason")
        refused = bool(message.get("refusal")) or reason == "content_filter"
        return Reply(_text(message.get("content")), reason == "length", refused, answer.get("usage"))


class AnthropicMessages(_Endpoint):
    VARIABLES, DEFAULT_URL = "ANTHROPIC", "https://api.anthropic.com"

    async def ask(self, prompt: str, most_tokens: int) -> Reply:
        headers = {"anthropic-version": "2023-06-01"} | ({"x-api-key": self._key} if self._key else {})
        return await self._post(prompt, {"max_tokens": most_tokens}, headers, Deadline(self._timeout))

    def _address(self, base: str) -> str:
        return base.removesuffix("/messages").removesuffix("/v1") + "/v1/messages"

    def _read(self, answer: Any) -> Reply:
        text, reason = _text(answer["content"]), answer.get("stop_reason")
        cut_short = reason in ("max_tokens", "model_context_window_exceeded")
        return Reply(text, cut_short, reason == "refusal", answer.get("usage"))


class Function(Client):
    """A function from prompt to reply, plain or async: a user's, or one that asks a conversation's own model."""

    def __init__(self, function: Callable[[str], Any], settings: Settings) -> None:
        self._function, self._timeout = function, settings.summarizer_timeout
        self._secrets = {"key": settings.summarizer_api_key or ""}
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
                raise ModelError(f"the function did not return within {self._timeout:g} s") from None
            said = scrubbed(_KEY.sub("[key]", str(error)), self._secrets)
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

        async def wait() -> Any:
            return await answer

        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(wait(), self.loop))


_ENDPOINTS: dict[str, Callable[[str, Settings], Client]] = {"openai": OpenAIChat, "anthropic": AnthropicMessages}


def client_for(settings: Settings) -> Client:
    given = settings.summarizer
    if callable(given):
        return Function(given, settings)
    kind, _, model = str(given).partition(":")
    if kind not in _ENDPOINTS or not model.strip():
        raise ConfigError(f"summarizer must be 'openai:MODEL', 'anthropic:MODEL' or a function, not {given!r}")
    return _ENDPOINTS[kind](model.strip(), settings)


def _text(content: Any) -> str:
    """The text of a reply, without the blocks that hold thinking."""
    if content is None or isinstance(content, str):
        return content or ""
    return "".join(block["text"] for block in content if block.get("type") == "text")
