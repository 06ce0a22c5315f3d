"""The days that a text speaks of: "in May", "last week", "上周三".

Days are matched as terms, like words. A passage is indexed under the day on which it was said and under the days that
it mentions, so "yesterday", said on 8 May, answers a question about 7 May.
"""

from __future__ import annotations

import calendar
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import date, timedelta

from ctxfold.text.dates import MONTH, NUMERAL, YEAR, number_of, pattern, written_dates

_ANY_YEAR = 2000  # stands in for a year that is not given; a leap year, so that 29 February exists
_REAL_YEARS = range(1900, 3000)  # programs write the year 1 or 9999 for a time that is not set
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_COUNTS = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve")
_VAGUE_COUNTS = {"a": 1, "an": 1, "a couple of": 2, "a few": 3, "few": 3, "several": 4, "几": 3}
_STEPS = {"last": -1, "past": -1, "this": 0, "next": 1, "上上": -2, "上": -1, "这": 0, "本": 0, "下": 1}
_STEPS |= {"前": -2, "去": -1, "今": 0, "明": 1}
_NEAR_DAYS = {"day before yesterday": -2, "yesterday": -1, "last night": -1, "today": 0, "tonight": 0, "tomorrow": 1}
_NEAR_DAYS |= {"this morning": 0, "大前天": -3, "前天": -2, "昨天": -1, "昨晚": -1, "昨日": -1, "今天": 0, "今晚": 0}
_NEAR_DAYS |= {"今早": 0, "明天": 1, "明晚": 1, "后天": 2}
_UNITS = {"天": "day", "周": "week", "星期": "week", "礼拜": "week", "月": "month", "年": "year"}
_DAYS_IN = {"day": 1, "week": 7, "month": 30, "year": 365}
_THIRDS = {"early": 0, "beginning": 0, "start": 0, "初": 0, "上旬": 0, "mid": 1, "middle": 1, "中旬": 1}
_THIRDS |= {"late": 2, "end": 2, "底": 2, "末": 2, "下旬": 2}
_SEASONS = {"spring": 3, "summer": 6, "autumn": 9, "fall": 9, "春": 3, "夏": 6, "秋": 9}  # northern; by first month


@dataclass(frozen=True, slots=True)
class Period:
    first: date
    last: date
    has_year: bool = True

    @property
    def days(self) -> int:
        return (self.last - self.first).days + 1

    def each_day(self) -> Iterator[date]:
        return (self.first + timedelta(offset) for offset in range(self.days))

    def widened(self, days: int) -> Period:
        return Period(self.first - timedelta(days), self.last + timedelta(days), self.has_year)

    def terms(self) -> list[str]:
        """A passage is of this period if it has any of these: whole months where possible, and else days."""
        found, day = [], self.first
        while day <= self.last:
            month = _month(day.year, day.month)
            whole = day == month.first and month.last <= self.last
            year = f"{day.year}" if self.has_year else ""
            found.append(f"@{year}-{day:%m}" if whole else f"@{year}-{day:%m-%d}")
            day = (month.last if whole else day) + timedelta(1)
        return found


def day_terms(day: date, has_year: bool = True) -> list[str]:
    """The terms under which something of this day is indexed."""
    years = ("", f"{day.year}") if has_year else ("",)
    return [f"@{year}-{rest}" for year in years for rest in (f"{day:%m}", f"{day:%m-%d}")]


def periods(text: str, today: date | None) -> tuple[list[Period], str]:
    """The periods that the text names, and the text with their words blanked. Relative ones need `today`."""
    today = today if today and today.year in _REAL_YEARS else None
    found: list[Period] = []
    taken = bytearray(len(text))
    for first, last in _stretches_with_hints(text):
        for start, end, period in _candidates(text[first:last], today):
            if not any(taken[first + start : first + end]):
                taken[first + start : first + end] = b"\1" * (end - start)
                found.append(period)
    return found, "".join(" " if gone else c for c, gone in zip(text, taken, strict=True)) if found else text


