from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctxfold.recall.passages import spans
from ctxfold.recall.periods import periods
from ctxfold.recall.query import read_query
from ctxfold.text.dates import leading_time

TODAY = date(2024, 7, 16)  # a Tuesday


@pytest.mark.parametrize(
    ("text", "time"),
    [
        ("[2024-03-05 10:00] hi", "2024-03-05T10:00:00"),
        ("2024-03-05T10:00:07Z hi", "2024-03-05T10:00:07+00:00"),
        ("[1:56 pm on 8 May, 2023] Ann: hi", "2023-05-08T13:56:00"),
        ("【2024年3月5日 下午3:20】你好", "2024-03-05T15:20:00"),
        ("[Telegram Ann 2024-03-05 10:00 GMT+8] hi", "2024-03-05T10:00:00+08:00"),
        ("25/03/2024, 09:15 - Ann: hi", "2024-03-25T09:15:00"),
        ("[05/06/2024 10:00] hi", None),
        ("2024-03-05 is the deadline", None),
        ("[2024-02-30 10:00] hi", None),
    ],
)
def test_leading_timestamps(text, time):
    read = leading_time(text)
    assert (read and read.isoformat()) == time


@pytest.mark.parametrize(
    ("text", "first", "last"),
    [
        ("yesterday", "2024-07-15", "2024-07-15"),
        ("last Friday", "2024-07-12", "2024-07-12"),
        ("last week", "2024-07-08", "2024-07-14"),
        ("in the past three days", "2024-07-13", "2024-07-16"),
        ("late May 2023", "2023-05-21", "2023-05-31"),
        ("in March last year", "2023-03-01", "2023-03-31"),
        ("上周三", "2024-07-10", "2024-07-10"),
        ("上周日", "2024-07-14", "2024-07-14"),
        ("上个月", "2024-06-01", "2024-06-30"),
        ("去年十二月初", "2023-12-01", "2023-12-10"),
        ("两天前", "2024-07-14", "2024-07-14"),
    ],
)
def test_periods(text, first, last):
    ((period,), _) = periods(text, TODAY)
    assert (period.first.isoformat(), period.last.isoformat()) == (first, last)


@pytest.mark.parametrize("text", ["you may march on", "a gift from April's shop", "每周三", "13月"])
def test_what_only_looks_like_a_date_is_none(text):
    assert periods(text, TODAY) == ([], text)


def test_a_relative_day_needs_the_messages_own_time():
    assert periods("last week", None)[0] == []


PIECES = [
    "0",
    "1",
    "13",
    "29",
    "31",
    "99",
    "2024",
    "-",
    "/",
    ":",
    "[",
    "]",
    "May",
    "feb",
    "last",
    "ago",
    "in",
    "week",
    "years",
    "yesterday",
    "年",
    "月",
    "日",
    "上",
    "周",
    "前",
    "十",
    "两",
    "?",
    "pm",
    "Z",
    "+25:00",
]
DATE_LIKE = st.lists(st.sampled_from([*PIECES, " ", " ", " "]) | st.text(max_size=2), max_size=14).map("".join)


@pytest.mark.fuzz
@given(DATE_LIKE, st.none() | st.dates() | st.sampled_from([date.min, date.max]))
def test_any_text_reads_as_a_query_on_any_day(text, today):
    leading_time(text)
    query = read_query(f"{text} today", today)
    assert all(period.first <= period.last for period in query.periods)
    assert set(query.words) <= query.terms


@pytest.mark.fuzz
@given(
    st.lists(st.text(max_size=30) | st.sampled_from(["word " * 200, "字" * 500, ". ", "\n"]), max_size=8).map("".join)
)
def test_passages_are_short_and_leave_out_only_space(text):
    pieces = [text[start:end] for start, end in spans(text)]
    assert "".join("".join(pieces).split()) == "".join(text.split())
    assert all(0 < len(piece) <= 640 for piece in pieces)
