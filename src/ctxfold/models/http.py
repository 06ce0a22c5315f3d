"""Posting JSON to a model's endpoint."""

from __future__ import annotations

import json
import time
from collections.abc import Mapping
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


def post_json(url: str, body: Any, *, headers: Mapping[str, str], timeout: float, attempts: int = ATTEMPTS) -> Any:
    """The decoded reply. Passing failures are tried again, as long as the tries and waits fit in `timeout` seconds.

    Every failure is a ModelError, whose message holds no credential from the headers or the URL.
    """
    import httpx

    deadline = time.monotonic() + timeout
    content = json.dumps(body, ensure_ascii=False).encode("utf-8", "replace")
    attempt = 0
    while True:
        attempt += 1
        wait: float | None = FIRST_WAIT_SECONDS * 2 ** (attempt - 1)
        try:
            response, reply = _post(url, content, headers, deadline)
        except httpx.TimeoutException:
            raise ModelError(f"{_place(url)} did not answer within {timeout:g} s") from None
        except (httpx.NetworkError, httpx.RemoteProtocolError) as error:
            failure = ModelError(f"{_place(url)} could not be reached: {_scrubbed(str(error), headers)}")
        except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:  # its text may quote a header
            raise ModelError(f"could not post to {_place(url)} ({type(error).__name__}): check URL and key") from None
        else:
            if response.is_success:
                return _decoded(reply, url)
            status, asked = response.status_code, _retry_after(response)
            said = _scrubbed(reply.decode("utf-8", "replace"), headers)
            failure = RefusedError(f"{_place(url)} answered {status}: {said}", status, asked)
            wait = None if status not in _PASSING_STATUSES else wait if asked is None else asked
        if wait is None or attempt >= attempts or time.monotonic() + wait >= deadline:
            raise failure
        time.sleep(wait)


def _post(url: str, content: bytes, headers: Mapping[str, str], deadline: float) -> tuple[httpx.Response, bytes]:
    """httpx times each read by itself, so a reply that trickles is held to the deadline here."""
    import httpx

    headers = {"content-type": "application/json", **headers}
    timeout = max(deadline - time.monotonic(), 0.001)
    with httpx.stream("POST", url, content=content, headers=headers, timeout=timeout, verify=_tls()) as response:
        chunks = []
        for chunk in response.iter_bytes():
            if time.monotonic() > deadline:
                raise httpx.ReadTimeout("the reply was too slow")
            chunks.append(chunk)
    return response, b"".join(chunks)


@cache
def _tls() -> ssl.SSLContext:
    """Loading the certificates takes longer than a call to a local server."""
    import httpx

    return httpx.create_ssl_context()


def _decoded(reply: bytes, url: str) -> Any:
    try:
        return json.loads(reply)
    except (ValueError, RecursionError):
        raise ModelError(f"{_place(url)} did not answer with JSON") from None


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


def _scrubbed(text: str, headers: Mapping[str, str]) -> str:
    """Servers quote the key that they reject."""
    for name, value in headers.items():
        if any(word in name.lower() for word in ("auth", "key", "token")) and value.strip():
            text = text.replace(value.split()[-1], "[key]")
    return " ".join(text.split())[:_QUOTED_CHARACTERS]
