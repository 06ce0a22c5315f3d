"""What the reader is looking for, and which pieces of a text have it.

The text is never split into words. The few terms of the query are searched for in it, which is many times faster.
"""

from __future__ import annotations

import math
import re
from array import array
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import accumulate

from ctxfold.history import Call
from ctxfold.reading.actions.calls import parsed_arguments
from ctxfold.text.chunks import batches, chunks, find
from ctxfold.text.words import HAN, STOP_WORDS, terms

# Each term costs one pass over the text.
MOST_TERMS = 64
# A term that occurs more often than this tells nothing apart.
MOST_HITS = 4000
QUESTION_CHARACTERS = 4000
# A longer argument is a payload, such as a file's new content, and not what was asked for.
ARGUMENT_CHARACTERS = 400

# A piece matches well if it has this share of the best one's score.
GOOD_MATCH = 0.5
# An identifier, a number or a path was typed on purpose. One Chinese character says less than a word.
WORD_WEIGHT, NAME_WEIGHT, CHARACTER_WEIGHT = 1, 2, 0.4

_URL = re.compile(r"https?://[!-~]+")
# A shell's options and programs are not what is looked for.
_SYNTAX = re.compile(r"\d>&?\S*+|(?<!\S)--?[a-zA-Z][\w-]*+|\bcd \S++|\| *+(?:head|tail)[^|;&]*+")
_PROGRAM = re.compile(r"(?:^|[;&]|\| ) *+(?:git )?[\w./-]++")
_HAN_RUN = re.compile(f"[{HAN}]+")
_TIME = re.compile(r"\b\d\d?:\d\d(?::\d\d)?")
_NAME_MARK = re.compile(r"[\d_./:-]")
_PATH = re.compile(r"(?<![^\s'\"=])[\w~./\\:@-]+\.[A-Za-z]\w{0,7}(?![^\s'\";|])")


@dataclass(frozen=True)
class Query:
    question: str = ""
    call: Call | None = None

    @cached_property
    def arguments(self) -> dict[str, object]:
        return parsed_arguments(self.call) if self.call else {}

    @cached_property
    def argument_text(self) -> str:
        """The short strings among the arguments, one a line. A command given as a list is one line."""
        values = (" ".join(map(str, v)) if isinstance(v, list) else v for v in self.arguments.values())
        return "\n".join(v for v in values if isinstance(v, str) and len(v) <= ARGUMENT_CHARACTERS)

    @property
    def is_command(self) -> bool:
        return "command" in self.arguments or "cmd" in self.arguments

    @cached_property
    def paths(self) -> list[str]:
        """The files that the call names."""
        return _PATH.findall(_URL.sub(" ", self.argument_text))

    @cached_property
    def terms(self) -> dict[str, float]:
        # Where a text came from says nothing about which part of it matters.
        arguments = _PATH.sub(" ", _URL.sub(" ", self.argument_text[:QUESTION_CHARACTERS]))
        if self.is_command:
            arguments = _PROGRAM.sub(" ", _SYNTAX.sub(" ", arguments))
        asked = _weighted_terms(arguments)
        question, half = self.question, QUESTION_CHARACTERS // 2
        if len(question) > QUESTION_CHARACTERS:  # its middle is likely a paste
            question = f"{question[-half:]}\n{question[:half]}"
        wanted = _weighted_terms(_URL.sub(" ", question))
        return dict([*asked[: MOST_TERMS // 2], *wanted][:MOST_TERMS])

    @cached_property
    def names(self) -> dict[str, float]:
        """The terms that were typed on purpose."""
        return {term: weight for term, weight in self.terms.items() if weight >= NAME_WEIGHT}


@lru_cache(maxsize=64)
def _weighted_terms(text: str) -> tuple[tuple[str, float], ...]:
    """The text's terms as they can be found in lower-case text, the weightiest first."""
    found: dict[str, float] = dict.fromkeys(_TIME.findall(text), NAME_WEIGHT)
    lowered = text.lower()
    for name in re.findall(r"\b[A-Za-z][a-z]+[A-Z]\w*", text, re.ASCII):
        found[name.lower()] = NAME_WEIGHT
    for term in terms(text):
        if len(term) == 1:
            if not term.isascii() or term.isdigit():
                found.setdefault(term, CHARACTER_WEIGHT)
        elif _NAME_MARK.search(term):
            found.setdefault(term, NAME_WEIGHT if len(term) > 2 else WORD_WEIGHT)
        else:
            # A stem such as "retri" has to find "retry" too.
            is_stem = len(term) > 4 and term.endswith("i") and not re.search(rf"{re.escape(term)}\b", lowered)
            found.setdefault(term[:-1] if is_stem else term, WORD_WEIGHT)
    for run in _HAN_RUN.findall(text):
        for start in range(len(run) - 1):  # pairs find the names that the segmenter splits wrongly
            found.setdefault(run[start : start + 2], WORD_WEIGHT)
        for character in run:
            if character not in STOP_WORDS:
                found.setdefault(character, CHARACTER_WEIGHT)
    return tuple(sorted(found.items(), key=lambda item: -item[1]))


class Index:
    """Finds terms in a sequence of pieces: lines, sentences or records."""

    def __init__(self, pieces: Iterable[str]) -> None:
        texts, self._ends = [], array("q")
        for batch in batches(pieces):
            texts.append("".join(batch))
            # The last end so far is taken off, and comes back as the first of the sums.
            self._ends.extend(accumulate(map(len, batch), initial=self._ends.pop() if self._ends else None))
        self._size, self._text = len(self._ends), "".join(texts)
        del texts
        # The dotted capital I is the one letter that grows in lower case, which would shift every offset after it.
        self._lowered = "".join(chunk.replace("İ", "I").lower() for chunk in chunks(self._text))

    def containing(self, term: str, *, anywhere: bool = False) -> Iterator[int]:
        """The pieces in which a word starts with the term, or that have it anywhere. Gives up after `MOST_HITS`."""
        anywhere = anywhere or not term.isascii()
        position = 0
        for _ in range(MOST_HITS):
            if (position := find(self._lowered, term, position)) < 0:
                return
            if anywhere or self._is_word(position, position + len(term)):
                piece = bisect_right(self._ends, position)
                yield piece
                position = self._ends[piece]
            else:
                position += len(term)

    def scores(self, wanted: dict[str, float]) -> dict[int, float]:
        """A score for each piece that has some term. Rare terms count most."""
        scores: dict[int, float] = {}
        for term, weight in wanted.items():
            pieces = list(self.containing(term))
            if not pieces or len(pieces) == MOST_HITS or len(pieces) == self._size > 1:
                continue
            gain = weight * math.log((self._size + 1) / len(pieces))
            for piece in pieces:
                scores[piece] = scores.get(piece, 0.0) + gain
        return scores

    def _is_word(self, start: int, end: int) -> bool:
        first, before, after = self._text[start], self._text[start - 1 : start], self._text[end : end + 1]
        if self._text[end - 1].isdigit() and after.isdigit():
            return False
        if first.isdigit():
            return not before.isdigit()
        if end - start <= 2 and after.isascii() and after.islower():
            return False
        return not (before.isascii() and before.isalpha()) or (first.isupper() and before.islower())


def best_first(scores: dict[int, float]) -> list[int]:
    """Among equals the earliest leads."""
    return sorted(scores, key=lambda piece: (-scores[piece], piece))


def good_matches(scores: dict[int, float]) -> list[int]:
    floor = GOOD_MATCH * max(scores.values(), default=0)
    return best_first({piece: score for piece, score in scores.items() if score >= floor})
