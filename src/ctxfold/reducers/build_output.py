"""Test and build output: the totals, and each failure with its assertion and the frames in the project's own code."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from functools import lru_cache
from itertools import chain, zip_longest

from ctxfold.reducers import trouble
from ctxfold.reducers.excerpt import excerpt, one_of_each_first
from ctxfold.reducers.log_patterns import has_time, wording
from ctxfold.reducers.query import Index, good_matches
from ctxfold.reducers.reduction import LINE, MOST, NEARLY_ALL, SAMPLE, SOME, Reduction

REACH = 12  # lines below a cause that may belong to it
LONGEST_TRACE = 150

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
    r"\s*+(?:FAIL(?:ED)?\b|ERROR[: ]|--- FAIL|not ok\b|[✕✗×✖●] |\d+\) \S)|_{3,} \S.* _{3,}$|---- .* ----$"
    r"|.*FAILED(?<!\wFAILED)\b|npm (?:ERR!|error) (?!path|location|command)"
)
_FRAME = re.compile(r'^\s*File ".*", line \d|^\s*at \S.*:\d|^\s*(?:--> |❯ )?[^\s:]+\.\w+[:(]\d+|^>\s{2,}\S|^\s+code: ')
_LIBRARY = re.compile(
    r"site-packages|dist-packages|/lib/python|node_modules|node:internal|<frozen|/rustc/|/\.cargo/|/go/src/|/gems/"
    r"|at (?:java|jdk|sun|org\.junit|org\.springframework)\."
)
_PASSED = re.compile(r"\s*+(?:[✓✔√]|ok \d|=== RUN)|.*PASS(?<!\wPASS)(?:ED)?\b|.*\.\.\. ok$")
_PLACE = re.compile(r"[^\s:(]+(?=[:(]\d)")
_STEP = re.compile(
    r"\s*(?:Compiling|Generated|Building|Downloading|Collecting|Installing|Linking|\[ ?\d+(?:%|/\d+)\]) "
)


def reduce_with_totals(reduction: Reduction) -> str | None:
    """A run that ends in its totals is one, even if most of it is the log of the program under test."""
    ending = (line[:LINE] for line in reduction.text[-SAMPLE:].split("\n") if not line.startswith(("       ", "\t")))
    return _Run(reduction).reduce() if any(_is_total(line) and not has_time(line) for line in ending) else None


def reduce(reduction: Reduction) -> str | None:
    sample = reduction.sample
    causes = [line for line in sample if _CAUSE.match(line)]
    is_run = (
        reduction.has(MOST, lambda line: _STEP.match(line) or _PASSED.match(line))
        or reduction.has(SOME, lambda line: line.startswith('  File "'))
        or sum(bool(_FRAME.match(line)) for line in causes) > SOME * len(sample)
        or (causes and any(map(_FAILURE.match, sample)))
        # If nearly every line names a place, the text is grep's output.
        or (causes and any(map(_FRAME.match, sample)) and not reduction.has(NEARLY_ALL, _FRAME.match))
    )
    return _Run(reduction).reduce() if is_run else None


@lru_cache(maxsize=1024)  # the record asks for one run at several sizes
def _is_total(line: str) -> bool:
    return len(line) < LINE // 2 and bool(_TOTALS.match(line))


class _Run:
    def __init__(self, reduction: Reduction) -> None:
        self._reduction = reduction
        # The lines that may tell something, by number.
        lines = (line[:LINE].rstrip() for line in reduction.lines)
        self._read = {n: line for n, line in enumerate(lines) if line and not _PASSED.match(line)}
        self._failures = {number for number, line in self._read.items() if _FAILURE.match(line)}

    def reduce(self) -> str | None:
        reduction, read, lines = self._reduction, self._read, self._reduction.lines
        totals = [n for n in reversed(range(len(lines))[-LONGEST_TRACE:]) if _is_total(lines[n].rstrip()[:LINE])]
        every_cause = list(filter(self._is_cause, read))
        # One of each wording, so that a hundred failures with one cause do not hide another cause. A compiler's first
        # complaint about every file comes before its second about any.
        distinct = self._distinct(every_cause)
        causes = one_of_each_first(distinct, lambda n: place[0] if (place := _PLACE.match(read[n])) else n)
        repeats = sorted({*every_cause} - {*causes})
        stories = [self._story(cause) for cause in causes[: reduction.tokens // REACH + 1]]
        # A repeated line, a rule or a library's frame is worth nothing by itself.
        news = [n for n in self._distinct(list(read)) if not (_STEP.match(read[n]) or self._is_library(n))]
        is_news = set(news).__contains__
        titles = {story[0][0]: story[0][1:] for story in stories}

        def remark(kept: Collection[int]) -> str:
            """Without it, one failure that is shown would seem to be the only one of its kind."""
            alike = sum(number not in kept for number in repeats)
            return f"{alike:,} of them repeat a line but for numbers" if alike else ""

        warnings = (n for n in news if trouble.severity(read[n]))
        frames = (frame for turn in zip_longest(*stories) for frame in turn if frame)
        named = [n for n in sorted(self._failures) if read[n][0] != "_"]  # pytest's titles come with their causes
        nearby: Iterator[int] = (n + side * step for step in range(1, REACH) for n in titles for side in (1, -1))
        # In a quotation, stray lines beside the outcome would be scraps, and the caller has other uses for the room.
        others = news if reduction.ref or not (totals or causes) else []
        return excerpt(
            reduction,
            lines,
            [totals[:1], causes[:1]],
            [chain.from_iterable(story[:2] for story in stories), totals],
            [frames, named, (self._story(n)[0] for n in repeats)],
            [filter(is_news, good_matches(Index(lines).scores(reduction.query.names))), warnings],
            [filter(is_news, nearby), reversed(others)],
            [(n for n in read if others and not _STEP.match(read[n]))],
            needs=lambda number: titles.get(number, ()),
            remark=remark,
        )

    def _distinct(self, numbers: list[int]) -> list[int]:
        first = {wording(self._read[number]): number for number in reversed(numbers)}
        return sorted(number for words, number in first.items() if words)

    def _is_cause(self, number: int) -> bool:
        """Whatever ends a Python traceback is its exception, by any name."""
        read = self._read
        is_outdented = read[number][0].isalpha() and read.get(number - 1, "").startswith(" ")
        ends_traceback = is_outdented and any(read.get(number - n, "").startswith('  File "') for n in (1, 2, 3))
        return ends_traceback or bool(_CAUSE.match(read[number]))

    def _story(self, cause: int) -> list[list[int]]:
        """A cause with its test's name, then the project's frames with their source: nearest, outermost, others."""
        read, failures = self._read, self._failures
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
        if _PLACE.match(read[cause]):  # it says itself where it is, and its neighbours are other complaints
            return [[cause, *title]]
        after = range(cause + 1, cause + REACH)
        below = [[n] for n in after if _FRAME.match(read.get(n, "")) and not self._is_library(n)]
        # A stack that is printed under its error is the cause's own. The one above belongs to the error before.
        if below and read[below[0][0]].lstrip().startswith(("at ", "--> ", "❯ ")):
            frames = []
        return [[cause, *title], *(frames or below)[:1], *frames[-1:], *below[:2], *frames[1:]]

    def _is_library(self, number: int) -> bool:
        """Whether the line is a library's frame, or the source line under one."""
        line, above = self._read[number], self._read.get(number - 1, "")
        is_source = line.startswith("    ") and above.lstrip().startswith("File ")
        return bool(_LIBRARY.search(above if is_source else line))
