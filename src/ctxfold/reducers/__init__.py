"""Shortening a tool's output, or any long text, to a number of tokens. `kinds.py` lists the kinds of text."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from ctxfold.history import Call
from ctxfold.text.tokens import Tokenizer, tokenizer


@dataclass(frozen=True, slots=True, kw_only=True)
class ToolOutput:
    """What a user's own reducer is given: a text that is too long, and what is known about why it is there.

    A reducer returns a shorter text, or None to pass. The note of what is left out is added for it.
    """

    text: str
    tokens: int  # the most that the reducer may return
    question: str = ""  # the user's request
    tool: str = ""  # empty for a long message that no call caused
    arguments: str = ""  # JSON text as a rule, but a model may have written anything
    # Counts a text's tokens as the limit is counted.
    count: Callable[[str], int] = field(default_factory=lambda: tokenizer().count, repr=False, compare=False)


def reduce(
    text: str,
    tokens: int,
    *,
    ref: str,
    tokenizer: Tokenizer,
    question: str = "",
    call: Call | None = None,
    custom: Sequence[Callable[..., str | None]] = (),
    warn: Callable[[str], None] | None = None,
) -> str:
    """The text if it fits. Else what matters most in it, within the tokens, with a note that gives the ref."""
    if tokenizer.fits(text, tokens):
        return text
    # A history that never needs reducing does not pay for loading any of this.
    from ctxfold.reducers.custom import reduce_custom
    from ctxfold.reducers.kinds import reduce_by_kind
    from ctxfold.reducers.query import Query
    from ctxfold.reducers.reduction import Reduction

    reduction = Reduction(text, tokens, ref, tokenizer, Query(question, call), reduce_by_kind, warn or (lambda _: None))
    return reduce_custom(reduction, custom) or reduce_by_kind(reduction)


def quote(text: str, tokens: int, *, tokenizer: Tokenizer, question: str = "", call: Call | None = None) -> str:
    """Like `reduce`, with no note, for a caller that gives the ref itself. Empty if no whole unit fits.

    JSON is written without needless quotes, even if it fits, since the caller has other uses for the room.
    """
    from ctxfold.reducers.json_data import quoted_whole
    from ctxfold.reducers.noise import without_noise

    if tokenizer.fits(text, tokens):
        text = without_noise(text)
        return text if (terse := quoted_whole(text)) is text else min(text, terse, key=tokenizer.count)
    return reduce(text, tokens, ref="", tokenizer=tokenizer, question=question, call=call).strip("\n")
