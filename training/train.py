"""Trains the sentence scorers on sentences/ and cues.toml, and writes their weights into the package.

Each score is a linear support vector machine with a squared hinge loss. It has no bias, since a learned one
raises every long, unfamiliar text. Nothing is random and every sum has a fixed order, so the same data gives the
same weights.
"""

from __future__ import annotations

import argparse
import math
import tomllib
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ctxfold.reading.instructions.features import BUCKET_BITS, Hashes, Indices, bucket_of, features_of
from ctxfold.reading.instructions.model import FOLDER, Floats, Model

HERE = Path(__file__).parent
# For each file of weights, the labels that it learns from. For each of its scores, the labels that count as a yes.
LABELS = {
    "weights": ("personal", "chat", "passing"),
    "memory": ("personal", "chat", "passing", "told", "asked", "frame", "limited", "about_me", "resume"),
}
SCORES = {
    "weights": {"standing": ("personal", "chat"), "personal": ("personal",)},
    "memory": {
        "tells": ("personal", "told"),
        "frames": ("frame",),
        "limits": ("limited",),
        "asks_all": ("about_me",),
        "resumes": ("resume",),
    },
}

# How freely each kind of feature takes weight. More fits the sentences closer; less carries over better to new ones.
CHARACTER_SCALE = 0.25
WORD_SCALE = 1.0
PAIR_SCALE = 0.6
CUE_SCALE = 3.0
PENALTY = 1.0  # on the squared weights
FEWEST_OCCURRENCES = 2  # rarer n-grams get no weight of their own; keeping them triples the file and gains nothing
# Added to these groups of cues after fitting, by score. The sentences misuse such words far more often than people
# do, so fitting alone underrates them. More lifts plain statements, and also questions that use the words.
CUE_BONUS = {
    "opening_a_rule": {"standing": 2.5},
    "preferring": {"standing": 2.5, "personal": 1.5},
    "aversions": {"standing": 2.5, "personal": 1.5},
    "health_and_diet": {"standing": 2.5, "personal": 1.5},
}
STEPS = 400
FOLDS = 5


@dataclass(frozen=True)
class Example:
    text: str
    label: str
    language: str


@dataclass(frozen=True)
class Sparse:
    """A matrix, as its entries. Entries in the same place add up."""

    rows: Indices
    columns: Indices
    values: Floats
    shape: tuple[int, int]

    def times(self, vector: Floats) -> Floats:
        return np.bincount(self.rows, self.values * vector[self.columns], self.shape[0])

    def transposed(self) -> Sparse:
        return Sparse(self.columns, self.rows, self.values, (self.shape[1], self.shape[0]))


def read_examples(model: str = "weights") -> list[Example]:
    return [
        Example(line, label, path.stem)
        for label in LABELS[model]
        for path in sorted((HERE / "sentences" / label).glob("*.txt"))
        for line in path.read_text(encoding="utf-8-sig").splitlines()
        if line.strip()
    ]


def read_cues() -> dict[str, Hashes]:
    """The buckets of each group of cues."""
    groups = tomllib.loads((HERE / "cues.toml").read_text(encoding="utf-8-sig"))
    return {name: np.unique([_bucket(cue.strip()) for cue in group.split(",")]) for name, group in groups.items()}


def _bucket(cue: str) -> int:
    return bucket_of(cue.removeprefix("^"), opening=cue.startswith("^"))


def train(examples: Sequence[Example], cues: Mapping[str, Hashes], model: str = "weights") -> Model:
    """Fits each score. A group of cues is one more feature, whose weight is then added to each of its buckets."""
    matrix, buckets, scales = _design(examples, cues)
    weights = np.zeros((len(SCORES[model]), 1 << BUCKET_BITS))
    for row, (score, labels) in enumerate(SCORES[model].items()):
        fitted = _fit(matrix, np.array([1.0 if example.label in labels else -1.0 for example in examples]))
        weights[row, buckets] = fitted[: len(buckets)] * scales
        for (name, group), weight in zip(cues.items(), fitted[len(buckets) :], strict=True):
            weights[row, group] += weight * CUE_SCALE + CUE_BONUS.get(name, {}).get(score, 0)
    unit = np.abs(weights).max() / np.iinfo(np.int8).max
    return Model(np.rint(weights / unit).astype(np.int8), float(unit))


