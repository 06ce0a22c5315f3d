"""The usage of requests that are no part of a stored conversation: side requests, and those that went unfitted."""

from __future__ import annotations

import uuid
from collections.abc import Sequence
from datetime import UTC, datetime

from ctxfold.formats import Route
from ctxfold.formats.streams import load_object
from ctxfold.formats.usage import reported_by_model
from ctxfold.history.records import encode
from ctxfold.proxy.options import NAMESPACE, USAGE_PREFIX
from ctxfold.stores.base import Store


def usage_in(route: Route, content_type: str, content: bytes) -> object:
    """Of a whole reply that was relayed unread, streamed or not."""
    if reply := load_object(content):
        return route.api.usage(reply)
    splice = route.api.splice(hides=False)
    if stream := route.api.stream(content_type, True):
        stream.start_round()
        for event in filter(None, (load_object(data) for _, data in stream.read(content))):
            splice.take(event)
    return splice.usage


def store_apart(store: Store, namespace: str, usages: Sequence[object], model: str) -> tuple[str, str]:
    """Gives the namespace and id under which they stand. Each request has its own, so that no two writers meet."""
    id, now = f"{USAGE_PREFIX}{uuid.uuid4().hex}:{namespace}", f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
    records = [encode(record) for usage in usages for record in reported_by_model(usage, model, now)]
    store.conversation(NAMESPACE, id).append(0, records)
    return NAMESPACE, id
