"""Chooses the stretches of files that are worth the most for their size, and sets them out."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

from ctxfold.folding.wording import Wording, as_data
from ctxfold.folding.working.files import File, Fragment, telling
from ctxfold.folding.working.state import State, Touch
from ctxfold.selection.picker import Picker
from ctxfold.text.tokens import Tokenizer

HALF_LIFE = 4  # rounds until a touch counts half
ELSEWHERE = 0.25  # what a touch of other lines of its file counts for
DOUBTFUL_LIFE = 30  # rounds after their last touch for which lines that may have changed are still shown
LEAST_LINES, MOST_LINES = 8, 24  # in a stretch
HEADING_TOKENS = 24


@dataclass(frozen=True, eq=False)
class _Stretch:
    path: str
    fragment: Fragment
    place: int  # of the fragment in its file
    start: int
    end: int

    @cached_property
    def texts(self) -> list[str]:
        return [line.text for line in self.fragment.lines[self.start : self.end]]

    @cached_property
    def telling(self) -> frozenset[str]:
        return telling(self.texts)


def files_text(state: State, noted: int, shown: str, room: int, tokenizer: Tokenizer, words: Wording) -> str:
    in_view = telling(shown.split("\n"))
    worths = {
        stretch: worth
        for path, file in state.files.items()
        for stretch, worth in _stretches(path, file, state.touches[path], state.now, noted)
    }

    def cost(unit: _Stretch | tuple[str, int]) -> int:
        if not isinstance(unit, _Stretch):
            return HEADING_TOKENS
        return tokenizer.count(_numbered(unit.fragment.part(unit.start, unit.end))) + 2

    picker: Picker[_Stretch | tuple[str, int]] = Picker(
        room, cost, lambda unit: [(unit.path, unit.place)] if isinstance(unit, _Stretch) else []
    )
    best_first = sorted(worths, key=worths.__getitem__, reverse=True)
    picker.fill(stretch for stretch in best_first if not (stretch.telling and stretch.telling <= in_view))
    return picker.written(
        lambda: _set_out([unit for unit in picker.picked if isinstance(unit, _Stretch)], state, words),
        tokenizer.count,
        room,
    )


def _stretches(
    path: str, file: File, touches: Sequence[Touch], now: int, noted: int
) -> Iterator[tuple[_Stretch, float]]:
    """Each is worth as much as its strongest touch, which fades with time."""
    least = ELSEWHERE * _strength(touches, now)
    for place, fragment in enumerate(file.fragments):
        if fragment.doubted_by and not fragment.first and len(fragment.lines) < LEAST_LINES:
            continue
        for start, end in _bounds(fragment, noted):
            stretch = _Stretch(path, fragment, place, start, end)
            own = [touch for touch in touches if not touch.lines or not touch.lines.isdisjoint(stretch.telling)]
            is_stale = fragment.doubted_by and not (own and now - own[-1].time <= DOUBTFUL_LIFE)
            if any(stretch.texts) and not is_stale:
                yield stretch, max(_strength(own, now), least)


def _strength(touches: Sequence[Touch], now: int) -> float:
    return max((touch.weight / (HALF_LIFE + now - touch.time) for touch in touches), default=0)


def _bounds(fragment: Fragment, noted: int) -> Iterator[tuple[int, int]]:
    """Stretches end at a blank line where they can. Lines that a later message brought are left to it."""
    start, last_split = 0, len(fragment.lines) - LEAST_LINES  # a few closing lines alone would tell nothing
    for index, line in enumerate(fragment.lines):
        if line.depth >= noted:
            yield start, index
            start = index + 1
        elif index < last_split and index + 1 - start >= (MOST_LINES if line.text.strip() else LEAST_LINES):
            yield start, index + 1
            start = index + 1
    yield start, len(fragment.lines)


def _set_out(chosen: Sequence[_Stretch], state: State, words: Wording) -> str:
    order = {path: index for index, path in enumerate(state.files)}
    stretches = sorted(chosen, key=lambda stretch: (order[stretch.path], stretch.place, stretch.start))
    lines = []
    for path, group in groupby(stretches, key=lambda stretch: stretch.path):
        removed_by = state.files[path].removed_by
        lines.append((words.removed if removed_by else words.file).format(path, removed_by))
        for part, is_all in _joined(list(group)):
            lines += (_heading(part, is_all and state.files[path].whole, words), _numbered(part).rstrip("\n"))
    return as_data("\n".join(lines))


def _joined(stretches: Sequence[_Stretch]) -> Iterator[tuple[Fragment, bool]]:
    start = stretches[0].start
    for stretch, following in zip(stretches, (*stretches[1:], None), strict=True):
        if following is None or (following.place, following.start) != (stretch.place, stretch.end):
            yield stretch.fragment.part(start, stretch.end), stretch.end - start == len(stretch.fragment.lines)
            start = following.start if following else 0


def _numbered(part: Fragment) -> str:
    if not part.by_number or not part.first:
        return part.text
    return "\n".join(f"{number}\t{line.text}" for number, line in enumerate(part.lines, part.first))


def _heading(part: Fragment, whole: bool, words: Wording) -> str:
    lines = words.lines.format(part.first, part.first + len(part.lines) - 1) if part.first else words.part
    doubt = words.before.format(part.doubted_by) if part.doubted_by else ""
    return f"@@ {', '.join(filter(None, (words.whole if whole else lines, words.as_of.format(part.ref), doubt)))} @@"
