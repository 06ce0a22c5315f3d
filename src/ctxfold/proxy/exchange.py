"""Connects one request with its client, the upstream and its conversation."""

from __future__ import annotations

import time
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar
from weakref import WeakValueDictionary

import anyio
import httpx
from anyio.to_thread import run_sync
from starlette.requests import Request
from starlette.types import Send

from ctxfold.core import ConversationCache, OpenConversation, log_once, store_deadline
from ctxfold.proxy import wire
from ctxfold.proxy.apis import Route
from ctxfold.proxy.callers import caller_of
from ctxfold.proxy.guard import decompressed
from ctxfold.proxy.options import Options
from ctxfold.proxy.owners import Namespaces
from ctxfold.proxy.senders import sender_of
from ctxfold.proxy.telemetry import LogLine, describe
from ctxfold.proxy.turn import LatestRequest, Turn
from ctxfold.proxy.unfitted import UNFITTED_HEADER, Unfitted, holds_history, reason_for
from ctxfold.proxy.upstream import RawHeaders, Upstream, end_to_end
from ctxfold.stores.base import Store

# They describe the bytes of a body, and are wrong once it has been decoded or changed.
BODY_HEADERS = (b"content-length", b"content-encoding", b"content-md5", b"content-digest")

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Services:
    options: Options
    store: Store
    namespaces: Namespaces
    conversations: ConversationCache[OpenConversation]
    upstream: Upstream
    latest: LatestRequest = field(default_factory=LatestRequest)
    # A conversation's requests wait here for each other, where waiting takes no thread.
    queues: WeakValueDictionary[tuple[str, str], anyio.Lock] = field(default_factory=WeakValueDictionary)


class ClientResponse:
    """The response to the client."""

    def __init__(self, send: Send, line: LogLine) -> None:
        self._send, self.line = send, line
        self.started = self.finished = False
        self.answered = False  # a stream's last event is out, after which many clients hang up
        self.in_events = False  # the body is a stream that is written one whole event at a time

    async def start(self, status: int, headers: RawHeaders) -> None:
        self.started, self.line.status = True, status
        await self._send({"type": "http.response.start", "status": status, "headers": headers})

    async def write(self, chunk: bytes) -> None:
        if chunk:
            await self._send({"type": "http.response.body", "body": chunk, "more_body": True})

    async def finish(self, chunk: bytes = b"") -> None:
        self.finished = True
        await self._send({"type": "http.response.body", "body": chunk})

    async def whole(self, status: int, headers: RawHeaders, body: bytes) -> None:
        await self.start(status, [*headers, (b"content-length", b"%d" % len(body))])
        await self.finish(body)


