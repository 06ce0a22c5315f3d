"""Posting JSON to a model's endpoint."""

from __future__ import annotations

import asyncio
import json
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import cache
from typing import TYPE_CHECKING, Any

from ctxfold.errors import ModelError

if TYPE_CHECKING:
    import ssl

    import httpx

ATTEMPTS = 3
FIRST_WAIT_SECONDS = 0.25
_PASSING_STATUSES = frozenset({408, 409, 429, 500, 502, 503, 504, 529})
_QUOTED_CHARACTERS = 300


class RefusedError(ModelError):
    """The server answered with an error. `retry_after` is how many seconds it asked to be left alone."""

    def __init__(self, message: str, status: int, retry_after: float | None) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after


class Deadline:
    """The end of one call to a model, however many requests that takes."""

    def __init__(self, seconds: float) -> None:
        self.seconds, self._end = seconds, time.monotonic() + seconds

    @property
    def seconds_left(self) -> float:
        return self._end - time.monotonic()


async def post_json(url: str, body: Any, *, headers: Mapping[str, str], deadline: Deadline) -> Any:
    """The decoded reply. Passing failures are tried again, as long as the tries and waits end before the deadline.

    Every failure is a ModelError, whose message holds no credential from the headers or the URL.
    """
    import httpx

    post = _Post(url, body, headers, deadline)
    while True:
        with post.failures():
            # The timeouts of httpx apply to each read, so a reply that trickles would never meet them.
            async with asyncio.timeout(deadline.seconds_left), httpx.AsyncClient(verify=_tls(), timeout=None) as client:
                response = await client.request(**post.request())
            return post.decoded(response)
        await asyncio.sleep(post.pause)


class _Post:
    """One request through its tries, without the I/O."""

    def __init__(self, url: str, body: Any, headers: Mapping[str, str], deadline: Deadline) -> None:
        self._url, self._headers = url, {"content-type": "application/json", **headers}
        self._content = json.dumps(body, ensure_ascii=False).encode("utf-8", "replace")
        self._deadline, self._failed = deadline, 0
        self.pause = 0.0  # before the next try

    def request(self) -> dict[str, Any]:
        import httpx

        url = httpx.URL(self._url)
        return {
            "method": "POST",
            "url": url.copy_with(userinfo=b""),  # httpx logs it
            "auth": (url.username, url.password) if url.userinfo else None,
            "content": self._content,
            "headers": self._headers,
        }

    def decoded(self, response: httpx.Response) -> Any:
        reply = response.content
        if not response.is_success:
            status, said = response.status_code, scrubbed(reply.decode("utf-8", "replace"), self._headers)
            raise RefusedError(f"{_place(self._url)} answered {status}: {said}", status, _retry_after(response))
        try:
            return json.loads(reply)
        except (ValueError, RecursionError):
            raise ModelError(f"{_place(self._url)} did not answer with JSON") from None

    @contextmanager
    def failures(self) -> Iterator[None]:
        """Swallows a failure that is worth another try, and raises any other as a ModelError."""
        import httpx

        place = _place(self._url)
        try:
            yield
        except (httpx.TimeoutException, TimeoutError):
            raise ModelError(f"{place} did not answer within {self._deadline.seconds:g} s") from None
        except (httpx.NetworkError, httpx.RemoteProtocolError) as error:
            if not self._may_try_again(None):
                said = scrubbed(str(error) or type(error).__name__, self._headers)
                raise ModelError(f"{place} could not be reached: {said}") from None
        except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:  # its text may quote a header
            raise ModelError(f"could not post to {place} ({type(error).__name__}): check URL and key") from None
        except RefusedError as error:
            if error.status not in _PASSING_STATUSES or not self._may_try_again(error.retry_after):
                raise

    def _may_try_again(self, asked: float | None) -> bool:
        self.pause = FIRST_WAIT_SECONDS * 2**self._failed if asked is None else asked
        self._failed += 1
        return self._failed < ATTEMPTS and self.pause < self._deadline.seconds_left


@cache
def _tls() -> ssl.SSLContext:
    """Cached, because loading the certificates takes longer than a call to a local server."""
    import httpx

    return httpx.create_ssl_context()


def _retry_after(response: httpx.Response) -> float | None:
    value = response.headers.get("retry-after", "")
    if value.replace(".", "", 1).isdecimal():
        return float(value)
    try:
        return max((parsedate_to_datetime(value) - datetime.now(UTC)).total_seconds(), 0.0)
    except (ValueError, TypeError):
        return None


def _place(url: str) -> str:
    """The URL without its user, password and query."""
    return url.partition("?")[0].rpartition("@")[2]


def scrubbed(text: str, headers: Mapping[str, str]) -> str:
    """The start of the text, without the keys in the headers: servers quote a key that they reject."""
    for name, value in headers.items():
        if any(word in name.lower() for word in ("auth", "key", "token")) and value.strip():
            text = text.replace(value.split()[-1], "[key]")
    return " ".join(text.split())[:_QUOTED_CHARACTERS]
