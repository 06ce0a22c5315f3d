"""Diffs: every file with the size of its change, and the hunks in question, whole and with their line numbers."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from itertools import zip_longest

from ctxfold.reducers.job import Job
from ctxfold.reducers.query import Index, best_first
from ctxfold.reducers.selection import Selection, excerpt

FILE_SHARE = 0.4
GOOD_MATCH = 0.5
_START = re.compile(r"^(?:diff --git |--- \S.*\n\+\+\+ \S.*\n@@ )", re.MULTILINE)
_GENERATED = re.compile(r"[.-]lock\b|\.min\.|\.snap\b|go\.sum|(?:^|/)(?:dist|vendor)/")


@dataclass
class _File:
    header: int
    hunks: list[list[int]] = field(default_factory=list)  # the start and the end of each
    added: int = 0
    removed: int = 0


def reduce(job: Job) -> str | None:
    if not _START.search(job.text, 0, 8000) or job.share(lambda line: line[0] in "+- @di") < 0.8:
        return None
    lines = list(job.lines)
    files = _files(lines)
    if not files:
        return None
    for file in files:
        lines[file.header] = f"{lines[file.header].rstrip()} [+{file.added} -{file.removed}]\n"
    written = [file for file in files if not _GENERATED.search(lines[file.header])] or files
    # The first hunk of every file comes before the second of any.
    turns = zip_longest(*([(file.header, range(*hunk)) for hunk in file.hunks[:200]] for file in written[:2000]))
    hunks = [hunk for turn in turns for hunk in turn if hunk]
    every = [(file.header, range(*hunk)) for file in files for hunk in file.hunks]
    scores = Index([lines[header] + "".join(lines[hunk.start : hunk.stop]) for header, hunk in every]).scores(
        job.query.terms
    )
    matches = [every[number] for number in best_first(scores, GOOD_MATCH)]

    def choose(selection: Selection) -> None:
        selection.fill(([header, *hunk] for header, hunk in matches[:1]), 0.7)
        selection.fill((file.header for file in files), FILE_SHARE)
        selection.fill(range(files[0].header), 0.1, patience=1)  # a commit's message
        selection.fill([header, *hunk] for header, hunk in matches)
        selection.fill([header, *hunk] for header, hunk in hunks)
        selection.fill(([header, hunk.start] for header, hunk in hunks), 0.2)
        changes = ([header, hunk.start, n] for header, hunk in (*matches, *hunks) for n in hunk if lines[n][0] in "+-")
        selection.fill(changes, patience=1)
        selection.fill(file.header for file in files)

    remark = f"{len(files):,} files, +{sum(f.added for f in files):,} -{sum(f.removed for f in files):,}"
    return excerpt(job, lines, choose, remark=remark, longest=max(job.tokens // 8, 80))


def _files(lines: list[str]) -> list[_File]:
    files: list[_File] = []
    hunk: list[int] | None = None
    for number, line in enumerate(lines):
        sign = line[0]
        if sign == "d" and line.startswith("diff "):
            files.append(_File(number))
            hunk = None
        elif sign == "-" and _is_file_header(lines, number):
            if not files or files[-1].hunks:
                files.append(_File(number if lines[number + 1].startswith("+++ /dev/null") else number + 1))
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
