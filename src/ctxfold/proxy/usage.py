"""The usage of requests that are no part of a stored conversation: side requests, and those that went unfitted."""

from __future__ import annotations

import uuid
from collections.abc import Sequence
from datetime import UTC, datetime

from ctxfold.formats import Api
from ctxfold.formats.streams import load_object
from ctxfold.formats.usage import reported_by_model
from ctxfold.history import Json
from ctxfold.history.records import encode
from ctxfold.proxy.options import NAMESPACE, USAGE_PREFIX
from ctxfold.stores.base import Store


def reply_in(api: Api, content_type: str, content: bytes) -> tuple[Json, bool]:
    """A response that was read whole, streamed or not, and whether it ended before the model did."""
    if reply := load_object(content):
        return reply, api.is_cut_short(reply)
    splice = api.splice(hides=True)  # only such a one puts the reply together
    if stream := api.stream(content_type, True):
        stream.start_round()
        for event in filter(None, (load_object(data) for _, data in stream.read(content))):
            splice.take(event)
    return splice.reply(), splice.cut_short


def store_apart(store: Store, namespace: str, usages: Sequence[object], model: str) -> tuple[str, str]:
    """Gives the namespace and id under which they stand. Each request has its own, so that no two writers meet."""
    id, now = f"{USAGE_PREFIX}{uuid.uuid4().hex}:{namespace}", f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
    records = [encode(record) for usage in usages for record in reported_by_model(usage, model, now)]
    store.conversation(NAMESPACE, id).append(0, records)
    return NAMESPACE, id
