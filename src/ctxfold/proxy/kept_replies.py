"""Going on from a reply that the provider keeps, if the client never saw some of its rounds.

A stream shows the id of its first round, where the provider's history ends with a call of the recall tool. And a
recall call beside the client's own is not answered there. So the store notes where such a reply really ended.
"""

from __future__ import annotations

from collections.abc import Sequence

from ctxfold.formats import Api
from ctxfold.formats.streams import load_object
from ctxfold.history import Call
from ctxfold.proxy.callers import short_hash
from ctxfold.proxy.options import NAMESPACE
from ctxfold.stores.base import Store
from ctxfold.text.json_codec import encode_json

_UNANSWERED = "Error: this lookup was not answered. Go on with what you have."


def note_ending(store: Store, shown_id: str, last_id: str, unanswered: Sequence[Call]) -> None:
    record = {"kind": "ending", "id": last_id, "calls": [[call.id, call.name] for call in unanswered]}
    store.conversation(NAMESPACE, f"reply:{short_hash(shown_id)}").append(0, [record])


def from_its_ending(store: Store, api: Api, content: bytes) -> bytes | None:
    """The request as the provider needs it. None if that is as it came."""
    body = load_object(content) or {}
    for ending in store.conversation(NAMESPACE, f"reply:{short_hash(body.get(api.previous_key))}").read(0):
        answers = api.wire.answer([(Call(id, name, ""), _UNANSWERED) for id, name in ending["calls"]])
        said = api.history({api.history_key: body[api.history_key]})
        return encode_json(api.with_history(body, [*answers, *said]) | {api.previous_key: ending["id"]})
    return None
