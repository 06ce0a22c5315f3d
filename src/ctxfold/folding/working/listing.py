"""Finding a file's own lines in what a tool printed."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator

from ctxfold.folding.working.events import Seen

MOST_CHARACTERS = 400_000  # more than this is data, not a file that is being edited
_DATA_FILES = (".log", ".out", ".output", ".jsonl", ".csv", ".tsv", ".lock", ".pdf", ".ipynb")

_NUMBERED = re.compile(r" {0,8}L?(\d{1,7})(?:→|\t|: ?|\| ?|$)")
_OPENING = re.compile(
    r"\A\s*(?:<returncode>-?\d+</returncode>\s*<output>\n?|OBSERVATION:\n"
    r"|(?:(?:Exit code|Chunk ID|Wall time|Process exited|Original token count|Total output lines)[^\n]*\n)+Output:\n)"
)
_CLOSING = re.compile(r"\n?</output>\s*\Z|\n+<system-reminder>(?s:.{0,2000})</system-reminder>\s*\Z")
_MORE = re.compile(r"\n+\[[^\n]{0,60}(?:more lines|Showing lines|[Uu]se offset)[^\n]{0,120}\]\s*\Z")
_CUT = re.compile(r"^[\[<.…][^\n]{0,80}(?:truncated|omitted|elided|clipped|too long)|<output_head>", re.MULTILINE)


def views(path: str, output: str, first: int | None, *, whole: bool) -> list[Seen]:
    """`first` and `whole` are what the call asked for. Numbers on the lines are believed before them."""
    if len(output) > MOST_CHARACTERS or path.endswith(_DATA_FILES):
        return []
    text = unwrapped(output)
    is_cut = _CUT.search(text) is not None
    text, has_more = _MORE.subn("", text)
    whole = whole and not is_cut and not has_more
    lines = text.removesuffix("\n").split("\n")
    runs = numbered_views(path, lines)
    if sum(len(run.lines) for run in runs) > len(lines) * 0.6:
        return [Seen(path, 1, runs[0].lines, whole=True)] if whole and len(runs) == 1 == runs[0].first else runs
    is_unclear = is_cut or not text.strip() or (len(lines) == 1 and _NUMBERED.match(text))
    return [] if is_unclear else [Seen(path, first, tuple(lines), whole=whole)]


def numbered_views(path: str, lines: list[str]) -> list[Seen]:
    return [Seen(path, first, tuple(run)) for first, run in _runs(lines) if len(run) > 1]


def _runs(lines: list[str]) -> Iterator[tuple[int, list[str]]]:
    first, run = 0, list[str]()
    for line in lines:
        match = _NUMBERED.match(line)
        if run and (not match or int(match[1]) != first + len(run)):
            yield first, run
            run = []
        if match:
            first = first if run else int(match[1])
            run.append(line[match.end() :])
    yield first, run


def unwrapped(output: str) -> str:
    if output.startswith('{"output":'):
        try:
            return str(json.loads(output)["output"])
        except (ValueError, RecursionError):
            return output
    text = _OPENING.sub("", output, count=1)
    tail = max(len(text) - 2100, 0)
    return text[:tail] + _CLOSING.sub("", text[tail:], count=1)
