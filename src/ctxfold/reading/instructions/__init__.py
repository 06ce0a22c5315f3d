"""Scores how likely a user's sentence is to go on holding after its turn. The scores only rank what to quote."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

__all__ = ["PERSONAL", "STANDING", "Scores", "scores_of"]

STANDING = 0.5
PERSONAL = 0.5

_RULE = (
    r"\b(?:always|never|from now on|going forward|don'?t|do not|must|only|avoid|no longer|any ?more|make sure"
    r"|remember|budget|deadline|whenever)\b|以后|今后|一律|不要|别|必须|禁止|不能|记住|预算|每次|统一"
)
_SELF = (
    r"\b(?:allerg\w+|vegan|vegetarian|intoleran\w+|call me|my name|i (?:\w+ )?(?:prefer|hate|dislike|avoid|refuse))\b"
    r"|过敏|不吃|叫我|喜欢|讨厌|习惯|受不了"
)


@dataclass(frozen=True, slots=True)
class Scores:
    """How likely a sentence is to hold after its turn, and to hold in the user's other chats. Each is from 0 to 1."""

    standing: float
    personal: float


def scores_of(sentences: Sequence[str]) -> list[Scores]:
    """The scores of each sentence, in order."""
    return [_scores(sentence.lower()) for sentence in sentences]


def _scores(sentence: str) -> Scores:
    if re.search(_SELF, sentence):
        return Scores(0.9, 0.9)
    return Scores(0.7, 0.2) if re.search(_RULE, sentence) else Scores(0.1, 0.0)
