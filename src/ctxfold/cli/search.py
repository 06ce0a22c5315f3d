"""ctxfold search"""

from __future__ import annotations

import textwrap
from typing import Any

import click

from ctxfold.cli.options import json_option, options_for
from ctxfold.cli.stored import existing_conversation, id_option
from ctxfold.cli.terminal import Progress, as_json, note, printable, say
from ctxfold.errors import InputError


@click.command("search")
@click.argument("words", metavar="QUERY", nargs=-1, required=True)
@id_option
@click.option("--limit", type=click.IntRange(min=1), default=5, show_default=True, metavar="N", help="Most hits.")
@json_option
@options_for("store", "namespace", "embedder", "embedder_base_url", "embedder_timeout")
def command(
    words: tuple[str, ...], conversation_id: str | None, limit: int, wants_json: bool, settings: dict[str, Any]
) -> None:
    """Search all that a stored conversation has seen, best hit first.

    QUERY is plain text: quotes, AND and * mean nothing special. Put -- before a query that starts with a dash.
    """
    query = " ".join(words)
    if not query.strip():
        raise InputError("the query is empty")
    with existing_conversation(conversation_id, settings) as chat:
        hits = chat.search(query, limit=limit, progress=Progress("Indexing"))
    if wants_json:
        say(as_json([{"ref": hit.ref, "score": hit.score, "text": hit.text} for hit in hits]))
    elif hits:
        # Indented, so that no text can pass for the heading of another hit.
        shown = (f"{hit.ref}  score {hit.score:.2f}\n{textwrap.indent(printable(hit.text), '    ')}" for hit in hits)
        say("\n\n".join(shown))
    else:
        note("Nothing matches.")
