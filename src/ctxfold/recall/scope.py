"""The passages that one search may look at, as columns in reading order."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ctxfold.history import Entry, Voice
from ctxfold.recall.passages import BY_TOOL, BY_USER, PASSAGE_CHARACTERS, SPEAKER, parts_in_order, speaker_name, text_of
from ctxfold.text.words import CHARACTER, search_terms, spellings

Floats = NDArray[np.float32]
Flags = NDArray[np.bool_]
Places = NDArray[np.integer]

_NOWHERE: Places = np.empty(0, np.int32)


@dataclass(frozen=True, eq=False)
class Scope:
    """Abandoned branches are not in it, so they do not even sway how rare a word seems."""

    ids: Places  # of the passages in the store
    entries: Places
    lengths: Places
    postings: Mapping[str, tuple[Places, Places]]  # for the terms asked about: where in the scope, and how often

    def __len__(self) -> int:
        return len(self.ids)

    def places(self, term: str) -> Places:
        return self.postings[term][0] if term in self.postings else _NOWHERE

    def count(self, term: str) -> int:
        """How many passages have the term."""
        return len(self.places(term))

    def rarity(self, term: str) -> float:
        """BM25's inverse document frequency. A term that was never said is as rare as one said once."""
        count = max(self.count(term), 1)
        return math.log(1 + (max(len(self), 1) - count + 0.5) / (count + 0.5))

    def having(self, terms: Iterable[str]) -> Flags:
        """Which passages have any of the terms."""
        flags = np.zeros(len(self), np.bool_)
        for term in terms:
            flags[self.places(term)] = True
        return flags

    def shares(self, worths: Mapping[str, float]) -> Floats:
        """How much of these terms' worth each passage has, from 0 to 1."""
        shares, whole = np.zeros(len(self), np.float32), sum(worths.values())
        for term, worth in worths.items():
            shares[self.places(term)] += worth / whole
        return shares

    def found_as(self, word: str) -> str:
        """A Chinese word of one character is often taken for part of its neighbour, so it counts wherever it stands."""
        return CHARACTER + word if self.count(CHARACTER + word) else word

    @cached_property
    def starts_message(self) -> Flags:
        flags: Flags = np.diff(self.entries, prepend=-1) != 0
        return flags

    @cached_property
    def by_assistant(self) -> Flags:
        return ~self.having([BY_USER, BY_TOOL])

    @cached_property
    def assistants_excess(self) -> float:
        """0 where the assistant says at most twice as much as the user, and near 1 where it says far more."""
        users, tools = (int(self.lengths[self.places(mark)].sum()) for mark in (BY_USER, BY_TOOL))
        return max(1 - 2 * users / max(int(self.lengths.sum()) - users - tools, 1), 0.0)


def rough_scope(entries: Iterable[Entry], words: Collection[str]) -> Scope:
    """Stands in for an index that is not built yet, at a tenth of its cost: words are looked for as plain text."""
    texts = [(entry, text_of(entry, part).lower()) for entry in entries for part in parts_in_order(entry)]
    size = PASSAGE_CHARACTERS
    passages = [(entry, text[start : start + size]) for entry, text in texts for start in range(0, len(text), size)]
    found = {BY_USER: [place for place, (entry, _) in enumerate(passages) if entry.voice is Voice.USER]}
    for word in words:
        forms = spellings(word)
        found[word] = sorted({place for form in forms for place, (_, text) in enumerate(passages) if form in text})
    for place, (entry, _) in enumerate(passages):
        for name in search_terms(speaker_name(entry.message.text) or ""):
            found.setdefault(SPEAKER + name, []).append(place)
    postings = {term: (np.array(places, np.int32), np.ones(len(places), np.int32)) for term, places in found.items()}
    numbers = np.array([entry.number for entry, _ in passages], np.int32)
    return Scope(np.arange(len(numbers)), numbers, np.ones_like(numbers), postings)
