"""ctxfold delete"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from ctxfold.cli.options import json_option, options_for
from ctxfold.cli.stored import existing_store, find
from ctxfold.cli.terminal import as_json, counted, note, say
from ctxfold.settings import Settings
from ctxfold.settings.loading import load_settings

if TYPE_CHECKING:
    from ctxfold.stores.base import Listing, Store


@click.command("delete")
@click.option("--id", "ids", metavar="ID", multiple=True, help="A conversation. May be repeated.")
@json_option
@options_for("store", "namespace", "user")
def command(ids: tuple[str, ...], wants_json: bool, settings: dict[str, Any]) -> None:
    """Delete conversations, or with --user and no --id all of one user's. This cannot be undone.

    Their pins, index and vectors go too, and so does what other chats quoted of them.
    """
    from ctxfold.core import delete_conversation

    if not ids and "user" not in settings:  # a variable or a file that names a user is not enough to delete them
        raise click.UsageError("Missing option '--id', or '--user' for all of a user's conversations.")
    loaded = load_settings(**settings)
    with existing_store(loaded) as store:
        listings = [find(store, loaded.namespace, id, loaded.user) for id in dict.fromkeys(ids)]  # a slip deletes none
        for listing in listings or (listings := _delete_user(store, loaded)):
            if ids:
                delete_conversation(store, listing.namespace, listing.id)
            if not wants_json:
                size = counted(listing.messages, "message")
                say(f"Deleted {listing.id!r} ({size}) from namespace {listing.namespace!r}.")
    if wants_json:
        deleted = [
            {"namespace": it.namespace, "id": it.id, "messages": it.messages, "deleted": True} for it in listings
        ]
        say(as_json(deleted[0] if len(ids) == 1 else deleted))


def _delete_user(store: Store, settings: Settings) -> list[Listing]:
    from ctxfold.core import delete_user
    from ctxfold.management import no_such_user

    if not (deleted := delete_user(store, settings.namespace, settings.user or "")):
        raise no_such_user(store, settings)
    if others := len({listing.namespace for listing in store.conversations(None, settings.user)}):
        note(f"A user of that name is also in {counted(others, 'other namespace')}; see 'ctxfold list --user'.")
    return deleted
