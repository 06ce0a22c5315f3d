"""The record as far as it is chosen. Each line grows by units, and is paid for as it will be written."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from ctxfold.folding.plan import PlanInput
from ctxfold.folding.record.steps import CHARACTERS_PER_TOKEN, LEAST_RESULT, Step, step_line
from ctxfold.folding.wording import Wording
from ctxfold.history import Entry, Role, Voice
from ctxfold.reading.outcome import outcome_of
from ctxfold.reducers import quote
from ctxfold.selection.picker import Picker
from ctxfold.selection.quotations import CUT, Quotation, Span, day_of, quoted, size_of, speech, write_quotations


class Said(NamedTuple):
    """Slices of a message. Its line shows all that were picked."""

    entry: Entry
    spans: tuple[Span, ...]
    needs: tuple[Unit, ...] = ()


class Called(NamedTuple):
    """A call with its result at a size. Its line shows the largest that was picked."""

    step: Step
    tokens: int
    needs: tuple[Unit, ...] = ()
    # In place of what the reducers give:
    spans: tuple[Span, ...] = ()  # slices of the result. Its line shows all that were picked.
    rows: str = ""
    digest: str = ""  # a model's


Unit = Said | Called | str  # a string is the line of a date


class Draft(Picker[Unit]):
    def __init__(self, inputs: PlanInput, words: Wording, room: int) -> None:
        super().__init__(room, self._added_tokens, self._needed)
        self._inputs, self._words = inputs, words
        self.said = ""  # every line that was taken, to tell which values are in view
        self._withdrawn = inputs.log.withdrawn
        self._tried: dict[Entry | Step, dict[Said | Called, Quotation]] = defaultdict(dict)

    def shows(self, source: Entry | Step) -> bool:
        return any(unit in self.picked for unit in self._tried.get(source, ()))

    def take(self, *units: Unit, leave: float = 0) -> bool:
        if any(self._is_far_too_large(unit, self.left - leave) for unit in units):
            return False
        before = len(self.picked)
        is_taken = super().take(*units, leave=leave)
        for unit in islice(reversed(self.picked), len(self.picked) - before):
            self.said += "" if isinstance(unit, str) else f"{self._tried[_source(unit)][unit].text}\n"
        return is_taken

    def write(self, below: Sequence[Entry], cut: int) -> str:
        """Oldest first. `below` are the user's messages that are sent whole after the record."""
        words = self._words
        latest = {_source(unit): unit for unit in self.picked if not isinstance(unit, str)}
        lines = {_place(source): self._tried[source][unit] for source, unit in latest.items()}
        for entry in (entry for entry in below if entry.depth < cut - 1):
            lines[_place(entry)] = Quotation(entry, f"{entry.ref} {words.speakers['user']}: {words.below}")
        return write_quotations(list(_with_gaps(lines, below, cut)), words.undated)

    def _is_far_too_large(self, unit: Unit, room: float) -> bool:
        """Spares reducing a long result only to find that out. A token seldom holds twice the usual characters."""
        if not isinstance(unit, Called) or unit.tokens <= LEAST_RESULT or unit.spans or unit.rows or unit.digest:
            return False
        paid = sum(self.picked.get(other, 0) for other in self._tried.get(unit.step, ()))
        least = min(unit.tokens, len(unit.step.output.text) // (2 * CHARACTERS_PER_TOKEN))
        return unit not in self.picked and least - paid > room

    def _needed(self, unit: Unit) -> Sequence[Unit]:
        if isinstance(unit, str):
            return ()
        entry = _entry(unit)
        return (day_of(entry, self._words.undated), *unit.needs) if entry.at else unit.needs

    def _added_tokens(self, unit: Unit) -> int:
        count = self._inputs.tokenizer.count
        if isinstance(unit, str):
            return count(unit) + 1
        tried = self._tried[_source(unit)]
        units = [unit, *(other for other in tried if other in self.picked)]
        # Most lines are the same in the next fold, so those of one unit are kept with their message.
        key = (unit._replace(needs=()), self._words.folded)
        is_lasting = len(units) == 1 and not self._withdrawn and not (isinstance(unit, Called) and unit.rows)
        known = _entry(unit).readings if is_lasting else {}
        if key not in known:
            known[key] = (line := self._line(units)), count(line.text) + 1
        tried[unit], tokens = known[key]
        return int(tokens) - sum(self.picked[other] for other in units[1:])

    def _line(self, units: Sequence[Said | Called]) -> Quotation:
        """The units are all of one source."""
        if calls := [unit for unit in units if isinstance(unit, Called)]:
            step, tokens, _, spans, rows, digest = max(calls, key=lambda unit: (unit.digest, unit.tokens))
            tokenizer, result = self._inputs.tokenizer, quoted(digest)
            if spans:
                result = quoted(outcome_of(step.output).body, [span for unit in calls for span in unit.spans])
            elif rows:
                result = quoted(quote(rows, size_of(rows), tokenizer=tokenizer))
            return step_line(step, tokens, result, tokenizer, self._words, is_digest=bool(digest))
        said = [unit for unit in units if isinstance(unit, Said)]
        entry = said[0].entry
        role = entry.message.role
        speaker = "notice" if role is Role.USER and entry.voice is Voice.NOTICE else role
        shown = [part for unit in said for span in unit.spans for part in self._not_withdrawn(entry, span)]
        return speech(entry, shown, self._words.speakers[speaker])

    def _not_withdrawn(self, entry: Entry, span: Span) -> Iterator[Span]:
        """What the caller has unpinned is never quoted, not even where the reply repeats it."""
        rules = (pin.text for pin in self._withdrawn if entry.number <= pin.entry + 1)
        holes = sorted((at, at + len(rule)) for rule in rules if (at := entry.message.text.find(rule)) >= 0)
        start, end = span
        for first, last in (*holes, (end, end)):
            if start < min(first, end):
                yield start, min(first, end)
            start = max(start, last)


def _entry(unit: Said | Called) -> Entry:
    return unit.entry if isinstance(unit, Said) else unit.step.caller


def _source(unit: Said | Called) -> Entry | Step:
    return unit.entry if isinstance(unit, Said) else unit.step


def _place(source: Entry | Step) -> tuple[int, int]:
    return (source.depth, 0) if isinstance(source, Entry) else (source.caller.depth, source.order)


def _with_gaps(
    lines: Mapping[tuple[int, int], Quotation], below: Sequence[Entry], cut: int
) -> Iterator[Quotation | str]:
    """A line of its own marks where messages are left out."""
    shown = {entry.depth for line in lines.values() for entry in (line.entry, *line.others)}
    shown.update(entry.depth for entry in below)
    position = 0
    for (depth, _), line in sorted(lines.items()):
        if not shown.issuperset(range(position, depth)):
            yield CUT
        position = depth + 1
        yield line
    if not shown.issuperset(range(position, cut)):
        yield CUT
