"""ctxfold search"""

from __future__ import annotations

import textwrap
from typing import TYPE_CHECKING, Any

import click

from ctxfold.cli.options import json_option, options_for
from ctxfold.cli.stored import existing_conversation, id_option
from ctxfold.cli.terminal import Progress, as_json, note, one_line, printable, say
from ctxfold.errors import InputError

if TYPE_CHECKING:
    from ctxfold.core import Hit


@click.command("search")
@click.argument("words", metavar="QUERY", nargs=-1, required=True)
@id_option
@click.option("--limit", type=click.IntRange(min=1), default=5, show_default=True, metavar="N", help="Most hits.")
@click.option("--abandoned", is_flag=True, help="Search what edits and retries replaced, in order to forget it.")
@json_option
@options_for("store", "namespace", "user", "embedder", "embedder_base_url", "embedder_timeout")
def command(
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
        say(as_json([_plain(hit) for hit in hits]))
    elif hits:
        say("\n\n".join(map(_shown, hits)))
    else:
        note("Nothing matches.")


def _plain(hit: Hit) -> dict[str, Any]:
    at = hit.at.isoformat() if hit.at else None
    found = {"ref": hit.ref, "score": hit.score, "speaker": hit.speaker, "at": at, "text": hit.text}
    return found | ({"conversation": hit.conversation} if _is_from_elsewhere(hit) else {})


def _is_from_elsewhere(hit: Hit) -> bool:
    return hit.ref.startswith("c")


def _shown(hit: Hit) -> str:
    """The text is indented, so that none of it can pass for the heading of another hit."""
    heading = (hit.ref, one_line(hit.speaker), f"{hit.at:%Y-%m-%d %H:%M}" if hit.at else "", f"score {hit.score:.2f}")
    chat = f"  in {hit.conversation!r}" if _is_from_elsewhere(hit) else ""
    return f"{'  '.join(filter(None, heading))}{chat}\n{textwrap.indent(printable(hit.text), '    ')}"
