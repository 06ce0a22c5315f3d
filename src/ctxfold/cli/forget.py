"""ctxfold forget"""

from __future__ import annotations

from typing import Any

import click

from ctxfold.cli.options import json_option, options_for
from ctxfold.cli.stored import existing_conversation, id_option
from ctxfold.cli.terminal import as_json, one_line, say


@click.command("forget")
@click.argument("ref")
@id_option
@json_option
@options_for("store", "namespace", "user")
def command(ref: str, conversation_id: str | None, wants_json: bool, settings: dict[str, Any]) -> None:
    """Erase the message or result behind REF, such as m12, with all that was quoted of it. This cannot be undone.

    'ctxfold search' finds the ref. With --user, a ref such as c3.m12 needs no --id.
    """
    with existing_conversation(conversation_id, settings, ref) as chat:
        chat.forget(ref)
    say(as_json({"ref": ref, "forgotten": True}) if wants_json else f"Forgot {one_line(ref)}.")
