"""Finding a conversation that already exists. Nothing here creates a store or a conversation."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from platformdirs import user_data_path

from ctxfold.cli.terminal import note
from ctxfold.conversation import Conversation
from ctxfold.errors import StoreError
from ctxfold.management import existing_store as existing_store  # for the commands
from ctxfold.settings import Settings
from ctxfold.settings.loading import load_settings
from ctxfold.settings.schema import WORTH_SUGGESTING, nearest
from ctxfold.stores.base import Listing, Store
from ctxfold.stores.namespaces import no_such_user


def or_store_of_run(settings: Settings) -> Settings:
    """Where no store is named, the one that `ctxfold run` keeps by default, if there is one."""
    if settings.store is not None or not (path := user_data_path("ctxfold", appauthor=False) / "memory.db").exists():
        return settings
    note(f"Reading the store of 'ctxfold run', {path}.")
    return replace(settings, store=str(path))


def find(store: Store, namespace: str, conversation_id: str | None, user: str | None = None) -> Listing:
    found = None if conversation_id is None else store.listing(namespace, conversation_id)
    if found and user in (None, found.user):
        return found
    listings = {listing.id: listing for listing in store.conversations(namespace, user)}
    where = f"user {user!r} of namespace {namespace!r}" if user else f"namespace {namespace!r}"
    if conversation_id is None and len(listings) == 1:
        return next(iter(listings.values()))
    hint = "'ctxfold list' shows what the store holds"
    if conversation_id is None:
        held = f"{len(listings):,} conversations, so give --id" if listings else "no conversations"
        raise StoreError(f"{where} has {held}; {hint}")
    if similar := nearest(conversation_id, listings, WORTH_SUGGESTING):
        hint = f"did you mean {similar!r}?"
    raise StoreError(f"no conversation {conversation_id!r} {'for' if user else 'in'} {where}; {hint}")


def existing_conversation(
    conversation_id: str | None, keywords: dict[str, Any], ref: str | None = None
) -> Conversation:
    """For a user and no id, an empty conversation of theirs, which reaches the others. It is never stored."""
    settings = load_settings(**keywords)
    with existing_store(settings) as store:
        if settings.user and not store.conversations(settings.namespace, settings.user):
            raise no_such_user(store, settings)
        if settings.user and conversation_id is None and (ref is None or "c" in ref.lower()):
            return Conversation(**keywords)
        listing = find(store, settings.namespace, conversation_id, settings.user)
    if listing.user and ref and "c" in ref.lower():  # a ref into another chat of the same user
        keywords = keywords | {"user": listing.user}
    return Conversation(listing.id, **keywords)
