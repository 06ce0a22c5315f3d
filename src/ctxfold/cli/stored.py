"""Finding a conversation that already exists. Nothing here creates a store or a conversation."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any

import click

from ctxfold.errors import ConfigError, StoreError
from ctxfold.settings import Settings
from ctxfold.settings.loading import load_settings
from ctxfold.settings.schema import WORTH_SUGGESTING, nearest

if TYPE_CHECKING:
    from ctxfold.conversation import Conversation
    from ctxfold.stores.base import Listing, Store

id_option = click.option(
    "--id", "conversation_id", metavar="ID", help="The conversation. May be left out if the namespace has only one."
)


@contextmanager
def existing_store(settings: Settings) -> Iterator[Store]:
    from ctxfold.stores import open_store

    if settings.store is None:
        raise ConfigError("no store is named; give --store FILE, or set CTXFOLD_STORE")
    with closing(open_store(settings.store, create=False)) as store:
        yield store


def find(store: Store, namespace: str, conversation_id: str | None) -> Listing:
    if conversation_id is not None and (found := store.listing(namespace, conversation_id)):
        return found
    listings = {listing.id: listing for listing in store.conversations(namespace)}
    if conversation_id is None and len(listings) == 1:
        return next(iter(listings.values()))
    hint = "'ctxfold list' shows what the store holds"
    if conversation_id is None:
        held = f"{len(listings):,} conversations, so give --id" if listings else "no conversations"
        raise StoreError(f"namespace {namespace!r} has {held}; {hint}")
    if similar := nearest(conversation_id, listings, WORTH_SUGGESTING):
        hint = f"did you mean {similar!r}?"
    raise StoreError(f"no conversation {conversation_id!r} in namespace {namespace!r}; {hint}")


def existing_conversation(conversation_id: str | None, keywords: dict[str, Any]) -> Conversation:
    from ctxfold.conversation import Conversation

    settings = load_settings(**keywords)
    with existing_store(settings) as store:
        listing = find(store, settings.namespace, conversation_id)
    return Conversation(listing.id, **keywords)
