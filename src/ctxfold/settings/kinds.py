"""The kinds of value that a setting can have: a type with limits, which msgspec checks, and how people write one."""

from __future__ import annotations

import json
import math
import numbers
import os
import re
import unicodedata
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

from msgspec import Meta

from ctxfold.text.json_codec import load_json

_TRUTHS = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}
_THOUSANDS = re.compile(r"[1-9]\d{0,2}(?:[, \u00a0\u202f]\d{3})+")  # 128,000
_LARGEST = 2**53  # whole numbers end up in JSON and in SQL
_DAY = 86_400  # in seconds; no wait is longer
_MOST_TABLE_CHARACTERS = 100_000  # YAML's aliases can make a huge table of a small file


class Kind(NamedTuple):
    allowed: str
    placeholder: str = "TEXT"
    parse: Callable[[str], Any] = str  # what a text from a flag, a variable or a file stands for
    tidy: Callable[[Any], Any] = lambda value: value  # the usual form of a value, before it is checked


def plain(word: str) -> str:
    """The same for keepRecent, keep-recent and KEEP_RECENT, in full-width letters too."""
    return re.sub(r"[\s_-]", "", unicodedata.normalize("NFKC", word).lower())


def _whole_number(text: str) -> int:
    return int(re.sub(r"\D", "", text) if _THOUSANDS.fullmatch(text) else text)


def _share(text: str) -> float:
    return float(text[:-1]) / 100 if text.endswith("%") else float(text)


def _texts(text: str) -> Any:
    return load_json(text) if text.startswith("[") else list(filter(None, map(str.strip, re.split("[,，、]", text))))


def _number(value: Any) -> Any:
    """0.5 * 8000 is a whole number, and numpy's numbers are numbers."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        return value
    return math.floor(value) if value == math.floor(value) else float(value)


def _prefixed(value: Any) -> Any:
    return re.sub(r"^(\w+(?::|$))\s*", lambda start: start[1].lower(), value.strip())


def _table(value: Any) -> Any:
    """A copy, which the caller cannot change later."""
    text = ""
    for piece in json.JSONEncoder(allow_nan=False).iterencode({**value}):
        if len(text := text + piece) > _MOST_TABLE_CHARACTERS:
            raise ValueError
    return load_json(text)


def _numbers(limits: str, parse: Callable[[str], Any] = float) -> Kind:
    is_whole = parse is _whole_number
    return Kind(f"a {'whole number' if is_whole else 'number'}, {limits}", "N" if is_whole else "X", parse, _number)


_NOT_BLANK = Meta(pattern=r"^(?=\s*\S)[^\0]*$")
_NAMES_A_MODEL = "text that starts with {} and names a model"

Switch = Annotated[bool, Kind("true or false", parse=lambda text: _TRUTHS.get(plain(text)))]
Count = Annotated[int, Meta(ge=0, le=_LARGEST), _numbers("at least 0", _whole_number)]
Size = Annotated[int, Meta(ge=1, le=_LARGEST), _numbers("at least 1", _whole_number)]
Share = Annotated[float, Meta(gt=0, le=1), _numbers("above 0 and at most 1", _share)]
Threshold = Annotated[float, Meta(ge=0, le=1), _numbers("at least 0 and at most 1", _share)]
Seconds = Annotated[float, Meta(ge=0, le=_LARGEST), _numbers("at least 0")]
Wait = Annotated[float, Meta(ge=0, le=_DAY), _numbers(f"at least 0 and at most {_DAY}")]
Timeout = Annotated[float, Meta(gt=0, le=_DAY), _numbers(f"above 0 and at most {_DAY}")]
Text = Annotated[str, _NOT_BLANK, Kind("text")]
Location = Annotated[str, _NOT_BLANK, Kind("text", "PATH", tidy=os.fspath)]
Url = Annotated[
    str, Meta(pattern=r"^https?://[^\0]+$"), Kind("text that starts with http:// or https://", tidy=_prefixed)
]
EmbedderName = Annotated[
    str, Meta(pattern=r"^(?:onnx|openai):[^\0]+$"), Kind(_NAMES_A_MODEL.format("onnx: or openai:"), tidy=_prefixed)
]
SummarizerName = Annotated[
    str,
    Meta(pattern=r"^(?:same|(?:openai|anthropic):[^\0]+)$"),
    Kind(_NAMES_A_MODEL.format("openai: or anthropic:") + ", the word same", tidy=_prefixed),
]
Texts = Annotated[
    tuple[str, ...],
    Kind("a list of texts", "A,B", _texts, lambda v: sorted(v) if isinstance(v, set | frozenset) else v),
]
Functions = Annotated[tuple[Callable[..., str | None], ...], Kind("a list of functions, given in Python")]
Table = Annotated[dict[str, Any], Kind("a JSON object", "JSON", load_json, _table)]
