"""ctxfold import"""

from __future__ import annotations

import sys
from typing import Any

import click

from ctxfold.cli.options import json_option, options_for
from ctxfold.cli.terminal import as_json, counted, say


@click.command("import")
@click.argument("file")
@json_option
@options_for("store", "redact")
def command(file: str, wants_json: bool, settings: dict[str, Any]) -> None:
    """Read a FILE from 'ctxfold export' into a store, which is made if need be. Give - for standard input.

    All of it is imported, or nothing. Conversations that the store has already are left as they are.
    """
    from ctxfold.management import import_conversations

    counts = import_conversations(sys.stdin.buffer if file == "-" else file, **settings)
    known = f" The store had {counts.unchanged:,} already." if counts.unchanged else ""
    say(as_json(counts._asdict()) if wants_json else f"Imported {counted(counts.added, 'conversation')}.{known}")
