"""Diffs: every file with the size of its change, and the hunks in question, whole and with their line numbers."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from itertools import zip_longest

from ctxfold.reducers.query import Index, best_first
from ctxfold.reducers.reduction import Reduction
from ctxfold.reducers.selection import Selection, excerpt

# Telling a diff.
LONGEST_PREAMBLE = 8000  # characters
DIFF_SHARE = 0.7  # of the lines start as a diff's do

# Spending the room.
FILE_SHARE = 0.5  # for the files' names; more leaves less for their hunks
GOOD_MATCH = 0.5  # of the best match's score
MOST_FILES, MOST_HUNKS = 2000, 200  # that take turns; no limit has room for more

_START = re.compile(r"^(?:diff --git |--- \S.*\n\+\+\+ \S.*\n@@ )", re.MULTILINE)
_GENERATED = re.compile(r"[.-]lock\b|\.min\.|\.snap\b|go\.sum|(?:^|/)(?:dist|vendor)/")


@dataclass
class _File:
    header: int
    is_new: bool = False
    hunks: list[list[int]] = field(default_factory=list)  # the start and the end of each
    added: int = 0
    removed: int = 0


def reduce(reduction: Reduction) -> str | None:
    start = reduction.mostly(lambda line: line[0] in "+- @din", DIFF_SHARE) and _START.search(
        reduction.text, 0, LONGEST_PREAMBLE
    )
    if not start:
        return None
    preamble = reduction.text.count("\n", 0, start.start())
    lines = list(reduction.lines)
    files = _files(lines)
    if not files:
        return None
    for file in files:
        lines[file.header] = f"{lines[file.header].rstrip()} [+{file.added} -{file.removed}]\n"
    written = [file for file in files if not _GENERATED.search(lines[file.header])] or files
    written = sorted(written, key=lambda file: file.is_new)
    # The first hunk of every file comes before the second of any.
    by_file = ([(file.header, range(*hunk)) for hunk in file.hunks[:MOST_HUNKS]] for file in written[:MOST_FILES])
    hunks = [hunk for turn in zip_longest(*by_file) for hunk in turn if hunk]
    every = [(file.header, range(*hunk)) for file in files for hunk in file.hunks]
    scores = Index([lines[header] + "".join(lines[hunk.start : hunk.stop]) for header, hunk in every]).scores(
        reduction.query.terms
    )
    matches = [every[number] for number in best_first(scores, GOOD_MATCH)]

    def choose(selection: Selection) -> None:
        selection.fill(([header, *hunk] for header, hunk in matches[:1]), 0.5)
        selection.fill((file.header for file in written), FILE_SHARE)
        selection.fill((file.header for file in files), 0.1)
        selection.fill(range(preamble), 0.15, patience=1)  # a commit's message
        selection.fill([header, *hunk] for header, hunk in matches)
        selection.fill([header, *hunk] for header, hunk in hunks)
        # A hunk's first line is worth showing alone if it names the function.
        selection.fill(([header, h.start] for header, h in hunks if not lines[h.start].endswith("@@\n")), 0.2)
        changes = ([header, hunk.start, n] for header, hunk in (*matches, *hunks) for n in hunk if lines[n][0] in "+-")
        selection.fill(changes, patience=1)
        selection.fill(file.header for file in files)

    added, removed = sum(file.added for file in files), sum(file.removed for file in files)
    remark = f"{len(files):,} file{'s' * (len(files) > 1)}, +{added:,} -{removed:,}"
    return excerpt(reduction, lines, choose, remark=remark, longest=max(reduction.tokens // 8, 80))


def _files(lines: list[str]) -> list[_File]:
    files: list[_File] = []
    hunk: list[int] | None = None
    for number, line in enumerate(lines):
        sign = line[0]
        if sign == "d" and line.startswith("diff "):
            files.append(_File(number))
            hunk = None
        elif sign == "-" and _is_file_header(lines, number):
            if files and not files[-1].hunks and lines[files[-1].header].startswith("diff "):
                files.pop()  # this line names the file in half the tokens
            is_deleted = lines[number + 1].startswith("+++ /dev/null")
            files.append(_File(number if is_deleted else number + 1, is_new=line.startswith("--- /dev/null")))
            hunk = None
        elif sign == "@" and files:
            files[-1].hunks.append(hunk := [number, number + 1])
        elif hunk and sign in "+- \\\n":
            hunk[1] = number + 1
            files[-1].added += sign == "+"
            files[-1].removed += sign == "-"
        else:
            hunk = None
    return files


def _is_file_header(lines: list[str], number: int) -> bool:
    return lines[number].startswith("--- ") and [line[:3] for line in lines[number + 1 : number + 3]] == ["+++", "@@ "]
