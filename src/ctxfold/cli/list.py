"""ctxfold list"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from ctxfold.cli.options import json_option, options_for
from ctxfold.cli.stored import existing_store
from ctxfold.cli.terminal import as_json, note, say, table
from ctxfold.proxy.options import CLAIMS_NAMESPACE, NAMESPACE
from ctxfold.settings import Settings
from ctxfold.settings.loading import load_settings

if TYPE_CHECKING:
    from ctxfold.stores.base import Listing


_PROXY_RECORDS = (NAMESPACE, CLAIMS_NAMESPACE)


@click.command("list")
@click.option("--id", "conversation_id", metavar="ID", help="Only the conversations with this id.")
@json_option
@options_for("store", "namespace")
def command(conversation_id: str | None, wants_json: bool, settings: dict[str, Any]) -> None:
    """List the conversations in a store, the latest first: those of every namespace, unless one is named."""
    loaded = load_settings(**settings)
    named = "namespace" in settings or loaded.namespace != Settings.namespace
    with existing_store(loaded) as store:
        listings = store.conversations(loaded.namespace if named else None)
    listings = [listing for listing in listings if named or listing.namespace not in _PROXY_RECORDS]
    listings = [listing for listing in listings if conversation_id in (None, listing.id)]
    if wants_json:
        say(as_json([_plain(listing) for listing in listings]))
    elif listings:
        say(table([("NAMESPACE", "ID", "MESSAGES", "UPDATED"), *map(_row, listings)], right={2}))
    else:
        note("No conversations.")


def _row(listing: Listing) -> tuple[str, ...]:
    return listing.namespace, listing.id, f"{listing.messages:,}", f"{listing.updated.astimezone():%Y-%m-%d %H:%M}"


def _plain(listing: Listing) -> dict[str, Any]:
    return {
        "namespace": listing.namespace,
        "id": listing.id,
        "messages": listing.messages,
        "created": listing.created.isoformat(),
        "updated": listing.updated.isoformat(),
    }
