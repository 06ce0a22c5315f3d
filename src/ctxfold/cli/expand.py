"""ctxfold expand"""

from __future__ import annotations

from typing import Any

import click

from ctxfold.cli.options import json_option, options_for
from ctxfold.cli.stored import existing_conversation, id_option
from ctxfold.cli.terminal import as_json, printable, say


@click.command("expand")
@click.argument("ref")
@id_option
@json_option
@options_for("store", "namespace", "user")
def command(ref: str, conversation_id: str | None, wants_json: bool, settings: dict[str, Any]) -> None:
    """Print the original behind REF, such as m12, or with --user c3.m12.

    Control codes are shown as escapes. With --json the text is exact.
    """
    with existing_conversation(conversation_id, settings, ref) as chat:
        text = chat.expand(ref)
    say(as_json({"ref": ref, "text": text}) if wants_json else printable(text))
