"""Folding requests on their way to the upstream."""

from __future__ import annotations

import json
import logging
from dataclasses import replace
from typing import Any

import anyio
import httpx
from starlette.applications import Starlette
from starlette.background import BackgroundTask
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from ctxfold.driver import Driver
from ctxfold.formats import digest
from ctxfold.intake import is_system
from ctxfold.settings import Settings
from ctxfold.stores import open_store

logger = logging.getLogger("ctxfold.proxy")
APIS: dict[str, Any] = {
    "/chat/completions": ("openai", "messages", "none"),
    "/messages": ("anthropic", "messages", "system"),
    "/responses": ("responses", "input", "instructions"),
}


def application(upstream: str, settings: Settings) -> Starlette:
    store, client = open_store(settings.store), httpx.AsyncClient(timeout=600, trust_env=False)
    drivers: dict[str, Driver] = {}
    base = upstream.rstrip("/").removesuffix("/v1")

    async def relay(request: Request) -> Response:
        if request.url.path == "/ctxfold/health":
            return Response("ok")
        content, added = await request.body(), {}
        if request.method == "POST" and (api := APIS.get(request.url.path.removeprefix("/v1"))):
            try:
                body = json.loads(content)
                first = next(message for message in body[api[1]] if not is_system(message))
                name = request.headers.get("x-ctxfold-id") or body.get("prompt_cache_key") or digest(first)
                if name not in drivers:
                    drivers[name] = Driver(store.shelf(settings.namespace, name), settings, logger.warning)
                driver = drivers[name]
                driver.settings = replace(settings, format=api[0], model=settings.model or body.get("model"))
                result = await anyio.to_thread.run_sync(
                    lambda: driver.fit(body[api[1]], system=body.get(api[2]), tools=body.get("tools"))
                )
                content = json.dumps({**body, api[1]: result.messages}).encode()
                added = {
                    "x-ctxfold-tokens-before": str(result.report.tokens_before),
                    "x-ctxfold-tokens-after": str(result.report.tokens_after),
                }
            except Exception:
                logger.exception("folding failed")
        headers = {k: v for k, v in request.headers.items() if k not in ("host", "content-length", "transfer-encoding")}
        url = base + request.url.path
        sent = client.build_request(request.method, url, params=request.url.query, headers=headers, content=content)
        reply = await client.send(sent, stream=True)
        kept = {k: v for k, v in reply.headers.items() if k not in ("transfer-encoding", "date", "server")}
        return StreamingResponse(reply.aiter_raw(), reply.status_code, kept | added, None, BackgroundTask(reply.aclose))

    return Starlette(routes=[Route("/{path:path}", relay, methods=["GET", "POST", "DELETE"])])
