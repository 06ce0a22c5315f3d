"""CSV, TSV and tables drawn with bars: the header, the true number of rows and the rows that match, whole."""

from __future__ import annotations

import csv
import re
from collections import Counter

from ctxfold.reducers import trouble
from ctxfold.reducers.extremes import with_extremes
from ctxfold.reducers.job import Job
from ctxfold.reducers.query import Index, best_first
from ctxfold.reducers.selection import Selection, excerpt

ROWS_READ = 20
GOOD_MATCH = 0.5
MATCH_SHARE = 0.8
ERROR_SHARE = 0.2
LONGEST_COLUMN_NAME = 60
_RULE = re.compile(r"[-+|:= ]{3,}$")
_NOT_A_NAME = re.compile(r"\s*(?:-?\d[\d.:/ -]*$|\d+[-/:]\d+[-/:]\d)|.*[;={}]|[^(]*\([^)]*$|\S+:\s\s|\S+:\d+:")


def reduce(job: Job) -> str | None:
    start = job.text[: csv.field_size_limit() // 8].split("\n")[: 3 * ROWS_READ][:-1]
    start = [line + "\n" for line in start if not _RULE.match(line)]
    if not (delimiter := next((d for d in ",\t|;" if _is_table(start, d)), None)):
        return None
    rows = _rows(job.lines, delimiter) if delimiter in ",;" and '"' in job.text else job.lines
    above = 1 if _RULE.match(rows[0]) else 0
    body = above + (2 if len(rows) > above + 1 and _RULE.match(rows[above + 1]) else 1)
    rows = ["".join(rows[:body]), *rows[body:]]
    index = Index(rows)
    scores = index.scores(job.query.terms)
    scores.pop(0, None)
    matches, errors = best_first(scores, GOOD_MATCH), trouble.errors(rows, index)
    names = [name.strip() for name in _cells(job.lines[above], delimiter)]

    def record(row: int) -> dict[str, str]:
        return dict(zip(names, _cells(rows[row], delimiter), strict=False)) if row else {}

    matches = with_extremes(job.query.question, len(rows), record, matches)

    def choose(selection: Selection) -> None:
        selection.take_start_of(0)
        selection.fill(matches, MATCH_SHARE)
        selection.fill(errors, ERROR_SHARE)
        selection.fill_from_both_ends(0.75)

    return excerpt(job, rows, choose, unit="rows", total=len(rows) - 1, uncounted=1)


def _cells(row: str, delimiter: str) -> list[str]:
    try:
        return next(csv.reader([row], delimiter=delimiter), [])
    except csv.Error:
        return []


def _is_table(lines: list[str], delimiter: str) -> bool:
    if not lines or delimiter not in lines[0]:
        return False
    try:
        rows = [row for row in csv.reader(lines, delimiter=delimiter) if row][:ROWS_READ]
    except csv.Error:
        return False
    if len(rows) < 4 or Counter(map(len, rows))[len(rows[0])] < 0.85 * len(rows):
        return False
    named = [name for name in rows[0] if name.strip()]
    return len(named) > 1 and not any(len(name) > LONGEST_COLUMN_NAME or _NOT_A_NAME.match(name) for name in named[:2])


def _rows(lines: list[str], delimiter: str) -> list[str]:
    """The rows as they were written. A quoted field may hold line breaks."""
    reader = csv.reader(lines, delimiter=delimiter)
    try:
        ends = [reader.line_num for _ in reader]
    except csv.Error:  # a quote that is never closed
        return lines
    return ["".join(lines[start:end]) for start, end in zip([0, *ends], ends, strict=False)]
