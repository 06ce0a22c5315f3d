"""Linear models over the same n-grams, one for each score. training/train.py makes their weights.

The weights are integers, whose sums are exact in any order, and the rest is arithmetic that IEEE 754 fixes to the bit
(no `exp`). So a sentence gets the same scores on every machine and in every batch.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import numpy as np
from numpy.typing import NDArray

from ctxfold.reading.instructions.features import Features, features_of

Floats = NDArray[np.float64]

FOLDER = files("ctxfold.reading.instructions")

# A long sentence is raised this far towards its best clause. More finds a preference that is said in passing, and
# also more clauses that only look like one without their context.
_BEST_CLAUSE_SHARE = 0.5
_FEWEST_CLAUSE_WORDS = 4  # counting its comma; shorter ones are mostly items of a list


@dataclass(frozen=True, slots=True)
class Model:
    weights: NDArray[np.int8]
    """A row for each score, with a column for each bucket."""
    unit: float
    """What a weight of 1 is worth."""

    def scores(self, sentences: Sequence[str]) -> list[list[float]]:
        """The scores of each of one or more sentences."""
        features = features_of(sentences)
        rows = [_from_0_to_1(self._margins(features, row)) for row in range(len(self.weights))]
        scores: list[list[float]] = np.transpose(rows).tolist()
        return scores

    def _margins(self, features: Features, row: int) -> Floats:
        words, sentence = features.words_in_clause, features.sentence_of_clause
        sums = np.zeros(len(words))
        for grams in (features.characters, features.words, features.pairs):
            sums += np.bincount(grams.clauses, self.weights[row].take(grams.buckets), len(words))
        whole = np.bincount(sentence, sums) / np.sqrt(np.bincount(sentence, words))
        best = whole.copy()
        long_enough = words >= _FEWEST_CLAUSE_WORDS
        np.maximum.at(best, sentence[long_enough], (sums / np.sqrt(words))[long_enough])
        margins: Floats = (whole + _BEST_CLAUSE_SHARE * (best - whole)) * self.unit
        return margins


@cache
def shipped_model(name: str = "weights") -> Model:
    """A model in the package, read on first use."""
    with (FOLDER / f"{name}.npz").open("rb") as file, np.load(file) as arrays:
        return Model(arrays["weights"], float(arrays["unit"]))


def _from_0_to_1(margins: Floats) -> Floats:
    scores: Floats = 0.5 + 0.5 * margins / (1 + np.abs(margins))
    return scores
