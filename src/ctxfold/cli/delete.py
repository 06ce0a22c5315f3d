"""ctxfold delete"""

from __future__ import annotations

from typing import Any

import click

from ctxfold.cli.options import json_option, options_for
from ctxfold.cli.stored import existing_store, find
from ctxfold.cli.terminal import as_json, counted, say
from ctxfold.settings.loading import load_settings


@click.command("delete")
@click.option("--id", "ids", metavar="ID", required=True, multiple=True, help="A conversation. May be repeated.")
@json_option
@options_for("store", "namespace")
def command(ids: tuple[str, ...], wants_json: bool, settings: dict[str, Any]) -> None:
    """Delete conversations with their pins, index and vectors. This cannot be undone."""
    loaded = load_settings(**settings)
    with existing_store(loaded) as store:
        listings = [find(store, loaded.namespace, id) for id in dict.fromkeys(ids)]  # all first: a slip deletes none
        for listing in listings:
            store.conversation(listing.namespace, listing.id).delete()
            if not wants_json:
                size = counted(listing.messages, "message")
                say(f"Deleted {listing.id!r} ({size}) from namespace {listing.namespace!r}.")
    if wants_json:
        deleted = [
            {"namespace": it.namespace, "id": it.id, "messages": it.messages, "deleted": True} for it in listings
        ]
        say(as_json(deleted if len(ids) > 1 else deleted[0]))
