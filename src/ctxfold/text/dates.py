"""Calendar dates as people write them in English and Chinese, and the timestamp that leads a message."""

from __future__ import annotations

import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cache, lru_cache
from typing import NamedTuple

MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t(?:ember)?)?"
    r"|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
NUMERAL = r"(?:\d{1,2}|[一二两三四五六七八九十]{1,3})"
YEAR = r"(?:19|20)\d\d"
_MONTH_NAMES = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_ORDINAL = r"(?:st|nd|rd|th)?"
_THEN_YEAR = rf"(?:[ ,-]{{1,2}}(?P<year>{YEAR})(?!\d))?"
_DATE_FORMS = (
    rf"(?<![\d.])(?P<year>{YEAR})(?P<mark>[-/.])(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?)(?!\d)",  # 2024-03-05
    rf"(?:(?P<year>{YEAR}) ?年 ?)?(?<!\d)(?P<month>{NUMERAL}) ?月 ?(?P<day>{NUMERAL}) ?[日号]",  # 2024年3月5日
    rf"\b(?P<day>\d\d?){_ORDINAL}(?: of |[ -])(?P<month>{MONTH})\b\.?{_THEN_YEAR}",  # 5th of March, 2024
    rf"\b(?P<month>{MONTH})\.?[ -](?:the )?(?P<day>\d\d?){_ORDINAL}\b{_THEN_YEAR}",  # March 5, 2024
    # 25/03/2024 or 3/25/24, where the numbers tell which is the month
    rf"(?<![\w./-])(?P<one>\d\d?)(?P<mark>[-/.])(?P<other>\d\d?)(?P=mark)(?P<year>{YEAR}|\d\d(?=,? \d\d?:))(?!\d)",
)
_CLOCK = (
    r"(?P<half>上午|下午|晚上|中午|凌晨|早上)? ?"
    r"(?P<hour>\d\d?)[:：](?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,]\d{1,9})?)?"
    r"(?:[ \u00a0\u202f]?(?P<meridiem>[ap])\.?m\b\.?)?"
    # 09:00-10:00 is a span, so a negative offset needs seconds or UTC before it.
    r"(?: ?(?P<utc>Z\b|UTC|GMT))?(?: ?(?P<offset>(?(utc)[+-]|(?(second)[+-]|\+)(?=\d\d:?\d\d))\d\d?(?::?\d\d)?))?"
)
# What may stand between the parts of a timestamp.
_FILLER = (
    r"(?:[\s,，()（）*]|(?<=\d)T|(?:on|at|date|time|sent|timestamp)\b:?|(?:日期|时间)[:：]|(?:星期|周)[一二三四五六日天]"
    r"|(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?\b\.?)*"
)
_BRACKETS = {"[": "]", "【": "】", "(": ")", "（": "）"}
_LONGEST_STAMP = 160  # a gateway's envelope also names the channel and the sender
_TWO_DIGITS = re.compile(r"\d\d")


class WrittenDate(NamedTuple):
    start: int
    end: int
    year: int | None
    month: int
    day: int


class Stamp(NamedTuple):
    time: datetime
    length: int  # of the text's opening that says nothing but the time


def leading_time(text: str) -> datetime | None:
    """The timestamp that leads a message. It is aware if it gives an offset. 05/06/2024 is ambiguous, and is none."""
    stamp = leading_stamp(text)
    return stamp.time if stamp else None


def leading_stamp(text: str) -> Stamp | None:
    opening = text[:_LONGEST_STAMP]
    return _stamp_of(opening) if _TWO_DIGITS.search(opening) else None


@lru_cache(maxsize=4096)  # a message is read again each time that it is recalled
def _stamp_of(opening: str) -> Stamp | None:
    line = opening.lstrip("\ufeff\u200e \t\r\n")
    margin = len(opening) - len(line)
    line = line.partition("\n")[0]
    closing = line.find(_BRACKETS[line[0]]) if line[:1] in _BRACKETS else -1
    stamp = (_bracketed(line[1:closing]) if closing > 0 else None) or _bare(line)
    return Stamp(stamp.time, margin + stamp.length if stamp.length else 0) if stamp else None


