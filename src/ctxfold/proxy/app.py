"""The ASGI application: the proxy's own routes, its guards, and the end of a request whose client has gone."""

from __future__ import annotations

import logging
from asyncio import CancelledError
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import anyio
import httpx
from anyio.to_thread import current_default_thread_limiter, run_sync
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.requests import ClientDisconnect, Request
from starlette.routing import Router
from starlette.types import Receive, Scope, Send

from ctxfold.core import ConversationCache, OpenConversation
from ctxfold.errors import StoreError
from ctxfold.formats import APIS, Route, route_of
from ctxfold.formats.streams import as_event
from ctxfold.proxy import guard, owners
from ctxfold.proxy.exchange import ClientResponse, Exchange, Services
from ctxfold.proxy.guard import RefusalError
from ctxfold.proxy.options import Options
from ctxfold.proxy.rounds import UpstreamRounds
from ctxfold.proxy.telemetry import HUNG_UP, LogLine, Telemetry, describe
from ctxfold.proxy.upstream import Upstream, as_refusal
from ctxfold.stores import open_store
from ctxfold.stores.deadline import shared_deadline
from ctxfold.text.json_codec import encode_json
from ctxfold.tracing import under_caller

MOST_OPEN = 1024  # conversations in memory; one that has left it is read from the store again
MOST_OPEN_BYTES = 128 << 20  # of their requests; in memory they take several times as much
IDLE_SECONDS = 3600  # after which a conversation leaves the memory
SWEEP_SECONDS = 600
THREADS_WITH_MODELS = 256  # a request holds one while it waits for a summary or for vectors
PROBE_THREADS = 8  # /ready has its own, since a stalled store may have taken all the others
MEMORY_RETENTION = timedelta(days=1)  # a store in memory must not grow for ever
_JSON = [(b"content-type", b"application/json")]

logger = logging.getLogger("ctxfold.proxy")


