"""What the ledger is made of: a forest of notes, each of which makes sense only under its parent.

    m4 user: the order number is A-1042
    m7 get_order(A-1042) → status shipped; items (SKU-88 (price 19.5, colour red), SKU-91)
    src/cart.py — m9 read → names add_item CartError | m12 edit done

"…+2" stands for two items of a list that are not shown. To show a note is to show its ancestors too,
so no value ever stands without its label and its ref.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple


class Style(NamedTuple):
    """How a note's children are set after it."""

    opening: str
    between: str
    closing: str = ""


CLAUSES = Style(": ", "; ")
RETURNED = Style(" → ", "; ")
NAMES = Style(" ", " ")
RECORD = Style(" (", ", ", ")")
CALLS = Style(" — ", " | ")


@dataclass(slots=True, eq=False)
class Note:
    text: str
    parent: Note | None = None
    values: tuple[str, ...] = ()  # the exact values that the text shows
    worth: float = 0.0  # of the note itself, even when its values are in view elsewhere
    style: Style = RECORD
    order: int = 0  # its place among all notes
    seen: int = 0  # the number of the round that it comes from
    depth: int = 0  # where that round starts
    superseded: bool = False
    has_children: bool = False
    items: int = 0  # of a list, or of records filed by id: how many there were
    newest: Note | None = None  # of a file: the call that last changed it
    cost: float = field(init=False)  # its tokens, near enough to rank by

    def __post_init__(self) -> None:
        self.cost = 1 + len(self.text) / (4 if self.text.isascii() else 1.5)

    @property
    def root(self) -> Note:
        return self.parent.root if self.parent else self

    def lineage(self) -> Iterator[Note]:
        note: Note | None = self
        while note:
            yield note
            note = note.parent

    @property
    def current(self) -> bool:
        return not self.superseded and (self.parent is None or self.parent.current)


def write(notes: Iterable[Note]) -> str:
    """One line for each root, oldest first. The notes must include their ancestors."""
    children: dict[Note | None, list[Note]] = {}
    for note in sorted(notes, key=lambda note: note.order):
        children.setdefault(note.parent, []).append(note)

    def written(note: Note) -> str:
        if note not in children:
            return note.text
        opening, between, closing = note.style
        parts = list(map(written, children[note]))
        if note.items > len(parts):  # or part of a list would be read as all of it
            parts.append(f"…+{note.items - len(parts)}")
        return note.text + opening + between.join(parts) + closing

    return "\n".join(map(written, children.get(None, ())))
