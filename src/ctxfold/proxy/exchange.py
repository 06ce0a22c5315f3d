"""Connects one request with its client, the upstream and its conversation."""

from __future__ import annotations

import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeVar
from weakref import WeakValueDictionary

import anyio
import httpx
from anyio.to_thread import run_sync
from starlette.requests import Request
from starlette.types import Send

from ctxfold.core import ConversationCache, OpenConversation, log_once, store_deadline
from ctxfold.formats import Route
from ctxfold.formats.streams import load_object
from ctxfold.formats.usage import reported
from ctxfold.proxy.callers import short_hash
from ctxfold.proxy.client_request import read_request
from ctxfold.proxy.guard import RefusalError, decompressed
from ctxfold.proxy.kept_replies import from_its_ending
from ctxfold.proxy.options import NAMESPACE, Options
from ctxfold.proxy.placing import LONGEST_MODEL_NAME, LatestRequest, place_of, settings_for
from ctxfold.proxy.senders import Side
from ctxfold.proxy.telemetry import LogLine, describe
from ctxfold.proxy.turn import Attempt, Turn
from ctxfold.proxy.unfitted import UNFITTED_HEADER, Unfitted, holds_history, reason_for
from ctxfold.proxy.upstream import RawHeaders, Upstream, end_to_end
from ctxfold.proxy.usage import reply_in, store_apart
from ctxfold.stores.base import Store

