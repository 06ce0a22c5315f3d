"""Chooses the recalled passages that fill a room, and writes them as the record is written, oldest first."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from ctxfold.folding import wording
from ctxfold.folding.plan import Plan, PlanInput
from ctxfold.folding.record import speech
from ctxfold.folding.record.quotes import Kind, Source, Span, clipped
from ctxfold.folding.record.writing import CUT, one_line, quoted
from ctxfold.history import Entry, Voice, in_order_of_time
from ctxfold.reading.actions.calls import action_of
from ctxfold.reading.rounds import round_at
from ctxfold.reading.voices import parts_of
from ctxfold.recall.excerpts import Excerpt, Recollection
from ctxfold.recall.passages import OWN_TEXT, text_of
from ctxfold.reducers.binary import without_binary
from ctxfold.text.sentences import sentence_spans

MISSES_BEFORE_FULL = 12  # so many excerpts in a row that do not fit mean that the room is used up
SHORTEST_CLIP_TOKENS = 16
# In characters.
FIRST_LINE = 200  # of a turn in an overview
CALL_SUBJECT = 60
SHORTEST_REPEAT = 12  # a shorter sentence is shown again, since leaving it out saves nothing

_NOT_WORDS = re.compile(r"[\s>]+|&lt;|<")  # quoting changes these
_REF = re.compile(r"(?:^|→ )(m\d+(?:\.\d+)?)", re.MULTILINE)


class Written(NamedTuple):
    text: str = ""
    refs: tuple[str, ...] = ()
    tokens: int = 0


class _Line(NamedTuple):
    first: Excerpt
    spans: list[Span]
    text: str
    tokens: int


class ExcerptWriter:
    """Writes what a plan does not show of one recollection."""

    def __init__(self, inputs: PlanInput, plan: Plan, found: Recollection, words: wording.Wording) -> None:
        self._inputs, self._plan, self._found, self._words = inputs, plan, found, words
        self._count = inputs.tokenizer.count
        self._warm = _bare(plan.fold.warm)
        self._record_lines = plan.fold.warm.splitlines()
        self._quoted_refs = set(_REF.findall(plan.fold.warm))
        self._crosses = any(excerpt.entry.chat for excerpt in (*found.ranked, *found.turns))

    def write(self, room: int) -> Written:
        """The block with the best excerpts, in at most `room` tokens."""
        room = min(room, self._found.most_tokens)
        heading = self._words.recalled + self._words.of_other_chats * self._crosses
        lines = self._choose(room - self._count(wording.block("recalled", heading)))
        while any(line.first not in self._found.surroundings for line in lines):
            ordered = self._in_order(lines)
            text = wording.block("recalled", heading, *self._with_days(ordered))
            if (excess := (tokens := self._count(text)) - room) <= 0:
                return Written(text, tuple(dict.fromkeys(line.first.ref for line in ordered)), tokens)
            while lines and excess > 0:
                excess -= lines.pop().tokens
        return Written()

    def _in_order(self, lines: Sequence[_Line]) -> list[_Line]:
        """Several chats are set out day by day, and within a day chat by chat, with this one last."""
        entries = in_order_of_time({line.first.entry for line in lines}, datetime.toordinal) if self._crosses else []
        places = {entry: place for place, entry in enumerate(entries)}
        return sorted(lines, key=lambda line: (places.get(line.first.entry, 0), line.first.place))

    def _choose(self, room: int) -> list[_Line]:
        """A line for each text that is quoted, the best first."""
        lines: dict[tuple[Entry, int, Voice], _Line] = {}
        said: set[tuple[str, str]] = set()
        days: set[str] = set()
        misses = 0
        for excerpt in self._candidates():
            if misses == MISSES_BEFORE_FULL or len(said) == self._inputs.settings.top_k:
                break
            day, key = self._day(excerpt.entry), (excerpt.entry, excerpt.part, excerpt.voice)
            if (day, excerpt.text) in said or not (spans := self._unseen(excerpt)):
                continue
            before = lines.get(key)
            line = self._line(excerpt, before.spans + spans if before else spans)
            cost = line.tokens - (before.tokens if before else 0)
            cost += self._count(day) + 1 if excerpt.entry.at and day not in days else 0
            if cost > room and not lines and (shorter := self._clipped(line, cost - room)):
                return [shorter]
            misses = misses + 1 if cost > room else 0
            if cost <= room:
                room, lines[key] = room - cost, line
                said.add((day, excerpt.text))
                days.add(day)
        results = [line.text for line in lines.values() if line.first.part > 0]
        return [line for line in lines.values() if not _is_named_by(line.first, results)]

    def _candidates(self) -> Iterator[Excerpt]:
        for turn in self._found.turns:
            yield replace(turn, end=clipped(text_of(turn.entry, turn.part), (turn.start, turn.end), FIRST_LINE)[1])
        yield from self._found.ranked
        yield from self._found.turns

    def _unseen(self, excerpt: Excerpt) -> list[Span]:
        """The stretches of the passage that are in its voice, and that the request does not show."""
        shown = self._shown_of(excerpt)
        if shown is None or excerpt.voice is Voice.STANDING or _is_unreadable(excerpt):
            return []
        if _is_named_by(excerpt, self._record_lines):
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

    def _line(self, first: Excerpt, spans: list[Span]) -> _Line:
        entry, ref = first.entry, first.ref
        source = Source(Kind.RESULT, entry, ref, text_of(entry, first.part))
        if first.part < 0:
            name = one_line(entry.message.calls[-first.part - 1].name)
            label = f"{ref} {name}:" if min(spans)[0] else ref  # the text of a call opens with its name
        elif first.voice in (Voice.USER, Voice.ASSISTANT):
            source, name = speech.source_of(entry), one_line(entry.message.speaker)
            label = f"{ref} {self._words.speakers[first.voice]}{f' ({name})' if name else ''}:"
        elif first.voice is Voice.TOOL and entry.depth >= 0:
            label = f"{self._call_of(first)}→ {ref}:"
        else:
            label = f"{ref} {self._words.speakers['document' if entry.depth < 0 else 'notice']}:"
        text = f"{label} {quoted(source, spans)}"
        return _Line(first, spans, text, self._count(text + "\n"))

    def _call_of(self, result: Excerpt) -> str:
        """The call that a result answers, by what it acted on."""
        if result.entry.chat:
            return ""
        round_ = round_at(self._inputs.log, result.entry)
        output = next((output for output in round_.outputs if output.ref == result.ref), None)
        if not (output and output.call):
            return ""
        caller = next((entry for entry in round_.entries if output.call in entry.message.calls), round_.entries[0])
        action = action_of(output)
        subject = one_line(action.path or action.command or action.arguments)
        end = clipped(subject, (0, len(subject)), CALL_SUBJECT)[1]
        return f"{caller.ref} {one_line(action.name)}({subject[:end]}{CUT * (end < len(subject))}) "

    def _clipped(self, line: _Line, excess: int) -> _Line | None:
        """The start of the best excerpt serves better than the whole of a worse one."""
        start, end = line.spans[0][0], line.spans[-1][1]
        text = text_of(line.first.entry, line.first.part)[start:end]
        tokens = self._count(text) - excess - self._count(f" {CUT}\n")
        if tokens < SHORTEST_CLIP_TOKENS:
            return None
        end = start + len(self._inputs.tokenizer.head(text, tokens))
        return self._line(line.first, [(a, min(b, end)) for a, b in line.spans if a < end])

    def _with_days(self, lines: Sequence[_Line]) -> Iterator[str]:
        day = "" if any(line.first.entry.at for line in lines) else self._words.undated
        for line in lines:
            if day != (day := self._day(line.first.entry)):
                yield day
            yield line.text

    def _day(self, entry: Entry) -> str:
        """With the weekday, without which "last Friday" in an excerpt cannot be worked out."""
        if not entry.at:
            return self._words.undated
        return f"[{entry.at.date().isoformat()} {self._words.weekdays[entry.at.weekday()]}]"


def _is_named_by(excerpt: Excerpt, lines: Sequence[str]) -> bool:
    """Whether it is a short call, and the only one of its message, which one of these lines shows already."""
    message = excerpt.entry.message
    if excerpt.part >= 0 or len(message.calls) > 1 or len(message.calls[0].arguments) > CALL_SUBJECT:
        return False
    return any(line.startswith(f"{excerpt.ref} {message.calls[0].name}(") for line in lines)


def _is_unreadable(excerpt: Excerpt) -> bool:
    return 2 * len(without_binary(excerpt.text, excerpt.ref)) < len(excerpt.text)


def _bare(text: str) -> str:
    return _NOT_WORDS.sub("", text)
