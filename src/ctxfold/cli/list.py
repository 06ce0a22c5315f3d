"""ctxfold list"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from ctxfold.cli.options import json_option, options_for
from ctxfold.cli.stored import or_store_of_run
from ctxfold.cli.terminal import as_json, note, say, table
from ctxfold.settings.loading import load_settings

if TYPE_CHECKING:
    from ctxfold.stores.base import Listing


@click.command("list")
@click.option("--id", "conversation_id", metavar="ID", help="Only the conversations with this id.")
@json_option
@options_for("store", "namespace", "user")
def command(conversation_id: str | None, wants_json: bool, settings: dict[str, Any]) -> None:
    """List the conversations in a store, the latest first: those of every namespace, unless one is named."""
    from ctxfold.management import list_conversations

    settings |= {"store": or_store_of_run(load_settings(**settings)).store}
    listings = [listing for listing in list_conversations(**settings) if conversation_id in (None, listing.id)]
    if wants_json:
        say(as_json([_plain(listing) for listing in listings]))
    elif listings:
        columns = 6 if any(listing.user for listing in listings) else 4
        rows = [("NAMESPACE", "ID", "MESSAGES", "UPDATED", "USER", "CHAT"), *map(_row, listings)]
        say(table([row[:columns] for row in rows], right={2}))
    else:
        note("No conversations.")


def _row(listing: Listing) -> tuple[str, ...]:
    updated, chat = f"{listing.updated.astimezone():%Y-%m-%d %H:%M}", f"c{listing.number}" if listing.user else ""
    return listing.namespace, listing.id, f"{listing.messages:,}", updated, listing.user or "", chat


def _plain(listing: Listing) -> dict[str, Any]:
    return {
        "namespace": listing.namespace,
        "id": listing.id,
        "messages": listing.messages,
        "created": listing.created.isoformat(),
        "updated": listing.updated.isoformat(),
        **({"user": listing.user, "number": listing.number} if listing.user else {}),
    }
