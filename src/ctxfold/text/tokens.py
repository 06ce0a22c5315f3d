"""Counting and cutting text by tokens, offline."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import chain

import splintr

DEFAULT_VOCABULARY = "o200k_base"
# Bounds the text that a cut has to look at. Only runs of one character beat it, and they are then cut shorter.
MOST_CHARACTERS_PER_TOKEN = 16
_USUAL_CHARACTERS_PER_TOKEN = 5  # how much a cut reads first; more wastes work, and less has to read again
_CHUNK = 8192  # characters; no chunk keeps other threads waiting for more than a few milliseconds
_MARGIN = 2  # tokens added for a cut inside a word, whose halves may merge better than the whole does
_BYTES_PER_ID = 4
EVERYDAY_WORDS, _RAREST = 10_000, 200_000  # ranks
# No vocabulary joins a letter or a digit to one of these marks after it, so a cut there changes no token.
_WORD_END = re.compile(r'[^\W_](?=[ \n,;:"/，。])')
_FLAG_LETTERS = "".join(map(chr, range(0x1F1E6, 0x1F200)))  # each pair of these is one flag


def encodable(text: str) -> str:
    """The text with each lone surrogate replaced by one '?', for libraries that demand UTF-8. Offsets stay valid."""
    return text if text.isascii() else text.encode("utf-8", "replace").decode("utf-8")


class Tokenizer:
    """Reads a long text in chunks, since the library holds the GIL and needs 100 times a word's size in memory."""

    def __init__(self, vocabulary: str) -> None:
        self.vocabulary = vocabulary
        self._library = splintr.Tokenizer.from_pretrained(vocabulary)
        self._special = re.compile("|".join(map(re.escape, self._library.special_tokens())))

    def count(self, text: str) -> int:
        """Exact, but for a run of thousands of characters with no end of a word, which may count a little more."""
        return self._count_chunk(text) if len(text) <= _CHUNK else self.count_up_to(text, sys.maxsize)

    def count_up_to(self, text: str, most: int) -> int:
        """The count if it is at most `most`, else some larger number. It stops reading as soon as that is known."""
        if len(text) > most * MOST_CHARACTERS_PER_TOKEN:
            return most + 1
        if len(text) <= _CHUNK:
            return self._count_chunk(text)
        total = 0
        for chunk, margin in _chunks(text):
            if (total := total + self._count_chunk(chunk) + margin) > most:
                break
        return total

    def fits(self, text: str, tokens: int) -> bool:
        """Whether the text has at most so many tokens."""
        return self.count_up_to(text, tokens) <= tokens

    def rank(self, word: str) -> int:
        """Roughly how many words are used more often. A vocabulary numbers its tokens by use, but English first."""
        ids = self._ids(f" {word.lower()}" if word.isascii() else word)
        return _RAREST if len(ids) != 1 else ids[0] * word.isascii()

    def head(self, text: str, tokens: int) -> str:
        """A start of the text, as long as the tokens allow, that does not end inside a character or an emoji."""
        longest, read = min(len(text), tokens * MOST_CHARACTERS_PER_TOKEN), tokens * _USUAL_CHARACTERS_PER_TOKEN
        if tokens <= 0:
            return ""
        # A little more than is wanted is encoded, and the text that the wanted tokens stand for is measured.
        while len(ids := self._ids(_start_of(text, min(read, longest)))) <= tokens and read < longest:
            read *= 2
        wanted = min(tokens, len(ids))
        while wanted > 0:
            try:
                cut = _start_of(text, min(len(self._library.decode(ids[:wanted])), longest))
            except ValueError:  # these tokens hold only a part of some character
                wanted -= 1
                continue
            # A text that is cut inside a word may be tokenized differently.
            if (excess := self.count(cut) - tokens) <= 0:
                return cut
            wanted -= excess
        return ""

    def _count_chunk(self, text: str) -> int:
        try:
            # The flat form builds no list and is a third faster, but takes "<|endoftext|>" for one special token.
            if self._special.search(text):
                return len(self._library.encode_ordinary(text))
            return len(self._library.encode_flat(text)) // _BYTES_PER_ID
        except UnicodeEncodeError:
            return self._count_chunk(encodable(text))

    def _ids(self, text: str) -> list[int]:
        return list(chain.from_iterable(self._library.encode_ordinary(encodable(chunk)) for chunk, _ in _chunks(text)))


def fair_cap(sizes: Sequence[int], room: int) -> int:
    """The largest cap at which all fit the room, when those under the cap stay whole."""
    for index, size in enumerate(sorted(sizes)):
        if size > (share := room // (len(sizes) - index)):
            return share
        room -= size
    return max(sizes, default=0)


def _chunks(text: str) -> Iterator[tuple[str, int]]:
    """The text in chunks, each with the tokens to add for the way it was cut off."""
    start = 0
    while len(text) - start > _CHUNK:
        found = _WORD_END.search(text, start + _CHUNK // 2, start + _CHUNK)
        end = found.end() if found else start + _CHUNK
        yield text[start:end], 0 if found else _MARGIN
        start = end
    yield text[start:], 0


def _start_of(text: str, length: int) -> str:
    while 0 < length < len(text) and _joined_at(text, length):
        length -= 1
    return text[:length]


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
