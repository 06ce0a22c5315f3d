"""The passages that one search may look at, as columns in reading order."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Flags = NDArray[np.bool_]
Places = NDArray[np.integer]


@dataclass(frozen=True, eq=False)
class Scope:
    """Abandoned branches are not in it, so they do not even sway how rare a word seems."""

    ids: Places  # of the passages in the store
    entries: Places
    lengths: Places
    postings: Mapping[str, tuple[Places, Places]]  # for the terms asked about: where in the scope, and how often

    def __len__(self) -> int:
        return len(self.ids)

    def count(self, term: str) -> int:
        """How many passages have the term."""
        return len(self.postings[term][0]) if term in self.postings else 0

    def having(self, terms: Iterable[str]) -> Flags:
        """Which passages have any of the terms."""
        flags = np.zeros(len(self), np.bool_)
        for term in terms:
            if term in self.postings:
                flags[self.postings[term][0]] = True
        return flags
