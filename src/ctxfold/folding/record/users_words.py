"""Chooses what the record shows of the user's own words, and the least line of how each request ended."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property

from ctxfold.folding.pins import LISTED
from ctxfold.folding.record import replies, speech
from ctxfold.folding.record.calls import quotes_of_call
from ctxfold.folding.record.quotes import Quote
from ctxfold.folding.record.selection import Selection
from ctxfold.history import Entry, Voice
from ctxfold.history.log import Log
from ctxfold.reading.filler import carries_nothing
from ctxfold.reading.once import once
from ctxfold.reading.rounds import round_at
from ctxfold.reading.typed import Instruction, instructions_in
from ctxfold.reading.voices import words_of
from ctxfold.settings import Settings
from ctxfold.text.words import terms

WHOLE_SHARE = 0.7  # of the room. If the messages take more, too few would be followed by their outcome.
# Where not all fit: likely instructions may take this share of the room, and the latest messages have the rest.
INSTRUCTIONS_SHARE = 0.9
CARRIED_ON_SHARE = 0.8
PERSONAL_WEIGHT = 0.4  # what is true of the user outlasts an order about one task
SHORT_ANSWER = 40  # bytes; it comes with the question that it answers
SHORT_MESSAGE = 300  # characters; a longer one is seldom a change of mind
RARE_WORD = 4  # a word in no more of the user's messages names a subject
SHARED_WORDS = 0.25  # of the shorter of two messages, for them to be on one subject
MOST_LATER_MESSAGES = 2  # that rank with one instruction
MISSES_BEFORE_FULL = 8
REPLY_REACH = 12  # messages before the end of a turn in which its last reply is looked for

_CLOCK = re.compile(r"\d{4}-\d\d-\d\d|\d\d?:\d\d(?::\d\d)?")


class UsersWords:
    """The user's messages before `cut`, from the whole conversation. `sent` are those that the request shows anyway."""

    def __init__(self, log: Log, cut: int, sent: Sequence[int], settings: Settings) -> None:
        self._log, self._cut, self._sent, self._acknowledgements = log, cut, sent, settings.acknowledgements
        self._quotes_results = not settings.summary_only and settings.max_tool_results != 0
        self._requests = log.requests(cut)

    def choose(self, selection: Selection, first: Sequence[Entry], share: float) -> None:
        """`first` are requests that the live one carries on. Where not all fit, they take `share` of the room."""
        self._take_carried_on(selection, first)
        if self._cut < len(self._log.line) and (live := self._log.request_at(self._log.last)):
            selection.take(self._question(live))
        if self._take_all(selection, min(share, WHOLE_SHARE)):
            for entry in reversed(self._messages):
                selection.take(self.outcome(entry), within=selection.room * (share if share < WHOLE_SHARE else 1))
            self._take_instructions(selection, selection.room)
            for entry in reversed(self._messages):
                selection.take(speech.typed_of(entry))
        else:
            self._take_instructions(selection, selection.room, LISTED)
            self._take_instructions(selection, selection.room * share * INSTRUCTIONS_SHARE)
            self._take_latest(selection, selection.room * share)

    def choose_instructions(self, selection: Selection, first: Sequence[Entry]) -> None:
        """For a strategy that keeps no record of the rest."""
        self._take_carried_on(selection, first)
        self._take_instructions(selection, selection.room, LISTED)

    def outcome(self, request: Entry) -> Quote | None:
        """The opening of the last reply before the user spoke again, or else the last call."""
        index = bisect_right(self._requests, request.number)
        end = self._log.depth(self._requests[index]) if index < len(self._requests) else self._cut
        turn = self._log.entries(max(request.depth + 1, end - REPLY_REACH), end)
        for before, entry in reversed(list(zip((request, *turn), turn, strict=False))):
            is_reply = entry.voice is Voice.ASSISTANT and before.voice is not Voice.STANDING
            if is_reply and (reply := replies.reply_of(entry)).outcome:
                is_courtesy = reply.answers_thanks and before is request and "?" not in words_of(request)
                return None if is_courtesy else reply.outcome
        for entry in reversed(turn) if self._quotes_results else ():
            if entry.voice is Voice.TOOL and (round_ := round_at(self._log, entry)).outputs:
                return quotes_of_call(round_, len(round_.outputs) - 1).head
        return None

    def _take_carried_on(self, selection: Selection, requests: Sequence[Entry]) -> None:
        for entry in requests:
            for words in (speech.all_of(entry), speech.words_of(entry)):
                if selection.take(words, self.outcome(entry), within=selection.room * CARRIED_ON_SHARE):
                    break
            else:
                selection.take(speech.words_of(entry))

    def _take_all(self, selection: Selection, share: float) -> bool:
        quotes, left = [*self._answers], (selection.room - selection.used) * share
        for entry in self._newest_first():
            quotes += filter(None, (speech.words_of(entry), self._question(entry)))
            if (left := left - selection.cost([speech.words_of(entry)]) + 8 * bool(entry.at)) < 0:
                return False
        return selection.take(*quotes)

    def _take_instructions(self, selection: Selection, within: float, least: float = 0) -> None:
        """The likeliest first, each with the later messages that may take it back."""
        entries = [*self._messages, *map(self._log.entry, self._log.marked("system", self._cut))]
        latest: dict[str, tuple[Entry, Instruction]] = {}  # what is said twice is quoted once
        for entry, instructions in zip(entries, instructions_in(entries), strict=True):
            latest.update(
                (entry.message.text[slice(*found.span)], (entry, found))
                for found in instructions
                if found.standing >= least
            )
        misses = 0
        for text, (entry, instruction) in sorted(latest.items(), key=lambda item: _rank(*item[1]), reverse=True):
            later = (speech.words_of(other) for other in self._later_on_subject(entry, text))
            quote = speech.instruction_of(entry, instruction.span)
            misses = 0 if selection.take(quote, self._question(entry), *later, within=within) else misses + 1
            if misses == MISSES_BEFORE_FULL:
                break

    def _take_latest(self, selection: Selection, within: float) -> None:
        for answer in reversed(self._answers):
            selection.take(answer, within=within)
        misses = 0
        latest, theme = self._messages[-1:], self._messages[:1]
        for entry in (*latest, *theme, *reversed(self._messages)):
            taken = selection.take(speech.words_of(entry), self._question(entry), self.outcome(entry), within=within)
            if (misses := 0 if taken else misses + 1) == MISSES_BEFORE_FULL:
                break

    def _later_on_subject(self, entry: Entry, instruction: str) -> list[Entry]:
        """Short messages that share its subject, and a brief correction right after it, which may not name that."""
        asked = set(terms(instruction))
        holders = (self._holders.get(term, ()) for term in asked)
        later = [
            other
            for other in {other for found in holders if len(found) <= RARE_WORD for other in found}
            if other.depth > entry.depth
            and len(asked & _short_terms(other)) >= SHARED_WORDS * min(len(asked), len(_short_terms(other)))
        ]
        following = self._log.request_at(self._log.line[min(entry.depth + 2, self._cut - 1)])
        words = words_of(following) if following and following is not entry else ""
        corrects = len(words) <= SHORT_ANSWER and any(map(str.isdigit, words)) and any(map(str.isdigit, instruction))
        return [*filter(None, [following] * corrects), *sorted(later, key=lambda e: e.depth)[-MOST_LATER_MESSAGES:]]

    def _question(self, entry: Entry) -> Quote | None:
        if len(entry.message.text) > SHORT_MESSAGE or not 0 < entry.depth <= self._cut:
            return None
        before = self._log.entry(self._log.line[entry.depth - 1])
        if before.voice is not Voice.ASSISTANT or len(words_of(entry).encode(errors="replace")) > SHORT_ANSWER:
            return None
        reply = replies.reply_of(before)
        return reply.question or (reply.close if carries_nothing(words_of(entry), "") else None)

    @cached_property
    def _messages(self) -> list[Entry]:
        return list(self._newest_first())[::-1]

    def _newest_first(self) -> Iterator[Entry]:
        """Without bare acknowledgements, and with only the last of a timer's messages that all got the same reply."""
        exchanges: set[tuple[str, str]] = set()
        for entry in map(self._log.entry, reversed(self._requests)):
            if entry.number in self._sent or not self.is_worth_quoting(entry):
                continue
            reply = self._log.entry(self._log.line[min(entry.depth + 1, self._cut - 1)]).message
            exchange = (_without_clock(entry), reply.text)
            if len(exchange[0]) <= SHORT_ANSWER or reply.calls or exchange not in exchanges:
                exchanges.add(exchange)
                yield entry

    def is_worth_quoting(self, entry: Entry) -> bool:
        key = (carries_nothing, self._acknowledgements and tuple(self._acknowledgements))
        if key not in entry.readings:
            before = self._log.entry(self._log.line[entry.depth - 1]).message.text if entry.depth else ""
            entry.readings[key] = carries_nothing(words_of(entry), before, self._acknowledgements)
        return bool(entry.message.attachments) or not entry.readings[key]

    @cached_property
    def _answers(self) -> list[Quote]:
        """The user's words that came inside tool results."""
        rounds = (round_at(self._log, self._log.entry(number)) for number in self._log.marked("answer", self._cut))
        found = (quotes_of_call(round_, index).answer for round_ in rounds for index in range(len(round_.outputs)))
        return list(dict.fromkeys(filter(None, found)))

    @cached_property
    def _holders(self) -> dict[str, list[Entry]]:
        holders = defaultdict(list)
        for entry in self._messages:
            for term in _short_terms(entry):
                holders[term].append(entry)
        return holders


def _rank(entry: Entry, instruction: Instruction) -> tuple[float, int]:
    return instruction.standing + PERSONAL_WEIGHT * instruction.personal, entry.number


@once
def _without_clock(entry: Entry) -> str:
    return _CLOCK.sub("", entry.message.text)


@once
def _short_terms(entry: Entry) -> frozenset[str]:
    return frozenset(terms(words) if len(words := words_of(entry)) <= SHORT_MESSAGE else ())
