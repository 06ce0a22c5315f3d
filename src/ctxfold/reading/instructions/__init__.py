"""Scores how likely a user's sentence is to go on holding after its turn. The scores only rank what to quote.

`features` turns sentences into hashed n-grams, and `model` weighs them. training/README.md defines the labels.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

__all__ = ["PERSONAL", "STANDING", "Scores", "scores_of"]

# A sentence that scores above a threshold counts as one. Lower finds more, and lets more ordinary sentences in.
STANDING = 0.5  # low, since a false pin only costs a few tokens
PERSONAL = 0.55  # higher, since a false one follows the user into other chats

_BATCH = 512  # sentences scored at once; more saves a little time, and takes more memory


@dataclass(frozen=True, slots=True)
class Scores:
    """Two ranks from 0 to 1. They are not probabilities, and `personal` is never above `standing`."""

    standing: float
    """The sentence holds after its turn: a rule, preference, constraint or fact about the user, or takes one back."""
    personal: float
    """It also holds in the user's other chats: it is about them, and not about this chat's task."""


def scores_of(sentences: Sequence[str]) -> list[Scores]:
    """The scores of each sentence, in order. One call with many sentences is much faster than a call for each."""
    if not sentences:
        return []
    from ctxfold.reading.instructions.model import shipped_model  # numpy is slow to import

    found: list[Scores] = []
    for start in range(0, len(sentences), _BATCH):
        standing, personal = shipped_model().scores(sentences[start : start + _BATCH])
        found += map(Scores, standing.tolist(), personal.tolist())
    return found
