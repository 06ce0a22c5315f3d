"""Choosing the notes that say the most in a given room."""

from __future__ import annotations

import heapq
import re
from collections.abc import Sequence

from ctxfold.folding.ledger.interest import fading
from ctxfold.folding.ledger.notes import Note, write
from ctxfold.folding.view import View
from ctxfold.text.values import exact_values
from ctxfold.text.words import terms

ASKED_FOR = 3.0  # factor on a note that shares a word with the request being worked on
QUESTION_CHARACTERS = 2000
SURELY_ITSELF = 8  # a value this long that occurs in the text in view is no accident, as "$30" in "$300" would be
ANCESTOR_SHARE = 0.25  # of its ancestors' cost that is held against a note, since its siblings will share them
MISSES = 30  # notes in a row that do not fit, after which the room counts as full

_PARTS = re.compile(r"[./]")


def estimate(note: Note) -> float:
    """Tokens, near enough to rank by."""
    return 1 + len(note.text) / (3.5 if note.text.isascii() else 1.5)


def gain(note: Note, scores: dict[str, float], now: int) -> float:
    total = note.worth * fading(now - note.seen) if note.worth else 0.0
    for value in note.values:
        total += scores.get(value, 0.0)
    return total


class Choice:
    """Greedy, by gain for each token. A value counts once, so a note loses its gain when another has shown its values."""

    def __init__(self, scores: dict[str, float], now: int, view: View) -> None:
        self._scores = scores  # of the values that are not yet in view
        self._now = now
        self._view = view
        self._chosen: dict[Note, None] = {}
        asked = sorted(
            {term for term in terms(view.question[:QUESTION_CHARACTERS]) if len(term) > 3 or not term.isascii()}
        )
        self._asked = frozenset(asked)
        for value in exact_values(view.shown):
            scores.pop(value, None)

    def written(self, notes: Sequence[Note], room: int) -> str:
        self._fill(notes, room)
        chosen = list(self._chosen)
        while chosen and (over := self._view.tokenizer.count(text := write(chosen)) - room) > 0:
            while chosen and over > 0:
                over -= chosen.pop().tokens
            while chosen and not (chosen[-1].values or chosen[-1].worth):  # a label left with nothing under it
                chosen.pop()
        return text if chosen else ""

    def _fill(self, notes: Sequence[Note], room: int) -> None:
        queue = [(-rate, note.order, note) for note in notes if (rate := self._rate(note))]
        heapq.heapify(queue)
        misses = 0
        while queue and misses < MISSES:
            _, order, note = heapq.heappop(queue)
            if note in self._chosen:
                continue
            self._forget_shown(note)
            if not (rate := self._rate(note)):
                continue
            if queue and rate < -queue[0][0] * 0.9:
                heapq.heappush(queue, (-rate, order, note))
                continue
            needed = [each for each in note.lineage() if each not in self._chosen]
            if (cost := sum(map(self._tokens, needed))) > room:
                misses += 1
                continue
            room, misses = room - cost, 0
            for each in reversed(needed):
                self._take(each)

    def _rate(self, note: Note) -> float:
        if not (total := gain(note, self._scores, self._now)):
            return 0.0
        cost, parent = estimate(note), note.parent
        while parent and parent not in self._chosen:
            cost += ANCESTOR_SHARE * estimate(parent)
            parent = parent.parent
        return total / cost

    def _forget_shown(self, note: Note) -> None:
        for value in note.values:
            if len(value) >= SURELY_ITSELF and value in self._scores and value in self._view.shown:
                del self._scores[value]

    def _take(self, note: Note) -> None:
        self._chosen[note] = None
        for value in note.values:
            self._scores.pop(value, None)
            for mark in _PARTS.finditer(value):  # src/app/main.py shows src/app and main.py too
                self._scores.pop(value[: mark.start()], None)
                self._scores.pop(value[mark.end() :], None)

    def _tokens(self, note: Note) -> int:
        note.tokens = note.tokens or self._view.tokenizer.count(" " + note.text) + 1
        return note.tokens
