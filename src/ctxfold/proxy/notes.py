"""Asking a conversation's own model for notes, for `summarizer="same"`.

The request that was just answered goes again with one more message, so the provider reads it from its cache. It goes
to the same address with the caller's own headers, which are held in memory until then and never stored.
"""

from __future__ import annotations

import httpx

from ctxfold.errors import ModelError
from ctxfold.formats.streams import load_object
from ctxfold.models.usage import LEAST_OUTPUT_TOKENS, Reply
from ctxfold.proxy.client_request import ClientRequest
from ctxfold.proxy.exchange import Exchange, content_type_of
from ctxfold.proxy.upstream import as_refusal
from ctxfold.proxy.usage import reply_in


async def ask_for_notes(exchange: Exchange, request: ClientRequest, sent: bytes, prompt: str) -> Reply:
    """An error quotes nothing of the upstream's, since that may repeat a key or the conversation in the log."""
    api, envelope = request.api, load_object(sent) or {}
    body = envelope[key] if (key := api.envelope_key(envelope)) else envelope
    asking = request.encode(api.followed_by(body, prompt, LEAST_OUTPUT_TOKENS))
    try:
        async with exchange.send(asking, is_further=True) as response:
            content = await response.aread()
    except httpx.HTTPError as error:
        raise ModelError(str(as_refusal(error))) from None
    if not response.is_success:
        raise ModelError(f"the upstream answered {response.status_code}")
    reply, cut_short = reply_in(api, content_type_of(response), content)
    return Reply(api.text(reply), cut_short, usage=api.usage(reply), calls_a_tool=bool(api.calls(reply)))
