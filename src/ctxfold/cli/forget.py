"""ctxfold forget"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from ctxfold.cli.options import json_option, options_for
from ctxfold.cli.stored import existing_conversation, id_option
from ctxfold.cli.terminal import as_json, one_line, say

if TYPE_CHECKING:
    from ctxfold.core import ErasedText

_SHOWN_CHARACTERS = 100


@click.command("forget")
@click.argument("ref")
@click.option("--dry-run", is_flag=True, help="Show what would go, and erase nothing.")
@id_option
@json_option
@options_for("store", "namespace", "user")
def command(ref: str, dry_run: bool, conversation_id: str | None, wants_json: bool, settings: dict[str, Any]) -> None:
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
