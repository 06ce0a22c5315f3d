"""ctxfold export"""

from __future__ import annotations

import sys
from typing import Any

import click

from ctxfold.cli.options import options_for
from ctxfold.cli.terminal import counted, note


@click.command("export")
@click.option("--id", "conversation_id", metavar="ID", help="Only this conversation.")
@options_for("store", "namespace", "user")
def command(conversation_id: str | None, settings: dict[str, Any]) -> None:
    """Write conversations to standard output as JSON Lines, for 'ctxfold import' or for the person whose they are.

    Without --user, --id or --namespace, it writes the whole store.
    """
    from ctxfold.management import export_conversations

    count = export_conversations(sys.stdout, id=conversation_id, **settings)
    note(f"Exported {counted(count, 'conversation')}.")
