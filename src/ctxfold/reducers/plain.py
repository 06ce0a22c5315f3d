"""Any text: its start, its end, and the lines that match the question or report an error."""

from __future__ import annotations

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Iterator

from ctxfold.reducers import trouble
from ctxfold.reducers.query import Index, best_first
from ctxfold.reducers.reduction import Reduction
from ctxfold.reducers.selection import GAP, Selection, around, excerpt

MATCH_SHARE = 0.4
ERROR_SHARE = 0.3
CONTEXT_SHARE = 0.15
# A match counts if it has this share of the best one's score.
GOOD_MATCH = 0.4
# A longer line is chosen from in stretches, so that a match deep inside it can be shown.
LONG_LINE = 400
NARROWEST_STRETCH = 60

_LINE_END = re.compile("\n")
_DIVIDER = re.compile(r"(?:={3,5}|-{3}|={3,5} .{1,200} =+|--- .{1,200} ---|==> .{1,200} <==)\n")
_BREAK = re.compile(r"[\s,;>，。；]")


def reduce(reduction: Reduction) -> str:
    in_lines = not reduction.has_too_many_lines and max(map(len, reduction.lines)) <= LONG_LINE
    pieces = reduction.lines if in_lines else _stretches_of(reduction)
    index = Index(pieces)
    matches = _unrepeated(best_first(index.scores(reduction.query.terms), GOOD_MATCH), pieces)
    errors = trouble.errors(pieces, index)
    sections = Sections(pieces)

    def choose(selection: Selection) -> None:
        selection.fill([0, len(pieces) - 1], 1 - MATCH_SHARE - ERROR_SHARE)
        selection.fill([*sections.title(i), i] for i in (*matches[:1], *errors[:1]))
        selection.fill(map(sections.title, sections.starts), 2 * CONTEXT_SHARE)
        selection.fill(([*sections.title(i), i] for i in matches), MATCH_SHARE)
        selection.fill(([*sections.title(i), i] for i in errors), ERROR_SHARE)
        nearby = around([i for i in (*matches[:5], *errors[:5]) if i in selection.kept], 2)
        selection.fill((i for i in nearby if selection.adjoins(i)), CONTEXT_SHARE)
        selection.fill_from_both_ends()

    return excerpt(reduction, pieces, choose, unit="lines" if in_lines else "characters") or start_only(reduction)


def _stretches_of(reduction: Reduction) -> list[str]:
    width = min(max(reduction.tokens // 2, NARROWEST_STRETCH), LONG_LINE // 2)
    if reduction.has_too_many_lines:
        return list(stretches(reduction.text, width, _LINE_END))
    return [part for line in reduction.lines for part in stretches(line, width if len(line) > LONG_LINE else LONG_LINE)]


class Sections:
    """The outputs of several commands, with dividers. Without its title, a line seems to be of the one before."""

    def __init__(self, pieces: list[str]) -> None:
        self.starts = [i for i, piece in enumerate(pieces) if piece[0] in "=-" and _DIVIDER.match(piece)]

    def title(self, index: int) -> list[int]:
        """The divider above the piece, and the line after it."""
        above = bisect_right(self.starts, index)
        return [self.starts[above - 1], self.starts[above - 1] + 1] if above else []


def _unrepeated(order: list[int], pieces: list[str]) -> list[int]:
    first: dict[str, int] = {}
    for index in order:
        first.setdefault(pieces[index], index)
    return list(first.values())


def start_only(reduction: Reduction) -> str:
    """The last resort, which fits any limit."""
    text = reduction.text.lstrip()

    def write(room: int) -> str:
        start = reduction.tokenizer.head(text, room)
        return f"{reduction.note(len(reduction.text) - len(start), len(reduction.text), 'characters')}\n{start}{GAP}"

    note = reduction.note(len(reduction.text), len(reduction.text), "characters")
    return reduction.within(write, note + GAP) or reduction.tokenizer.head(note, reduction.tokens)


def stretches(line: str, width: int, ends: re.Pattern[str] = _BREAK) -> Iterator[str]:
    """The line in parts of about that width, each ending at a break where there is one."""
    start = 0
    while len(line) - start > width:
        found = ends.search(line, start + width // 2, start + width)
        end = found.end() if found else start + width
        while end < min(len(line) - 1, start + 2 * width) and _is_joined(line, end):
            end += 1
        yield line[start:end]
        start = end
    if start < len(line):
        yield line[start:]


def _is_joined(line: str, index: int) -> bool:
    """Whether a cut here could fall inside an emoji or before an accent."""
    character = line[index]
    return not character.isascii() and unicodedata.category(character) in ("Mn", "Me", "Cf", "Sk", "So")
