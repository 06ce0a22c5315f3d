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
from itertools import accumulate, chain, count, filterfalse, islice, repeat, zip_longest

from ctxfold.reducers.reduction import LINE, NEARLY_ALL, SOME
from ctxfold.text.chunks import batches

# What is rare. Looser limits find more, and spend room on rows that are rare by chance.
FEW_VALUES = 1 / 30  # a column has few values if a typical row has its value in common with this share of the rows
RARE_RATIO = 4  # a rare value has at most one row for so many of the typical value's
OUTLIER_GAP = 1 / 3  # of the interquartile range: the gap that parts outliers from the other numbers

# Bounds on time and memory.
MOST_COLUMNS = 100
MOST_DISTINCT = 5000

FEW = 4  # for a superlative: the fields whose extremes are kept, and the matches that come before those

_SUPERLATIVE = re.compile(
    r"\b(?:(?<!at )(?:most|least)|m(?:ax|in)(?:imum)?|top|best|worst|peak"
    r"|(?:high|low|larg|small|bigg|cheap|dear|long|short|fast|slow|old|new|lat|earli|few|great|heavi|busi|near)est)\b"
    r"|最[大小高低多少贵快慢长短早晚新老重轻好差]|最便宜"
)
_NUMBER = re.compile(r'"?[$€£¥]?(-?(?:\d{1,3}(?:,\d{3})+|\d{1,30})(?:\.\d+)?) ?(?:%|[^\W\d]{1,3})?"?')
_IDENTIFIER = re.compile(r"(?:^|_)(?i:id)$|[a-z]I[dD]$|[编序单]号")
_LETTERS = (string.ascii_letters + " ").encode() + bytes(range(128, 256))
_CHARACTER_KINDS = bytes.maketrans(_LETTERS + string.digits.encode(), b"a" * len(_LETTERS) + b"9" * 10)

# Rows that are odd in the same way, and the share of all rows that is at least as odd.
_Oddity = tuple[float, list[int]]


def could_be_odd(rows: int) -> bool:
    """Whether there are enough rows for one of them to be rare."""
    return rows * SOME >= 1


def asks_for_extremes(question: str) -> bool:
    return bool(_SUPERLATIVE.search(question.lower()))


def columns_of(rows: Iterable[Sequence[str]], names: Sequence[str] = ()) -> list[Column]:
    """Reads the rows once, in batches. The last column holds each row's number of cells."""
    columns: list[Column] = []
    widths = Column("", has_numbers=False)
    for batch in batches(rows):
        if not columns:  # a cell beyond the usual width shows in its row's width
            width = min(Counter(map(len, batch)).most_common(1)[0][0], MOST_COLUMNS)
            columns = [Column(name) for name in islice(chain(names, repeat("")), width)]
        widths.add([str(len(row)) for row in batch])
        cells = zip_longest(*batch, fillvalue="")
        for column in columns:
            column.add([cell.strip().replace("\n", " ") for cell in next(cells, [""] * len(batch))])
    return [*columns, widths]


def odd_rows(columns: Sequence[Column]) -> list[int]:
    """The oddest first, and one row for each way of being odd before a second for any."""
    oddities = sorted(oddity for column in columns for oddity in column.oddities())
    turns = zip_longest(*(rows for _, rows in oddities[:MOST_COLUMNS]))
    return list(dict.fromkeys(row for turn in turns for row in turn if row is not None))


def with_extremes(question: str, columns: Sequence[Column], matches: Sequence[int]) -> list[int]:
    """The matches and, if the question has a superlative, the extremes among them and among all. Best first."""
    if not asks_for_extremes(question):
        return list(matches)
    fields = [
        (column.name, column.numbers) for column in columns if column.numbers and not _IDENTIFIER.search(column.name)
    ]
    fields.sort(key=lambda field: field[0].lower() not in question.lower())
    found = list(matches) if len(matches) <= FEW else []
    for _, numbers in fields[:FEW]:
        for among in (matches, range(len(numbers))):
            largest, smallest = (
                pick((row for row in among if not math.isnan(numbers[row])), key=numbers.__getitem__, default=0)
                for pick in (max, min)
            )
            found += [largest, smallest] if largest != smallest else []
    return list(dict.fromkeys((*found, *matches)))


