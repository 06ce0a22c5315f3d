"""Logs: each pattern once, with its count and a real line. Then every line that matches or reports an error.

Lines keep the log's own order, in which a cause stands before its effect and a stack trace under its error.
"""

from __future__ import annotations

import re
from collections.abc import Collection
from itertools import chain, islice, takewhile

from ctxfold.reducers import trouble
from ctxfold.reducers.excerpt import GAP, clip, clip_line, offer, one_of_each_first
from ctxfold.reducers.log_patterns import BAD_STATUS, MOST_PATTERNS, has_time, message_start, message_words, patterns_of
from ctxfold.reducers.query import Index, good_matches
from ctxfold.reducers.reduction import LINE, MOST, SOME, Reduction
from ctxfold.selection.picker import Picker
from ctxfold.text.tokens import fair_cap

FEW = 3  # so many of the worst errors stay whole, and so many of the commonest patterns come before the rare ones
OPENING_WORDS = 4
TRACE_LINES = 8
SHORTEST_SAMPLE = 24  # tokens; rather than cut samples shorter, some patterns are left out

_LEVEL = re.compile(r".{0,60}?(?:\b(?:TRACE|DEBUG|INFO|NOTICE|WARN|WARNING|ERROR|FATAL|CRITICAL)\b|\blevel=)")
_QUIET_LEVEL = re.compile(r".{0,130}?(?:\b(?:TRACE|DEBUG|INFO|Info|debug|info)\b| [VDI] )")
_FIELD = re.compile(r"[\s-]*+(?:[A-Za-z_]++:\s|<[a-z])")  # of a commit, or a record in YAML or XML
_TRACE = re.compile(r"\s+\S|Traceback |Caused by|[\w.$]+(?:Error|Exception)\b")
_PROCESS_ID = re.compile(r"\[\d+\](?=:)")
_LONG_ID = re.compile(r"(?<![0-9a-fA-F])(?=[a-fA-F]{0,8}\d)[0-9a-fA-F][0-9a-fA-F:-]{11,}+")
_GAPS = re.compile(rf"{GAP}(?: [{GAP}-](?!\w))+")


def reduce(reduction: Reduction) -> str | None:
    is_log = reduction.has(SOME, _is_stamped) and reduction.has(MOST, lambda s: _TRACE.match(s) or _is_stamped(s))
    return _Log(reduction).reduce() if is_log and len(reduction.sample) > FEW else None


def _is_stamped(line: str) -> bool:
    return bool((has_time(line) and not _FIELD.match(line)) or _LEVEL.match(line))


