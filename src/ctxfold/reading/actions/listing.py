"""Finding a file's own lines in what a tool printed."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ctxfold.reading.actions.events import Seen
from ctxfold.reading.outcome import LONGEST_ENDING

MOST_CHARACTERS = 400_000  # more than this is data, not a file that is being edited
_DATA_FILE = re.compile(r"\.(?:log|out|output|jsonl|[ct]sv|lock|ipynb|pdf|docx|xlsx|pptx)$")
SOURCE_FILE = re.compile(
    r"\.(?:py[ix]?|[cm]?[jt]sx?|go|rs|java|kt|scala|swift|c|h|cc|[ch]pp|cs|rb|php|exs?|heex|lua|sh|sql|s?css|vue|svelte"
    r"|html?|xml|ya?ml|toml|tf|proto)$"
)

LEAST_CODE_LINES, CODE_SHARE = 4, 0.3

_NUMBERED = re.compile(r" {0,8}L?(\d{1,7})(?:→|\t|: ?| ?\| ?|\r?$)")
_FOUND = re.compile(r"(\d{1,7})[:-]")
_CODE_LINE = re.compile(r"^[ \t]+\S|[{};:,>)]\r?$| = ")
_MORE = re.compile(r"\n{1,2}(?:\.\.\. )?[\[(][^\n]{0,60}(?:more lines|Showing lines|[Uu]se offset)[^\n]{0,120}\s*\Z")
CUT_BY_TOOL = re.compile(
    r"^(?:[\[<.…(]|Warning|IMPORTANT)[^\n]{0,80}(?:truncated|omitted|elided|clipped|too long|已?截断|省略)"
    r"|<output_head>|<persisted-output>|…\d+ \w+ truncated…|\x1b\[",
    re.MULTILINE,
)
# What a tool says in place of a file, such as "File unchanged since last read."
_REMARK = re.compile(r"[(\[]|[\w'’]+ [\w'’]+ [^=;{]*$|[^\x00-\x7f]")


def views(path: str, text: str, first: int | None, *, whole: bool) -> list[Seen]:
    """`first` and `whole` are what the call asked for. Numbers on the lines are believed before them."""
    if len(text) > MOST_CHARACTERS or _DATA_FILE.search(path):
        return []
    if text.startswith(('{"', "[{")) and not path.endswith(".json"):  # a wrapping that is not known
        return []
    is_cut = CUT_BY_TOOL.search(text) is not None
    more = _MORE.search(text, max(len(text) - LONGEST_ENDING, 0))
    text, whole = text[: more.start()] if more else text, whole and not (is_cut or more)
    lines = text.removesuffix("\n").split("\n")
    runs = numbered_views(path, lines)
    if sum(len(run.lines) for run in runs) > len(lines) * 0.6:
        return [Seen(path, 1, runs[0].lines, whole=True)] if whole and len(runs) == 1 == runs[0].first else runs
    is_unclear = is_cut or not text.strip() or (len(lines) == 1 and (_NUMBERED.match(text) or _REMARK.match(text)))
    return [] if is_unclear else [Seen(path, first, tuple(lines), whole=whole)]


def found_views(path: str, output: str, *, numbered: bool) -> list[Seen]:
    """The matches of a search in one file, with the lines around them."""
    if len(output) > MOST_CHARACTERS or _DATA_FILE.search(path) or CUT_BY_TOOL.search(output):
        return []
    groups = [group.split("\n") for group in output.removesuffix("\n").split("\n--\n")]
    if numbered:
        return [Seen(path, first, tuple(run)) for lines in groups for first, run in _runs(lines, _FOUND) if run]
    return [Seen(path, None, tuple(lines)) for lines in groups if len(lines) > 1]


def looks_like_code(output: str) -> bool:
    lines = output[:2000].split("\n")
    return len(lines) >= LEAST_CODE_LINES and sum(bool(_CODE_LINE.search(n)) for n in lines) > len(lines) * CODE_SHARE


def numbered_views(path: str, lines: list[str]) -> list[Seen]:
    return [Seen(path, first, tuple(run)) for first, run in _runs(lines, _NUMBERED) if len(run) > 1 and any(run)]


def _runs(lines: list[str], number: re.Pattern[str]) -> Iterator[tuple[int, list[str]]]:
    first, run = 0, list[str]()
    for line in lines:
        match = number.match(line)
        if run and (not match or int(match[1]) != first + len(run)):
            yield first, run
            run = []
        if match:
            first = first if run else int(match[1])
            run.append(line[match.end() :])
    yield first, run
