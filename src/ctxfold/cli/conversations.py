"""The commands that read, erase and move stored conversations."""

from __future__ import annotations

import sys
import textwrap
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import click

from ctxfold.cli.options import json_option, options_for
from ctxfold.cli.stored import existing_conversation, existing_store, find, or_store_of_run
from ctxfold.cli.terminal import Progress, as_json, counted, note, one_line, printable, say, table
from ctxfold.core import ErasedText, Hit, delete_conversation, delete_user
from ctxfold.errors import InputError
from ctxfold.formats.blocks import without
from ctxfold.management import export_conversations, import_conversations, list_conversations
from ctxfold.settings import Settings
from ctxfold.settings.loading import load_settings
from ctxfold.stores.base import Listing, Store
from ctxfold.stores.namespaces import no_such_user

_SHOWN_CHARACTERS = 100

command = click.Group()  # its commands stand directly under `ctxfold`
_id_option = click.option(
    "--id", "conversation_id", metavar="ID", help="The conversation. May be left out if the namespace has only one."
)


@command.command("list")
@click.option("--id", "conversation_id", metavar="ID", help="Only the conversations with this id.")
@json_option
@options_for("store", "namespace", "user")
def list_(conversation_id: str | None, wants_json: bool, settings: dict[str, Any]) -> None:
    """List the conversations in a store, the latest first: those of every namespace, unless one is named."""
    settings |= {"store": or_store_of_run(load_settings(**settings)).store}
    listings = [listing for listing in list_conversations(**settings) if conversation_id in (None, listing.id)]
    if wants_json:
        say(as_json([asdict(it) if it.user else without(asdict(it), "user", "number") for it in listings]))
    elif listings:
        columns = 6 if any(listing.user for listing in listings) else 4
        rows = [("NAMESPACE", "ID", "MESSAGES", "UPDATED", "USER", "CHAT"), *map(_row, listings)]
        say(table([row[:columns] for row in rows], right={2}))
    else:
        note("No conversations.")


def _row(listing: Listing) -> tuple[str, ...]:
    updated, chat = f"{listing.updated.astimezone():%Y-%m-%d %H:%M}", f"c{listing.number}" if listing.user else ""
    return listing.namespace, listing.id, f"{listing.messages:,}", updated, listing.user or "", chat


@command.command("search")
@click.argument("words", metavar="QUERY", nargs=-1, required=True)
@_id_option
@click.option("--limit", type=click.IntRange(min=1), default=5, show_default=True, metavar="N", help="Most hits.")
@click.option("--abandoned", is_flag=True, help="Search what edits and retries replaced, in order to forget it.")
@json_option
@options_for("store", "namespace", "user", "embedder", "embedder_base_url", "embedder_timeout")
def search(
    words: tuple[str, ...],
    conversation_id: str | None,
    limit: int,
    abandoned: bool,
    wants_json: bool,
    settings: dict[str, Any],
) -> None:
    """Search all that a stored conversation has seen, best hit first. With --user, search all of their chats.

    QUERY is plain text: quotes, AND and * mean nothing special. Put -- before a query that starts with a dash.
    """
    query = " ".join(words)
    if not query.strip():
        raise InputError("the query is empty")
    with existing_conversation(conversation_id, settings) as chat:
        hits = chat.search(query, limit=limit, abandoned=abandoned, progress=Progress("Indexing"))
    if wants_json:
        say(as_json([asdict(it) if _is_from_elsewhere(it) else without(asdict(it), "conversation") for it in hits]))
    elif hits:
        say("\n\n".join(map(_shown, hits)))
    else:
        note("Nothing matches.")


def _is_from_elsewhere(hit: Hit) -> bool:
    return hit.ref.startswith("c")


def _shown(hit: Hit) -> str:
    """The text is indented, so that none of it can pass for the heading of another hit."""
    heading = (hit.ref, one_line(hit.speaker), f"{hit.at:%Y-%m-%d %H:%M}" if hit.at else "", f"score {hit.score:.2f}")
    chat = f"  in {hit.conversation!r}" if _is_from_elsewhere(hit) else ""
    return f"{'  '.join(filter(None, heading))}{chat}\n{textwrap.indent(printable(hit.text), '    ')}"


