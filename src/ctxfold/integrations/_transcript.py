"""A framework's messages as chat messages for the planner, and the way back.

Nothing is converted twice. Each message and block carries a tag that leads back to the framework's own object, so
provider fields never pass through our format. A tag is a key whose value is null: digests and counts ignore those.
"""

from __future__ import annotations

import json
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from pydantic_core import to_jsonable_python

from ctxfold.formats import blocks
from ctxfold.formats.openai.build import CALLS, CLAUDES_THINKING, OTHER_THINKING, call_entry
from ctxfold.formats.streams import objects_in
from ctxfold.history import Json
from ctxfold.text.json_codec import dump_json

_TAG = "origin "


class Piece(NamedTuple):
    """A part of a message. `field` is the field of a chat message in which `value` goes."""

    source: Any
    value: Json
    field: str = "content"


class NewText(NamedTuple):
    """Text that ctxfold wrote or shortened."""

    text: str
    marker: Json  # a cache marker, as the field that sets it
    replaces: Any = None


@dataclass(frozen=True)
class Sent:
    """A message of the request. `parts` holds the sources of the pieces that stay, and `NewText` for the rest."""

    wire: Json
    source: Any  # None if ctxfold wrote it, or if the framework's history no longer has it
    parts: list[Any] | None  # None if the source goes as it is


class _Origin(NamedTuple):
    source: Any
    wire: Json
    pieces: Sequence[Piece]


def as_json(value: Any) -> Any:
    """For counting: what JSON cannot hold becomes text."""
    return json.loads(json.dumps(to_jsonable_python(value, bytes_mode="base64", fallback=str)), parse_constant=str)


def call_piece(source: Any, call_id: str | None, name: str | None, arguments: Any) -> Piece:
    if not isinstance(arguments, str):
        arguments = dump_json(arguments or {}, spaced=True, default=str)
    return Piece(source, call_entry(call_id, name or "", arguments), CALLS)


def thought_piece(source: Any, value: Any, *, by_claude: bool) -> Piece:
    """Thinking, in a field that a fold removes only if it is Claude's. Other providers demand theirs back."""
    return Piece(source, {"thought": value}, CLAUDES_THINKING if by_claude else OTHER_THINKING)


class Transcript:
    def __init__(self) -> None:
        self.messages: list[Json] = []
        self._origins: dict[str, _Origin] = {}
        self._blocks: dict[str, Piece] = {}

    def add(self, source: Any, role: str, pieces: Sequence[Piece], **fields: Any) -> None:
        # The store may give back a message that the framework has since dropped, whose place another now has.
        said = [role, fields, *(piece.value.get("text") or piece.value.get("id") for piece in pieces)]
        tag = f"{_TAG}{len(self.messages)}-{zlib.crc32(ascii(said).encode()):x}"
        wire: Json = {"role": role, "content": [], **fields, tag: None}
        for place, piece in enumerate(pieces):
            value = piece.value
            if piece.field == "content":
                self._blocks[f"{tag}.{place}"] = piece
                value = {**value, f"{tag}.{place}": None}
            wire.setdefault(piece.field, []).append(value)
        own = [piece.source for piece in pieces if piece.field == "content"]
        if not own or (len(own) == 1 and isinstance(own[0], str) and not blocks.longest_marker(wire["content"])):
            wire["content"] = "".join(own)
        self.messages.append(wire)
        self._origins[tag] = _Origin(source, wire, pieces)

    def trace(self, request: Sequence[Json]) -> Iterator[Sent]:
        """The messages of a fitted request, each with its source."""
        results = {tag for wire in request if wire["role"] == "tool" for tag in _tags(wire)}
        # The chat format moves a result's attachments to a message of their own. Frameworks see to that themselves.
        lifted = [results & _owners(wire) if wire["role"] == "user" else set() for wire in request]
        whole = set().union(*lifted)
        for wire, is_lifted in zip(request, lifted, strict=True):
            if is_lifted:
                continue
            tags = [tag for tag in _tags(wire) if tag in self._origins]
            if not tags:
                yield Sent(wire, None, self._parts(wire))
                continue
            origin = self._origins[tags[-1]]
            same = wire.get("content") == origin.wire["content"] or tags[-1] in whole
            unsigned = CLAUDES_THINKING in origin.wire and CLAUDES_THINKING not in wire
            if same and not unsigned:
                yield Sent(wire, origin.source, None)
            elif wire["role"] == "assistant":
                yield Sent(wire, origin.source, self._reply(wire, origin, same=same, unsigned=unsigned))
            else:
                yield Sent(wire, origin.source, self._parts(wire))

    def _parts(self, wire: Json) -> list[Any]:
        parts = []
        for block in blocks.as_blocks(wire.get("content")):
            piece = next((self._blocks[tag] for tag in _tags(block) if tag in self._blocks), None)
            is_newly_marked = piece and blocks.longest_marker([block]) and not blocks.longest_marker([piece.value])
            if piece and not (is_newly_marked and block["type"] == "text"):
                parts.append(piece.source)
            else:
                text = block.get("text", f"[{block['type']} left out]")
                parts.append(NewText(text, blocks.longest_marker([block])))
        return parts

    def _reply(self, wire: Json, origin: _Origin, *, same: bool, unsigned: bool) -> list[Any]:
        """The parts of a reply in the order in which the model wrote them, which the chat format does not keep."""
        sent = [] if same else self._parts(wire)
        staying = {id(part) for part in sent}
        new = [part for part in sent if isinstance(part, NewText)]
        parts: list[Any] = []
        for piece in origin.pieces:
            if piece.field == "content":
                stays = same or id(piece.source) in staying
            else:
                stays = piece.field == CALLS or not unsigned
            if stays:
                parts.append(piece.source)
            elif new and piece.value.get("type") == "text":
                parts.append(new.pop()._replace(replaces=piece.source))
        return parts + new


def _tags(holder: Json) -> list[str]:
    return [key for key, value in holder.items() if value is None and key.startswith(_TAG)]


def _owners(wire: Json) -> set[str]:
    """The tags of the messages that its blocks came from."""
    return {tag.partition(".")[0] for block in objects_in(wire.get("content")) for tag in _tags(block)}
