"""Choosing the notes that say the most in a given room."""

from __future__ import annotations

import heapq
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, islice

from ctxfold.folding.ledger.interest import fading
from ctxfold.folding.ledger.notes import CALLS, NAMES, Note, write
from ctxfold.folding.view import View
from ctxfold.text.patterns import lazy
from ctxfold.text.values import exact_values
from ctxfold.text.words import terms

ASKED_FOR = 2.0  # factor on a note, and those under it, for sharing a rare word with the request being worked on
RARE = 25  # notes; a word that is in more tells none of them apart
MOST_TERMS = 30  # of the request
IN_USE = 0.5  # how much the interest in a file or a record raises the notes under it
MOST_RAISED = 3.0
ANCESTOR_SHARE = 0.08  # of its ancestors' cost that is held against a note, since its siblings will share them
SURELY_ITSELF = 8  # a value this long that occurs in the text in view is no accident, as "$30" in "$300" would be
MISSES = 30  # notes in a row that do not fit, after which the room counts as full

_PARTS = lazy(r"[./]")


def rates(
    notes: Sequence[Note], scores: dict[str, float], now: int, asked: set[Note]
) -> Iterator[tuple[float, float, Note]]:
    """Each current note's gain for a token, and the factor that its place gives it. Parents must come first."""
    inherited: dict[Note | None, tuple[float, float]] = {None: (1.0, 0.0)}
    for note in notes:
        if note.superseded or not (above := inherited.get(note.parent)):
            continue
        factor, overhead = above
        if note in asked:
            factor *= ASKED_FOR
        gain = note.worth * fading(now - note.seen) if note.worth else 0.0
        used = 0.0
        for value in note.values:
            used += scores.get(value, 0.0)
        if note.has_children:
            raised = min(1 + IN_USE * used, MOST_RAISED) if note.parent is None else 1.0
            inherited[note] = (factor * raised, overhead + ANCESTOR_SHARE * note.cost)
        if (gain or used) and note.style is not CALLS:  # a path is shown by a call under it, which has the ref
            yield factor * (gain + used) / (note.cost + overhead), factor, note


class Choice:
    """Greedy, by gain for each token. A value counts once: a note loses its gain when another has shown its values."""

    def __init__(self, scores: dict[str, float], now: int, view: View) -> None:
        self._scores = scores
        self._now = now
        self._view = view
        self._in_view = set(_values_in(view.shown))
        self._chosen: dict[Note, None] = {}

    def written(self, notes: Sequence[Note], room: int) -> str:
        self._fill(notes, room)
        chosen = list(self._chosen)
        while chosen and (over := self._view.tokenizer.count(text := write(chosen)) - room) > 0:
            while chosen and over > 0:
                over -= self._tokens(chosen.pop())
            while chosen and not (chosen[-1].values or chosen[-1].worth):  # a label left with nothing under it
                chosen.pop()
        return text if chosen else ""

    def _fill(self, notes: Sequence[Note], room: int) -> None:
        rated = rates(notes, self._scores, self._now, _asked_for(notes, self._view.question))
        queue = [(-rate, -note.order, factor, note) for rate, factor, note in rated]
        heapq.heapify(queue)
        misses = 0
        while queue and misses < MISSES:
            _, order, factor, note = heapq.heappop(queue)
            if note in self._chosen or not (gain := factor * self._gain(note)):
                continue
            needed = [each for each in note.lineage() if each not in self._chosen]
            rate = gain / (note.cost + ANCESTOR_SHARE * sum(each.cost for each in needed[1:]))
            if queue and rate < -queue[0][0] * 0.9:
                heapq.heappush(queue, (-rate, order, factor, note))
            elif (cost := sum(map(self._tokens, needed))) > room:
                misses += 1
            else:
                room, misses = room - cost, 0
                for each in reversed(needed):
                    self._take(each)

    def _gain(self, note: Note) -> float:
        gain = sum(self._scores.get(value, 0.0) for value in note.values if not self._is_in_view(value))
        if note.worth and not self._is_shown_whole(note):
            gain += note.worth * fading(self._now - note.seen)
        return gain

    def _is_in_view(self, value: str) -> bool:
        return value in self._in_view or (len(value) >= SURELY_ITSELF and value in self._view.shown)

    def _is_shown_whole(self, note: Note) -> bool:
        """What a note is worth for its own sake counts for nothing while its round is still sent."""
        return note.depth >= self._view.cut or (
            note.parent is not None and note.parent.style is CALLS and note.parent.newest is not note
        )

    def _take(self, note: Note) -> None:
        self._chosen[note] = None
        for value in note.values:
            self._in_view.add(value)
            if len(value) >= SURELY_ITSELF and not value[0].isdigit():
                for mark in _PARTS.finditer(value):  # src/app/main.py shows src/app and main.py too
                    self._in_view.update((value[: mark.start()], value[mark.end() :]))

    def _tokens(self, note: Note) -> int:
        separator = note.parent is None or note.parent.style is not NAMES
        return self._view.tokenizer.count(" " + note.text) + separator + (note.items > 1)


@lru_cache(maxsize=2)  # a fold renders several times beside the same text
def _values_in(shown: str) -> list[str]:
    return exact_values(shown)


def _asked_for(notes: Sequence[Note], question: str) -> set[Note]:
    """One search of all the notes' text for each term is far faster than splitting every note into terms."""
    wanted = (term for term in dict.fromkeys(terms(question[:2000])) if len(term) > (3 if term.isascii() else 1))
    texts = [note.text.lower() for note in notes]
    joined, ends = "\n".join(texts), list(accumulate(len(text) + 1 for text in texts))
    asked: set[Note] = set()
    for term in islice(wanted, MOST_TERMS):
        places: list[int] = []
        place = joined.find(term)
        while place >= 0 and len(places) <= RARE:
            places.append(place)
            place = joined.find(term, place + 1)
        if len(places) <= RARE:
            asked.update(notes[bisect_right(ends, place)] for place in places)
    return asked
