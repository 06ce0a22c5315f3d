"""How a reducer offers its units to the picker, and how the picked ones are written with their gaps.

A reducer has no shares of the room to tune. It gives a few rankings, such as the matches and the errors, in tiers. The
rankings of a tier share the room equally, what one does not need goes to the others, and the next tier gets the rest.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from heapq import heappop, heappush
from itertools import islice
from typing import TypeVar

from ctxfold.reducers.reduction import Reduction
from ctxfold.selection.picker import PATIENCE, Picker
from ctxfold.text.tokens import Tokenizer

GAP = "…"
_REPEATED_LINE = re.compile(r"^(.++)(?:\n\1$)++", re.MULTILINE)
# A line of code or output is cut short at so many tokens, or at its share of a larger limit.
LONGEST_LINE, LINES_IN_A_LIMIT = 60, 8

Unit = TypeVar("Unit", bound=Hashable)
# Units, the best first. Those in a list or a range come together or not at all. A ranking that is itself a range is
# a stretch of the text, and ends at the first unit that does not fit.
Ranking = Iterable[Unit | list[Unit] | range]
Tier = Sequence[Ranking[Unit]]


def offer(picker: Picker[Unit], tiers: Iterable[Tier[Unit]]) -> None:
    """Within a tier, the turn goes to the ranking that has had the fewest tokens."""
    for tier in tiers:
        turns = [(0, number, iter(ranking)) for number, ranking in enumerate(tier)]
        while turns and picker.left > 0:
            spent, number, ranking = heappop(turns)
            left, tries = picker.left, islice(ranking, 1 if isinstance(tier[number], range) else PATIENCE)
            if any(picker.take(*units) if isinstance(units, list | range) else picker.take(units) for units in tries):
                heappush(turns, (spent + left - picker.left, number, ranking))


def excerpt(
    reduction: Reduction,
    pieces: Sequence[str],
    *tiers: Tier[int],
    needs: Callable[[int], Iterable[int]] = lambda _: (),
    unit: str = "lines",
    remark: str | Callable[[Collection[int]], str] = "",
    titles: Collection[int] = (),
    total: int = 0,
) -> str | None:
    """The note, then the pieces that are picked, in their own order. None if there is no room for any.

    The pieces, joined, are the text: each holds the space or line break that follows it. The note does not count the
    `titles`, such as a table's header. A remark may be a function of the pieces that are picked.
    """
    tokenizer, shown = reduction.tokenizer, dict[int, str]()
    total = total or (sum(map(len, pieces)) if unit == "characters" else len(pieces) - len(titles))

    def cost(index: int) -> int:
        shown[index] = clip_line(pieces[index], reduction) if unit in ("lines", "entries") else pieces[index]
        # A piece adds a mark if it splits a gap, and saves one if it closes it.
        gaps = 1 - sum(other in picker.picked or other in (-1, len(pieces)) for other in (index - 1, index + 1))
        return tokenizer.count_up_to(shown[index], reduction.tokens) + gaps

    def note(picked: Collection[int]) -> str:
        counted = [shown[index] for index in picked if index not in titles]
        left_out = total - (sum(map(len, counted)) if unit == "characters" else len(counted))
        return reduction.note(left_out, total, unit, remark(picked) if callable(remark) else remark)

    def write() -> str:
        text = _with_gaps(pieces, {index: shown[index] for index in picker.picked if shown[index].strip()})
        if not reduction.ref:  # in a quotation every line is marked, so neither a repeat nor a gap gets one
            text = _REPEATED_LINE.sub(rf"\1\n{GAP}", text)
            text = re.sub(rf"(?:\A|\n++)(?:{GAP}(?:\n\s*+|\Z))++", f" {GAP} ", text).strip()
        return text and note(picker.picked) + text

    picker = Picker(reduction.tokens - tokenizer.count(note(()) + GAP), cost, needs)
    offer(picker, tiers)
    return picker.written(write, tokenizer.count, reduction.tokens) or None


def _with_gaps(pieces: Sequence[str], shown: dict[int, str]) -> str:
    written: list[str] = []
    previous = -1
    for index in (*sorted(shown), len(pieces)) if shown else ():
        skipped = range(previous + 1, index)
        if any(pieces[i].strip() for i in skipped):
            written.append(GAP + ("\n" if index == len(pieces) or pieces[index - 1].endswith("\n") else " "))
        elif written:
            written += (pieces[i] for i in skipped)
        written.append(shown.get(index, ""))
        previous = index
    return "".join(written).rstrip("\n")


def clip(text: str, tokens: int, tokenizer: Tokenizer) -> str:
    """The text, or its start and a mark."""
    if len(text) <= tokens // 2 or tokenizer.fits(text, tokens):
        return text
    return tokenizer.head(text, tokens - 1).rstrip().rstrip(GAP) + GAP + ("\n" if text.endswith("\n") else "")


def clip_line(line: str, reduction: Reduction) -> str:
    longest = max(reduction.tokens // LINES_IN_A_LIMIT, LONGEST_LINE)
    return line if len(line) <= longest else clip(line, longest, reduction.tokenizer)


def ending(reduction: Reduction, pieces: Sequence[str]) -> Ranking[int]:
    """Of a command's output the last piece with a word, which tells how it ended."""
    from_the_end = reversed(range(len(pieces))) if reduction.query.is_command else ()
    return islice((index for index in from_the_end if any(map(str.isalnum, pieces[index]))), 1)


def from_both_ends(pieces: Sequence[object]) -> Tier[int]:
    return [range(len(pieces)), range(len(pieces) - 1, -1, -1)]


def one_of_each_first(units: Iterable[Unit], kind: Callable[[Unit], Hashable]) -> list[Unit]:
    """The first unit of every kind, then the second of every kind, and so on."""
    seen: Counter[Hashable] = Counter()

    def turn(unit: Unit) -> int:
        seen[its_kind := kind(unit)] += 1
        return seen[its_kind]

    return sorted(units, key=turn)
