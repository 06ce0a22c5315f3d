"""What each part of the warm layer knows when it is written."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ctxfold.history import Round
from ctxfold.text.tokens import Tokenizer


@dataclass(frozen=True, slots=True)
class View:
    question: str  # the request being worked on
    cut: int  # messages before this depth are folded; later ones are sent, if perhaps reduced
    hot: Sequence[Round]  # the rounds from the cut on, unreduced. They may steer a choice, but are never quoted.
    shown: str  # all text that the request shows already, which need not be said again
    tokenizer: Tokenizer
