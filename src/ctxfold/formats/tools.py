"""Calls of folded tools, in any format.

A model can call only what its request lists, and changing that list loses the cache. So it calls a folded tool through
the recall tool, as `{"call": NAME, "arguments": {...}}`. Such a call is *unwrapped* before the client sees it, and
*wrapped* again when it comes back in the history, so that the model goes on as it began.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from typing import Any, Generic, TypeVar

from ctxfold.formats.api import Api
from ctxfold.formats.base import CallPiece, Format
from ctxfold.formats.blocks import as_text
from ctxfold.formats.streams import load_object
from ctxfold.history import Json
from ctxfold.settings import RECALL_TOOL
from ctxfold.text.json_codec import dump_json

Event = TypeVar("Event")


def arguments_of(given: Any) -> Json | None:
    """Some formats, and some models, write them as text. None if they are no object."""
    if isinstance(given, str):
        return load_object(given) if given.strip() else {}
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


def unwrap_calls(wire: Format, messages: Iterable[Json], names: Collection[str]) -> bool:
    """Changes the messages of a reply in place. False if nothing changed."""
    return _unwrap(wire, [[piece] for raw in messages for piece in wire.call_pieces(raw)], names)


class StreamedCalls(Generic[Event]):
    """Holds a stream's events from its first call of the recall tool on, since only the arguments tell what that is."""

    def __init__(self, api: Api, names: Collection[str]) -> None:
        self._api, self._names = api, names
        self._held: list[tuple[Event, Json]] = []

    def holds(self, event: Event, data: Json) -> bool:
        called = (self._api.wire.call_name(piece.holder) for piece in self._api.call_pieces(data))
        if data.get("type") == "ping" or not (self._held or RECALL_TOOL in called):
            return False
        self._held.append((event, data))
        return True

    def released(self, write: Callable[[Event, Json], Event]) -> list[Event]:
        """At the end of the stream: those events, written anew if a call was unwrapped."""
        changed = _unwrap(self._api.wire, self._calls(), self._names)
        return [write(event, data) if changed and data else event for event, data in self._held]

    def _calls(self) -> list[list[CallPiece]]:
        """The pieces of each call."""
        calls: list[list[CallPiece]] = []
        latest: dict[Any, list[CallPiece]] = {}
        for piece in (piece for _, data in self._held for piece in self._api.call_pieces(data)):
            call = None if piece.place is None else latest.get(piece.place)
            # Some servers give every call the same place. Then a name after whole arguments starts the next.
            if call is None or (piece.is_part and self._api.wire.call_name(piece.holder) and arguments_of(_text(call))):
                call = latest[piece.place] = []
                calls.append(call)
            call.append(piece)
        return calls


def _unwrap(wire: Format, calls: list[list[CallPiece]], names: Collection[str]) -> bool:
    changed = False
    for call in calls:
        whole = next((piece.arguments for piece in call if piece.arguments and not piece.is_part), None)
        is_ours = any(wire.call_name(piece.holder) == RECALL_TOOL for piece in call)
        if is_ours and (meant := unwrapped(whole or _text(call), names)):
            _rewrite(wire, call, *meant)
            changed = True
    return changed


def _text(call: list[CallPiece]) -> str:
    """The arguments, as far as they came in parts."""
    return "".join(as_text(piece.arguments) for piece in call if piece.is_part and piece.arguments)


def _rewrite(wire: Format, call: list[CallPiece], name: str, arguments: Json) -> None:
    """Of a stream's parts, the first gets all the arguments."""
    rest = text = dump_json(arguments)
    for piece in call:
        if wire.call_name(piece.holder):
            wire.rename_call(piece, name)
        if piece.is_part and piece.arguments:
            piece.holder[piece.key], rest = rest, ""
        elif piece.key and not piece.is_part:
            piece.holder[piece.key] = text if isinstance(piece.arguments, str) else arguments
