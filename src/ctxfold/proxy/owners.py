"""Which namespace of the store is a caller's.

A namespace is named by a hash of the caller's credential. Keys in a gateway's own headers separate owners too, but
version 0.1 left them out of that hash, and what it stored must stay with its owners. So the store has a *claim* for
each credential, which says which gateway keys get the credential's own namespace. All others get a hash of both.

The first request with a credential makes the claim. Its gateway keys get the namespace only if that has conversations
already, which then are from 0.1. Otherwise it goes to callers without gateway keys.
"""

from __future__ import annotations

from datetime import datetime

from ctxfold import core
from ctxfold.proxy.callers import Caller, short_hash
from ctxfold.proxy.options import CLAIMS_NAMESPACE
from ctxfold.stores.base import Store


def namespace_of(caller: Caller, store: Store, root: str, *, may_write: bool) -> str:
    """Of two claims made at once, the first to be stored wins."""
    own, keys, holder = f"{root}/{caller.owner}", caller.gateway_keys, ""
    claim, records = store.conversation(CLAIMS_NAMESPACE, own), None
    while caller.has_credential and not (records := claim.read(0)):
        holder = keys if keys and store.conversations(own) else ""
        if not may_write or claim.append(0, [{"kind": "claim", "gateway_keys": holder}]):
            break
    is_holder = keys == (records[0]["gateway_keys"] if records else holder)
    return own if is_holder else f"{root}/{short_hash(caller.owner, keys)}"


def prune(store: Store, before: datetime) -> None:
    """Deletes what is older, except the claims to namespaces that are still in use, which someone else could take."""
    for old in store.conversations(CLAIMS_NAMESPACE):
        if old.updated < before and any(listing.updated >= before for listing in store.conversations(old.id)):
            claim = store.conversation(CLAIMS_NAMESPACE, old.id)
            if records := claim.read(0):
                claim.append(len(records), [{"kind": "renewed"}])
    core.prune(store, before)
