"""Chooses what the record shows of the user's own words, and the least line of how each request ended."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice

from ctxfold.folding.pins import LISTED
from ctxfold.folding.record import replies
from ctxfold.folding.record.draft import Called, Draft, Said, Unit
from ctxfold.folding.record.steps import LEAST_RESULT, LINE, LONGEST_ANSWER, steps_in
from ctxfold.folding.task import is_short
from ctxfold.history import Entry, Voice
from ctxfold.history.log import Log
from ctxfold.reading.filler import carries_nothing
from ctxfold.reading.once import once
from ctxfold.reading.rounds import round_at
from ctxfold.reading.typed import Instruction, instructions_in, spoken_spans, typed_lines, typed_sentences
from ctxfold.reading.voices import answer_in, words_of
from ctxfold.selection.quotations import Span, clipped, first_line
from ctxfold.settings import Settings
from ctxfold.text.words import terms

# In characters. Longer keeps more of one message, shorter keeps more messages.
WHOLE_MESSAGE, SHORT_MESSAGE = 1000, 280
WHOLE_SHARE = 0.7  # of the room. If the messages take more, too few would be followed by their outcome.
INSTRUCTIONS_SHARE = 0.9  # where not all fit; the latest messages have the rest
PERSONAL_WEIGHT = 0.4  # what is true of the user outlasts an order about one task
RARE_WORD = 4  # a word in no more of the user's messages names a subject
SHARED_WORDS = 0.25  # of the shorter of two messages, for them to be on one subject
REPLY_REACH = 12  # messages before the end of a turn in which its last reply is looked for

_CLOCK = re.compile(r"\d{4}-\d\d-\d\d|\d\d?:\d\d(?::\d\d)?")
_SPEAKER = re.compile(r"\[[^\]\n]{1,30}\]|[^\W\d][\w .'-]{0,24}[:：]")


class UsersWords:
    """The user's messages before `cut`, from the whole conversation. `sent` are those that the request shows anyway."""

    def __init__(self, log: Log, cut: int, sent: Sequence[int], settings: Settings) -> None:
        self._log, self._cut, self._sent, self._acknowledgements = log, cut, sent, settings.acknowledgements
        self._quotes_results = not settings.summary_only and settings.max_tool_results != 0
        self._requests = log.requests(cut)

    def choose(self, draft: Draft, carried_on: Sequence[Entry], share: float, notes: int) -> None:
        """Where not all fit, they take `share` of the room. Outcomes leave the tokens of a model's `notes`."""
        room, leave = draft.left, draft.left * (1 - share)
        self._take_carried_on(draft, carried_on)
        if self._cut < len(self._log.line) and (live := self._log.request_at(self._log.last)):
            draft.take(*self._question(live))
        newest_first = self._messages[::-1]
        least = sum(min(entry.message.tokens, LEAST_RESULT) for entry in newest_first)  # spares most of the trying
        if least < draft.left and draft.take(
            *self._answers, *map(self._message, newest_first), leave=draft.left * (1 - WHOLE_SHARE)
        ):
            leave = max(leave, notes)
            draft.fill((outcome for entry in newest_first for outcome in self._outcome(entry)), leave=leave)
            long = [entry for entry in newest_first if len(entry.message.text) > WHOLE_MESSAGE]
            draft.fill(self._instructions(long))
            draft.fill((Said(entry, tuple(typed_lines(entry))) for entry in long), leave=leave)
        else:
            draft.fill(self._instructions(self._messages, LISTED))
            draft.fill(self._instructions(self._messages), leave=room * (1 - share * INSTRUCTIONS_SHARE))
            draft.fill(reversed(self._answers), leave=leave)
            ordered = (*newest_first[:1], *self._messages[:1], *newest_first)  # the first gives the theme
            draft.fill((self._message(entry, *self._outcome(entry)) for entry in ordered), leave=leave)
        whole = (Called(answer.step, len(answer.step.output.text)) for answer in reversed(self._answers))
        draft.fill((answer for answer in whole if answer.tokens > LONGEST_ANSWER), leave=leave)

    def choose_instructions(self, draft: Draft, carried_on: Sequence[Entry]) -> None:
        """For a strategy that keeps no record of the rest."""
        self._take_carried_on(draft, carried_on)
        draft.fill(self._instructions(self._messages, LISTED))

    def is_worth_quoting(self, entry: Entry) -> bool:
        key = (carries_nothing, self._acknowledgements and tuple(self._acknowledgements))
        if key not in entry.readings:
            before = self._at(entry.depth - 1).message.text if entry.depth else ""
            entry.readings[key] = carries_nothing(words_of(entry), before, self._acknowledgements)
        return bool(entry.message.attachments) or not entry.readings[key]

    def _take_carried_on(self, draft: Draft, requests: Sequence[Entry]) -> None:
        for entry in requests:
            outcome, brief = self._outcome(entry), Said(entry, _brief(entry))
            if not (draft.take(Said(entry, tuple(spoken_spans(entry))), *outcome) or draft.take(brief, *outcome)):
                draft.take(brief)

    def _message(self, entry: Entry, *needs: Unit) -> Said:
        return Said(entry, _brief(entry), (*self._question(entry), *needs))

    def _outcome(self, request: Entry) -> list[Unit]:
        """The opening of the last reply before the user spoke again, or else the last call."""
        index = bisect_right(self._requests, request.number)
        end = self._log.depth(self._requests[index]) if index < len(self._requests) else self._cut
        turn = self._log.entries(max(request.depth + 1, end - REPLY_REACH), end)
        for entry in reversed(turn):
            is_reply = entry.voice is Voice.ASSISTANT and self._at(entry.depth - 1).voice is not Voice.STANDING
            if is_reply and (spans := replies.opening_of(entry, LINE, bool(entry.message.calls))):
                return [Said(entry, spans)]
        for entry in reversed(turn) if self._quotes_results else ():
            if entry.voice is Voice.TOOL and (steps := list(steps_in(round_at(self._log, entry)))):
                return [Called(steps[-1], LEAST_RESULT)]
        return []

    def _question(self, entry: Entry) -> list[Said]:
        """What a short answer answers."""
        if not (0 < entry.depth <= self._cut and is_short(entry)):
            return []
        reply = self._at(entry.depth - 1)
        if reply.voice is not Voice.ASSISTANT:
            return []
        spans = replies.question_in(reply)
        if not spans and carries_nothing(words_of(entry), ""):
            spans = replies.close_of(reply)[-1:]
        return [Said(reply, spans)] if spans else []

    def _instructions(self, messages: Sequence[Entry], least: float = 0) -> Iterator[Said]:
        """The likeliest first, each with the later messages that may take it back."""
        entries = [*messages, *map(self._log.entry, self._log.marked("system", self._cut))]
        latest: dict[str, tuple[Entry, Instruction]] = {}  # what is said twice is quoted once
        for entry, instructions in zip(entries, instructions_in(entries), strict=True):
            for found in instructions:
                if found.standing >= least:
                    latest[entry.message.text[slice(*found.span)]] = entry, found
        for text, (entry, found) in sorted(latest.items(), key=lambda item: _rank(*item[1]), reverse=True):
            later = (Said(other, _brief(other)) for other in self._later_on_subject(entry, text))
            yield Said(entry, _instruction(entry, found.span), (*self._question(entry), *later))

    def _later_on_subject(self, entry: Entry, instruction: str) -> Iterator[Entry]:
        """Short messages that share its subject, and a brief correction right after it, which may not name that."""
        following = self._log.request_at(self._at(entry.depth + 2).number)
        has_figures = following and all(any(map(str.isdigit, text)) for text in (words_of(following), instruction))
        if following and has_figures and following.depth > entry.depth and is_short(following):
            yield following
        asked = set(terms(instruction))
        rare = {other for term in asked for other in self._few_with(term) if other.depth > entry.depth}
        later = [
            other
            for other in rare
            if len(asked & (own := set(terms(words_of(other))))) >= SHARED_WORDS * min(len(asked), len(own))
        ]
        yield from sorted(later, key=lambda other: other.depth)[-2:]

    def _at(self, depth: int) -> Entry:
        """The message at this depth, or else the last folded one."""
        return self._log.entry(self._log.line[min(depth, self._cut - 1)])

    @cached_property
    def _messages(self) -> list[Entry]:
        """Without bare acknowledgements, and with only the last of a timer's messages that all got the same reply."""
        latest: dict[object, Entry] = {}
        for entry in map(self._log.entry, self._requests):
            if entry.number not in self._sent and self.is_worth_quoting(entry):
                reply = self._at(entry.depth + 1).message
                latest[entry if reply.calls or is_short(entry) else (_without_clock(entry), reply.text)] = entry
        return sorted(latest.values(), key=lambda entry: entry.depth)

    @cached_property
    def _answers(self) -> list[Called]:
        """The user's words that came inside tool results."""
        rounds = (round_at(self._log, self._log.entry(number)) for number in self._log.marked("answer", self._cut))
        steps = (step for round_ in rounds for step in steps_in(round_) if answer_in(step.output))
        return [Called(step, LEAST_RESULT) for step in dict.fromkeys(steps)]

    @cached_property
    def _short_messages(self) -> dict[int, Entry]:
        return {entry.number: entry for entry in self._messages if len(words_of(entry)) <= SHORT_MESSAGE}

    @cached_property
    def _holders(self) -> dict[str, list[int]]:
        """The messages that have each term, of any fold so far. It is kept with the first, and only added to."""
        known: tuple[set[int], dict[str, list[int]]] = self._at(0).readings.setdefault(UsersWords, (set(), {}))
        indexed, holders = known
        for number in self._short_messages.keys() - indexed:
            indexed.add(number)
            for term in set(terms(words_of(self._short_messages[number]))):
                holders.setdefault(term, []).append(number)
        return holders

    def _few_with(self, term: str) -> list[Entry]:
        """The short messages with this term, if it is rare."""
        holders = filter(None, map(self._short_messages.get, self._holders.get(term, ())))
        return found if len(found := list(islice(holders, RARE_WORD + 1))) <= RARE_WORD else []


