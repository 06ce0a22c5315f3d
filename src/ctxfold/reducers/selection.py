"""Choosing pieces of a text by priority, and writing them in their own order with the gaps marked."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Iterator, Sequence

from ctxfold.reducers.reduction import Reduction
from ctxfold.text.tokens import Tokenizer

GAP = "…"
GAP_TOKENS = 1
# After so many pieces in a row that do not fit, the room counts as used.
PATIENCE = 12
# Fewer tokens than this hold no piece that says something, so the search for one stops.
SMALLEST_PIECE = 2
# A piece that is cut to fewer tokens than this says nothing.
SMALLEST_CLIP = 6


def clip(text: str, tokens: int, tokenizer: Tokenizer) -> str:
    """The text, or its start and a mark."""
    if tokenizer.fits(text, tokens):
        return text
    return tokenizer.head(text, tokens - GAP_TOKENS).rstrip().rstrip(GAP) + GAP + ("\n" if text.endswith("\n") else "")


class Selection:
    """The pieces that are kept so far, and the tokens that are left.

    The pieces, joined, are the text: each holds the space or line break that follows it.
    """

    def __init__(self, pieces: Sequence[str], room: int, tokenizer: Tokenizer, longest: int | None = None) -> None:
        self.pieces = pieces
        self.room = room
        self.left = room - GAP_TOKENS
        self.kept: dict[int, str] = {}
        self._tokenizer = tokenizer
        self._longest = longest or room
        self._sized: dict[int, tuple[str, int]] = {}

    def take(self, *indexes: int, floor: int = 0) -> bool:
        """Keeps all these pieces or none, and leaves `floor` tokens for others."""
        new: dict[int, str] = {}
        cost = 0
        for index in indexes:
            if 0 <= index < len(self.pieces) and index not in self.kept and index not in new:
                piece, tokens = self._shown(index)
                cost += tokens + self._gap_cost(index, new)
                if cost > self.left - floor:
                    return False
                new[index] = piece
        self.kept |= new
        self.left -= cost
        return True

    def take_start_of(self, index: int) -> None:
        """Keeps the piece, or as much of it as there is room for."""
        if not self.take(index) and self.left >= SMALLEST_CLIP:
            self.kept[index] = clip(self.pieces[index], self.left - GAP_TOKENS, self._tokenizer)
            self.left = 0

    def fill(self, groups: Iterable[int | Sequence[int]], share: float = 1.0, patience: int = PATIENCE) -> None:
        """Keeps pieces, or groups of them, in the order given, using at most that share of the whole room."""
        floor = max(self.left - int(self.room * share), 0)
        if self.left - floor < SMALLEST_PIECE:
            return
        refused = 0
        for group in groups:
            taken = self.take(group, floor=floor) if isinstance(group, int) else self.take(*group, floor=floor)
            refused = 0 if taken else refused + 1
            if refused >= patience or self.left - floor < SMALLEST_PIECE:
                return

    def adjoins(self, index: int) -> bool:
        return index - 1 in self.kept or index + 1 in self.kept

    def fill_from_both_ends(self, start_share: float = 0.5) -> None:
        last = len(self.pieces) - 1
        self.fill(range(last + 1), start_share * self.left / self.room, patience=1)
        self.fill(range(last, -1, -1), patience=1)
        self.fill(range(last + 1), patience=1)

    def write(self) -> str:
        written: list[str] = []
        previous = -1
        for index in (*sorted(i for i, piece in self.kept.items() if piece.strip()), len(self.pieces)):
            skipped = range(previous + 1, index)
            if skipped and self._is_gap(skipped):
                ends_a_line = index == len(self.pieces) or self.pieces[index - 1].endswith("\n")
                written.append(GAP + ("\n" if ends_a_line else " "))
            elif written:
                written += self.pieces[previous + 1 : index]
            written.append(self.kept.get(index, ""))
            previous = index
        return "".join(written).rstrip("\n")

    def _is_gap(self, skipped: range) -> bool:
        """One blank line that was not chosen is written, since a mark for it would cost as much."""
        return any(self.pieces[i].strip() for i in skipped) or sum(i not in self.kept for i in skipped) > 1

    def _shown(self, index: int) -> tuple[str, int]:
        """The piece as it would be kept, and its tokens."""
        if index not in self._sized:
            piece = self.pieces[index]
            if (tokens := self._tokenizer.count_up_to(piece, self._longest)) > self._longest:
                piece = clip(piece, self._longest, self._tokenizer)
                tokens = self._tokenizer.count(piece)
            self._sized[index] = piece, tokens
        return self._sized[index]

    def _gap_cost(self, index: int, new: dict[int, str]) -> int:
        """What the piece adds in marks: one if it splits a gap, none if it shortens one, less if it closes one."""
        before = index == 0 or index - 1 in self.kept or index - 1 in new
        after = index == len(self.pieces) - 1 or index + 1 in self.kept or index + 1 in new
        return GAP_TOKENS * (1 - before - after)


def excerpt(
    reduction: Reduction,
    pieces: Sequence[str],
    choose: Callable[[Selection], None],
    *,
    unit: str = "lines",
    remark: str | Callable[[Container[int]], str] = "",
    short_remark: str = "",
    longest: int | None = None,
    total: int = 0,
    uncounted: int = 0,
) -> str | None:
    """The note, then the pieces that `choose` keeps. None if there is no room for any.

    The note does not count the first `uncounted` pieces, such as a table's header. A remark may be a function of the
    pieces that are kept.
    """
    total = total or (sum(map(len, pieces)) if unit == "characters" else len(pieces) - uncounted)

    def write(room: int) -> str | None:
        selection = Selection(pieces, room, reduction.tokenizer, longest)
        choose(selection)
        if not any(piece.strip() for piece in selection.kept.values()):
            return None
        counted = [piece for index, piece in selection.kept.items() if index >= uncounted]
        kept = sum(map(len, counted)) if unit == "characters" else len(counted)
        clipped = sum(piece != pieces[index] for index, piece in selection.kept.items())
        cut_short = f"{clipped} cut short" if clipped and unit != "characters" else ""
        remarks = "; ".join(filter(None, (remark(selection.kept) if callable(remark) else remark, cut_short)))
        note = reduction.note(max(total - kept, 0), total, unit, remarks, short_remark=short_remark)
        return f"{note}\n{selection.write()}"

    reserve = reduction.note(total, total, unit, remark(()) if callable(remark) else remark, short_remark=short_remark)
    return reduction.within(write, reserve)


def around(centres: Sequence[int], reach: int) -> Iterator[int]:
    """The neighbours of the centres, nearest first."""
    for distance in range(1, reach + 1):
        for centre in centres:
            yield from (centre + distance, centre - distance)


def shares(needs: Sequence[int], room: int, weights: Sequence[float] | None = None) -> list[int]:
    """Divides the room by weight. Nobody gets more than they need, and what they leave goes to the others."""
    weights = weights or [1.0] * len(needs)
    given = [0] * len(needs)
    weight_left = sum(weights)
    for index in sorted(range(len(needs)), key=lambda i: needs[i] / weights[i]):
        given[index] = min(needs[index], int(room * weights[index] / max(weight_left, weights[index])))
        room -= given[index]
        weight_left -= weights[index]
    return given


def size(text: str, most: int, tokenizer: Tokenizer) -> int:
    """The text's tokens, or `most + 1` for anything larger."""
    return min(tokenizer.count_up_to(text, most), most + 1)
