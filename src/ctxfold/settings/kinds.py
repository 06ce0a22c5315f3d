"""The kinds of value that a setting can have. Each says what it allows, checks a value, and reads one from text."""

from __future__ import annotations

import json
import math
import numbers
import os
import re
import unicodedata
from collections.abc import Mapping
from typing import Any

from ctxfold.settings import About

_TRUTHS = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}
_THOUSANDS = re.compile(r"[1-9]\d{0,2}(?:[, \u00a0\u202f]\d{3})+")  # 128,000
_LARGEST = 2**53  # whole numbers end up in JSON and in SQL
_MOST_TABLE_CHARACTERS = 100_000  # YAML's aliases can make a huge table of a small file


def plain(word: str) -> str:
    """The same for keepRecent, keep-recent and KEEP_RECENT, in full-width letters too."""
    return re.sub(r"[\s_-]", "", unicodedata.normalize("NFKC", word).lower())


class Kind:
    """`check` and `parse` raise ValueError for what is not allowed."""

    allowed: str
    placeholder = "TEXT"
    quotable = False  # whether an error may repeat a wrong text; free text might be a key in the wrong place

    def check(self, value: Any) -> Any:
        """The value as it is kept."""
        raise NotImplementedError

    def parse(self, text: str) -> Any:
        """What a text from a flag, a variable or a file stands for. It is still to be checked."""
        return text.strip()


class Switch(Kind):
    allowed = "true or false"
    quotable = True

    def check(self, value: Any) -> bool:
        if not isinstance(value, bool):
            raise ValueError
        return value

    def parse(self, text: str) -> Any:
        return _TRUTHS.get(plain(text))


class Number(Kind):
    quotable = True

    def __init__(self, about: About, *, whole: bool) -> None:
        self.about, self.whole = about, whole
        self.placeholder = "N" if whole else "X"
        limits = {"at least": about.least, "above": about.above, "at most": about.most}
        span = " and ".join(f"{words} {limit:g}" for words, limit in limits.items() if limit is not None)
        self.allowed = ("a whole number" if whole else "a number") + (f", {span}" if span else "")

    def check(self, value: Any) -> float:
        if isinstance(value, bool) or not isinstance(value, numbers.Real):
            raise ValueError
        number: Any = value
        least = -_LARGEST if self.about.least is None else self.about.least
        above = -math.inf if self.about.above is None else self.about.above
        most = _LARGEST if self.about.most is None else self.about.most
        if not (least <= number <= most and number > above) or (self.whole and number != int(number)):
            raise ValueError
        return int(number) if self.whole else float(number)

    def parse(self, text: str) -> float:
        text = text.strip()
        if self.whole:
            return int(re.sub(r"\D", "", text) if _THOUSANDS.fullmatch(text) else text)
        if self.about.most == 1 and text.endswith("%"):
            return float(text[:-1]) / 100
        return float(text)


class Choice(Kind):
    quotable = True

    def __init__(self, *choices: str, or_function: bool = False) -> None:
        self.choices, self.or_function = choices, or_function
        self.allowed = f"one of {', '.join(choices)}" if len(choices) > 1 else choices[0]
        self.allowed += ", or a function" * or_function
        self.placeholder = f"[{'|'.join(choices)}]"

    def check(self, value: Any) -> Any:
        if self.or_function and callable(value):
            return value
        for choice in self.choices:
            if isinstance(value, str) and plain(value) == plain(choice):
                return choice
        raise ValueError


class Text(Kind):
    def __init__(self, about: About, *, or_function: bool) -> None:
        self.about, self.or_function = about, or_function
        self.placeholder = "PATH" if about.path else "TEXT"
        self.allowed = f"text that starts with {' or '.join(about.prefixes)}" if about.prefixes else "text"
        if or_function:
            self.allowed += " and names a model, or a function"
        if about.word:
            self.allowed = f"{about.word}, {self.allowed}"

    def check(self, value: Any) -> Any:
        if self.or_function and callable(value):
            return value
        if self.about.path and isinstance(value, os.PathLike):
            value = os.fspath(value)
        if not isinstance(value, str) or not value.strip() or "\0" in value:
            raise ValueError
        if not self.about.prefixes:
            return value
        if value.strip().lower() == self.about.word:
            return self.about.word
        for prefix in self.about.prefixes:
            start, rest = value[: len(prefix)], value[len(prefix) :].strip()
            if start.lower() == prefix and rest:
                return prefix + rest
        raise ValueError


class Texts(Kind):
    allowed = "a list of texts"
    placeholder = "A,B"

    def check(self, value: Any) -> tuple[str, ...]:
        if not isinstance(value, list | tuple | set | frozenset) or not all(isinstance(item, str) for item in value):
            raise ValueError
        return tuple(sorted(value) if isinstance(value, set | frozenset) else value)

    def parse(self, text: str) -> Any:
        if text.lstrip().startswith("["):
            return json.loads(text)
        return [item.strip() for item in re.split("[,，、]", text) if item.strip()]


class Functions(Kind):
    allowed = "a list of functions, given in Python"

    def check(self, value: Any) -> tuple[Any, ...]:
        if not isinstance(value, list | tuple) or not all(map(callable, value)):
            raise ValueError
        return tuple(value)


class Table(Kind):
    allowed = "a JSON object"
    placeholder = "JSON"

    def check(self, value: Any) -> Any:
        if not isinstance(value, Mapping):
            raise ValueError
        pieces, size = [], 0
        try:
            for piece in json.JSONEncoder(allow_nan=False).iterencode(dict(value)):
                pieces.append(piece)
                size += len(piece)
                if size > _MOST_TABLE_CHARACTERS:
                    raise ValueError
        except TypeError:
            raise ValueError from None
        return json.loads("".join(pieces))  # a copy, which the caller cannot change later

    def parse(self, text: str) -> Any:
        return json.loads(text)
