"""The numbers in a text, by value: 5,000, 5k, five thousand and 五千 are one number."""

from __future__ import annotations

import re
from collections.abc import Iterator
from decimal import Decimal

from ctxfold.text.dates import MONTH, number_of

_ONES = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_ORDINALS = "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth"
_SMALL = (
    {word: value for value, word in enumerate(f"{_ONES} seventeen eighteen nineteen".split())}
    | {word: 10 * value for value, word in enumerate(_TENS.split(), 2)}
    | {word: value for value, word in enumerate(_ORDINALS.split(), 1)}
    | {digit: value for value, digit in enumerate("零一二三四五六七八九")}
    | {"两": 2, "〇": 0, "once": 1, "twice": 2, "both": 2}
)
_SCALES = {
    "十": 10, "dozen": 12, "hundred": 100, "百": 100, "千": 1000, "thousand": 1000, "k": 1000, "万": 10**4,
    "w": 10**4, "million": 10**6, "m": 10**6, "亿": 10**8, "billion": 10**9, "bn": 10**9, "b": 10**9,
}  # fmt: skip
_SECTION_SCALES = ("thousand", "million", "billion", "万", "亿")  # these multiply all that is before them

_WORD = "|".join(sorted((word for word in (*_SMALL, *_SCALES) if len(word) > 2), key=len, reverse=True))
_FIGURE = re.compile(
    r"(?P<digits>\d{1,3}(?:,\d{3}(?!\d)){1,6}(?:\.\d{1,20})?|\d{1,30}(?:\.\d{1,20})?)"
    r"(?: ?(?P<scale>[百千]?[万亿]|[百千](?![克米瓦分])|(?:thousand|million|billion)\b)|(?P<letter>bn|[kmbw])(?![a-z])"
    r"| ?(?P<percent>%|percent)|(?::\d\d)? ?(?P<afternoon>p\.?m\b))?"
)
_SPELLED = re.compile(
    rf"\b(?:{_WORD})(?:(?:[ -]| and )(?:{_WORD})){{0,12}}\b|[零〇一二两三四五六七八九十百千万亿]{{1,20}}"
)
_PART = re.compile(r"[a-z]+|[^ -]")
# Spelled numbers in a reply are checked only when they are large, since "one" and 一 are seldom figures.
_LARGE = re.compile(r"\w (?:hundred|thousand|million|billion)|^[一二两三四五六七八九十].*[百千万亿]")
_MONTH = re.compile(rf"\b{MONTH}\b")
_AFTERNOON = re.compile(r"(?:下午|晚上) ?(\d\d?|[一二两三四五六七八九十]{1,2}) ?[点:]")


def stated(text: str) -> Iterator[set[Decimal]]:
    """For each number that a lower-case text states, the values that it may stand for."""
    for figure in _FIGURE.finditer(text):
        if figure["digits"] == "00" and text.endswith(":", 0, figure.start()):  # 15:00 says no more than 3 pm
            continue
        values = _values(figure)
        yield values - {_digits(figure)} if figure["scale"] or figure["letter"] == "k" else values
    for spelled in _SPELLED.findall(text):
        if _LARGE.search(spelled):
            yield {_spelled(spelled)}


def known(text: str) -> set[Decimal]:
    """Every value that a lower-case text can be said to hold."""
    values = {value for figure in _FIGURE.finditer(text) for value in _values(figure)}
    values |= {Decimal(digits) for digits in re.findall(r"(?<=[\[(])\d{1,30}(?=,)|(?<=,)\d{1,30}(?=[\])])", text)}
    for spelled in _SPELLED.findall(text):
        values |= {_spelled(spelled), *(Decimal(_SMALL[word]) for word in spelled.split() if word in _SMALL)}
    values |= {Decimal(number_of(month)) for month in _MONTH.findall(text)}
    return values | {12 + (Decimal(hour) if hour.isdigit() else _spelled(hour)) for hour in _AFTERNOON.findall(text)}


def _digits(figure: re.Match[str]) -> Decimal:
    return Decimal(figure["digits"].replace(",", ""))


def _values(figure: re.Match[str]) -> set[Decimal]:
    value = other = _digits(figure)
    for part in _PART.findall(figure["scale"] or figure["letter"] or ""):
        other *= _SCALES[part]
    if figure["percent"]:
        other = value / 100
    elif figure["afternoon"]:
        other = value + 12
    return {value, other}


def _spelled(text: str) -> Decimal:
    parts = [part for part in _PART.findall(text) if part != "and"]
    if not text.isascii() and all(part in _SMALL for part in parts):  # digit by digit: 二〇二四
        return Decimal("".join(str(_SMALL[part]) for part in parts))
    total = section = small = 0
    for part in parts:
        if part in _SMALL:
            small += _SMALL[part]
        elif part in _SECTION_SCALES:
            total, section, small = total + (section + small or 1) * _SCALES[part], 0, 0
        else:
            section, small = section + (small or 1) * _SCALES[part], 0
    if len(parts) > 2 and parts[-2] in ("百", "千", "万"):  # 三千五 is 3,500
        small *= _SCALES[parts[-2]] // 10
    return Decimal(total + section + small)
