"""Posting JSON to a model's API. Every failure is a ModelError, whose message holds no key and no password."""

from __future__ import annotations

import asyncio
import os
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import cache, partial
from typing import Any, Literal

import httpx

from ctxfold.errors import ModelError
from ctxfold.history import Json
from ctxfold.text.json_codec import encode_json, load_json

Provider = Literal["OPENAI", "ANTHROPIC"]  # as its environment variables start
Post = Callable[[Json], Awaitable[Any]]

ATTEMPTS = 3
FIRST_WAIT_SECONDS = 0.25
_PASSING_STATUSES = frozenset({408, 409, 429, 500, 502, 503, 504, 529})
_QUOTED_CHARACTERS = 300
_DEFAULT_URLS = {"OPENAI": "https://api.openai.com/v1", "ANTHROPIC": "https://api.anthropic.com"}
_tls = cache(httpx.create_ssl_context)  # loading the certificates takes longer than a call to a local server


class RefusedError(ModelError):
    """The server answered with an error. `retry_after` is how many seconds it asked to be left alone."""

    def __init__(self, message: str, status: int, retry_after: float | None) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after


class Endpoint:
    """One route of a provider's API, or of a server that speaks it. `role` is "summarizer" or "embedder"."""

    def __init__(self, provider: Provider, route: str, role: str, base_url: str | None, key: str | None) -> None:
        own_url = (os.environ.get(f"{provider}_BASE_URL") or _DEFAULT_URLS[provider]).rstrip("/")
        base, mark, query = (base_url or own_url).partition("?")
        base = base.rstrip("/")
        # The key in the environment is for the server in the environment, and is not shown to another.
        is_own = base.removesuffix("/v1") == own_url.removesuffix("/v1")
        self.key = (key or (is_own and os.environ.get(f"{provider}_API_KEY")) or "").strip()
        base, self._headers = base.removesuffix(route), {"content-type": "application/json"}
        if provider == "ANTHROPIC":
            base, self._headers["anthropic-version"] = base.removesuffix("/v1") + "/v1", "2023-06-01"
        if self.key:
            self._headers |= (
                {"x-api-key": self.key} if provider == "ANTHROPIC" else {"authorization": f"Bearer {self.key}"}
            )
        self._url, self._place = base + route + mark + query, (base + route).rpartition("@")[2]
        self._key_names = f"{provider}_API_KEY or {role}_api_key"
        self.is_providers_own = self._url.startswith(f"{_DEFAULT_URLS[provider]}/")

    @asynccontextmanager
    async def call(self, seconds: float) -> AsyncIterator[Post]:
        """Gives a function that posts a body and decodes the reply. All its posts, tries and waits share the time."""
        if self.is_providers_own and not self.key:
            raise ModelError(f"there is no API key: set {self._key_names}")
        try:
            # The timeouts of httpx apply to each read, so a reply that trickles would never meet them.
            async with asyncio.timeout(seconds), httpx.AsyncClient(verify=_tls(), timeout=None) as client:
                yield partial(self._post_with_retries, client, time.monotonic() + seconds)
        except TimeoutError:
            raise ModelError(f"{self._place} did not answer within {seconds:g} s") from None
        except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:  # its text may quote a header
            raise ModelError(f"could not post to {self._place} ({type(error).__name__}): check URL and key") from None

    async def _post_with_retries(self, client: httpx.AsyncClient, deadline: float, body: Json) -> Any:
        for attempt in range(ATTEMPTS):
            pause = FIRST_WAIT_SECONDS * 2**attempt
            try:
                return await self._post(client, body)
            except (httpx.NetworkError, httpx.RemoteProtocolError) as error:
                said = scrubbed(str(error) or type(error).__name__, self.key)
                failure = ModelError(f"{self._place} could not be reached: {said}")
            except RefusedError as error:
                if error.status not in _PASSING_STATUSES:
                    raise
                failure, pause = error, pause if error.retry_after is None else error.retry_after
            if attempt + 1 == ATTEMPTS or time.monotonic() + pause >= deadline:
                break
            await asyncio.sleep(pause)
        raise failure

    async def _post(self, client: httpx.AsyncClient, body: Json) -> Any:
        url = httpx.URL(self._url)
        login = (url.username, url.password) if url.userinfo else httpx.USE_CLIENT_DEFAULT
        logged = url.copy_with(userinfo=b"")  # by httpx
        response = await client.post(logged, content=encode_json(body), headers=self._headers, auth=login)
        if not response.is_success:
            status, said = response.status_code, scrubbed(response.text, self.key)
            raise RefusedError(f"{self._place} answered {status}: {said}", status, _retry_after(response))
        try:
            return load_json(response.content)
        except ValueError:
            raise ModelError(f"{self._place} did not answer with JSON") from None


def _retry_after(response: httpx.Response) -> float | None:
    value = response.headers.get("retry-after", "")
    if value.replace(".", "", 1).isdecimal():
        return float(value)
    try:
        return max((parsedate_to_datetime(value) - datetime.now(UTC)).total_seconds(), 0.0)
    except (ValueError, TypeError):
        return None


def scrubbed(text: str, key: str | None) -> str:
    """The start of the text, without the key: servers quote a key that they reject."""
    return " ".join((text.replace(key, "[key]") if key else text).split())[:_QUOTED_CHARACTERS]
