"""The error for a user who is sought in one namespace, and may be in another."""

from typing import Any

from ctxfold.errors import StoreError
from ctxfold.settings import Settings
from ctxfold.stores.base import Store

_MOST_NAMED = 3  # namespaces in one message


def require_the_users_namespace(store: Store, loaded: Settings, keywords: dict[str, Any]) -> None:
    """The proxy keeps each user in NAMESPACE/HASH. To find nothing in NAMESPACE must not pass for an erasure."""
    if "namespace" not in keywords and not store.conversations(loaded.namespace, loaded.user):
        chats = store.conversations(None, loaded.user)
        if any(chat.namespace.startswith(f"{loaded.namespace}/") for chat in chats):
            raise no_such_user(store, loaded)


def no_such_user(store: Store, settings: Settings) -> StoreError:
    elsewhere = sorted({listing.namespace for listing in store.conversations(None, settings.user)})
    named = ", ".join(map(repr, elsewhere[:_MOST_NAMED])) + ", ..." * (len(elsewhere) > _MOST_NAMED)
    hint = f"a user of that name is in {named}" if elsewhere else "'ctxfold list' shows what the store holds"
    return StoreError(f"no user {settings.user!r} in namespace {settings.namespace!r}; {hint}")
