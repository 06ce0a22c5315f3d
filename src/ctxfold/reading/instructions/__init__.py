"""Scores how likely a user's sentence is to go on holding after its turn. The scores only rank what to quote.

`features` turns sentences into hashed n-grams, and `model` weighs them. training/README.md defines the labels.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

__all__ = ["STANDING", "MemoryScores", "Scores", "memory_scores_of", "scores_of"]

# A sentence that scores above this counts as one. Lower finds more, and lets more ordinary sentences in.
STANDING = 0.5  # low, since a false pin only costs a few tokens

_BATCH = 512  # sentences scored at once; more saves a little time, and takes more memory


class Scores(NamedTuple):
    """Two ranks from 0 to 1. They are not probabilities, and `personal` is never above `standing`."""

    standing: float  # it holds after its turn: a rule, preference, constraint or fact about the user, or takes one back
    personal: float  # it also holds in the user's other chats: it is about them, and not about this chat's task


class MemoryScores(NamedTuple):
    """What a sentence is to the user's other chats. Each is a rank from 0 to 1."""

    tells: float  # it states something of the user's life or wishes, or corrects that, and is no mere request
    frames: float  # it says that the words after it are another's, or make-believe
    limits: float  # it says that it, and the rest of its message, holds only for this chat
    asks_all: float  # it asks what is remembered of the user
    resumes: float  # it asks to go on from the last chat


def scores_of(sentences: Sequence[str]) -> list[Scores]:
    """The scores of each sentence, in order. One call with many sentences is much faster than a call for each."""
    return [Scores(standing, min(personal, standing)) for standing, personal in _scored("weights", sentences)]


def memory_scores_of(sentences: Sequence[str]) -> list[MemoryScores]:
    return list(map(MemoryScores._make, _scored("memory", sentences)))


def _scored(model: str, sentences: Sequence[str]) -> Iterator[list[float]]:
    for start in range(0, len(sentences), _BATCH):
        from ctxfold.reading.instructions.model import shipped_model  # numpy is slow to import

        yield from shipped_model(model).scores(sentences[start : start + _BATCH])
