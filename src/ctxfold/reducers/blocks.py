"""Records of several lines each: commits, and the items of YAML and XML. A line is shown with its record's start."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections import Counter
from itertools import pairwise

from ctxfold.reducers.query import Index, best_first
from ctxfold.reducers.reduction import Reduction
from ctxfold.reducers.selection import Selection, excerpt

# Telling a list of records.
MARKUP_SHARE = 0.8  # of the lines are XML, or YAML
FEWEST_RECORDS = 3
LINES_READ = 2000

# Spending the room.
GOOD_MATCH = 0.6  # of the best match's score
MATCH_SHARE = 0.6
PREAMBLE_SHARE = 0.15
HEAD_LINES = 8  # a record's name is looked for in so many of its lines

_COMMIT = re.compile(r"commit (?=[0-9a-f]{7})")
_YAML_ITEM = re.compile(r" *+- (?=[\w.-]++:\s)")
_YAML_LINE = re.compile(r"[ -]*+[\w./-]++:(?: |$)| *+- \S+$")
_XML_ITEM = re.compile(r"[ \t]*+<[\w:-]++(?=[ >])")
# The line that tells a record from the others: a commit's date or subject, an item's name.
_NAMING = re.compile(r"Date: |    \S|[ -]*+(?:name|title|id): |\s*+<(?:name|title|id)\b")


def reduce_commits(reduction: Reduction) -> str | None:
    if not _COMMIT.match(reduction.text):
        return None
    starts = [number for number, line in enumerate(reduction.lines) if _COMMIT.match(line)]
    return _reduce(reduction, starts, "commits") if len(starts) > 1 else None


def reduce_items(reduction: Reduction) -> str | None:
    if reduction.mostly(lambda line: line.lstrip().startswith("<"), MARKUP_SHARE):
        item = _XML_ITEM
    elif reduction.mostly(_YAML_LINE.match, MARKUP_SHARE):
        item = _YAML_ITEM
    else:
        return None
    openings = Counter(match[0] for match in map(item.match, reduction.lines[:LINES_READ]) if match)
    repeated = [opening for opening, count in openings.items() if count >= FEWEST_RECORDS]
    if not repeated:
        return None
    outermost = min(repeated, key=lambda opening: (len(opening) - len(opening.lstrip()), -openings[opening]))
    starts = [n for n, line in enumerate(reduction.lines) if (match := item.match(line)) and match[0] == outermost]
    return _reduce(reduction, starts, "items")


def _reduce(reduction: Reduction, starts: list[int], unit: str) -> str | None:
    lines = reduction.lines
    records = [range(start, end) for start, end in pairwise([*starts, len(lines)])]
    scores = Index(lines).scores(reduction.query.terms)
    matches = [(n, records[bisect_right(starts, n) - 1]) for n in best_first(scores, GOOD_MATCH) if n >= starts[0]]

    def head(record: range) -> list[int]:
        naming = [n for n in record[1:HEAD_LINES] if _NAMING.match(lines[n])]
        return [record.start, *naming[: 2 if unit == "commits" else 1]]

    def choose(selection: Selection) -> None:
        selection.fill(([*head(record), n] for n, record in matches), MATCH_SHARE / 2)
        selection.fill((record for _, record in matches), MATCH_SHARE)
        selection.fill(range(starts[0]), PREAMBLE_SHARE, patience=1)
        selection.fill(records[:1], 0 if matches else MATCH_SHARE / 2)  # shows the shape
        selection.fill(map(head, records), patience=1)
        selection.fill(records)
        selection.fill(range(len(lines)), patience=1)

    return excerpt(reduction, lines, choose, remark=f"{len(records):,} {unit}", longest=max(reduction.tokens // 8, 60))