def _stretches_with_hints(text: str) -> list[list[int]]:
    """Every form holds a hint, so only the text around those is searched."""
    stretches: list[list[int]] = []
    for hint in pattern(_HINT).finditer(text):
        if not stretches or hint.start() - _LONGEST_FORM > stretches[-1][1]:
            stretches.append([max(hint.start() - _LONGEST_FORM, 0), 0])
        stretches[-1][1] = hint.end() + _LONGEST_FORM
    return stretches


def _candidates(text: str, today: date | None) -> Iterator[tuple[int, int, Period]]:
    """The more exact forms come first."""
    for written in written_dates(text):
        if written.day <= calendar.monthrange(written.year or _ANY_YEAR, written.month)[1]:
            day = date(written.year or _ANY_YEAR, written.month, written.day)
            yield written.start, written.end, Period(day, day, written.year is not None)
    for form, read in _FORMS:
        for match in pattern(form).finditer(text):
            try:
                period = read(match, today)
            except (ValueError, OverflowError):  # such as a thirteenth month
                continue
            if period:
                yield *match.span(), period


def _month(year: int, month: int, has_year: bool = True) -> Period:
    return Period(date(year, month, 1), date(year, month, calendar.monthrange(year, month)[1]), has_year)


def _year_in(match: re.Match[str], today: date | None) -> int | None:
    parts = match.groupdict()
    if parts.get("year"):
        return int(parts["year"])
    return today.year + _STEPS[parts["step"].lower()] if today and parts.get("step") else None


def _named_month(match: re.Match[str], today: date | None) -> Period:
    year = _year_in(match, today)
    month = _month(year or _ANY_YEAR, number_of(match["month"]), year is not None)
    if (third := _THIRDS.get((match["third"] or "").lower())) is None:
        return month
    first = month.first + timedelta(10 * third)
    return Period(first, month.last if third == 2 else first + timedelta(9), month.has_year)


def _season(match: re.Match[str], today: date | None) -> Period:
    year, first = _year_in(match, today), _SEASONS[match["season"].lower()]
    return Period(date(year or _ANY_YEAR, first, 1), _month(year or _ANY_YEAR, first + 2).last, year is not None)


def _named_year(match: re.Match[str], today: date | None) -> Period | None:
    year = _year_in(match, today)
    return Period(date(year, 1, 1), date(year, 12, 31)) if year else None


def _near_day(match: re.Match[str], today: date | None) -> Period | None:
    return _around(today + timedelta(_NEAR_DAYS[match[0].lower()]), "day") if today else None


def _weekday(match: re.Match[str], today: date | None) -> Period | None:
    if not today:
        return None
    name, step = match["name"].lower(), (match["step"] or "").lower()
    is_weekend = name in ("weekend", "末")
    index = 5 if is_weekend else _WEEKDAYS.index(name) if name.isascii() else (number_of(name) or 7) - 1
    ahead = index - today.weekday()
    if step in ("last", "past"):  # the latest one, where 上周三 is that of the week before
        ahead = -(-ahead % 7 or 7)
    elif step:
        ahead += 7 * _STEPS[step]
    else:
        ahead = -(-ahead % 7)
    first = today + timedelta(ahead)
    return Period(first, first + timedelta(is_weekend))


def _stepped(match: re.Match[str], today: date | None) -> Period | None:
    return _moved(today, match["unit"], _STEPS[match["step"].lower()]) if today else None


def _ago(match: re.Match[str], today: date | None) -> Period | None:
    return _moved(today, match["unit"], -_count(match["count"])) if today else None


def _latest(match: re.Match[str], today: date | None) -> Period | None:
    unit = match["unit"].lower()
    days = _count(match["count"]) * _DAYS_IN[_UNITS.get(unit, unit)]
    return Period(today - timedelta(days), today) if today else None