# They describe the bytes of a body, and are wrong once it has been decoded or changed.
BODY_HEADERS = (b"content-length", b"content-encoding", b"content-md5", b"content-digest")
# These are known to load deferred tools. Another server may offer the same models and refuse or ignore the fields.
MAKERS_HOSTS = ("api.anthropic.com", "api.openai.com")

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Services:
    options: Options
    store: Store
    conversations: ConversationCache[OpenConversation]
    upstreams: Mapping[int, Upstream]  # by the port that leads to each; under 0, for any other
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
        port = (request.scope.get("server") or ("", 0))[1]
        self._upstream = services.upstreams.get(port, services.upstreams[0])
        self._url = self._upstream.url_for(request, is_api=route is not None)
        self.line = client.line
        self.turn: Turn | None = None  # once the request has been placed

    async def begin(self, body: bytes) -> Attempt | None:
        """None if the request is to pass through as it came."""
        if self._route is None:
            if self._request.method == "POST" and holds_history(self._request.headers.get("content-type", ""), body):
                self.line.unfitted = Unfitted.UNKNOWN_ROUTE
            return None
        turn = self.turn = await self._in_thread(partial(self._turn_for, self._route, body), time.monotonic())
        if turn is None:
            return None
        if turn.request.sender.side is Side.COMPACTION and not turn.request.route.counts and turn.place.is_stored:
            await self.work(turn, turn.store_compacted, on_stored=True)
        return await self.attempt(turn, turn.first)

    async def pass_through(self, body: bytes, unsent: Attempt | None) -> None:
        """Sends the request as it came, but for what was forgotten. In shadow mode, `unsent` is its fitted form."""
        route, turn, received = self._route, self.turn, list[bytes]()
        if unsent:
            self.line.unfitted = self.line.unfitted or Unfitted.SHADOW
        reason = self.line.unfitted
        if not route or route.counts or reason in (Unfitted.DISABLED, Unfitted.STORE_FAILED):
            route = None  # its usage is not read
        headers = self._readable_headers() if route else self._upstream.headers_for(self._request)
        if route and reason is Unfitted.HISTORY_AT_PROVIDER and route.api.previous_key:
            plain = decompressed(body, self._request.headers, self._services.options.max_body)
            if mended := await self.with_store(partial(from_its_ending, api=route.api, content=plain)):
                body, headers = mended, self._readable_headers(*BODY_HEADERS)
        if turn and (sifted := await self.work(turn, partial(_without_forgotten, turn))):
            body, headers = sifted, self._readable_headers(*BODY_HEADERS)
        async with self._call(body, headers) as response:
            try:
                await self.relay(response, [(UNFITTED_HEADER, reason.encode())] if reason else [], route and received)
            finally:
                if route:
                    usage = route.api.usage(reply_in(route.api, content_type_of(response), b"".join(received))[0])
                    model = turn.place.settings.model if turn else route.model or (load_object(body) or {}).get("model")
                    await self.record_usage([(usage, unsent)], str(model or "")[:LONGEST_MODEL_NAME])

    async def record_usage(self, usages: Sequence[tuple[object, Attempt | None]], model: str) -> None:
        """Each comes with the request that it answers. A stream that the client has left is billed too."""
        services, line, turn = self._services, self.line, self.turn
        records = [record for usage, _ in usages if (record := reported(usage, "", ""))]
        line.input_tokens = sum(record.input for record in records)
        reads = [record.cache_read for record in records if record.cache_read is not None]
        line.cache_reads = sum(reads) if reads else None

        with anyio.CancelScope(shield=True):
            if records and turn and not turn.place.scratch and (fitted := [(u, sent) for u, sent in usages if sent]):
                await self.work(turn, partial(turn.record_usage, usages=fitted))
            elif records:
                namespace = line.namespace or services.options.settings.namespace
                apart = [usage for usage, _ in usages]
                line.usage_stored_at = await self.with_store(lambda store: store_apart(store, namespace, apart, model))

    def send(self, content: bytes, *, is_further: bool) -> AbstractAsyncContextManager[httpx.Response]:
        """The body goes uncompressed. A further request must not get the stored reply to the client's."""
        return self._call(content, self._readable_headers(*BODY_HEADERS, b"idempotency-key" if is_further else b""))

    async def relay(self, response: httpx.Response, added: RawHeaders, copy: list[bytes] | None = None) -> None:
        await self.client.start(response.status_code, end_to_end(response.headers.raw) + added)
        async for chunk in response.aiter_raw():
            if copy is not None:
                copy.append(chunk)
            await self.client.write(chunk)
        await self.client.finish()

    def _readable_headers(self, *dropped: bytes) -> RawHeaders:
        """They ask for a reply that is not compressed, so that it can be read as it comes."""
        headers = self._upstream.headers_for(self._request, (*dropped, b"accept-encoding"))
        return [*headers, (b"accept-encoding", b"identity")]

    async def attempt(self, turn: Turn, step: Callable[[OpenConversation], Attempt]) -> Attempt | None:
        """`work` for a step that gives the next attempt, which the log's line then describes."""
        attempt, line = await self.work(turn, step), self.line
        if attempt:
            report = attempt.fitted.result.report
            line.unfitted = None if turn.budget(attempt.draft) else Unfitted.NO_BUDGET
            if not turn.request.route.counts:
                line.tokens_before, line.tokens_after = report.tokens_before, report.tokens_after
                has_folded = report.folded or line.action == "folded"
                line.action = "failed" if line.error else "folded" if has_folded else "kept"
        return attempt

    async def work(self, turn: Turn, step: Callable[[OpenConversation], T], *, on_stored: bool = False) -> T | None:
        """Runs a step on the turn's conversation. A failure is noted, gives None, and never fails the request."""
        services, place, queued_at = self._services, turn.place, time.monotonic()
        key = (place.settings.namespace, place.conversation)

        def open() -> OpenConversation:
            return OpenConversation(services.store, place.conversation, place.settings, warn=log_once("ctxfold.proxy"))

        def run() -> T:
            with services.conversations.use(key, open, size=len(turn.request.content)) as chat:
                return step(chat)

        if place.scratch and not on_stored:
            return await self._in_thread(partial(step, place.scratch), queued_at)
        async with services.queues.setdefault(key, anyio.Lock()):
            return await self._in_thread(run, queued_at)

    async def with_store(self, step: Callable[[Store], T]) -> T | None:
        """The same for a step that needs no conversation."""
        return await self._in_thread(partial(step, self._services.store), time.monotonic())

    def _turn_for(self, route: Route, sent: bytes) -> Turn | None:
        services, options = self._services, self._services.options
        request = read_request(self._request, route, sent, options)
        if isinstance(request, Unfitted):
            self.line.unfitted = request
            return None
        self.line.agent, self.line.side = request.sender.agent, bool(request.sender.side)
        settings = settings_for(request, options, services.store)
        if settings.defer_tools is None and self._url.host not in MAKERS_HOSTS:
            settings = replace(settings, defer_tools=False)
        place = place_of(request, settings, services.store, services.latest if options.is_personal else LatestRequest())
        self.line.namespace, self.line.conversation = settings.namespace, place.conversation
        # A limit may depend on the account, and one caller's errors must not shorten the requests of another.
        has_long_window = "context-1m" in self._request.headers.get("anthropic-beta", "")
        subject = short_hash(self._upstream.name, request.caller.account, request.model, has_long_window)
        return Turn(request, place, options, services.store.conversation(NAMESPACE, f"limit:{subject}"))

    async def _in_thread(self, work: Callable[[], T], queued_at: float) -> T | None:
        """Runs work that uses the store. Its wait for a thread counts against the deadline if the store caused it."""

        def run() -> T:
            with store_deadline(queued_at):
                return work()

        try:
            return await run_sync(run)
        except RefusalError:
            raise
        except Exception as error:
            # After a later failure, the request that was fitted before is sent.
            if self.line.tokens_after is None and not self.client.started:
                self.line.unfitted = reason_for(error)
            self.line.action, self.line.error = "failed", describe(error)
            return None
        finally:
            self.line.fit_seconds += time.monotonic() - queued_at

    @asynccontextmanager
    async def _call(self, body: bytes, headers: RawHeaders) -> AsyncIterator[httpx.Response]:
        response = await self._upstream.send(self._request.method, self._url, headers, body)
        try:
            yield response
        finally:
            with anyio.CancelScope(shield=True):  # closing is what tells the upstream that the client has hung up
                await response.aclose()


def _without_forgotten(turn: Turn, chat: OpenConversation) -> bytes | None:
    """None if the request holds nothing that was forgotten."""
    request, history = turn.request, chat.without_forgotten(turn.request.history)
    return None if history == request.history else request.encode(request.api.with_history(request.body, history))


def content_type_of(response: httpx.Response) -> str:
    return str(response.headers.get("content-type", "")).partition(";")[0].strip().lower()
