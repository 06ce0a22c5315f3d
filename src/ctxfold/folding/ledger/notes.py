"""What the ledger is made of: a forest of notes, each of which makes sense only under its parent.

    m7 get_order(A-1042) returned: status shipped; items: SKU-88 (price 19.5, colour red), SKU-91
    └ a source ───────────────────┘ └ a field ───┘ └ list ┘└ a record, and its fields ───┘

To show a note is to show its ancestors too, so no value ever stands without its label and its ref.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple


class Style(NamedTuple):
    """How a note's children are set after it."""

    opening: str
    between: str
    closing: str = ""


CLAUSES = Style(": ", "; ")
RETURNED = Style(" → ", "; ")
LIST = Style(": ", ", ")
RECORD = Style(" (", ", ", ")")
CALLS = Style(" — ", " | ")


@dataclass(slots=True, eq=False)
class Note:
    text: str
    parent: Note | None = None
    values: tuple[str, ...] = ()  # the exact values that the text shows
    worth: float = 0.0  # of the note itself, even when its values are in view elsewhere
    style: Style = LIST
    order: int = 0  # its place among all notes
    seen: int = 0  # the number of the round that it comes from
    superseded: bool = False
    tokens: int = 0  # 0 until counted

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
        return note.text + opening + between.join(map(written, children[note])) + closing

    return "\n".join(map(written, children.get(None, ())))
