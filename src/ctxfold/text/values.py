"""Finding exact values: the things in a text that are useless once reworded.

A value is told by its shape alone. So the name of a person or a place is not one, nor is a number written in words or
a bare number under 100, which would seem to be present in almost any text.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from ctxfold.text.chunks import chunk_spans
from ctxfold.text.patterns import lazy
from ctxfold.text.words import HAN, STOP_WORDS

LONGEST_VALUE = 300  # anything longer is encoded data, which nobody quotes


class Value(NamedTuple):
    text: str
    start: int
    is_name: bool  # a path, a link, an id or a name from code; not a command, a date or an amount


_WORD = "A-Za-z0-9_\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u024f\u0400-\u04ff"  # no Han, which has no spaces to end a word
_NUMBER = r"[-−]?\d{1,15}+(?:,\d{3}(?!\d)){0,5}+(?:\.\d{1,12})?+"
_MONTH = (
    "(?:Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?|Aug(?:ust)?|Sep(?:t|tember)?|Oct(?:ober)?"
    r"|Nov(?:ember)?|Dec(?:ember)?)\b"
)
_DAY = r"\d\d?(?:st|nd|rd|th)?\b"
_CLOCK = r"\d\d?:\d\d(?::\d\d(?:\.\d{1,9})?)?"
_SCALE = r"(?: ?(?:thousand|million|billion|[kKmMB]n?)\b| ?[万亿千]{1,2})?"
_CURRENCY = "(?:USD|EUR|GBP|CNY|RMB|JPY|CHF|CAD|AUD|HKD)"
_UNIT = (
    "percent|[mnµ]?s|sec|min|h|hr|second|minute|hour|day|night|week|month|year|[KkMGT]i?[Bb](?:ps|/s)?|[kmc]?m|[km]?g"
    "|lb|ml|k?Wh?|[kMG]?Hz|px|[rq]ps|people|passed|failed|skipped|million|billion"
    "|(?!was|has|does|this|plus|less|unless)[a-z]{2,14}[a-rtv-z]s"  # a count of things: 12 guests
)
_CHINESE_UNIT = (
    "个月|个工作日|个百分点|小时|分钟|毫秒|公里|公斤|千克|毫克|毫升|平方米|平米|[万亿]"
    "|[个人位名次件台套张份条家间晚天周年岁秒米克吨倍折箱辆页层楼号桌度笔单款场]"
)
_SHAPES = {
    "link": (
        rf"[a-z][a-z0-9+]{{1,15}}://[{_WORD}.~:/?#@!$&*+,;=%-]++"
        rf"|[{_WORD}][{_WORD}.+-]{{0,63}}+@[A-Za-z][A-Za-z0-9-]{{0,62}}+(?:\.[A-Za-z0-9-]++)++"
        rf"|[A-Z]:(?:\\{{1,2}}[\w.$-]++)++"
    ),
    "date": (
        rf"\d{{4}}[-/]\d\d?[-/]\d\d?(?:[T ]{_CLOCK}(?:Z|[+-]\d\d:?\d\d)?)?(?![{_WORD}/-]|\.[A-Za-z])"
        rf"|\d\d?/\d\d?/\d{{4}}\b|{_MONTH} (?:{_DAY}(?:, \d{{4}}\b)?|\d{{4}}\b)|{_DAY} {_MONTH}(?: \d{{4}}\b)?"
        r"|(?:\d{4} ?年 ?)?\d\d? ?月(?: ?\d\d? ?[日号])?"
    ),
    "time": rf"(?:{_CLOCK}(?: ?[AaPp][Mm])?|\d\d? ?[AaPp][Mm])(?![{_WORD}])|\d\d? ?点(?:半|\d\d? ?分)?",
    "money": (
        rf"(?:[$€£¥￥]|{_CURRENCY} ){_NUMBER}{_SCALE}"
        rf"|{_NUMBER}{_SCALE} ?(?:{_CURRENCY}|dollars|euros|pounds|yuan|[美欧日港]?元|块|€)"
    ),
    "measure": rf"{_NUMBER} ?(?:[%％‰]|°[CF]|℃|(?:{_UNIT})(?![{_WORD}(=])|{_CHINESE_UNIT})",
    "number": rf"{_NUMBER}(?![{_WORD}]|[./-][{_WORD}])",
    # Anything else that hangs together. `_is_name` says whether it is a value.
    "run": (
        rf"(?:--|[~.]{{0,2}}/|[.#@+])?[{_WORD}]++(?:(?:[./-]{{1,3}}|::)[{_WORD}]++)*+"
        rf"(?:[/_-]?(?<=[/_-])[{HAN}][\w./-]{{0,80}}?\.[a-z]{{2,4}}(?![{_WORD}]))?"  # a path that goes on in Chinese
    ),
}
# Most of a text is plain words and punctuation. Passing over them inside one match is what makes the search fast.
_LINE_NUMBER = r"(?<![^\n]) *+\d++(?:[\t→|]|[:-](?!\d))"
_PLAIN = (
    rf"(?:{_LINE_NUMBER}|[a-z]++(?![{_WORD}@+]|[./:-][{_WORD}/:.])|[A-Z][a-z]++(?![{_WORD}@]|[./:-][{_WORD}/:.]| \d)"
    rf"|\n|[^{_WORD}\n$€£¥￥~./#@+`−-]++)*+"
)
_QUOTED = r"`(?=(?P<command>[A-Za-z][\w ./:=@-]{2,80}+)`(?![A-Za-z`]))"
_NAMED_SHAPES = "|".join(f"(?P<{name}>{shape})" for name, shape in _SHAPES.items())
_SCANNER = lazy(rf"{_PLAIN}(?:{_QUOTED}|{_NAMED_SHAPES}|.|\Z)", re.DOTALL)
_DOCUMENT = lazy(r"\.(?:pdf|docx?|xlsx?|pptx?|csv|txt|md|png|jpe?g|zip)$")
_CHINESE_STEM = lazy(rf"[{HAN}]{{1,12}}$")
_SYSTEM_CODE = lazy(r"E(?:CONN|ADDR|NOENT|NOSPC|NOMEM|NOTF|TIMED|ACCES|PERM|PIPE|EXIST)|SIG(?:KILL|TERM|SEGV|INT)")
_UNPRONOUNCEABLE = lazy(r"[^AEIOUY]{4}|Q[^U]")
_NOT_AN_ID = lazy(r"\d+(?:st|nd|rd|th|s)|\d\d?[-/]\d\d?|\d+(?:-[a-z]{3,})+")  # 2nd, 1990s, 3-4, 10-minute
_ABBREVIATION = lazy(r"[A-Za-z](?:[./][A-Za-z])+|[A-Z]{2,}s")  # e.g, N/A, IDs


def exact_values(text: str) -> list[str]:
    """The distinct exact values in the text, in order, each an unaltered slice of it."""
    return list(dict.fromkeys(value.text for value in find_values(text)))


def find_values(text: str) -> Iterator[Value]:
    """Every occurrence of a value, in order. Only a command overlaps others: the values inside it follow it."""
    for match in (match for span in chunk_spans(text) for match in _SCANNER.finditer(text, *span)):
        if (shape := match.lastgroup) is None:
            continue
        found, start = match[shape], match.start(shape)
        if len(found) > LONGEST_VALUE:
            continue
        if shape == "run":
            if found[0] in "._" and _DOCUMENT.search(found) and (stem := _CHINESE_STEM.search(text, start - 12, start)):
                found, start = stem[0] + found, stem.start()
            elif found[0] == "." and text.endswith((")", "]"), 0, start):  # the method in load().get_doc
                found, start = found[1:], start + 1
        elif shape == "link":
            found = found.rstrip(".,;:!?*")
        if _is_name(found) if shape == "run" else not _says_too_little(found, shape):
            yield Value(found, start, shape in ("run", "link"))


def _says_too_little(found: str, shape: str) -> bool:
    if shape == "command":  # a plain word is none, and one that is a value anyway is found again, as what it is
        return found.isalpha() or (" " not in found and _is_name(found))
    if shape == "money":  # a shell's $1
        return len(found) == 2 and found in ("$0", "$1", "$2")
    return shape == "number" and len(found.lstrip("-−")) < 3


@lru_cache(maxsize=50_000)
def _is_name(run: str) -> bool:
    if len(run) < 3 or _ABBREVIATION.fullmatch(run) or _NOT_AN_ID.fullmatch(run):
        return False
    if "/" in run and any(map(str.isalpha, run)):
        is_prose = all(part in STOP_WORDS for part in run.lower().split("/"))  # and/or
        is_tag = run[0] == "/" and run[1:].rstrip("123456").isalpha()  # the end of </output> or </h2>
        return not (is_prose or is_tag)
    if run.isalpha() and run.isupper():  # shouting, unless it is a known code or no word at all
        return bool(_SYSTEM_CODE.match(run) or (len(run) >= 6 and _UNPRONOUNCEABLE.search(run)))
    if any(map(str.isdigit, run)) or _DOCUMENT.search(run) or run.startswith("--"):
        return True
    inner = run.lstrip(".#@+")
    return bool(inner.strip("_")) and ("_" in inner or "." in inner or "::" in inner or _has_hump(inner))


def _has_hump(run: str) -> bool:
    return any(not (part[1:].islower() or part.isupper() or len(part) < 2) for part in run.split("-") if part.isalpha())