class Proxy:
    def __init__(self, options: Options) -> None:
        options = options.in_effect()
        urls = {0: options.upstream, **options.upstreams_by_port}
        upstreams = {port: Upstream(replace(options, upstream=url)) for port, url in urls.items()}
        store = open_store(options.settings.store)
        conversations = ConversationCache[OpenConversation](MOST_OPEN, MOST_OPEN_BYTES)
        self._options, self._services = options, Services(options, store, conversations, upstreams)
        self._telemetry = Telemetry(self._services.conversations.__len__)
        self._probe_threads = anyio.CapacityLimiter(PROBE_THREADS)
        self._lifespan = Router(lifespan=self._running).lifespan

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._lifespan(scope, receive, send)
            return
        scope = guard.with_token_in_header(scope)
        request = Request(scope, receive)
        route = route_of(scope["path"]) if request.method == "POST" else None
        client = ClientResponse(send, LogLine(request.method[:16], route.name if route else "other"))
        own = request.method in ("GET", "HEAD") and scope["path"] in ("/health", "/ready", "/metrics")
        try:
            await (self._answer_own(request, client) if own else self._forward(request, route, client))
        except ClientDisconnect:
            pass
        except CancelledError:  # by the server, when --stop-timeout has passed
            await _refuse(RefusalError(503, "the proxy is stopping"), route, client)
        except Exception as error:
            await _refuse(error, route, client)
        finally:
            if not own:
                self._telemetry.record(client.line)
                self._options.on_request(client.line)

    async def _answer_own(self, request: Request, client: ClientResponse) -> None:
        headers = request.headers
        guard.refuse_browsers(headers, self._options)
        if request.scope["path"] == "/metrics":  # the others are for probes, which carry no token
            bearer = headers.get("authorization", "").removeprefix("Bearer ")
            guard.require_token(headers.get(guard.TOKEN_HEADER, bearer), self._options.access_token)
            kind = [(b"content-type", CONTENT_TYPE_LATEST.encode())]
            return await client.whole(200, kind, generate_latest(self._telemetry.registry))
        try:
            if request.scope["path"] == "/ready":
                await run_sync(self._services.store.ping, limiter=self._probe_threads)
        except StoreError as error:
            logger.warning("not ready: %s", error)  # only to the log, since the cause names the store
            return await client.whole(503, _JSON, b'{"status":"the store does not answer"}')
        return await client.whole(200, _JSON, b'{"status":"ok"}')

    async def _forward(self, request: Request, route: Route | None, client: ClientResponse) -> None:
        headers = request.headers
        guard.refuse_browsers(headers, self._options)
        guard.require_token(headers.get(guard.TOKEN_HEADER, ""), self._options.access_token)
        if self._options.only_own_user:
            await run_sync(guard.refuse_other_users, request.scope)
        if headers.get("upgrade", "").lower() == "websocket":
            raise RefusalError(426, "WebSockets are not served; use HTTP")  # Codex then falls back to HTTP
        if route:
            guard.require_json(headers)
        exchange = Exchange(self._services, request, route, client)
        with self._telemetry.in_flight.track_inprogress(), shared_deadline(), under_caller(headers):
            body = await guard.read_body(request, self._options.max_body)
            async with _while_connected(request, client):
                attempt = await exchange.begin(body)
                if attempt and exchange.turn and not self._options.shadow:
                    await UpstreamRounds(exchange, exchange.turn, attempt).run()
                else:
                    await exchange.pass_through(body, attempt)

    @asynccontextmanager
    async def _running(self, _: object) -> AsyncIterator[None]:
        services, settings = self._services, self._options.settings
        if settings.summarizer or settings.embedder:
            current_default_thread_limiter().total_tokens = THREADS_WITH_MODELS
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._sweep)
                yield
                tasks.cancel_scope.cancel()
        finally:
            await run_sync(services.conversations.close)  # first, so that a call for notes ends as cut off, not failed
            for upstream in services.upstreams.values():
                await upstream.close()
            await run_sync(self._options.on_stop, services.store)
            services.store.close()

    async def _sweep(self) -> None:
        in_memory = self._options.settings.store in (None, ":memory:")
        retention = self._options.retention or (MEMORY_RETENTION if in_memory else None)
        seconds = retention.total_seconds() if retention else float("inf")
        while True:
            await run_sync(self._services.conversations.evict, min(IDLE_SECONDS, seconds))
            try:
                if retention:
                    await run_sync(owners.prune, self._services.store, datetime.now(UTC) - retention)
            except StoreError as error:
                logger.warning("old conversations could not be deleted: %s", error)
            await anyio.sleep(min(SWEEP_SECONDS, seconds / 2))


@asynccontextmanager
async def _while_connected(request: Request, client: ClientResponse) -> AsyncIterator[None]:
    """Cancels the block when the client hangs up."""

    async def watch() -> None:
        await request.receive()  # with the body read, all that can come is the end
        if not client.finished:
            client.line.status = client.line.status if client.answered else HUNG_UP
            tasks.cancel_scope.cancel()

    try:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(watch)
            yield
            tasks.cancel_scope.cancel()
    except ExceptionGroup as group:
        error = group.exceptions[0]
        raise error from error.__cause__


async def _refuse(error: Exception, route: Route | None, client: ClientResponse) -> None:
    if isinstance(error, RefusalError):
        refusal, client.line.action = error, "refused"
    elif isinstance(error, httpx.HTTPError):
        refusal = as_refusal(error)
    else:
        refusal = RefusalError(500, describe(error))
    client.line.error = str(refusal)
    api = route.api if route else APIS["openai"]
    body = api.error(refusal.kind, str(refusal))
    if not client.started:
        await client.whole(refusal.status, _JSON, encode_json(body))
    elif not client.finished:
        # The response stays unfinished, so the server cuts the connection and no client takes it for whole.
        client.line.status = refusal.status
        if client.in_events:
            await client.write(as_event(api.error_event(body)))
