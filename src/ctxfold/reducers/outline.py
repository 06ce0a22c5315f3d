"""Which piece of a text stands under which. A piece is never shown without those above it."""

from __future__ import annotations

import math
import re
from array import array
from collections.abc import Iterable, Iterator, Sequence

RECORD_LINES = 30  # a block of up to so many lines is shown whole for any line in it

# What parts the outputs of several commands, or the commits of a log.
_TITLE = re.compile(r"(?:={3,5}|-{3}|={3,5} .{1,200} =+|--- .{1,200} ---|==> .{1,200} <==|commit [0-9a-f]{7}.*)\n")
_ITEM_MARKS = ("- ", "* ", "• ")


def depths(pieces: Iterable[str]) -> Iterator[float]:
    """By indentation, which serves for any language and for a fragment. A title is above all, and a blank is below."""
    starts_line = True
    for piece in pieces:
        text = piece.lstrip()
        if not (text and starts_line):
            yield math.inf
        elif piece[0] in "=-c" and _TITLE.match(piece):
            yield -math.inf
        else:
            # An item is under the line that introduces its list, even if it is not indented.
            yield len(piece) - len(text) + text.startswith(_ITEM_MARKS) / 2
        starts_line = piece.endswith("\n")


class Outline:
    def __init__(self, pieces: Sequence[str], piece_depths: Iterable[float] | None = None) -> None:
        self._pieces = pieces
        self.parents = parents = array("q")  # -1 for none
        levels = array("d", piece_depths or depths(pieces))
        for index, depth in enumerate(levels):
            above = index - 1
            while above >= 0 and levels[above] >= depth:
                above = parents[above]
            parents.append(above)

    def needs(self, index: int) -> list[int]:
        """The piece above this one. A bare divider has its title on the next line."""
        is_divider = self._pieces[index].rstrip() in ("===", "====", "=====", "---")
        return [other for other in (self.parents[index], index + is_divider) if 0 <= other < len(self._pieces)]

    def block(self, index: int, most: float = math.inf) -> range:
        """The piece, all that stands under it, and the line that closes it. It is followed for `most` pieces."""
        end = index + 1
        while end < len(self._pieces) and self.parents[end] >= index and end - index <= most:
            end += 1
        is_closed = end < len(self._pieces) and self._pieces[end].lstrip().startswith((")", "]", "}", "</", "end\n"))
        return range(index, end + is_closed)

    def record(self, index: int, characters: int) -> range:
        """The largest small block that holds the piece, such as an item with its price and its button."""
        record = range(index, index + 1)
        while index >= 0 and len(block := self.block(index, RECORD_LINES)) <= RECORD_LINES:
            if sum(len(self._pieces[line]) for line in block) > characters:
                break
            record, index = block, self.parents[index]
        return record
