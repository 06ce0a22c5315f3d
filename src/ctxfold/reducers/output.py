"""What a user's own reducer is given."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

from ctxfold.text.tokens import tokenizer


@dataclass(frozen=True, slots=True, kw_only=True)
class ToolOutput:
    """A text that is too long, and what is known about why it is there.

    A reducer returns a shorter text, or None to pass. The note of what is left out is added for it.
    """

    text: str
    tokens: int  # the most that the reducer may return
    question: str = ""  # the user's request
    tool: str = ""  # empty for a long message that no call caused
    arguments: str = ""  # JSON text as a rule, but a model may have written anything
    # Counts a text's tokens as the limit is counted.
    count: Callable[[str], int] = field(default_factory=lambda: tokenizer().count, repr=False, compare=False)
