"""CSV, TSV, and tables drawn with bars or spaces: the header, the rows that match, and the rows that stand out."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from itertools import filterfalse, islice, pairwise
from typing import NamedTuple

from ctxfold.reducers.columns import columns_of, standing_out
from ctxfold.reducers.excerpt import excerpt, from_both_ends
from ctxfold.reducers.query import Index, good_matches
from ctxfold.reducers.reduction import NEARLY_ALL, SAMPLE, Reduction

# Telling a table. Looser limits take more code and logs for tables.
LINES_READ = 60
FEWEST_ROWS = 4
MOST_TITLE_LINES = 8

_DELIMITERS = ",\t|│;"
_RULE = re.compile(r"[-+|:= \u2500-\u257f]{3,}+$|\s*+$")
_NOT_A_NAME = re.compile(r".{61}|\s*(?:-?\d[\d.:/ -]*$|\d+[-/:]\d+[-/:]\d)|.*[;={}]|[^(]*\([^)]*$|\S+:\s\s|\S+:\d+:")
_GUTTER = re.compile(r" {2,}")
_WORD = re.compile(r"\S+")


class _Layout(NamedTuple):
    first: int  # the line of the header or, without one, of the first row
    cells: Callable[[str], list[str]]
    delimiter: str = ""


def reduce_headless(reduction: Reduction) -> str | None:
    """Rows with no header. Logs and code can look like this, so their reducers are tried first."""
    return reduce(reduction, has_header=False)


def reduce(reduction: Reduction, bare: list[str] | None = None, *, has_header: bool = True) -> str | None:
    """`bare` holds the text's lines without the numbers that a file reader put before them."""
    bare = bare or reduction.lines
    if not (layout := _layout(reduction, [line[:SAMPLE] for line in bare[:LINES_READ]], has_header)):
        return None
    pieces, texts = reduction.lines, bare
    if layout.delimiter in (",", ";") and '"' in reduction.text:
        spans = list(pairwise([*range(layout.first), *_row_starts(bare, layout), len(bare)]))
        pieces, texts = (["".join(lines[start:end]) for start, end in spans] for lines in (pieces, texts))
    # Rules and blank lines are no rows.
    rows = [n for n in range(layout.first + has_header, len(texts)) if not is_rule(texts[n])]
    if not rows:
        return None
    matches = good_matches(Index(texts[n] for n in rows).scores(reduction.query.terms))
    odd, extremes = standing_out(columns_of(layout.cells(texts[n]) for n in rows), matches)
    header = layout.first if has_header else rows[0]
    above = [*pieces[:header], "".join(pieces[header : rows[0]])] if has_header else pieces[:header]
    body, pieces = len(above), [*above, *(pieces[n] for n in rows)]
    return excerpt(
        reduction,
        pieces,
        [*([body + row for row in ranking] for ranking in (matches, odd, extremes)), [*range(body + 1)]],
        from_both_ends(pieces),
        needs=lambda row: [body - 1] if has_header and row >= body else [],
        unit="rows",
        titles=range(body),
    )


def is_rule(line: str) -> bool:
    return bool(_RULE.match(line))


def _layout(reduction: Reduction, lines: list[str], has_header: bool) -> _Layout | None:
    written = [n for n, line in enumerate(lines) if not is_rule(line)]
    if len(written) < FEWEST_ROWS:
        return None
    sample = list(filterfalse(is_rule, reduction.sample))
    for delimiter in _DELIMITERS:
        # Only a text that is nearly all rows may have a title above them. Any other is a document with a table in it.
        is_all_rows = sum(delimiter in line for line in sample) > NEARLY_ALL * len(sample)
        for first in range(MOST_TITLE_LINES if is_all_rows else has_header):
            if _is_delimited([lines[n] for n in written[first:]], delimiter, has_header):
                return _Layout(written[first], partial(_cells, delimiter), delimiter)
    if sum("  " in line.strip() for line in sample) > NEARLY_ALL * len(sample):
        for first in range(MOST_TITLE_LINES):
            if cells := _aligned([lines[n] for n in written[first:]], has_header):
                return _Layout(written[first], cells)
    return None


def _cells(delimiter: str, row: str) -> list[str]:
    if '"' not in row or delimiter not in ",;":
        return row.split(delimiter)
    try:
        return next(csv.reader([row], delimiter=delimiter), [])
    except csv.Error:
        return []


def _is_delimited(lines: list[str], delimiter: str, has_header: bool) -> bool:
    if not lines or delimiter not in lines[0].lstrip("\t"):  # code is indented by tabs
        return False
    try:
        rows = list(csv.reader(lines, delimiter=delimiter))
    except csv.Error:
        return False
    if len(rows) < FEWEST_ROWS or Counter(map(len, rows))[len(rows[0])] < NEARLY_ALL * len(rows):
        return False
    # Sentences have commas too, but a space follows theirs.
    return _is_header(rows) if has_header else len(rows[0]) > 2 and (delimiter != "," or ", " not in lines[0])


def _aligned(lines: list[str], has_header: bool) -> Callable[[str], list[str]] | None:
    """How to split a row, if the lines stand in columns: wide gaps part them, or their words start or end in line."""
    if len(lines) < FEWEST_ROWS or lines[0].split()[0].endswith(":"):  # a key, or a file that grep names
        return None
    if has_header and not _is_header([line.split() for line in lines]):
        return None
    regular = NEARLY_ALL * len(lines)
    widths = Counter(len(_GUTTER.split(line.strip())) for line in lines)
    width = len(_GUTTER.split(lines[0].strip()))
    if width > 2 - has_header and widths[width] >= regular:
        # A wide cell may leave only one space before the next, so words are the safer cells where they are regular.
        is_regular = Counter(len(line.split()) for line in lines).most_common(1)[0][1] >= regular
        return str.split if is_regular else lambda row: _GUTTER.split(row.strip())
    edges = Counter(edge for line in lines for word in _WORD.finditer(line) for edge in (word.start(), -word.end()))
    words = [w for w in _WORD.finditer(lines[0]) if max(edges[w.start()], edges[-w.end()]) >= regular]
    width = len(lines[0].split())
    return (lambda row: row.split(None, width - 1)) if len(words) >= max(3, width / 2) else None


def _is_header(rows: list[list[str]]) -> bool:
    """Whether the first row is names: words, of which none comes again in its own column."""
    named = [name for name in rows[0] if name.strip()]
    if len(named) < 2 or any(_NOT_A_NAME.match(name) for name in named[:2]):
        return False
    names = {(column, name) for column, name in enumerate(rows[0]) if name.strip()}
    return sum(not names.isdisjoint(enumerate(row)) for row in rows[1:]) < FEWEST_ROWS


def _row_starts(lines: list[str], layout: _Layout) -> Sequence[int]:
    """The line on which each row starts. A quoted field may hold line breaks."""
    reader = csv.reader(islice(lines, layout.first, None), delimiter=layout.delimiter)
    try:
        return [layout.first, *(layout.first + reader.line_num for _ in reader)][:-1]
    except csv.Error:  # a quote that is never closed
        return range(layout.first, len(lines))
