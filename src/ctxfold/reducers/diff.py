"""Diffs: every file with the size of its change, and the hunks in question, whole and with their line numbers."""

from __future__ import annotations

import re
from collections import Counter

from ctxfold.reducers.excerpt import excerpt, one_of_each_first
from ctxfold.reducers.query import Index, good_matches
from ctxfold.reducers.reduction import MOST, Reduction

TOKENS_FOR_A_FILE = 30  # of the limit, for each name that comes before the hunks; a name takes about half of that

_START = re.compile(r"^(?:diff --git |--- \S.*\n\+\+\+ \S.*\n@@ )", re.MULTILINE)
_GENERATED = re.compile(r"[.-]lock\b|\.min\.|\.snap\b|go\.sum|(?:^|/)(?:dist|vendor)/")


def reduce(reduction: Reduction) -> str | None:
    if not (reduction.has(MOST, lambda line: line[0] in "+- @din") and (start := _START.search(reduction.text))):
        return None
    lines = list(reduction.lines)
    files, hunks = _files_and_hunks(lines)
    signs = Counter((file, lines[line][0]) for hunk, file in hunks.items() for line in hunk)
    for file in files:
        lines[file] = f"{lines[file].rstrip()} [+{signs[file, '+']} -{signs[file, '-']}]\n"
    generated = {file for file in files if _GENERATED.search(lines[file])}
    files.sort(key=generated.__contains__)
    every = list(hunks)
    scores = Index(lines[hunks[h]] + "".join(lines[h.start : h.stop]) for h in every).scores(reduction.query.terms)
    matches = [every[number] for number in good_matches(scores)]
    ranked = matches + one_of_each_first([h for h in every if hunks[h] not in generated] or every, hunks.__getitem__)
    above = {line: hunk.start for hunk in every for line in hunk} | {hunk.start: file for hunk, file in hunks.items()}
    added, removed = (sum(signs[file, sign] for file in files) for sign in "+-")
    return excerpt(
        reduction,
        lines,
        [matches[:1], files[: reduction.tokens // TOKENS_FOR_A_FILE]],
        [files, ranked, range(reduction.text.count("\n", 0, start.start()))],  # the last is a commit's message
        [(line for hunk in ranked for line in hunk if lines[line][0] in "+-")],
        needs=lambda line: [above[line]] if line in above else [],
        remark=f"{len(files):,} file{'s' * (len(files) > 1)}, +{added:,} -{removed:,}",
    )


def _files_and_hunks(lines: list[str]) -> tuple[list[int], dict[range, int]]:
    """The line that names each file, and the lines of each hunk with that of its file."""
    files: list[int] = []
    hunks: dict[range, int] = {}
    start = None
    for number, line in enumerate([*lines, "end"]):
        is_header = line.startswith("--- ") and [s[:3] for s in lines[number + 1 : number + 3]] == ["+++", "@@ "]
        if start is not None and (is_header or line[0] not in "+- \\\n"):
            hunks[range(start, number)], start = files[-1], None
        if line.startswith("diff "):
            files.append(number)
        elif is_header:
            if files and lines[files[-1]].startswith("diff ") and next(reversed(hunks.values()), None) != files[-1]:
                files.pop()  # the line below names the file in half the tokens
            files.append(number if lines[number + 1].startswith("+++ /dev/null") else number + 1)
        elif line[0] == "@" and files:
            start = number
    return files, hunks
