"""How the proxy is run. What it does to a history is in `Settings`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Set
from dataclasses import dataclass, field, replace
from datetime import timedelta

from ctxfold.proxy.signing import Signer
from ctxfold.proxy.telemetry import LogLine
from ctxfold.settings import Settings
from ctxfold.stores.base import OWN_NAMESPACE, Store

NAMESPACE = OWN_NAMESPACE  # for the proxy's own records in the store: hashes and numbers, never text
CLAIMS_NAMESPACE = f"{NAMESPACE}/owners"
SHADOW_SUFFIX = "-shadow"  # of the namespace in shadow mode
USAGE_PREFIX = "usage:"  # of the ids in NAMESPACE that hold usage. They end with ":" and the caller's namespace.


@dataclass(frozen=True, kw_only=True)
class Options:
    upstream: str
    settings: Settings
    access_token: str | None = field(default=None, repr=False)
    signers: Mapping[str, Signer] = field(default_factory=dict)  # by upstream; only behind an access token
    allowed_origins: tuple[str, ...] = ()
    owner_header: str | None = None
    key_headers: tuple[str, ...] = ()  # in lower case
    memory: bool = False  # the chats of a user whom requests name remember one another
    recall_tool: bool | None = False  # None offers it only to a model that has tools already
    shadow: bool = False  # requests are fitted for the figures, and sent as they came
    purpose: str = ""  # of the usage that is stored; `in_effect` sets it
    cache_markers: bool = False
    max_body: int = 64 << 20  # bytes
    retention: timedelta | None = None
    timeout: float = 600  # seconds of silence from the upstream
    # For `ctxfold run`. An agent's conversations are one person's whatever its key, and get a budget suited to it.
    is_personal: bool = False
    notes_keys: Set[str] = field(default=frozenset(), repr=False)  # if any, no other credential is used for notes
    only_own_user: bool = False  # of this machine; for a token that others can read in the list of processes
    upstreams_by_port: Mapping[int, str] = field(default_factory=dict)  # where we listen on several
    on_request: Callable[[LogLine], None] = lambda line: None
    on_stop: Callable[[Store], None] = lambda store: None

    def in_effect(self) -> Options:
        """Shadow mode makes no call, and keeps its conversations apart, since their folds were never sent."""
        if not self.shadow:
            return self
        namespace = self.settings.namespace + SHADOW_SUFFIX
        settings = replace(self.settings, namespace=namespace, summarizer=None, embedder=None)
        purpose = "shadow with notes" if self.settings.summarizer else "shadow"
        return replace(self, settings=settings, recall_tool=False, purpose=purpose)
