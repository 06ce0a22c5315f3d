"""Logs: each pattern once, with its count and a real line. Errors and rare lines have first claim on the room.

Lines keep the log's own order, in which a cause stands before its effect and a stack trace under its error.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from itertools import chain

from ctxfold.reducers import trouble
from ctxfold.reducers.log_patterns import BAD_STATUS, Pattern, has_time, message_start, patterns_of
from ctxfold.reducers.query import Index, best_first
from ctxfold.reducers.reduction import Reduction
from ctxfold.reducers.selection import GAP, PATIENCE, clip

# Telling a log. Looser limits take more code and prose for logs.
FEWEST_LINES = 5
STAMPED_SHARE = 0.15  # of the lines have a time or a level
LOG_SHARE = 0.6  # have one, or belong to a stack trace
FEWEST_REPETITIVE, LINES_PER_WORDING, WORDY_SHARE = 20, 5, 0.8  # for a log with neither times nor levels

# Spending the room. Lines that hold an id or a time from the question are kept whole, whatever their pattern.
NAMED_SHARE = 0.35
# When samples must be cut short, this much room keeps the worst errors whole, with their times and traces.
WHOLE_ERROR_SHARE = 0.12
TRACE_LINES = 4
LAST_LINES = 10
LONGEST_SAMPLE = 150
# When not all patterns fit, samples are cut to each of these sizes in turn before any is given up.
SHORT_SAMPLES = (60, 40, 30, 24)
MOST_RANKED = 5000

_LEVEL = re.compile(r"\b(?:TRACE|DEBUG|INFO|NOTICE|WARN|WARNING|ERROR|FATAL|CRITICAL)\b|^[IWEF]\d{4} |\blevel=")
_QUIET_LEVEL = re.compile(r"\b(?:TRACE|DEBUG|INFO|Info|debug|info)\b| [VDI] ")
_TRACE = re.compile(r"\s+\S|Traceback |Caused by|[\w.$]+(?:Error|Exception)\b")
_PROCESS_ID = re.compile(r"\[\d+\](?=:)")
_GAPS = re.compile(rf"{GAP}(?: [{GAP}-](?!\w))+")
_LONG_ID = re.compile(r"(?<![0-9a-fA-F])(?=[a-fA-F]{0,8}\d)[0-9a-fA-F][0-9a-fA-F:-]{11,}+")


def reduce(reduction: Reduction) -> str | None:
    is_log = (
        len(reduction.sample) >= FEWEST_LINES
        and reduction.mostly(lambda line: _TRACE.match(line) or _is_stamped(line), LOG_SHARE)
        and reduction.mostly(_is_stamped, STAMPED_SHARE)
    )
    return _Log(reduction).reduce() if is_log else None


def _is_stamped(line: str) -> bool:
    return bool(has_time(line) or _LEVEL.search(line, 0, 60))


def reduce_repetitive(reduction: Reduction) -> str | None:
    """Output with no times or levels is a log too, if it says the same few things over and over."""
    shapes = {trouble.without_numbers(line) for line in reduction.sample}
    is_repetitive = len(reduction.sample) >= max(FEWEST_REPETITIVE, LINES_PER_WORDING * len(shapes))
    return _Log(reduction).reduce() if is_repetitive and reduction.mostly(_has_words, WORDY_SHARE) else None


def _has_words(line: str) -> bool:
    return " " in line.strip() and bool(re.search(r"[^\W\d]{3}", line))


class _Log:
    def __init__(self, reduction: Reduction) -> None:
        self._reduction = reduction
        self._lines = lines = reduction.lines
        patterns = [pattern for pattern in patterns_of(lines) if lines[pattern.first].strip()]
        self._total = len(patterns)
        if len(patterns) > MOST_RANKED:
            errors = trouble.suspects(Index([lines[pattern.first] for pattern in patterns]))
            commonest = sorted(range(len(patterns)), key=lambda i: -patterns[i].count)[: MOST_RANKED // 2]
            patterns = [patterns[i] for i in sorted({*errors[:MOST_RANKED], *commonest})]
        self._levels = {pattern.first: self._level(pattern.first) for pattern in patterns}
        self._patterns = self._ranked(patterns)
        self._counts = {pattern.first: pattern.count for pattern in patterns}
        self._named = best_first(Index(lines).scores(reduction.query.names), 0.7) if reduction.query.names else []

    def reduce(self) -> str | None:
        return self._reduction.within(self._write, self._note(len(self._lines), self._total, is_cut=True))

    def _level(self, index: int) -> int:
        line = self._lines[index]
        level = max(trouble.severity(line), trouble.ERROR if BAD_STATUS.search(line) else 0)
        return min(level, trouble.WARNING) if _QUIET_LEVEL.search(line, 0, 130) else level

    def _ranked(self, patterns: list[Pattern]) -> list[Pattern]:
        """What was asked about, errors, the bulk of the log, then the rest with the cheapest to show first."""
        lines = self._lines
        asked = best_first(Index([lines[p.first] for p in patterns]).scores(self._reduction.query.terms), 0.6)[:5]
        errors = sorted(
            (p for p in patterns if self._levels[p.first] >= trouble.ERROR), key=lambda p: -self._levels[p.first]
        )
        bulk = sorted(patterns, key=lambda p: -p.count)[:3]
        rest = sorted(patterns, key=lambda p: (-self._levels[p.first], p.count > 1, len(lines[p.first])))
        order = chain(errors[:1], (patterns[i] for i in asked), errors[:10], bulk, errors, rest)
        return list({pattern.first: pattern for pattern in order}.values())

    def _write(self, room: int) -> str | None:
        sheet = _Sheet(room, self._reduction.tokenizer.count)
        sheet.add(self._named, self._whole, NAMED_SHARE)
        firsts = [pattern.first for pattern in self._patterns]
        errors = [index for index in firsts if self._levels[index] >= trouble.ERROR]
        is_cut = not sheet.add_all(firsts, self._whole)
        if is_cut:
            sheet.add(
                [line for index in errors[:5] for line in (index, *self._trace(index))], self._whole, WHOLE_ERROR_SHARE
            )
            if not any(sheet.add_all(firsts, self._shortened(tokens)) for tokens in SHORT_SAMPLES):
                sheet.add(firsts, self._shortened(min(SHORT_SAMPLES[-1], sheet.left - 4)))
        shown = sum(index in sheet.kept for index in firsts)
        if shown == len(firsts):
            sheet.add([line for index in errors for line in self._trace(index)], self._whole)
            sheet.add(range(len(self._lines) - 1, max(len(self._lines) - LAST_LINES, 0) - 1, -1), self._whole, 0.2)
            sheet.add(
                [line for pattern in self._patterns for line in pattern.variants[:20]],
                self._shortened(SHORT_SAMPLES[0]),
            )
            sheet.add([pattern.last for pattern in self._patterns], self._whole)
        if not sheet.kept:
            return None
        note = self._note(len(self._lines) - len(sheet.kept), shown, is_cut=is_cut)
        return "".join([note, "\n", *(sheet.kept[index] for index in sorted(sheet.kept))]).rstrip()

    def _note(self, left_out: int, shown: int, *, is_cut: bool) -> str:
        remark = f"{shown:,} of {self._total:,} patterns shown{', times and ids cut' * is_cut}, ×N counts similar lines"
        # Unexplained, ×9 would say that one and the same line came nine times.
        return self._reduction.note(left_out, len(self._lines), "lines", remark, short_remark="×N similar")

    def _trace(self, index: int) -> list[int]:
        """The first and last lines of the stack trace under a line."""
        end = index + 1
        while (
            end < min(len(self._lines), index + 200)
            and _TRACE.match(line := self._lines[end])
            and not has_time(line, 40)
        ):
            end += 1
        trace = range(index + 1, end)
        return [*trace[:TRACE_LINES], *trace[TRACE_LINES:][-TRACE_LINES:]]

    def _whole(self, index: int) -> str:
        return self._counted(index, clip(self._lines[index], LONGEST_SAMPLE, self._reduction.tokenizer))

    def _shortened(self, tokens: int) -> Callable[[int], str]:
        def shorten(index: int) -> str:
            line = self._lines[index][:2000]
            message = _LONG_ID.sub(GAP, _PROCESS_ID.sub("", line[message_start(line) :], count=1))
            message = _GAPS.sub(GAP, " ".join(message.split()))
            return self._counted(index, clip(message.rstrip() + "\n", max(tokens, 2), self._reduction.tokenizer))

        return shorten

    def _counted(self, index: int, sample: str) -> str:
        count = self._counts.get(index, 1)
        return f"×{count} {sample}" if count > 1 else sample


class _Sheet:
    """Lines by index, as they will be shown, within a number of tokens."""

    def __init__(self, room: int, count: Callable[[str], int]) -> None:
        self.kept: dict[int, str] = {}
        self.left = self._room = room
        self._count = count

    def add(self, indexes: Sequence[int], show: Callable[[int], str], share: float = 1.0) -> None:
        floor, refused = max(self.left - int(self._room * share), 0), 0
        for index in (index for index in indexes if index not in self.kept):
            if (cost := self._count(line := show(index))) <= self.left - floor:
                self.kept[index], self.left = line, self.left - cost
            elif (refused := refused + 1) >= PATIENCE:
                return

    def add_all(self, indexes: Sequence[int], show: Callable[[int], str]) -> bool:
        """Adds every one of the lines, or none."""
        lines, left = {}, self.left
        for index in (index for index in indexes if index not in self.kept):
            lines[index] = show(index)
            if (left := left - self._count(lines[index])) < 0:
                return False
        self.kept, self.left = self.kept | lines, left
        return True
