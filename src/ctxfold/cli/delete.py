"""ctxfold delete"""

from __future__ import annotations

from typing import Any

import click

from ctxfold.cli.options import json_option, options_for
from ctxfold.cli.stored import existing_store, find
from ctxfold.cli.terminal import as_json, counted, say
from ctxfold.settings.loading import load_settings


@click.command("delete")
@click.option("--id", "conversation_id", metavar="ID", required=True, help="The conversation.")
@json_option
@options_for("store", "namespace")
def command(conversation_id: str, wants_json: bool, settings: dict[str, Any]) -> None:
    """Delete a conversation with its pins, index and vectors. This cannot be undone."""
    loaded = load_settings(**settings)
    with existing_store(loaded) as store:
        listing = find(store, loaded.namespace, conversation_id)
        store.conversation(listing.namespace, listing.id).delete()
    if wants_json:
        say(as_json({"namespace": listing.namespace, "id": listing.id, "messages": listing.messages, "deleted": True}))
    else:
        say(f"Deleted {listing.id!r} ({counted(listing.messages, 'message')}) from namespace {listing.namespace!r}.")
