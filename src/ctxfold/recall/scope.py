"""The passages that one search may look at, as columns in reading order."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ctxfold.recall.passages import BY_TOOL, BY_USER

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
