"""What stands out in the columns of a table: rare values, outliers, odd shapes, and the largest and smallest values.

No word of a question finds these rows: "the cheapest" and "anything unusual" do not occur in the rows that they mean.
"""

from __future__ import annotations

import math
import re
import string
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from heapq import nlargest, nsmallest
from itertools import accumulate, chain, zip_longest

from ctxfold.reducers.reduction import LINE, NEARLY_ALL, SOME
from ctxfold.text.chunks import batches

# What is rare. Looser limits find more, and spend room on rows that are rare by chance.
FEW_VALUES = 1 / 30  # a column has few values if a typical row has its value in common with this share of the rows
RARE_RATIO = 4  # a rare value has at most one row for so many of the typical value's
OUTLIER_GAP = 1 / 3  # of the interquartile range: the gap that parts outliers from the other numbers
MOST_COLUMNS = 100
MOST_VALUES = 5000  # that are counted, or sorted, of one column

# The cells of each batch of rows, joined by line breaks. A string for each cell would take ten times the memory.
Column = list[str]

_NUMBER = re.compile(r'"?[$€£¥]?(-?(?:\d{1,3}(?:,\d{3})+|\d{1,30})(?:\.\d+)?) ?(?:%|[^\W\d]{1,3})?"?')
_LETTERS = (string.ascii_letters + " ").encode() + bytes(range(128, 256))
_CHARACTER_KINDS = bytes.maketrans(_LETTERS + string.digits.encode(), b"a" * len(_LETTERS) + b"9" * len(string.digits))


def columns_of(rows: Iterable[Sequence[str]]) -> list[Column]:
    """Each usual column, and one of the rows' numbers of cells."""
    widths: Column = []
    columns: list[Column] = []
    for batch in batches(rows):
        widths.append("\n".join([f"{len(row)} cells each" for row in batch]))
        columns = columns or [[] for _ in range(min(Counter(map(len, batch)).most_common(1)[0][0], MOST_COLUMNS))]
        cells = zip_longest(*batch, fillvalue="")
        for column in columns:
            column.append(
                "\n".join([cell[:LINE].strip().replace("\n", " ") for cell in next(cells, [""] * len(batch))])
            )
    return [*columns, widths]


def standing_out(columns: Iterable[Column], matches: Sequence[int] = ()) -> tuple[list[int], list[int]]:
    """The odd rows, and those with the largest and smallest number of a column, among the matches and among all.

    The oddest come first, and one row for each way of being odd before a second for any.
    """
    oddities: list[list[int]] = []
    extremes: list[int] = []
    for column in columns:
        # A cell may be rare as it is ("503"), without its digits ("timed out after s"), or by its shape ("n/a").
        for view, typical_share in ((bytes, FEW_VALUES), (_without_digits, FEW_VALUES), (_shape, NEARLY_ALL)):
            oddities += _rare(column, view, typical_share)
        numbers = _numbers(column)
        for pick in (nlargest, nsmallest) if numbers else ():
            ends = [_furthest(pick, rows, numbers) for rows in (matches, range(len(numbers)))]
            extremes += (rows[0] for rows in ends if rows)
            oddities.append(_outliers(numbers, ends[-1]))
    turns = zip_longest(*sorted(filter(None, oddities), key=len)[:MOST_COLUMNS])
    return list(dict.fromkeys(row for row in chain.from_iterable(turns) if row is not None)), extremes


def _rare(column: Column, view: Callable[[bytes], bytes], typical_share: float) -> Iterable[list[int]]:
    """The rows of each rare value, if a typical row has its value in common with this share of them."""

    def values() -> Iterator[list[bytes]]:
        return (view(text.encode("utf-8", "replace")).split(b"\n") for text in column)

    counts: Counter[bytes] = Counter()
    for batch in values():
        counts.update(batch)
        if len(counts) > MOST_VALUES:
            return ()
    rising, total = sorted(counts.values()), counts.total()
    as_rare = dict(zip(rising, accumulate(rising), strict=True))  # the rows whose value comes at most so many times
    typical = next(times for times, rows in as_rare.items() if 2 * rows >= total)
    rare = {
        value for value, times in counts.items() if times * RARE_RATIO <= typical and as_rare[times] <= SOME * total
    }
    rows: defaultdict[bytes, list[int]] = defaultdict(list)
    if rare and typical >= typical_share * total:
        for row, value in enumerate(chain.from_iterable(values())):
            if value in rare:
                rows[value].append(row)
    return rows.values()


def _without_digits(cells: bytes) -> bytes:
    return cells.translate(None, string.digits.encode())


def _shape(cells: bytes) -> bytes:
    """Each run of digits as 9, and any other run of words and numbers as a. Punctuation stays."""
    shape, before = cells.translate(_CHARACTER_KINDS), b""
    while shape != before:
        before = shape
        shape = shape.replace(b"99", b"9").replace(b"aa", b"a").replace(b"a9", b"a").replace(b"9a", b"a")
    return shape


def _numbers(column: Column) -> Sequence[float]:
    """NaN for a cell that is no number, and nothing if most of the first cells are not."""
    probe, numbers = column[0][:LINE].split("\n"), array("d")
    for text in column if 2 * sum(math.isnan(_number(cell)) for cell in probe) < len(probe) else ():
        try:
            numbers.extend([*map(float, text.split("\n"))])
        except ValueError:
            numbers.extend(map(_number, text.split("\n")))
    return numbers


def _number(cell: str) -> float:
    """A date counts as its seconds since the year 1."""
    if number := _NUMBER.fullmatch(cell):
        return float(number[1].replace(",", ""))
    with suppress(ValueError):
        return (datetime.fromisoformat(cell.strip('"')).replace(tzinfo=None) - datetime.min).total_seconds()
    return math.nan


def _furthest(pick: Callable[..., list[int]], rows: Iterable[int], numbers: Sequence[float]) -> list[int]:
    most = min(int(len(numbers) * SOME), MOST_VALUES) + 1
    return pick(most, (row for row in rows if not math.isnan(numbers[row])), key=numbers.__getitem__)


def _outliers(numbers: Sequence[float], rows: list[int]) -> list[int]:
    """Of the rows at one end, those that a wide gap parts from the others."""
    sample = sorted(number for number in numbers[:: len(numbers) // MOST_VALUES + 1] if not math.isnan(number))
    gap = OUTLIER_GAP * (sample[-1 - len(sample) // 4] - sample[len(sample) // 4]) if sample else math.inf
    wide = (n for n in reversed(range(1, len(rows))) if abs(numbers[rows[n]] - numbers[rows[n - 1]]) > gap)
    return rows[: next(wide, 0)]
