"""Diffs: every file with the size of its change, and the hunks in question, whole and with their line numbers."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from ctxfold.reducers.excerpt import excerpt, one_of_each_first
from ctxfold.reducers.query import Index, good_matches
from ctxfold.reducers.reduction import MOST, Reduction

TOKENS_FOR_A_FILE = 30  # of the limit, for each name that comes before the hunks; a name takes about half of that

_START = re.compile(r"^(?:diff --git |--- \S.*\n\+\+\+ \S.*\n@@ )", re.MULTILINE)
_GENERATED = re.compile(r"[.-]lock\b|\.min\.|\.snap\b|go\.sum|(?:^|/)(?:dist|vendor)/")


@dataclass
class _File:
    header: int
    hunks: list[list[int]] = field(default_factory=list)  # the start and the end of each
    added: int = 0
    removed: int = 0


def reduce(reduction: Reduction) -> str | None:
    if not (reduction.has(MOST, lambda line: line[0] in "+- @din") and (start := _START.search(reduction.text))):
        return None
    lines = list(reduction.lines)
    if not (files := _files(lines)):
        return None
    for file in files:
        lines[file.header] = f"{lines[file.header].rstrip()} [+{file.added} -{file.removed}]\n"
    files.sort(key=lambda file: bool(_GENERATED.search(lines[file.header])))
    headers = {range(*hunk): file.header for file in files for hunk in file.hunks}
    every = list(headers)
    scores = Index(lines[headers[h]] + "".join(lines[h.start : h.stop]) for h in every).scores(reduction.query.terms)
    matches = [every[number] for number in good_matches(scores)]
    written = [hunk for hunk in every if not _GENERATED.search(lines[headers[hunk]])] or every
    hunks = [*matches, *one_of_each_first(written, headers.__getitem__)]
    above = {line: hunk.start for hunk in every for line in hunk} | {h.start: header for h, header in headers.items()}
    added, removed = sum(file.added for file in files), sum(file.removed for file in files)
    return excerpt(
        reduction,
        lines,
        [matches[:1], [file.header for file in files[: reduction.tokens // TOKENS_FOR_A_FILE]]],
        [(file.header for file in files), hunks, range(reduction.text.count("\n", 0, start.start()))],
        [(line for hunk in hunks for line in hunk if lines[line][0] in "+-")],
        needs=lambda line: [above[line]] if line in above else [],
        remark=f"{len(files):,} file{'s' * (len(files) > 1)}, +{added:,} -{removed:,}",
    )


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
            files.append(_File(number if is_deleted else number + 1))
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
