"""Turns sentences into hashed n-grams of characters and words, a whole batch at once.

The hashes are 32-bit integer arithmetic, so they are the same on every machine. The weights are tied to them: after
any change here, run training/train.py.
"""

from __future__ import annotations

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

Hashes = NDArray[np.uint32]
Indices = NDArray[np.intp]

BUCKET_BITS = 20  # more buckets take more memory, and make an unseen n-gram less likely to meet another's weight
_CHARACTER_GRAM = 4  # carries over typos and word endings
_LONGEST_WORD_GRAM = 3
_STEM = 6  # letters of a word that count: fewer join more forms of a word, and more unrelated words
_LONGEST_SENTENCE = 1000  # characters that are read; bounds the work on a pasted line of data

_START = 0  # the code before each sentence; it counts as a word, so n-grams know how a sentence opens
_SPACE, _COMMA = ord(" "), ord(",")
_LIST_MARKS = " -*+•·#.)、0123456789"
_ALIKE = {"0": "123456789", "'": "‘’", '"': "“”「」", ",": ";", ".": "。"}
# Any other character is a word by itself: punctuation, and each character of Chinese, Japanese and Korean.
_LETTERS = ((0x30, 0x39), (0x61, 0x7A), (0xDF, 0x1FFF))
_MULTIPLIER = np.uint32(0x9E3779B1)
# Seeds that keep the kinds of n-gram apart.
_CHARACTERS, _WORDS, _GAPPED, _WITH_OPENING = (np.uint32(seed << 24) for seed in (1, 2, 3, 4))


@dataclass(frozen=True, slots=True)
class Grams:
    """Occurrences of n-grams: the bucket of each, and the clause in which it starts."""

    buckets: Hashes
    clauses: Indices


@dataclass(frozen=True, slots=True)
class Features:
    """The n-grams of a batch. Its clauses, which end at commas and semicolons, are numbered across the batch."""

    characters: Grams
    words: Grams
    pairs: Grams
    """Words with one word between them, and each word with the first of its sentence."""
    sentence_of_clause: Indices
    words_in_clause: Indices


def features_of(sentences: Sequence[str]) -> Features:
    """The n-grams of one or more sentences. None reaches from one sentence into the next."""
    codes = _codes(sentences)
    opens_sentence = codes == _START
    opens_clause = opens_sentence | (codes == _COMMA)
    sentence, clause = np.cumsum(opens_sentence) - 1, np.cumsum(opens_clause) - 1
    words, starts = _words(codes)
    word_sentence, word_clause = sentence[starts], clause[starts]

    def within_sentences(hashes: Hashes, width: int, of_sentence: Indices, of_clause: Indices) -> Grams:
        inside = np.flatnonzero(of_sentence[: len(hashes)] == of_sentence[width - 1 :])
        return Grams(_buckets(hashes[inside]), of_clause[inside])

    runs = [
        within_sentences(_runs(words, width, _WORDS), width, word_sentence, word_clause)
        for width in range(1, _LONGEST_WORD_GRAM + 1)
    ]
    gapped = within_sentences(_mixed(words[:-2] + _GAPPED) + words[2:], 3, word_sentence, word_clause)
    opening = np.append(words[1:], words[0])[opens_sentence[starts]]
    with_opening = Grams(_buckets(_mixed(opening + _WITH_OPENING)[word_sentence] + words), word_clause)
    return Features(
        characters=within_sentences(_runs(codes, _CHARACTER_GRAM, _CHARACTERS), _CHARACTER_GRAM, sentence, clause),
        words=_joined(runs),
        pairs=_joined([gapped, with_opening]),
        sentence_of_clause=sentence[opens_clause],
        words_in_clause=np.bincount(word_clause),
    )


def bucket_of(phrase: str, *, opening: bool = False) -> int:
    """The bucket of a phrase as one word n-gram: anywhere in a sentence or, with `opening`, at its start."""
    words = _words(_codes([phrase]))[0][0 if opening else 1 :]
    if not 1 <= len(words) <= _LONGEST_WORD_GRAM:
        raise ValueError(f"{phrase!r} counts as {len(words)} words, but an n-gram has 1 to {_LONGEST_WORD_GRAM}")
    return int(_buckets(_runs(words, len(words), _WORDS))[0])


def _codes(sentences: Sequence[str]) -> Hashes:
    """The code points of all the sentences, without what typists vary: case, width, spacing and apostrophes."""
    text = "".join([f"\0 {_plain(sentence)} " for sentence in sentences])
    codes = _alike().take(np.frombuffer(text.encode("utf-32-le", "replace"), "<u4"), mode="clip")
    kept: Hashes = codes[codes != ord("'")]
    return kept


def _plain(sentence: str) -> str:
    folded = unicodedata.normalize("NFKC", sentence[:_LONGEST_SENTENCE]).casefold().replace("\0", " ")
    return " ".join(folded.split()).lstrip(_LIST_MARKS).rstrip(" .。")


def _words(codes: Hashes) -> tuple[Hashes, Indices]:
    """The hash of each word's stem, and where the word starts."""
    is_letter = _is_letter()[codes]
    continues = np.append(False, is_letter[:-1] & is_letter[1:])
    starts = np.flatnonzero(~continues & (codes != _SPACE))
    hashes = codes[starts]
    longer = np.arange(len(starts))
    for offset in range(1, _STEM):
        longer = longer[continues[starts[longer] + offset]]
        hashes[longer] = _mixed(hashes[longer]) + codes[starts[longer] + offset]
    return hashes, starts


def _runs(units: Hashes, width: int, seed: np.uint32) -> Hashes:
    """The hash of every `width` units in a row."""
    hashes = units + seed
    for offset in range(1, width):
        hashes = _mixed(hashes[:-1]) + units[offset:]
    return hashes


def _mixed(hashes: Hashes) -> Hashes:
    spread: Hashes = hashes * _MULTIPLIER
    spread ^= spread >> np.uint32(15)
    return spread


def _buckets(hashes: Hashes) -> Hashes:
    buckets: Hashes = (_mixed(hashes) * _MULTIPLIER) >> np.uint32(32 - BUCKET_BITS)
    return buckets


def _joined(parts: Sequence[Grams]) -> Grams:
    return Grams(np.concatenate([part.buckets for part in parts]), np.concatenate([part.clauses for part in parts]))


@cache
def _alike() -> Hashes:
    """The code that stands for each code point. Those past the table, such as emoji, share its last."""
    table = np.arange(0x10000, dtype=np.uint32)
    for kept, others in _ALIKE.items():
        table[[ord(other) for other in others]] = ord(kept)
    return table


@cache
def _is_letter() -> NDArray[np.bool_]:
    table = np.zeros(0x10000, np.bool_)
    for first, last in _LETTERS:
        table[first : last + 1] = True
    return table
