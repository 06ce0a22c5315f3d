"""ctxfold memory"""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

import click

from ctxfold.cli.conversations import say_erased
from ctxfold.cli.options import json_option, options_for
from ctxfold.cli.stored import existing_store
from ctxfold.cli.terminal import as_json, one_line, say
from ctxfold.memory import Memory
from ctxfold.settings.loading import load_settings
from ctxfold.stores.namespaces import no_such_user

_whose = options_for("store", "namespace", "user", "redact")


@click.group("memory")
def command() -> None:
    """List, add to or erase what is remembered of the --user in a --store."""


@command.command("list")
@click.option("--withheld", is_flag=True, help="List what the memory tool has withheld instead.")
@json_option
@_whose
def list_entries(withheld: bool, wants_json: bool, settings: dict[str, Any]) -> None:
    """List all that may open a chat, oldest first."""
    entries = _memory(settings).list(withheld=withheld)
    if wants_json:
        say(as_json([asdict(it) for it in entries]))
        return
    for it in entries:
        source = it.source if it.state == "current" else f"{it.source}, {it.state}"
        say(f"{it.ref}  {it.at.date() if it.at else 'undated'}  {source}: {one_line(it.text)}")
    if not entries:
        say("Nothing is withheld." if withheld else "Nothing is remembered.")


@command.command()
@click.argument("text")
@_whose
def add(text: str, settings: dict[str, Any]) -> None:
    """Add an entry, and print its ref."""
    say(Memory(**settings).add(text).ref)


@command.command()
@click.argument("ref", required=False)
@click.option("--about", metavar="WORDS", help="Erase every entry and message that has all of these words.")
@click.option("--dry-run", is_flag=True, help="Show what would go, and erase nothing.")
@json_option
@_whose
def forget(ref: str | None, about: str | None, dry_run: bool, wants_json: bool, settings: dict[str, Any]) -> None:
    """Erase the entry REF, or a whole subject. This cannot be undone."""
    say_erased(_memory(settings).forget(ref, about=about, dry_run=dry_run), ref, dry_run, wants_json)


def _memory(keywords: dict[str, Any]) -> Memory:
    """Of a user who exists, so that a misspelt name is not taken for an empty memory."""
    memory, settings = Memory(**keywords), load_settings(**keywords)
    with existing_store(settings) as store:
        if not store.conversations(settings.namespace, settings.user):
            raise no_such_user(store, settings)
    return memory