def _design(examples: Sequence[Example], cues: Mapping[str, Hashes]) -> tuple[Sparse, Indices, Floats]:
    """A row for each example, with a column for each bucket in use and each group of cues.

    Also returns the buckets in use, and the scale of each.
    """
    features = features_of([example.text for example in examples])
    kinds = ((features.characters, CHARACTER_SCALE), (features.pairs, PAIR_SCALE), (features.words, WORD_SCALE))
    found = np.concatenate([grams.buckets for grams, _ in kinds])
    rows = features.sentence_of_clause[np.concatenate([grams.clauses for grams, _ in kinds])]
    shares = 1 / np.sqrt(np.bincount(features.sentence_of_clause, features.words_in_clause))[rows]
    scales = np.zeros(1 << BUCKET_BITS)
    for grams, scale in kinds:
        scales[grams.buckets] = scale

    buckets = np.flatnonzero(np.bincount(found) >= FEWEST_OCCURRENCES)
    used = np.isin(found, buckets)
    entries = [(rows[used], np.searchsorted(buckets, found[used]), (shares * scales[found])[used])]
    for column, group in enumerate(cues.values(), len(buckets)):
        cued = np.isin(found, group)
        entries.append((rows[cued], np.full(cued.sum(), column), shares[cued] * CUE_SCALE))
    shape = len(examples), len(buckets) + len(cues)
    return Sparse(*map(np.concatenate, zip(*entries, strict=True)), shape), buckets, scales[buckets]


def _fit(matrix: Sparse, signs: Floats) -> Floats:
    """Minimises the loss by Nesterov's accelerated gradient descent."""
    transposed = matrix.transposed()
    # No entry is negative, so the largest row sum of the Gram matrix bounds the curvature.
    curvature = matrix.times(transposed.times(np.ones(len(signs)))).max() + PENALTY
    ratio = math.sqrt(PENALTY / curvature)
    momentum = (1 - ratio) / (1 + ratio)
    weights = ahead = np.zeros(matrix.shape[1])
    for _ in range(STEPS):
        shortfall = np.maximum(0, 1 - signs * matrix.times(ahead))
        stepped = ahead - (PENALTY * ahead - transposed.times(signs * shortfall)) / curvature
        weights, ahead = stepped, stepped + momentum * (stepped - weights)
    return weights


def cross_validate(examples: Sequence[Example], cues: Mapping[str, Hashes], model: str) -> None:
    """Prints how each score does, by language, on examples that were left out of its training."""
    folds = np.array([zlib.crc32(example.text.encode()) % FOLDS for example in examples])
    scores = np.zeros((len(examples), len(SCORES[model])))
    for fold in range(FOLDS):
        trained = train([examples[i] for i in np.flatnonzero(folds != fold)], cues, model)
        scores[folds == fold] = trained.scores([examples[i].text for i in np.flatnonzero(folds == fold)])
    languages = np.array([example.language for example in examples])
    print("score     language  recall  precision   AUC")
    for row, (name, labels) in enumerate(SCORES[model].items()):
        targets = np.array([example.label in labels for example in examples])
        for language in np.unique(languages[targets]):
            score, true = scores[languages == language, row], targets[languages == language]
            chosen = score > 0.5
            auc = (np.sign(score[true, None] - score[~true]).mean() + 1) / 2
            print(f"{name:10}{language:8}{chosen[true].mean():8.2f}{true[chosen].mean():11.2f}{auc:6.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cross-validate", action="store_true", help="measure instead of writing the weights")
    arguments = parser.parse_args()
    for name in SCORES:
        examples, cues, path = read_examples(name), read_cues(), FOLDER / f"{name}.npz"
        if arguments.cross_validate:
            cross_validate(examples, cues, name)
            continue
        model = train(examples, cues, name)
        np.savez_compressed(str(path), weights=model.weights, unit=model.unit)
        print(f"Trained on {len(examples)} sentences and wrote {path}")


if __name__ == "__main__":
    main()