def _count(word: str) -> int:
    word = word.lower()
    return _COUNTS.index(word) + 1 if word in _COUNTS else _VAGUE_COUNTS.get(word) or number_of(word)


def _moved(today: date, unit: str, steps: int) -> Period:
    unit = _UNITS.get(unit, unit.lower())
    if unit == "month":
        year, month = divmod(12 * today.year + today.month - 1 + steps, 12)
        return _month(year, month + 1)
    if unit == "year":
        return Period(date(today.year + steps, 1, 1), date(today.year + steps, 12, 31))
    return _around(today + timedelta(steps * _DAYS_IN[unit]), unit)


def _around(day: date, unit: str) -> Period:
    first = day - timedelta(day.weekday()) if unit == "week" else day
    return Period(first, first + timedelta(_DAYS_IN[unit] - 1))


_COUNT = rf"(?P<count>\d\d?|{'|'.join(_COUNTS)}|a couple of|a few|few|several|an?)"
_UNIT = r"(?P<unit>day|week|month|year)s?"
_HAN_UNIT = r"个?(?P<unit>天|周|星期|礼拜|月|年)"
_HAN_YEAR = rf"(?:(?P<year>{YEAR}) ?年|(?P<step>[前去今明])年)"
_OF_YEAR = rf"(?:,? (?:of )?(?:(?P<year>{YEAR})\b|(?P<step>last|this|next) year))"
_THIRD = r"(?P<third>early|mid|late|beginning|start|middle|end)(?: of |[ -])"
_LONGEST_FORM = 40  # characters on either side of its hint
_HINT = (
    rf"\d\d|\d[-/.]\d|day|night|morning|week|month|year|spring|summer|autumn|fall|\b{MONTH}\b"
    "|[年月周天晚早日]|星期|礼拜"
)
_FORMS: tuple[tuple[str, Callable[[re.Match[str], date | None], Period | None]], ...] = (
    (rf"\b(?:{_THIRD})?(?P<month>{MONTH}){_OF_YEAR}", _named_month),  # late May 2024
    # A month alone needs a word before it: "may" and "march" are verbs, and April is a name.
    (rf"\b(?:{_THIRD}|(?:in|during|since|until|last|this|from|of|around) )(?P<month>{MONTH})\b(?!['’])", _named_month),
    (rf"{_HAN_YEAR}?的? ?(?<!\d)(?P<month>{NUMERAL}) ?月份?(?P<third>初|底|末|[上中下]旬)?", _named_month),
    (rf"\b(?P<season>spring|summer|autumn|fall){_OF_YEAR}", _season),
    (r"\b(?:last|this|(?:in|during|over) the) (?P<season>spring|summer|autumn|fall)\b", _season),
    (rf"{_HAN_YEAR}?(?P<season>[春夏秋])天", _season),
    (rf"\b(?:last|past) {_COUNT} {_UNIT}\b", _latest),
    (rf"(?:最近|过去|[近前这])(?P<count>{NUMERAL}|几){_HAN_UNIT}", _latest),
    (rf"\b{_COUNT} {_UNIT} (?:ago|back)\b", _ago),
    (rf"(?<!\d)(?P<count>{NUMERAL}|几) ?{_HAN_UNIT}[之以]?前", _ago),
    ("|".join(_NEAR_DAYS), _near_day),
    (rf"\b(?:(?P<step>last|past|this|next)|on|over the) (?P<name>{'|'.join(_WEEKDAYS)}|weekend)\b", _weekday),
    (r"(?:(?P<step>上上|[上这本下])个?|(?<![每一两]))(?:周|星期|礼拜)(?P<name>[一二三四五六日天末])", _weekday),
    (rf"\b(?P<step>last|past|this|next) {_UNIT}\b(?! of)", _stepped),
    (r"(?P<step>上上|[上这本下])个?(?P<unit>周|星期|礼拜|月)", _stepped),
    (rf"\b(?:in|during|of) (?P<year>{YEAR})\b", _named_year),
    (_HAN_YEAR, _named_year),
)
