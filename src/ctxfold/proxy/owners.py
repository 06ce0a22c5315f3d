"""Which namespace of the store is a caller's.

A namespace is named by a hash of the caller's credential. Keys in a gateway's own headers separate owners too, but
version 0.1 left them out of that hash, and what it stored must stay with its owners. So the store has a *claim* for
each credential, which says which gateway keys get the credential's own namespace. All others get a hash of both.

The first request with a credential makes the claim. Its gateway keys get the namespace only if that has conversations
already, which then are from 0.1. Otherwise it goes to callers without gateway keys.
"""

from __future__ import annotations

import time
from datetime import datetime
from functools import lru_cache

from ctxfold import core
from ctxfold.proxy.callers import Caller, short_hash
from ctxfold.proxy.options import CLAIMS_NAMESPACE
from ctxfold.stores.base import Store

# A claim never changes, but may expire. Remembering it for longer saves more reads, and notices that later.
REMEMBERED_SECONDS, MOST_REMEMBERED = 10, 4096


class Namespaces:
    def __init__(self, store: Store, root: str) -> None:
        self._store, self._root = store, root
        self._remembered = lru_cache(MOST_REMEMBERED)(lambda own, keys, period: self._holder(own, keys, may_write=True))

    def of(self, caller: Caller, *, may_write: bool) -> str:
        own, keys = f"{self._root}/{caller.owner}", caller.gateway_keys
        if not caller.has_credential:
            holder = ""
        elif may_write:
            holder = self._remembered(own, keys, time.monotonic() // REMEMBERED_SECONDS)
        else:
            holder = self._holder(own, keys, may_write=False)
        return own if keys == holder else f"{self._root}/{short_hash(caller.owner, keys)}"

    def _holder(self, namespace: str, gateway_keys: str, *, may_write: bool) -> str:
        """The gateway keys whose namespace this is. Of two claims made at once, the first to be stored wins."""
        claim = self._store.conversation(CLAIMS_NAMESPACE, namespace)
        while not (records := claim.read(0)):
            holder = gateway_keys if gateway_keys and self._store.conversations(namespace) else ""
            if not may_write or claim.append(0, [{"kind": "claim", "gateway_keys": holder}]):
                return holder
        return str(records[0]["gateway_keys"])


def prune(store: Store, before: datetime) -> None:
    """Deletes what is older, except the claims to namespaces that are still in use, which someone else could take."""
    for old in store.conversations(CLAIMS_NAMESPACE):
        if old.updated < before and any(listing.updated >= before for listing in store.conversations(old.id)):
            claim = store.conversation(CLAIMS_NAMESPACE, old.id)
            if records := claim.read(0):
                claim.append(len(records), [{"kind": "renewed"}])
    core.prune(store, before)
