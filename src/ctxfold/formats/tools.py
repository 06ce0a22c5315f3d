"""Calls of folded tools, in any format.

A model can call only what its request lists, and changing that list loses the cache. So it calls a folded tool through
the recall tool, as `{"call": NAME, "arguments": {...}}`. Such a call is *unwrapped* before the client sees it, and
*wrapped* again when it comes back in the history, so that the model goes on as it began.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any, Generic, TypeVar

from ctxfold.formats.base import CallPiece, Format
from ctxfold.formats.blocks import as_text
from ctxfold.formats.streams import load_object
from ctxfold.history import Json
from ctxfold.settings import RECALL_TOOL

Event = TypeVar("Event")


def arguments_of(given: Any) -> Json | None:
    """Some formats, and some models, write them as text. None if they are no object."""
    if isinstance(given, str):
        return load_object(given.encode(errors="surrogatepass")) if given.strip() else {}
    return {} if given is None else given if isinstance(given, dict) else None


def wrapped(name: str, arguments: Any) -> Json:
    parsed = arguments_of(arguments)
    return {"call": name, "arguments": arguments if parsed is None else parsed}


def unwrapped(arguments: Any, names: Collection[str]) -> tuple[str, Json] | None:
    """The call that these arguments of the recall tool stand for, if it is one of a tool with one of these names."""
    fields = arguments_of(arguments) or {}
    name, inner = fields.get("call"), arguments_of(fields.get("arguments"))
    return (name, inner) if isinstance(name, str) and name in names and inner is not None else None


def wrap_calls(wire: Format, raw: Json, names: Collection[str]) -> None:
    """Changes the message in place."""
    for piece in wire.call_pieces(raw):
        if (name := wire.call_name(piece.holder)) in names:
            _rewrite(wire, [piece], RECALL_TOOL, wrapped(name, piece.arguments))


def unwrap_calls(wire: Format, pieces: Iterable[CallPiece], names: Collection[str]) -> bool:
    """Changes in place the reply, or the events of one stream, that these pieces are of. False if nothing changed."""
    calls: list[list[CallPiece]] = []
    latest: dict[Any, list[CallPiece]] = {}
    for piece in pieces:
        call = None if piece.place is None else latest.get(piece.place)
        # Some servers give every call the same place.
        if call is None or (piece.is_part and wire.call_name(piece.holder) and arguments_of(_parts(call))):
            call = latest[piece.place] = []
            calls.append(call)
        call.append(piece)
    changed = False
    for call in calls:
        whole = next((piece.arguments for piece in call if piece.arguments and not piece.is_part), None)
        is_ours = any(wire.call_name(piece.holder) == RECALL_TOOL for piece in call)
        if is_ours and (meant := unwrapped(_parts(call) or whole, names)):
            _rewrite(wire, call, *meant)
            changed = True
    return changed


class StreamedCalls(Generic[Event]):
    """Holds a stream's events from its first call of the recall tool on, since only the arguments tell what that is."""

    def __init__(self, wire: Format, pieces_in: Callable[[Json], Iterable[CallPiece]], names: Collection[str]) -> None:
        self._wire, self._pieces_in, self._names = wire, pieces_in, names
        self._held: list[tuple[Event, Json]] = []

    def holds(self, event: Event, data: Json) -> bool:
        if self._held or any(self._wire.call_name(piece.holder) == RECALL_TOOL for piece in self._pieces_in(data)):
            self._held.append((event, data))
        return bool(self._held)

    def released(self, write: Callable[[Event, Json], Event]) -> Iterator[Event]:
        """At the end of the stream: those events, written anew if a call was unwrapped."""
        pieces = (piece for _, data in self._held for piece in self._pieces_in(data))
        changed = unwrap_calls(self._wire, pieces, self._names)
        return (write(event, data) if changed and data else event for event, data in self._held)


def _parts(call: list[CallPiece]) -> str:
    return "".join(as_text(piece.arguments) for piece in call if piece.is_part and piece.arguments)


def _rewrite(wire: Format, call: list[CallPiece], name: str, arguments: Json) -> None:
    """Of a stream's parts, the first gets all the arguments."""
    rest = text = json.dumps(arguments, ensure_ascii=False, separators=(",", ":"))
    for piece in call:
        if wire.call_name(piece.holder):
            wire.rename_call(piece, name)
        if piece.is_part and piece.arguments:
            piece.holder[piece.key], rest = rest, ""
        elif piece.key and not piece.is_part:
            piece.holder[piece.key] = text if isinstance(piece.arguments, str) else arguments
