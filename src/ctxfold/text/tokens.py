"""Counting and cutting text by tokens, offline."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

import splintr

DEFAULT_VOCABULARY = "o200k_base"
# Bounds the text that a cut has to look at. Only runs of one character beat it, and they are then cut shorter.
MOST_CHARACTERS_PER_TOKEN = 16
_FLAG_LETTERS = "".join(map(chr, range(0x1F1E6, 0x1F200)))  # each pair of these is one flag


def encodable(text: str) -> str:
    """The text with each lone surrogate replaced by one '?', for libraries that demand UTF-8. Offsets stay valid."""
    return text if text.isascii() else text.encode("utf-8", "replace").decode("utf-8")


class Tokenizer:
    def __init__(self, vocabulary: str) -> None:
        self.vocabulary = vocabulary
        self._encode = splintr.Tokenizer.from_pretrained(vocabulary).encode_ordinary

    def count(self, text: str) -> int:
        try:
            return len(self._encode(text))
        except UnicodeEncodeError:
            return len(self._encode(encodable(text)))

    def fits(self, text: str, tokens: int) -> bool:
        """Whether the text has at most so many tokens. A huge text is refused without being counted."""
        return len(text) <= tokens * MOST_CHARACTERS_PER_TOKEN and self.count(text) <= tokens

    def head(self, text: str, tokens: int) -> str:
        """A start of the text, as long as the tokens allow, that does not end inside a character or an emoji."""
        end = self._longest(lambda length: text[:length], len(text), tokens)
        while 0 < end < len(text) and _joined_at(text, end):
            end -= 1
        return text[:end]

    def tail(self, text: str, tokens: int) -> str:
        """Like `head`, from the other end."""
        start = len(text) - self._longest(lambda length: text[len(text) - length :], len(text), tokens)
        while 0 < start < len(text) and _joined_at(text, start):
            start += 1
        return text[start:]

    def _longest(self, piece: Callable[[int], str], length: int, tokens: int) -> int:
        low, high = 0, min(length, max(tokens, 0) * MOST_CHARACTERS_PER_TOKEN)
        if self.count(piece(high)) <= tokens:
            return high
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if self.count(piece(middle)) <= tokens else (low, middle)
        return low


def _joined_at(text: str, index: int) -> bool:
    """Whether the characters on both sides of the index are drawn as one."""
    before, after = text[index - 1], text[index]
    return (
        "\u200d" in (before, after)
        or after in "\ufe0f\u20e3"
        or "\u0300" <= after <= "\u036f"  # accents
        or "\U0001f3fb" <= after <= "\U0001f3ff"  # skin tones
        or (after in _FLAG_LETTERS and (index - len(text[:index].rstrip(_FLAG_LETTERS))) % 2 == 1)
    )


@cache
def tokenizer(vocabulary: str = DEFAULT_VOCABULARY) -> Tokenizer:
    return Tokenizer(vocabulary)