class Column:
    """Keeps a few bytes for each cell.

    A cell may be rare as it is ("503"), without its digits ("timed out after s"), or by its shape ("n/a").
    """

    def __init__(self, name: str, *, has_numbers: bool = True) -> None:
        self.name = name
        # NaN for a cell that is no number, and None if most cells are not.
        self.numbers: array[float] | None = array("d") if has_numbers else None
        self._views: list[tuple[Callable[[bytes], bytes], _Tally]] = [
            (bytes, _Tally(FEW_VALUES)),
            (_without_digits, _Tally(FEW_VALUES)),
            (_shape, _Tally(NEARLY_ALL)),
        ]

    def add(self, cells: Sequence[str]) -> None:
        """The cells of the next rows. None may hold a line break."""
        if max(map(len, cells)) > LINE:
            cells = [cell[:LINE] for cell in cells]
        joined = "\n".join(cells).encode("utf-8", "replace")
        for view, tally in self._views:
            if not tally.is_full:
                tally.add(view(joined).split(b"\n"))
        if self.numbers is not None and not self.numbers:
            probe = _numbers(cells[:: len(cells) // MOST_COLUMNS + 1])
            self.numbers = self.numbers if 2 * sum(map(math.isnan, probe)) < len(probe) else None
        if self.numbers is not None:
            self.numbers.extend(_numbers(cells))

    def oddities(self) -> Iterator[_Oddity]:
        for _, tally in self._views:
            yield from tally.rare()
        if self.numbers:
            yield from _outliers(self.numbers)


class _Tally:
    """Which value each row has. It gives up on a column of very many values, in which none can be rare."""

    def __init__(self, typical_share: float) -> None:
        self._typical_share = typical_share
        self._codes: defaultdict[object, int] = defaultdict(count().__next__)
        self._rows = array("H")
        self._counts: Counter[int] = Counter()

    @property
    def is_full(self) -> bool:
        return len(self._codes) > MOST_DISTINCT

    def add(self, values: Iterable[object]) -> None:
        codes = list(map(self._codes.__getitem__, values))
        self._rows.extend(codes)
        self._counts.update(codes)

    def rare(self) -> Iterator[_Oddity]:
        total = len(self._rows)
        rows_by_count: Counter[int] = Counter()
        for times in self._counts.values():
            rows_by_count[times] += times
        counts = sorted(rows_by_count)
        as_rare = dict(zip(counts, accumulate(rows_by_count[times] for times in counts), strict=True))
        typical = next((times for times in counts if 2 * as_rare[times] >= total), 0)
        if self.is_full or typical < self._typical_share * total:
            return
        rare: dict[int, list[int]] = {
            code: []
            for code, times in self._counts.items()
            if times * RARE_RATIO <= typical and as_rare[times] <= SOME * total
        }
        for row, code in enumerate(self._rows if rare else ()):
            if code in rare and len(rare[code]) < MOST_DISTINCT:
                rare[code].append(row)
        yield from ((as_rare[self._counts[code]] / total, rows) for code, rows in rare.items())


def _without_digits(cells: bytes) -> bytes:
    return cells.translate(None, string.digits.encode())


def _shape(cells: bytes) -> bytes:
    """Each run of digits as 9, and any other run of words and numbers as a. Punctuation stays."""
    shape, before = cells.translate(_CHARACTER_KINDS), b""
    while shape != before:
        before = shape
        shape = shape.replace(b"99", b"9").replace(b"aa", b"a").replace(b"a9", b"a").replace(b"9a", b"a")
    return shape


def _numbers(cells: Sequence[str]) -> list[float]:
    with suppress(ValueError):
        return list(map(float, cells))
    known = {cell: _number(cell) for cell in set(cells)}
    return [known[cell] for cell in cells]


def _number(cell: str) -> float:
    """A date counts as its seconds since the year 1."""
    if number := _NUMBER.fullmatch(cell):
        return float(number[1].replace(",", ""))
    with suppress(ValueError):
        return (datetime.fromisoformat(cell.strip('"')).replace(tzinfo=None) - datetime.min).total_seconds()
    return math.nan


def _outliers(numbers: Sequence[float]) -> Iterator[_Oddity]:
    """The numbers at either end that a wide gap parts from the others, the farthest first."""
    step = len(numbers) // MOST_DISTINCT + 1
    if not (sample := sorted(filterfalse(math.isnan, numbers[::step]))):
        return
    gap = OUTLIER_GAP * (sample[-1 - len(sample) // 4] - sample[len(sample) // 4])
    outer = min(int(len(sample) * step * SOME), MOST_DISTINCT)
    for pick in (nlargest, nsmallest):
        rows = pick(outer + 1, (row for row, n in enumerate(numbers) if not math.isnan(n)), key=numbers.__getitem__)
        wide = (n for n in reversed(range(1, len(rows))) if abs(numbers[rows[n]] - numbers[rows[n - 1]]) > gap)
        if beyond := next(wide, 0):
            yield beyond / len(numbers), rows[: min(beyond, MOST_DISTINCT)]