@command.command("expand")
@click.argument("ref")
@_id_option
@json_option
@options_for("store", "namespace", "user")
def expand(ref: str, conversation_id: str | None, wants_json: bool, settings: dict[str, Any]) -> None:
    """Print the original behind REF, such as m12, or with --user c3.m12.

    Control codes are shown as escapes. With --json the text is exact.
    """
    with existing_conversation(conversation_id, settings, ref) as chat:
        text = chat.expand(ref)
    say(as_json({"ref": ref, "text": text}) if wants_json else printable(text))


@command.command("forget")
@click.argument("ref")
@click.option("--dry-run", is_flag=True, help="Show what would go, and erase nothing.")
@_id_option
@json_option
@options_for("store", "namespace", "user")
def forget(ref: str, dry_run: bool, conversation_id: str | None, wants_json: bool, settings: dict[str, Any]) -> None:
    """Erase the message or result behind REF, such as m12, with all that was quoted of it. This cannot be undone.

    'ctxfold search' finds the ref. With --user, a ref such as c3.m12 needs no --id.
    """
    with existing_conversation(conversation_id, settings, ref) as chat:
        erased = chat.forget(ref, dry_run=dry_run)
    say_erased(erased, ref, dry_run, wants_json)


def say_erased(erased: Sequence[ErasedText], ref: str | None, dry_run: bool, wants_json: bool) -> None:
    if wants_json:  # the texts are shown only while they are still stored
        fields = ("ref", "conversation", "text") if dry_run else ("ref", "conversation")
        listed = [{name: getattr(it, name) for name in fields} for it in erased]
        say(as_json({"ref": ref, "forgotten": not dry_run, "erased": listed}))
    elif dry_run:
        say("\n".join(f"{it.ref}  {one_line(it.text[:_SHOWN_CHARACTERS])}" for it in erased) or "Nothing would go.")
    else:
        say(f"Forgot {', '.join(it.ref for it in erased) or one_line(ref or 'nothing')}.")


@command.command("delete")
@click.option("--id", "ids", metavar="ID", multiple=True, help="A conversation. May be repeated.")
@json_option
@options_for("store", "namespace", "user")
def delete(ids: tuple[str, ...], wants_json: bool, settings: dict[str, Any]) -> None:
    """Delete conversations, or with --user and no --id all of one user's. This cannot be undone.

    Their pins, index and vectors go too, and so does what other chats quoted of them.
    """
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
    if not (deleted := delete_user(store, settings.namespace, settings.user or "")):
        raise no_such_user(store, settings)
    if others := len({listing.namespace for listing in store.conversations(None, settings.user)}):
        note(f"A user of that name is also in {counted(others, 'other namespace')}; see 'ctxfold list --user'.")
    return deleted


@command.command("export")
@click.option("--id", "conversation_id", metavar="ID", help="Only this conversation.")
@options_for("store", "namespace", "user")
def export(conversation_id: str | None, settings: dict[str, Any]) -> None:
    """Write conversations to standard output as JSON Lines, for 'ctxfold import' or for the person whose they are.

    Without --user, --id or --namespace, it writes the whole store.
    """
    count = export_conversations(sys.stdout, id=conversation_id, **settings)
    note(f"Exported {counted(count, 'conversation')}.")


@command.command("import")
@click.argument("file")
@json_option
@options_for("store", "redact")
def import_(file: str, wants_json: bool, settings: dict[str, Any]) -> None:
    """Read a FILE from 'ctxfold export' into a store, which is made if need be. Give - for standard input.

    All of it is imported, or nothing. Conversations that the store has already are left as they are.
    """
    counts = import_conversations(sys.stdin.buffer if file == "-" else file, **settings)
    known = f" The store had {counts.unchanged:,} already." if counts.unchanged else ""
    say(as_json(counts._asdict()) if wants_json else f"Imported {counted(counts.added, 'conversation')}.{known}")