class _Log:
    """A pattern goes by its first line, which is its sample."""

    def __init__(self, reduction: Reduction) -> None:
        self._reduction, self._lines = reduction, reduction.lines
        self._patterns = {lines[0]: lines for lines in patterns_of(self._lines) if self._lines[lines[0]].strip()}
        self._short: dict[int, str] = {}  # the samples that are cut

    def reduce(self) -> str | None:
        reduction, lines, patterns = self._reduction, self._lines, self._patterns
        count, query = reduction.tokenizer.count, reduction.query
        ranked, errors = self._ranked()
        index = Index(lines)
        named = good_matches(index.scores(query.names))
        room = reduction.tokens - count(self._note(patterns, is_cut=True))
        self._shorten(ranked[: room // FEW], {*errors[:FEW], *named}, room)
        picker: Picker[int] = Picker(room, lambda line: count(self._shown(line)))
        offer(picker, [[named, ranked, self._trace(errors[0]) if errors else []]])
        troubles = (line for error in errors for line in (*self._trace(error), *patterns[error]))
        rare = [pattern for pattern in sorted(patterns.values(), key=len) if len(pattern) < SOME * len(lines)]
        offer(picker, [[good_matches(index.scores(query.terms)), troubles], [[len(lines) - 1], chain(*rare)]])
        return picker.written(lambda: self._written(picker.picked), count, reduction.tokens) or None

    def _ranked(self) -> tuple[list[int], list[int]]:
        """All patterns, and the errors. What was asked about leads, then errors, the bulk, and the cheapest to show."""
        lines, firsts = self._lines, list(self._patterns)
        index = Index(lines[first] for first in firsts)
        read = {*firsts[:MOST_PATTERNS], *(firsts[n] for n in trouble.suspects(index))}
        levels = {first: self._level(first) for first in sorted(read)}
        asked = [firsts[n] for n in good_matches(index.scores(self._reduction.query.terms))]
        rest = sorted(levels, key=lambda first: (-levels[first], len(lines[first])))
        errors = sorted((first for first in levels if levels[first] >= trouble.ERROR), key=lambda n: -levels[n])
        bulk = sorted(firsts, key=lambda first: -len(self._patterns[first]))
        # Patterns that open alike often differ only in a name or a path, and must not crowd out the others.
        rest = one_of_each_first(rest, lambda first: tuple(message_words(lines[first])[:OPENING_WORDS]))
        return list(dict.fromkeys(chain(errors[:1], asked[:FEW], errors[:FEW], bulk[:FEW], rest))), errors

    def _level(self, index: int) -> int:
        line = self._lines[index][:LINE]
        level = max(trouble.severity(line), trouble.ERROR if BAD_STATUS.search(line) else 0)
        return min(level, trouble.WARNING) if level and _QUIET_LEVEL.match(line) else level

    def _shorten(self, ranked: list[int], whole: set[int], room: int) -> None:
        """If not all samples fit, they lose their times and ids, and then the longest lose their ends."""
        tokenizer = self._reduction.tokenizer
        sizes = {first: tokenizer.count(self._shown(first)) for first in ranked}
        if sum(sizes.values()) <= room:
            return
        for first in ranked:
            if first in whole and sizes[first] < room * MOST:
                room -= sizes[first]
                continue
            line = clip_line(self._lines[first], self._reduction)
            message = " ".join(_LONG_ID.sub(GAP, _PROCESS_ID.sub("", line[message_start(line) :], count=1)).split())
            self._short[first] = _GAPS.sub(GAP, message) + "\n"
        counts = sum(tokenizer.count(f"×{len(self._patterns[n])}") for n in self._short if len(self._patterns[n]) > 1)
        cap = max(fair_cap(list(map(tokenizer.count, self._short.values())), room - counts) - 1, SHORTEST_SAMPLE)
        self._short = {first: clip(sample, cap, tokenizer) for first, sample in self._short.items()}

    def _shown(self, index: int, picked: Collection[int] = ()) -> str:
        """A sample has its count, unless all the lines that it would stand for are there."""
        line = self._short.get(index) or clip_line(self._lines[index], self._reduction)
        pattern = self._patterns.get(index, [])
        return line if all(other in picked for other in islice(pattern, 1, None)) else f"×{len(pattern)} {line}"

    def _trace(self, index: int) -> list[int]:
        """The first and last lines of the stack trace under a line."""
        lines = self._lines
        below = islice(range(index + 1, len(lines)), LINE)
        trace = list(takewhile(lambda n: _TRACE.match(lines[n]) and not has_time(lines[n]), below))
        return [*trace[: TRACE_LINES // 2], *trace[-TRACE_LINES // 2 :]]

    def _written(self, picked: Collection[int]) -> str:
        note = self._note(picked, is_cut=any(line in self._short for line in picked))
        return "".join([note, *(self._shown(line, picked) for line in sorted(picked))]).rstrip()

    def _note(self, picked: Collection[int], *, is_cut: bool) -> str:
        shown, total = sum(line in self._patterns for line in picked), len(self._lines)
        remark = f"{shown:,} of {len(self._patterns):,} patterns shown{', times and ids cut' * is_cut}"
        # Unexplained, ×9 would say that one and the same line came nine times.
        remark += ", ×N counts similar lines"
        return self._reduction.note(total - len(picked), total, "lines", remark, vital="×N similar")
