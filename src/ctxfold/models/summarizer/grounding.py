"""Comparing a reply with the text that it should summarize: its subject, and its exact values."""

from __future__ import annotations

import re
import unicodedata
from collections import defaultdict
from functools import cached_property
from itertools import pairwise

from ctxfold.models.summarizer import numbers
from ctxfold.text.sentences import sentences
from ctxfold.text.values import Value, find_values
from ctxfold.text.words import is_chinese, terms

# A long source has most common words somewhere, so a word counts as the source's only if it stands there near another
# word of its sentence. Stricter limits reject more paraphrases, and looser ones let more error messages through.
NEAR_WORDS = 4
LONG_SOURCE = 200  # different words
LEAST_SHARE = 0.4  # of a reply's words
# A few words in common are chance, the more so the more different words the source has.
SOURCE_WORDS_FOR_ONE, ENOUGH_WORDS = 100, 5

REF = r"(?<![A-Za-z0-9_/.])m\d{1,9}(?:\.\d{1,3})?(?![A-Za-z0-9_])"

_THE_USER = re.compile(r"\bthe user\b|\buser [a-z]+ed\b|用户", re.IGNORECASE)
_THE_ASSISTANT = re.compile(r"\bthe (?:assistant|agent)\b|\bassistant [a-z]+ed\b|助手", re.IGNORECASE)
_SPEAKER_TERMS = frozenset({"user", "assist", "agent", "用户", "助手"})
_QUANTITY = re.compile(r"\d[\d.,]*(?:-\d[\d.,]*)?-?[a-z]{0,7}")  # 250ms, 10-15
_FOLDERS = ("", ".", "..", "~", "src", "lib", "test", "tests", "doc", "docs", "app", "bin", "etc", "usr", "var")
_MEMBER = re.compile(r"[a-z_]\w*(?:\.[a-z_]\w*)+")
_ENDINGS = ("py", "js", "ts", "md", "txt", "json", "yaml", "yml", "toml", "sh", "csv", "log")  # of files
_DECORATION = re.compile(r"\A(?:\.*/|[#v](?=\d))|/\d?\Z")  # ./a, .../a, #12, v2, a/, and an arity: get/1
_LINE_MARK = re.compile(r"#?\bL(?=\d+\b)")
_PREFIX = re.compile(r".*_|[0-9a-f]{7,}")  # of an id or a commit
_WORD = re.compile(r"[$€£¥]?(?:\w[\w./:,@%-]*)?[\w%]", re.ASCII)
_NAMES = re.compile(r"[A-Z][A-Za-z]+(?:/[A-Z][A-Za-z]+)+")  # MySQL/Oracle
_GOES_ON = re.compile(r"[a-z0-9_]|[./-][0-9]")


class Source:
    def __init__(self, text: str) -> None:
        self.refs = set(re.findall(REF, text))
        self._text = _plain(text)
        self._numbers = numbers.known(re.sub(REF, "", self._text))
        self._original = re.sub(REF, "", text)

    @cached_property
    def _places(self) -> dict[str, list[int]]:
        places = defaultdict(list)
        for place, term in enumerate(terms(self._original)):
            places[term].append(place)
        return places

    def is_subject_of(self, reply: str) -> bool:
        """Whether the reply tells of the speakers, or is in the source's words. An error message is neither."""
        said = [set(terms(sentence)) for sentence in sentences(reply)]
        speakers = bool(_THE_USER.search(reply)) + bool(_THE_ASSISTANT.search(reply))
        if speakers:
            known = {word for words in said for word in words - _SPEAKER_TERMS if word in self._places}
            if speakers == 2 or known:
                return True
        shared = sum(len(self._shared(words)) for words in said)
        needed = min(1 + len(self._places) // SOURCE_WORDS_FOR_ONE, ENOUGH_WORDS)
        # A translation has only names and numbers in common. The start may be a question in another language.
        if is_chinese(reply) != is_chinese(self._original[len(self._original) // 2 :]):
            return shared > needed
        return shared >= max(needed, LEAST_SHARE * sum(map(len, said)))

    def _shared(self, words: set[str]) -> set[str]:
        if len(self._places) < LONG_SOURCE:
            return {word for word in words if word in self._places}
        found = sorted((place, word) for word in words for place in self._places.get(word, ()))
        pairs = ((a, b) for (at, a), (then, b) in pairwise(found) if a != b and then - at <= NEAR_WORDS)
        return {word for pair in pairs for word in pair}

    def has_values_of(self, sentence: str) -> bool:
        """Ids, paths and URLs must be there letter for letter, and numbers by their value."""
        sentence = re.sub(
            REF, lambda ref: "" if ref[0] in self.refs else ref[0], unicodedata.normalize("NFKC", sentence)
        )
        rest = _plain(sentence := _LINE_MARK.sub(" ", sentence))
        for name in (_plain(value.text) for value in find_values(sentence) if _is_literal(value)):
            if self._has_name(name):
                rest = rest.replace(name, " ")
            elif not self._is_prose(name):
                return False
        return all(not values.isdisjoint(self._numbers) for values in numbers.stated(rest))

    def masked(self, sentence: str, mask: str) -> str:
        """The sentence with a mask for each value that is not in the source."""
        return _WORD.sub(lambda word: word[0] if self.has_values_of(word[0]) else mask, sentence)

    def _has_name(self, name: str) -> bool:
        """Code joins names that stand apart in the source: a method and its class, or a test and its file."""
        if self._has(name) or self._has(name := _DECORATION.sub("", name)):
            return True
        if "::" in name:
            return all(map(self._has_name, name.split("::")))
        ending = name.rpartition(".")[2]
        is_member = _MEMBER.fullmatch(name) and ending not in _ENDINGS
        is_file = is_member and re.search(rf"/[\w-]+\.{ending}\b", self._text)
        return bool(is_member) and not is_file and all(map(self._has, name.split(".")))

    def _is_prose(self, name: str) -> bool:
        """Whether it only looks like an id or a path: 250ms, or a list with slashes, such as read/write_all."""
        first, *others = parts = name.split("/")
        if others and first not in _FOLDERS and f"{first}/" not in self._text:
            return all(part.isalpha() or self._has_name(part) for part in parts)
        return _QUANTITY.fullmatch(name) is not None and name.count(".") < 2

    def _has(self, name: str) -> bool:
        """Whether the source has the whole name: INC-229 is not in INC-2291."""
        start = -1
        while (start := self._text.find(name, start + 1)) >= 0:
            before = self._text[max(start - 2, 0) : start]
            is_inside = re.search(r"(?<!\\)[a-uw-z0-9_]\Z", before) and name[:1].isalnum()
            if not is_inside and (_PREFIX.fullmatch(name) or not _GOES_ON.match(self._text, start + len(name))):
                return True
        return False


def _is_literal(value: Value) -> bool:
    """Whether it must be copied exactly. A name such as PostgreSQL, marked only by its capitals, need not be."""
    if _NAMES.fullmatch(value.text):
        return False
    return value.is_name and (value.text.isupper() or not value.text.replace("-", "").isalpha())


def _plain(text: str) -> str:
    """In lower case, without full-width forms, and without the doubled backslashes of a path in JSON."""
    return unicodedata.normalize("NFKC", text).lower().replace("\\\\", "\\")
