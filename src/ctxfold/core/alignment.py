"""Where the history that a client sends lies on the log: appended to, edited, or with its opening dropped."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import compress, count, islice
from operator import ne
from typing import NamedTuple

# A client that compacts puts a summary and a few reminders in front of the turns that it keeps.
MOST_INSERTED = 16
# Bounds the work on a history of identical messages. The latest places are tried.
MOST_PLACES = 64


class Alignment(NamedTuple):
    start: int  # the depth of the client's first message
    shared: int  # how many of its messages are on the line already


def differences(first: Iterable[object], second: Iterable[object]) -> Iterator[int]:
    """The indexes at which two runs differ, found at the speed of C: this looks at the whole history on every turn."""
    return compress(count(), map(ne, first, second))


def align(history: Sequence[str], line: Sequence[str], start: int, *, marked: bool) -> Alignment:
    """Both are digests. `start` is where the history began last time; `marked`, that the client says it compacted."""
    best = Alignment(start, _run(history, 0, line, start))
    if start + best.shared == len(line) and (best.shared or not start):
        return best
    for place in _places(history[0], line) if history else ():
        run = _run(history, 0, line, place)
        if run > best.shared and (place < start or _is_telling(run, place, line)):
            best = Alignment(place, run)
    if marked and start + best.shared < len(line) and best.start == start:
        return Alignment(_kept_run(history, line, start) or len(line), 0)
    if not best.shared:
        return Alignment(_kept_run(history, line, start) or start, 0)
    return best


def runs_of(history: Sequence[str], index: int, line: Sequence[str], place: int) -> Iterator[tuple[int, int, int]]:
    """The index, place and length of each run of the history from `index` on that the line has from `place` on."""
    places: dict[tuple[str, ...], int] = {}
    for at in reversed(range(place, len(line) - 1)):
        places[line[at], line[at + 1]] = at
    while places and index < len(history) - 1:
        at = places.get((history[index], history[index + 1]), -1)
        length = _run(history, index, line, at) if at >= place else 0
        if length:
            yield index, at, length
            place = at + length
        index += length or 1


def _kept_run(history: Sequence[str], line: Sequence[str], start: int) -> int | None:
    """Where the run of the log begins that follows a client's own summary, if it replaced more than it added."""
    for index, digest in enumerate(history[1:MOST_INSERTED], 1):
        runs = [(_run(history, index, line, place), place) for place in _places(digest, line) if place >= start]
        run, place = max(runs, key=lambda found: (found[0], -found[1]), default=(0, 0))
        if _is_telling(run, place, line):
            return place if place - start > index else None
    return None


def _is_telling(run: int, place: int, line: Sequence[str]) -> bool:
    """One equal message in mid-log may be chance: people often say the same."""
    return run >= 2 or (run == 1 and place + 1 == len(line))


def _run(history: Sequence[str], index: int, line: Sequence[str], place: int) -> int:
    longest = min(len(history) - index, len(line) - place)
    return next(differences(islice(history, index, None), islice(line, place, None)), longest)


def _places(digest: str, line: Sequence[str]) -> list[int]:
    places = list(compress(count(), map(digest.__eq__, line)))
    return places if len(places) <= MOST_PLACES else [places[0], *places[-MOST_PLACES:]]
