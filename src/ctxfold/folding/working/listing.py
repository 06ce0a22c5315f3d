"""Finding a file's own lines in what a tool printed."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator

from ctxfold.folding.working.events import Seen

MOST_CHARACTERS = 400_000  # more than this is data, not a file that is being edited
_DATA_FILES = (".log", ".out", ".output", ".jsonl", ".csv", ".tsv", ".lock", ".pdf", ".ipynb")

LEAST_CODE_LINES, CODE_SHARE = 4, 0.3
LONGEST_ENDING = 2100  # characters

_NUMBERED = re.compile(r" {0,8}L?(\d{1,7})(?:→|\t|: ?| ?\| ?|\r?$)")
_FOUND = re.compile(r"(\d{1,7})[:-]")
_CODE_LINE = re.compile(r"^[ \t]+\S|[{};:,>)]\r?$| = ")
_OPENING = re.compile(
    r"\A\s*+(?:<returncode>-?\d+</returncode>\s*<output>\n?|OBSERVATION:\n|<(?:file|content|stdout)>\n"
    r"|(?:(?:Exit code|Chunk ID|Wall time|Process \w+|Original token count|Total output lines|Command:|Directory:)"
    r"[^\n]*\n)+(?:Output|Stdout):[\n ]|Exit code:? \d+\n|STDOUT:\n)",
    re.IGNORECASE,
)
_TRAILER = re.compile(
    r"\n{0,2}<system-reminder>(?s:.*)</system-reminder>\s*\Z"
    r"|(?:\n\[(?:The command|Command finished|Current working dir|Python interpreter|[Ee]xit code)[^\n]*\])+\s*\Z"
)
_CLOSING = re.compile(
    rf"\n?</(?:output|file|content|stdout)>\s*\Z|\n(?:Stderr|Error): \((?:empty|none)\)\n|{_TRAILER.pattern}"
)
_MORE = re.compile(r"\n{1,2}(?:\.\.\. )?[\[(][^\n]{0,60}(?:more lines|Showing lines|[Uu]se offset)[^\n]{0,120}\s*\Z")
_CUT = re.compile(
    r"^(?:[\[<.…(]|Warning|IMPORTANT)[^\n]{0,80}(?:truncated|omitted|elided|clipped|too long|已?截断|省略)"
    r"|<output_head>|<persisted-output>|…\d+ \w+ truncated…|\x1b\[",
    re.MULTILINE,
)
# What a tool says in place of a file, such as "File unchanged since last read."
_REMARK = re.compile(r"[(\[]|[\w'’]+ [\w'’]+ [^=;{]*$|[^\x00-\x7f]")
_TEXT_KEYS = ("output", "stdout", "content", "text", "result")


def views(path: str, output: str, first: int | None, *, whole: bool) -> list[Seen]:
    """`first` and `whole` are what the call asked for. Numbers on the lines are believed before them."""
    if len(output) > MOST_CHARACTERS or path.endswith(_DATA_FILES):
        return []
    text = unwrapped(output)
    if text.startswith(('{"', "[{")) and not path.endswith(".json"):  # a wrapping that is not known
        return []
    is_cut = _CUT.search(text) is not None
    text, has_more = _without_end(_MORE, text)
    whole = whole and not is_cut and not has_more
    lines = text.removesuffix("\n").split("\n")
    runs = numbered_views(path, lines)
    if sum(len(run.lines) for run in runs) > len(lines) * 0.6:
        return [Seen(path, 1, runs[0].lines, whole=True)] if whole and len(runs) == 1 == runs[0].first else runs
    is_unclear = is_cut or not text.strip() or (len(lines) == 1 and (_NUMBERED.match(text) or _REMARK.match(text)))
    return [] if is_unclear else [Seen(path, first, tuple(lines), whole=whole)]


def found_views(path: str, output: str, *, numbered: bool) -> list[Seen]:
    """The matches of a search in one file, with the lines around them."""
    if len(output) > MOST_CHARACTERS or path.endswith(_DATA_FILES) or _CUT.search(text := unwrapped(output)):
        return []
    groups = [group.split("\n") for group in text.removesuffix("\n").split("\n--\n")]
    if numbered:
        return [Seen(path, first, tuple(run)) for lines in groups for first, run in _runs(lines, _FOUND) if run]
    return [Seen(path, None, tuple(lines)) for lines in groups if len(lines) > 1]


def looks_like_code(output: str) -> bool:
    lines = unwrapped(output)[:2000].split("\n")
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


def unwrapped(output: str) -> str:
    """Without the frame that a harness put around it."""
    if output.startswith(("{", "[{")) and len(output) <= MOST_CHARACTERS:
        try:
            frame = json.loads(output)
        except (ValueError, RecursionError):
            return output
        frame = frame[0] if isinstance(frame, list) and len(frame) == 1 else frame
        # A JSON file has line feeds of its own, and a frame as a rule has none.
        if isinstance(frame, dict) and ("\n" not in output or "stdout" in frame):
            return next((frame[key] for key in _TEXT_KEYS if isinstance(frame.get(key), str)), output)
    text, opened = _OPENING.subn("", output, count=1)
    return _without_end(_CLOSING if opened else _TRAILER, text)[0]


def _without_end(ending: re.Pattern[str], text: str) -> tuple[str, bool]:
    match = ending.search(text, max(len(text) - LONGEST_ENDING, 0))
    return (text[: match.start()], True) if match else (text, False)
