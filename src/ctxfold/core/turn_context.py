"""Storing the text that a caller adds for one turn."""

from __future__ import annotations

from collections.abc import Callable

from ctxfold.core.memory.forgotten import text_piece
from ctxfold.errors import InputError
from ctxfold.history.log import Log
from ctxfold.history.records import Supplied


def checked_context(context: object) -> tuple[str, ...] | None:
    """Without the texts that are blank."""
    if context is None:
        return None
    if not isinstance(context, list | tuple):
        raise InputError(f"context must be a list of texts, not {type(context).__name__}")
    for place, text in enumerate(context):
        if not isinstance(text, str):
            raise InputError(f"context[{place}] must be text, not {type(text).__name__}")
    return tuple(filter(str.strip, context))


def context_records(
    log: Log, texts: tuple[str, ...] | None, to_store: Callable[[tuple[str, ...]], tuple[str, ...]]
) -> list[Supplied]:
    """What changes the context of the user's latest message to these texts. With None it stays as it is."""
    if texts is None or (request := log.request_at(log.last)) is None:
        return []
    stored = tuple(text for text in to_store(texts) if text_piece(text).anywhere not in log.forgotten)
    record = Supplied(entry=request.number, texts=stored)
    return [] if record == log.contexts.get(request.number, Supplied(entry=request.number)) else [record]
