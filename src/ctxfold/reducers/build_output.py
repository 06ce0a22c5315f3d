"""Test and build output: the totals, and each failure with its assertion and the frames in the project's own code."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Container, Sequence
from itertools import islice, zip_longest

from ctxfold.reducers import trouble
from ctxfold.reducers.log_patterns import has_time
from ctxfold.reducers.query import Index, best_first
from ctxfold.reducers.reduction import Reduction
from ctxfold.reducers.selection import Selection, around, excerpt

_TOTALS = re.compile(
    r""".*\ (?<=\d\ )(?:passed|failed|passing|failing|failures?)\b
      | (?:.*(?:Found\ |[,=✖]\ ))?\d++\ (?:errors?|problems?)\b
      | Ran\ \d+\ tests? | (?:OK|FAILED)(?:\ \(|$) | \s*+(?:Tests?|Test\ Suites|Test\ Files|Tests\ run):?\s+\d
      | test\ result: | .*BUILD\ (?:SUCCESS|FAIL) | (?:ok|FAIL)\s++\S++\s++[\d(] | make(?:\[\d+\])?:\ \*\*\*
      | .*could\ not\ compile\b | \#\ (?:pass|fail)\ \d""",
    re.VERBOSE,
)
# What went wrong: an exception, an assertion, a compiler's complaint.
_CAUSE = re.compile(
    r"""E\s{2,}\S | \s*+(?:\*\*\ \()?[\w.$]*(?:Error|Exception)\b(?:[:)]|$|\ \[) | panic: | \[ERROR\] | Caused\ by:
      | .*error(?<!\werror)(?:\[\w+\]|\ [A-Z]+\d+)?: | .*panicked\ at\b | \s*+\d++:\d++\s++error\s
      | \s*+(?:Expected|Received|[Aa]ctual|expected|left|right|got|want):\s | \s*+[Aa]ssertion\b.*failed
      | \s*+[^\s:]++(?<=\.go):\d+:""",
    re.VERBOSE,
)
# Which test it was.
_FAILURE = re.compile(
    r"^\s*(?:FAIL(?:ED)?\b|ERROR[: ]|--- FAIL|not ok\b|[✕✗×✖●] |\d+\) \S)|^_{3,} \S.* _{3,}$|^---- .* ----$"
    r"|\bFAILED\b|^npm (?:ERR!|error) (?!path|location|command)"
)
_FRAME = re.compile(r'^\s*File ".*", line \d|^\s*at \S.*:\d|^\s*(?:--> |❯ )?[^\s:]+\.\w+[:(]\d+|^>\s{2,}\S|^\s+code: ')
_LIBRARY = re.compile(
    r"site-packages|dist-packages|/lib/python|node_modules|node:internal|<frozen|/rustc/|/\.cargo/|/go/src/|/gems/"
    r"|at (?:java|jdk|sun|org\.junit|org\.springframework)\."
)
_PASSED = re.compile(r"\bPASS(?:ED)?\b|\.\.\. ok$|^\s*(?:[✓✔√]|ok \d|=== RUN)")
_WORD = re.compile(r"\w")
_PLACE = re.compile(r"[^\s:(]+(?=[:(]\d)")
_STEP = re.compile(
    r"\s*(?:Compiling|Generated|Building|Downloading|Collecting|Installing|Linking|\[ ?\d+(?:%|/\d+)\]) "
)
# One of these is in every line that the patterns above look for, so the others need not be read.
_HINTS = ("fail", "error", "exception", "panic", "err!", "not ok", "___ ", "expected", "assert", *"✕✗×✖●")

# Telling a run, as shares of the lines.
STEP_SHARE = 0.4  # are steps of a build, or tests that passed
TRACE_SHARE = 0.1  # are frames of a traceback, or a compiler's complaints
HITS_SHARE = 0.8  # if more than these name a place, the text is grep's output

# In a run of at most so many lines every one is read; in a longer one, those with a hint and their neighbours.
READ_WHOLE = 3000
REACH = 12
LONGEST_TRACE = 150
MOST_FAILURES = 400
LINE_CHARACTERS = 300
TOTALS_LINES = 40
LONGEST_TOTALS = 140


def reduce_with_totals(reduction: Reduction) -> str | None:
    """A run that ends in its totals is one, even if most of it is the log of the program under test."""
    ending = reduction.text[-3000:].split("\n")[-TOTALS_LINES:]
    lines = (line for line in ending if len(line) < LONGEST_TOTALS and not line.startswith(("       ", "\t")))
    return _reduce(reduction) if any(_TOTALS.match(line) and not has_time(line, 40) for line in lines) else None


def reduce(reduction: Reduction) -> str | None:
    causes = [line for line in reduction.sample if _CAUSE.match(line)]
    is_run = (
        reduction.mostly(lambda line: _STEP.match(line) or _PASSED.search(line), STEP_SHARE)
        or reduction.mostly(lambda line: line.startswith('  File "'), TRACE_SHARE)
        or sum(bool(_FRAME.match(line)) for line in causes) > TRACE_SHARE * len(reduction.sample)
        or (causes and (0 < reduction.share(_FRAME.match) < HITS_SHARE or any(map(_FAILURE.search, reduction.sample))))
    )
    return _reduce(reduction) if is_run else None


def _reduce(reduction: Reduction) -> str | None:
    lines = reduction.lines
    index = Index(lines)
    read = {number: lines[number][:LINE_CHARACTERS].rstrip() for number in _worth_reading(lines, index)}
    passed = {number for number, line in read.items() if _PASSED.search(line)}
    totals = list(islice((n for n in reversed(read) if _TOTALS.match(read[n])), 5))
    every_cause = [n for n in read if n not in passed and _is_cause(n, read)]
    causes = _by_turns(_distinct(every_cause, read), read)
    repeats = sorted({*every_cause} - {*causes})
    failures = {n for n in read if n not in passed and _FAILURE.search(read[n])}
    # Each failure takes a dozen tokens at least.
    stories = [_story(cause, read, failures) for cause in causes[: min(reduction.tokens // 12 + 1, MOST_FAILURES)]]
    # A repeated line, or one that is only a rule or a margin, is worth nothing by itself.
    news = [n for n in _distinct([n for n in read if n not in passed], read) if _WORD.search(read[n])]
    is_news = set(news).__contains__
    matches = list(filter(is_news, best_first(index.scores(reduction.query.names), 0.6)))

    def choose(selection: Selection) -> None:
        selection.fill(totals[:2], 0.5)
        for cause in causes[:1]:
            selection.take_start_of(cause)
        selection.fill(([*story[0], *story[1]] for story in stories), 0.6)
        selection.fill((story[0] for story in stories), 0.2)
        selection.fill(totals, 0.1)
        selection.fill(sorted(failures), 0.25)
        told = [story for story in stories if story[0][0] in selection.kept]
        selection.fill((step for steps in zip_longest(*told) for step in steps if step), 0.4)
        selection.fill((_story(cause, read, failures)[0] for cause in repeats), 0.3)
        selection.fill(matches, 0.1)
        selection.fill((n for n in news if trouble.severity(read[n]) and not _LIBRARY.search(read[n])), 0.15)
        nearby = around([n for n in (*causes, *sorted(failures)) if n in selection.kept], REACH)
        selection.fill(n for n in nearby if selection.adjoins(n) and is_news(n) and not _is_library(n, read))
        selection.fill(reversed(news), 0.15, patience=1)
        selection.fill(news, 0.1, patience=1)
        selection.fill(n for n in reversed(news) if not _STEP.match(read[n]) and not _is_library(n, read))

    def remark(kept: Container[int]) -> str:
        """Without it, one failure that is shown would seem to be the only one of its kind."""
        alike = sum(number not in kept for number in repeats)
        return f"{alike:,}{'+' * (len(read) < len(lines))} of them repeat a line but for numbers" if alike else ""

    return excerpt(reduction, lines, choose, remark=remark, longest=max(reduction.tokens // 8, 60))


def _worth_reading(lines: list[str], index: Index) -> Sequence[int]:
    if len(lines) <= READ_WHOLE:
        return range(len(lines))
    hinted = {
        number
        for hint in _HINTS
        for number in islice(
            (n for n in index.containing(hint, anywhere=True) if not _PASSED.search(lines[n][:LINE_CHARACTERS])),
            MOST_FAILURES,
        )
    }
    near = {n for number in hinted for n in range(max(number - REACH, 0), min(number + REACH, len(lines)))}
    return sorted({*near, *range(TOTALS_LINES), *range(len(lines) - TOTALS_LINES, len(lines))})


def _is_cause(number: int, read: dict[int, str]) -> bool:
    """Whatever ends a Python traceback is its exception, by any name."""
    line = read[number]
    ends_traceback = line[:1].isalpha() and any(read.get(number - n, "").startswith('  File "') for n in (1, 2, 3))
    return bool(_CAUSE.match(line)) or (ends_traceback and read.get(number - 1, "").startswith(" "))


def _distinct(numbers: list[int], read: dict[int, str]) -> list[int]:
    """One line of each wording, so that a hundred failures with one cause do not hide another cause."""
    first: dict[str, int] = {}
    for number in numbers:
        first.setdefault(trouble.without_numbers(read[number]), number)
    return list(first.values())


def _by_turns(causes: list[int], read: dict[int, str]) -> list[int]:
    """A compiler's first complaint about every file, before its second about any."""
    seen: Counter[str] = Counter()
    turns = {}
    for cause in causes:
        file = place[0] if (place := _PLACE.match(read[cause])) else str(cause)
        turns[cause] = seen[file]
        seen[file] += 1
    return sorted(causes, key=turns.__getitem__)


def _story(cause: int, read: dict[int, str], failures: set[int]) -> list[list[int]]:
    """A cause with its test's name, then the project's frames with their source lines: nearest, outermost, others."""
    title: list[int] = []
    frames: list[list[int]] = []
    for number in range(cause - 1, max(cause - LONGEST_TRACE, -1), -1):
        line = read.get(number, "")
        if number in failures or line.startswith("Traceback"):
            title = [n for n in (number, number - 2) if n in failures][:1]
            break
        if _FRAME.match(line) and not _LIBRARY.search(line):
            has_source = line.lstrip().startswith("File ") and read.get(number + 1, "").startswith("    ")
            frames.append([number, number + 1] if has_source else [number])
    below = [[n] for n in range(cause + 1, cause + REACH) if _FRAME.match(read.get(n, "")) and not _is_library(n, read)]
    if _PLACE.match(read[cause]):  # it says itself where it is, and its neighbours are other complaints
        return [[cause, *title], []]
    # A stack that is printed under its error is the cause's own. The one above belongs to the error before.
    if below and read[below[0][0]].lstrip().startswith(("at ", "--> ", "❯ ")):
        frames = []
    return [[cause, *title], *(frames[:1] or below[:1] or [[]]), *frames[-1:], *below[:2], *frames[1:6]]


def _is_library(number: int, read: dict[int, str]) -> bool:
    """Whether the line is a library's frame, or the source line under one."""
    above = read.get(number - 1, "")
    return bool(
        _LIBRARY.search(read[number])
        or (above.lstrip().startswith("File ") and _LIBRARY.search(above) and read[number].startswith("    "))
    )
