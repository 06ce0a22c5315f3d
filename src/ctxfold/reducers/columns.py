"""What stands out in the columns of a table: rare values, outliers, odd shapes, and the largest and smallest values.

No word of a question finds these rows: "the cheapest" and "anything unusual" do not occur in the rows that they mean.
"""

from __future__ import annotations

import math
import re
import string
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import chain, zip_longest

from ctxfold.reducers.reduction import LINE, NEARLY_ALL, SOME
from ctxfold.text.chunks import batches

# What is rare. Looser limits find more, and spend room on rows that are rare by chance.
FEW_VALUES = 1 / 30  # a column has few values if a typical row has its value in common with this share of the rows
RARE_RATIO = 4  # a rare value has at most one row for so many of the typical value's
OUTLIER_GAP = 1 / 3  # of the interquartile range: the gap that parts outliers from the other numbers
MOST_COLUMNS = 100

_NUMBER = re.compile(r'"?[$€£¥]?(-?(?:\d{1,3}(?:,\d{3})+|\d{1,30})(?:\.\d+)?) ?(?:%|[^\W\d]{1,3})?"?')
_LETTERS = (string.ascii_letters + " ").encode() + bytes(range(128, 256))
_CHARACTER_KINDS = bytes.maketrans(_LETTERS + string.digits.encode(), b"a" * len(_LETTERS) + b"9" * len(string.digits))


def columns_of(rows: Iterable[Sequence[str]]) -> Iterator[list[str]]:
    """Each row's number of cells, then the cells of each usual column. Until its turn, a column is kept as text."""
    widths: list[int] = []
    columns: list[list[str]] = []
    for batch in batches(rows):
        widths += map(len, batch)
        columns = columns or [[] for _ in range(min(Counter(widths).most_common(1)[0][0], MOST_COLUMNS))]
        by_column = zip_longest(*batch, fillvalue="")
        for column in columns:
            column.append("\n".join([cell.strip().replace("\n", " ") for cell in next(by_column, [""] * len(batch))]))
    yield [f"{width} cells each" for width in widths]
    yield from ([cell for text in column for cell in text.split("\n")] for column in columns)


def standing_out(columns: Iterable[list[str]], matches: Sequence[int] = ()) -> tuple[list[int], list[int]]:
    """The odd rows, and those with the largest and smallest number of a column, among the matches and among all.

    The oddest come first, and one row for each way of being odd before a second for any. No cell may hold a line break.
    """
    oddities: list[list[int]] = []
    extremes: list[int] = []
    for cells in columns:
        # A cell may be rare as it is ("503"), without its digits ("timed out after s"), or by its shape ("n/a").
        texts = ["\n".join([cell[:LINE] for cell in batch]).encode("utf-8", "replace") for batch in batches(cells)]
        for view, typical_share in ((bytes, FEW_VALUES), (_without_digits, FEW_VALUES), (_shape, NEARLY_ALL)):
            oddities += _rare([value for text in texts for value in view(text).split(b"\n")], typical_share)
        if numbers := _numbers(cells):
            rising = sorted(
                (row for row, number in enumerate(numbers) if math.isfinite(number)), key=numbers.__getitem__
            )
            oddities += _outliers(numbers, rising)
            matching = sorted({*matches}.intersection(rising), key=numbers.__getitem__)
            extremes += (*matching[-1:], *matching[:1], *rising[-1:], *rising[:1])
    turns = zip_longest(*sorted(oddities, key=len)[:MOST_COLUMNS])
    return list(dict.fromkeys(row for row in chain.from_iterable(turns) if row is not None)), extremes


def _rare(values: list[bytes], typical_share: float) -> Iterable[list[int]]:
    """The rows of each rare value, if a typical row has its value in common with this share of them."""
    counts = Counter(values)
    if max(counts.values()) < typical_share * len(values):
        return ()
    of_each_row = sorted(map(counts.__getitem__, values))
    typical, common = of_each_row[len(values) // 2], of_each_row[int(SOME * len(values))]
    rows: defaultdict[bytes, list[int]] = defaultdict(list)
    if typical >= typical_share * len(values) and of_each_row[0] < (limit := min(common, typical // RARE_RATIO + 1)):
        for row, value in enumerate(values):
            if counts[value] < limit:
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


def _numbers(cells: list[str]) -> list[float]:
    """NaN for a cell that is no number, and nothing if most cells are not."""
    with suppress(ValueError):
        return list(map(float, cells))
    probe = cells[:: math.isqrt(len(cells))]
    return list(map(_number, cells)) if 2 * sum(math.isnan(_number(cell)) for cell in probe) < len(probe) else []


def _number(cell: str) -> float:
    """A date counts as its seconds since the year 1."""
    if number := _NUMBER.fullmatch(cell):
        return float(number[1].replace(",", ""))
    with suppress(ValueError):
        return (datetime.fromisoformat(cell.strip('"')).replace(tzinfo=None) - datetime.min).total_seconds()
    return math.nan


def _outliers(numbers: list[float], rising: list[int]) -> Iterator[list[int]]:
    """The rows at either end that a wide gap parts from the others, the farthest first."""
    quarter, outer = len(rising) // 4, int(len(rising) * SOME)
    gap = OUTLIER_GAP * (numbers[rising[-1 - quarter]] - numbers[rising[quarter]]) if outer else 0
    for rows in (rising, rising[::-1]):
        if beyond := next((n for n in range(outer, 0, -1) if abs(numbers[rows[n]] - numbers[rows[n - 1]]) > gap), 0):
            yield rows[:beyond]
