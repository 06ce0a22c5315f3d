"""ctxfold mcp"""

from __future__ import annotations

from typing import Any

import click

from ctxfold.cli.options import options_for
from ctxfold.cli.stored import existing_store, find
from ctxfold.settings import Settings
from ctxfold.settings.loading import load_settings


@click.command("mcp")
@click.option("--id", "conversation_id", metavar="ID", help="Serve only this conversation.")
@click.option("--allow-pin", is_flag=True, help="Add a tool that pins a standing instruction.")
@click.option("--allow-memory", is_flag=True, help="With --user, add the tool that remembers and withholds.")
@options_for("store", "namespace", "user", "embedder", "embedder_base_url", "embedder_timeout")
def command(conversation_id: str | None, allow_pin: bool, allow_memory: bool, settings: dict[str, Any]) -> None:
    """Let an MCP client search stored conversations and read originals, over standard input and output.

    It serves one conversation (--id), a user's (--user) or those of a namespace (--namespace). It changes nothing
    without --allow-pin or --allow-memory.
    """
    from ctxfold.integrations._mcp_server import build_server

    loaded = load_settings(**settings)
    if allow_memory and not loaded.user:
        raise click.UsageError("a memory is one user's: give --user with --allow-memory")
    if conversation_id is None and loaded.user and allow_pin:
        raise click.UsageError("a pin belongs to one conversation: give --id with --allow-pin")
    if (
        (conversation_id, loaded.user) == (None, None)
        and "namespace" not in settings
        and loaded.namespace == Settings.namespace
    ):
        raise click.UsageError(
            "say what the client may see: give --user NAME, --id ID, "
            f"or --namespace NAME (the default one is {loaded.namespace!r})"
        )
    with existing_store(loaded) as store:
        if conversation_id is not None:
            find(store, loaded.namespace, conversation_id, loaded.user)
        build_server(store, loaded, conversation_id, allow_pin=allow_pin, allow_memory=allow_memory).run()