@once
def _brief(entry: Entry) -> tuple[Span, ...]:
    """The message whole, or if it is long its typed opening and close."""
    text, spoken = entry.message.text, spoken_spans(entry)
    if sum(end - start for start, end in spoken) <= WHOLE_MESSAGE:
        return tuple(spoken)
    sentences = typed_sentences(entry)
    return first_line(text, LINE, *spoken[0]), *_leading(text, sentences), *_leading(text, sentences[::-1])


def _leading(text: str, sentences: Sequence[Span]) -> Iterator[Span]:
    length = 0
    for index, span in enumerate(sentences):
        if (length := length + span[1] - span[0]) > SHORT_MESSAGE and index:
            return
        yield clipped(text, span, SHORT_MESSAGE)


def _instruction(entry: Entry, sentence: Span) -> tuple[Span, ...]:
    """A short message whole, else this sentence, after who said it and after what was typed above a paste."""
    text, spoken = entry.message.text, spoken_spans(entry)
    if sum(end - start for start, end in spoken) <= SHORT_MESSAGE:
        return tuple(spoken)
    start, spans = spoken[0][0], [clipped(text, sentence, WHOLE_MESSAGE)]
    if speaker := _SPEAKER.match(text, start):
        spans.append(speaker.span())
    if text.find("\n", start, sentence[0]) >= 0:
        spans.append(first_line(text, LINE, start))
    return tuple(spans)


def _rank(entry: Entry, instruction: Instruction) -> tuple[float, int]:
    return instruction.standing + PERSONAL_WEIGHT * instruction.personal, entry.number


@once
def _without_clock(entry: Entry) -> str:
    return _CLOCK.sub("", entry.message.text)