def written_dates(text: str) -> Iterator[WrittenDate]:
    """Every date that has a month and a day, form by form."""
    for form in _DATE_FORMS:
        for match in pattern(form).finditer(text):
            parts = match.groupdict()
            month, day = _month_and_day(parts)
            year = int(parts["year"]) if parts["year"] else None
            if 1 <= month <= 12 and 1 <= day <= 31:
                yield WrittenDate(*match.span(), year + 2000 if year is not None and year < 100 else year, month, day)


def number_of(word: str) -> int:
    """The value of digits, of a Chinese numeral below 100, or of a month's name; 0 if it has none."""
    if word.isdecimal():
        return int(word)
    if word[:3].lower() in _MONTH_NAMES:
        return _MONTH_NAMES.index(word[:3].lower()) + 1
    tens, ten, ones = word.replace("两", "二").rpartition("十")
    values = {digit: value for value, digit in enumerate("一二三四五六七八九", 1)}
    return (10 * values.get(tens, 1) if ten else 0) + values.get(ones, 0)


@cache
def pattern(source: str) -> re.Pattern[str]:
    """Compiled at first use, to keep importing quick. Word edges are ASCII ones, as Chinese leaves no spaces."""
    return re.compile(source, re.IGNORECASE | re.ASCII)


def _month_and_day(parts: dict[str, str]) -> tuple[int, int]:
    if "month" in parts:
        return number_of(parts["month"]), number_of(parts["day"])
    one, other = int(parts["one"]), int(parts["other"])
    if one > 12 or one == other or parts["mark"] == ".":
        return other, one
    return (one, other) if other > 12 else (0, 0)


def _bracketed(inside: str) -> Stamp | None:
    """Other words may share the brackets with a full date and time, as in "[Telegram Ann 2024-03-05 10:00]"."""
    if not (found := _date_and_clock(inside)):
        return None
    time, start, end, has_clock = found
    if _is_filler(inside[:start]) and _is_filler(inside[end:]):
        return Stamp(time, len(inside) + 2)
    return Stamp(time, 0) if has_clock else None


def _bare(line: str) -> Stamp | None:
    """A date without a time of day must be set off from what follows: "2024-03-05 is the deadline" has no stamp."""
    if not (found := _date_and_clock(line)):
        return None
    time, start, end, has_clock = found
    set_off = pattern(r" ?(?:[:：|]|[-–—] |\r?$)").match(line, end)
    if not _is_filler(line[:start]) or not (has_clock or set_off) or line[:3].lower() in ("on ", "at "):
        return None
    return Stamp(time, 0)  # the words stay, since the time may also be what the sentence is about


def _date_and_clock(text: str) -> tuple[datetime, int, int, bool] | None:
    date = min(written_dates(text), default=None, key=lambda date: date.start)
    if date is None or date.year is None:
        return None
    start, end = date.start, date.end
    if clock := pattern(_FILLER + _CLOCK).match(text, end):
        end = clock.end()
    elif clock := pattern(_CLOCK + _FILLER + "$").search(text[:start]):
        start = clock.start()
    try:
        time = datetime(date.year, date.month, date.day)
        return (_at_clock(time, clock) if clock else time), start, end, bool(clock)
    except ValueError:  # such as 30 February or 25:00
        return None


def _at_clock(day: datetime, clock: re.Match[str]) -> datetime:
    hour, meridiem = int(clock["hour"]), (clock["meridiem"] or "").lower()
    if meridiem == "p" or clock["half"] in ("下午", "晚上") or (clock["half"] == "中午" and hour < 3):
        hour = hour % 12 + 12
    elif hour == 12 and (meridiem == "a" or clock["half"] == "凌晨"):
        hour = 0
    return day.replace(hour=hour, minute=int(clock["minute"]), second=int(clock["second"] or 0), tzinfo=_zone(clock))


def _zone(clock: re.Match[str]) -> tzinfo | None:
    if not clock["offset"]:
        return UTC if clock["utc"] else None
    digits = clock["offset"][1:].replace(":", "")
    hours, minutes = (digits[:-2], digits[-2:]) if len(digits) > 2 else (digits, "0")
    offset = timedelta(hours=int(hours), minutes=int(minutes))
    return timezone(-offset if clock["offset"][0] == "-" else offset)


def _is_filler(text: str) -> bool:
    return bool(pattern(_FILLER).fullmatch(text))