class Exchange:
    def __init__(self, services: Services, request: Request, route: Route | None, client: ClientResponse) -> None:
        self._services, self._request, self._route, self.client = services, request, route, client
        self._url = services.upstream.url_for(request, is_api=route is not None)
        self.line = client.line

    async def fitted(self, body: bytes) -> Turn | None:
        """None if the request is to pass through as it came."""
        if self._route is None:
            if self._request.method == "POST" and holds_history(self._request.headers.get("content-type", ""), body):
                self.line.unfitted = Unfitted.UNKNOWN_ROUTE
            return None
        started = time.monotonic()
        turn = await _in_thread(partial(self._read, self._route, body), queued_at=started)
        self.line.fit_seconds = time.monotonic() - started
        return turn if turn and await self.work(turn, turn.prepare) else None

    async def pass_through(self, body: bytes) -> None:
        async with self._call(body, self._services.upstream.headers_for(self._request)) as response:
            reason = self.line.unfitted
            await self.relay(response, [(UNFITTED_HEADER, reason.encode())] if reason else [])

    def send(self, turn: Turn) -> AbstractAsyncContextManager[httpx.Response]:
        """The body goes uncompressed, and so should the reply, to be read as it comes."""
        dropped = (*BODY_HEADERS, b"accept-encoding")
        headers = [*self._services.upstream.headers_for(self._request, dropped), (b"accept-encoding", b"identity")]
        if self.line.retries or turn.rounds:  # a different request must not get the stored reply to the first
            headers = [(name, value) for name, value in headers if name != b"idempotency-key"]
        return self._call(turn.content, headers)

    async def relay(self, response: httpx.Response, added: RawHeaders) -> None:
        await self.client.start(response.status_code, end_to_end(response.headers.raw) + added)
        async for chunk in response.aiter_raw():
            await self.client.write(chunk)
        await self.client.finish()

    def _read(self, route: Route, sent: bytes) -> Turn | None:
        services, options, headers = self._services, self._services.options, self._request.headers
        original = decompressed(sent, headers, options.max_body)
        outer = wire.load_object(original) if options.settings.enabled else None
        if outer is None:
            self.line.unfitted = Unfitted.INVALID_REQUEST if options.settings.enabled else Unfitted.DISABLED
            return None
        key = route.api.envelope_key(outer)
        body = outer[key] if key else outer
        if not route.api.history(body):
            has_messages = body.get(route.api.history_key)
            self.line.unfitted = Unfitted.HISTORY_AT_PROVIDER if has_messages else Unfitted.NO_HISTORY
            return None
        sender = sender_of(headers, route, body)
        self.line.agent, self.line.side = sender.agent, bool(sender.side)
        caller = caller_of(self._request, options, sender, has_tools=bool(body.get("tools")))
        turn = Turn(route, original, body, caller, sender, options, lambda new: {**outer, key: new} if key else new)
        try:
            turn.locate(services.store, services.namespaces, services.upstream.name, headers.get("anthropic-beta", ""))
            turn.find_conversation(services.latest if options.is_personal else LatestRequest())
        except Exception as error:
            self._failed(turn, error)
            return None
        self.line.namespace, self.line.conversation = turn.settings.namespace, turn.conversation
        return turn

    async def work(self, turn: Turn, step: Callable[[OpenConversation], None]) -> bool:
        """Runs a step on the turn's conversation. A failure is noted, and never fails the request."""
        services, key, started = self._services, (turn.settings.namespace, turn.conversation), time.monotonic()

        def open() -> OpenConversation:
            return OpenConversation(services.store, turn.conversation, turn.settings, warn=log_once("ctxfold.proxy"))

        def run() -> None:
            if turn.scratch:
                return step(turn.scratch)
            with services.conversations.use(key, open, size=len(turn.original)) as chat:
                return step(chat)

        try:
            async with anyio.Lock() if turn.scratch else services.queues.setdefault(key, anyio.Lock()):
                await _in_thread(run, queued_at=started)
        except Exception as error:
            self._failed(turn, error)
            return False
        finally:
            self.line.fit_seconds += time.monotonic() - started
        self.line.unfitted = None if turn.has_budget else Unfitted.NO_BUDGET
        if turn.fitted and not turn.counts:
            report, line = turn.fitted.result.report, self.line
            line.tokens_before, line.tokens_after = report.tokens_before, report.tokens_after
            line.action = "failed" if line.error else "folded" if turn.folded else "kept"
        return True

    def _failed(self, turn: Turn, error: Exception) -> None:
        if turn.fitted is None:  # after a later failure, the request that was fitted before is sent
            self.line.unfitted = reason_for(error)
        self.line.action, self.line.error = "failed", describe(error)

    @asynccontextmanager
    async def _call(self, body: bytes, headers: RawHeaders) -> AsyncIterator[httpx.Response]:
        response = await self._services.upstream.send(self._request.method, self._url, headers, body)
        try:
            yield response
        finally:
            with anyio.CancelScope(shield=True):  # closing is what tells the upstream that the client has hung up
                await response.aclose()


async def _in_thread(work: Callable[[], T], *, queued_at: float) -> T:
    """Runs work that uses the store. Its wait for a thread counts against the deadline if the store caused it."""

    def run() -> T:
        with store_deadline(queued_at):
            return work()

    return await run_sync(run)
