"""What a reducer is given."""

from __future__ import annotations

from dataclasses import dataclass, field

from ctxfold.text.tokens import Tokenizer


@dataclass(frozen=True, slots=True, kw_only=True)
class ToolOutput:
    """A text that is too long, and what is known about why it was fetched."""

    text: str
    tokens: int  # the most that the reduction may have
    ref: str  # what gets the original back
    question: str = ""  # the user's request
    tool: str = ""  # empty for a long message that no call caused
    arguments: str = ""  # JSON text as a rule, but a model may have written anything
    _tokenizer: Tokenizer = field(repr=False, compare=False)

    def count(self, text: str) -> int:
        """The tokens in a text, counted as the limit is."""
        return self._tokenizer.count(text)
