"""Offers the recalled passages that a request does not show yet, and writes those that are picked, oldest first."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from datetime import datetime
from functools import cache

from ctxfold.folding import wording
from ctxfold.folding.plan import Plan, PlanInput
from ctxfold.folding.record.steps import steps_in
from ctxfold.history import Entry, Voice, in_order_of_time
from ctxfold.reading.rounds import round_at
from ctxfold.reading.voices import parts_of
from ctxfold.recall.excerpts import Excerpt, Recollection
from ctxfold.recall.passages import OWN_TEXT, text_of
from ctxfold.reducers.binary import without_binary
from ctxfold.selection.picker import Picker
from ctxfold.selection.quotations import Quotation, Span, clipped, day_of, one_line, quoted, speech, write_quotations
from ctxfold.text.sentences import sentence_spans

# In characters.
FIRST_LINE = 200  # of a turn in an overview, and of a best passage that does not fit whole
CALL_SUBJECT = 60
SHORTEST_REPEAT = 12  # a shorter sentence is shown again, since leaving it out saves nothing

_NOT_WORDS = re.compile(r"[\s>]+|&lt;|<")  # quoting changes these
_REF = re.compile(r"(?:^|→ )(m\d+(?:\.\d+)?)", re.MULTILINE)


class ExcerptWriter:
    """Writes what a plan does not show of one recollection. A unit is an excerpt, or the line that dates one."""

    def __init__(self, inputs: PlanInput, plan: Plan, found: Recollection, words: wording.Wording) -> None:
        self._inputs, self._plan, self._found, self._words = inputs, plan, found, words
        self._count = inputs.tokenizer.count
        self._warm = _bare(plan.fold.warm)
        self._quoted_refs = set(_REF.findall(plan.fold.warm))
        self._crosses = any(excerpt.entry.chat for excerpt in (*found.ranked, *found.turns))
        self._spans = cache(self._unseen)

    def write(self, room: int) -> tuple[str, tuple[str, ...]]:
        """The block with the best excerpts, in at most `room` tokens, and the refs of all that it draws on."""
        room, words = min(room, self._found.most_tokens), self._words
        heading = words.recalled + words.of_other_chats * self._crosses
        picker = Picker[Excerpt | str](room - self._count(wording.block("recalled", heading)), self._cost, self._day)
        picker.fill(self._on_offer(picker))

        def block() -> str:
            lines = write_quotations(list(self._lines(picker.picked).values()), words.undated, words.weekdays)
            return wording.block("recalled", heading, lines)

        text, lines = picker.written(block, self._count, room), self._lines(picker.picked)
        if all(unit in self._found.surroundings for unit in picker.picked if isinstance(unit, Excerpt)):
            return "", ()
        refs = (ref for first, line in lines.items() for ref in (*(entry.ref for entry in line.others), first.ref))
        return text, tuple(dict.fromkeys(refs))

    def _on_offer(self, picker: Picker[Excerpt | str]) -> Iterator[Excerpt]:
        """The best first, and the same words only once a day."""
        said: set[tuple[str, ...]] = set()
        for excerpt in (*map(_first_line, self._found.turns), *self._found.ranked, *self._found.turns):
            if len(said) == self._inputs.settings.top_k:
                return
            if (words := (*self._day(excerpt), excerpt.text)) in said or not self._spans(excerpt):
                continue
            # The start of the best excerpt serves better than the whole of a worse one.
            yield (excerpt := excerpt if said or self._cost(excerpt) < picker.left else _first_line(excerpt))
            if excerpt in picker.picked:
                said.add(words)

    def _day(self, unit: Excerpt | str) -> list[str]:
        return [day_of(unit.entry, "", self._words.weekdays)] if isinstance(unit, Excerpt) and unit.entry.at else []

    def _cost(self, unit: Excerpt | str) -> int:
        return self._count(f"{unit if isinstance(unit, str) else self._line(unit, self._spans(unit)).text}\n")

    def _lines(self, picked: Collection[Excerpt | str]) -> dict[Excerpt, Quotation]:
        """One line for each text, by its best excerpt. Several chats go day by day, and chat by chat within a day."""
        texts: dict[tuple[Entry, int, Voice], list[Excerpt]] = {}
        for unit in picked:
            if isinstance(unit, Excerpt):
                texts.setdefault((unit.entry, unit.part, unit.voice), []).append(unit)
        lines = {own[0]: self._line(own[0], [s for each in own for s in self._spans(each)]) for own in texts.values()}
        callers = {entry for line in lines.values() for entry in line.others}
        entries = in_order_of_time({first.entry for first in lines}, datetime.toordinal) if self._crosses else []
        places = {entry: place for place, entry in enumerate(entries)}
        ordered = sorted(lines, key=lambda first: (places.get(first.entry, 0), first.place))
        return {first: lines[first] for first in ordered if not (_is_short_call(first) and first.entry in callers)}

    def _unseen(self, excerpt: Excerpt) -> list[Span]:
        """The stretches of the passage that are in its voice, and that the request does not show."""
        shown = self._shown_of(excerpt)
        if shown is None or excerpt.voice is Voice.STANDING or _is_unreadable(excerpt):
            return []
        if _is_short_call(excerpt) and excerpt.ref in self._quoted_refs:
            return []
        text, spans = text_of(excerpt.entry, excerpt.part), [(excerpt.start, excerpt.end)]
        if excerpt.part == OWN_TEXT:
            own = (part for part in parts_of(excerpt.entry) if part.voice is excerpt.voice)
            spans = [(max(part.start, excerpt.start), min(part.end, excerpt.end)) for part in own]
        spans = [(start, end) for start, end in spans if _bare(text[start:end]) not in shown]
        if not shown:
            return spans
        pieces = [(start + a, start + b) for start, end in spans for a, b in sentence_spans(text[start:end])]
        unseen = [span for span in pieces if _bare(text[slice(*span)]) not in shown]
        return [(a, b) for a, b in pieces if (a, b) in unseen or b - a < SHORTEST_REPEAT] if unseen else []

    def _shown_of(self, excerpt: Excerpt) -> str | None:
        """The text of the request in which some of the passage may stand. None if its message is sent whole."""
        entry, fold = excerpt.entry, self._plan.fold
        if entry.chat:
            return _bare(self._inputs.remembered) if f"\n{excerpt.ref} " in self._inputs.remembered else ""
        if 0 <= entry.depth < fold.cut and entry.number not in fold.kept:
            is_speech = excerpt.part == OWN_TEXT and entry.voice is not Voice.TOOL
            return self._warm if excerpt.ref in self._quoted_refs or not is_speech else ""
        short = self._plan.shortened.get(entry.number, {}).get(excerpt.part - 1 if excerpt.part else None)
        return _bare(short.text) + self._warm if short else None

    def _line(self, first: Excerpt, spans: list[Span]) -> Quotation:
        entry, ref, speakers = first.entry, first.ref, self._words.speakers
        if first.part == OWN_TEXT and first.voice in (Voice.USER, Voice.ASSISTANT):
            return speech(entry, spans, speakers[first.voice])
        text = quoted(text_of(entry, first.part), spans)
        if first.part < 0:  # the text of a call opens with its name
            name = f"{one_line(entry.message.calls[-first.part - 1].name)}: " if min(spans)[0] else ""
            return Quotation(entry, f"{ref} {name}{text}")
        if first.voice is Voice.TOOL and entry.depth >= 0:
            return self._with_call(entry, ref, f"→ {ref}: {text}")
        return Quotation(entry, f"{ref} {speakers['document' if entry.depth < 0 else 'notice']}: {text}")

    def _with_call(self, entry: Entry, ref: str, result: str) -> Quotation:
        """A result's line, after the call that it answers."""
        steps = () if entry.chat else steps_in(round_at(self._inputs.log, entry))
        if not (step := next((step for step in steps if step.output.ref == ref and step.output.call), None)):
            return Quotation(entry, result)
        caller, action = step.caller, step.action
        subject = one_line(action.path or action.command or action.arguments)
        subject = quoted(subject, [clipped(subject, (0, len(subject)), CALL_SUBJECT)])
        return Quotation(entry, f"{caller.ref} {one_line(action.name)}({subject}) {result}", (caller,))


def _first_line(excerpt: Excerpt) -> Excerpt:
    text = text_of(excerpt.entry, excerpt.part)
    return replace(excerpt, end=clipped(text, (excerpt.start, excerpt.end), FIRST_LINE)[1])


def _is_short_call(excerpt: Excerpt) -> bool:
    """Whether it is the only call of its message, and any line that names the call shows all of it."""
    calls = excerpt.entry.message.calls
    return excerpt.part < 0 and len(calls) == 1 and len(calls[0].arguments) <= CALL_SUBJECT


def _is_unreadable(excerpt: Excerpt) -> bool:
    return 2 * len(without_binary(excerpt.text, excerpt.ref)) < len(excerpt.text)


def _bare(text: str) -> str:
    return _NOT_WORDS.sub("", text)
