"""Shortening a tool's output, or any long text, to a number of tokens."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from ctxfold.history import Call
from ctxfold.reducers.output import ToolOutput
from ctxfold.text.tokens import Tokenizer
from ctxfold.text.words import terms

__all__ = ["ToolOutput", "reduce"]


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
    if tokenizer.fits(text, tokens):
        return text
    lines = text.splitlines()
    note = f"[shortened from {len(text)} characters; ref {ref}]"
    room = tokens - tokenizer.count(note) - 6
    wanted = set(terms(question))
    hits = "\n".join(x for x in lines[:5000] if re.search("(?i)error|fail", x) or wanted & set(terms(x[:500])))
    middle = tokenizer.head(hits, room // 3)
    room -= tokenizer.count(middle)
    parts = [tokenizer.head(text, room // 2), middle, tokenizer.tail(text, room // 2)]
    return tokenizer.head(note + "\n" + "\n…\n".join(filter(None, parts)), tokens)
