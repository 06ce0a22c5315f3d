"""Ranking the sentences of folded rounds, and setting the best of them out turn by turn."""

from __future__ import annotations

import heapq
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from ctxfold.folding.ledger.changes import Changes
from ctxfold.folding.ledger.reading import clipped
from ctxfold.folding.ledger.unpinned import Unpinned
from ctxfold.folding.ledger.wording import Language, Wording
from ctxfold.folding.summary.statements import Act, act_of, asks_back, leans_on_another, statements
from ctxfold.folding.view import View
from ctxfold.history import Entry, Round, Voice
from ctxfold.reading.rounds import own_words
from ctxfold.text.values import find_values
from ctxfold.text.words import terms

# What a sentence is worth before its content is looked at.
WORTH = {Act.ASKED: 2.2, Act.TOLD: 1.3, Act.DECIDED: 2.4, Act.FOUND: 2.2, Act.DONE: 2.8, Act.OPEN: 3.0, Act.SAID: 0.8}
VALUE_WORTH = 0.5  # for each exact value, up to MOST_VALUES
MOST_VALUES = 3
LEAD_WORTH = 0.9  # for opening its message, where the answer usually stands
ANSWER_WORTH = 1.0  # for sharing all its words with what the user had just asked; less for fewer
QUESTION_WORTH = 1.5  # the same, for the request now being worked on
ON_TOPIC = 0.4  # raises the worth by this share when all its words are ones that the conversation keeps coming back to
TOPIC_WORDS = 25
OPENING_WORTH = 1.0  # for standing in the first message, which says what it is all about
ANSWERED = 0.65  # factor on a request that has had its reply, which says more
LEANING = 0.45  # factor on a sentence that points back at another
IN_PASSING = 0.6  # factor on what the assistant says between calls, as against its reply
SAME_MESSAGE = 0.75  # factor for each sentence already taken from a message, which spreads the summary out
SMALL_ROOM, NO_VALUE = 64, 0.5  # in so few tokens, with none left for a ledger: the factor on a sentence with no value
HALF_LIFE = 150  # rounds until a sentence counts half
LEAST_WORTH = 1.1  # below this a sentence is left out even when there is room
FEWEST_TERMS = 3
SAME_THING = 0.6  # share of a sentence's words that another must have to repeat it
MOST_SENTENCES = 900  # past this the best KEPT_SENTENCES stay, which bounds the cost of a render
KEPT_SENTENCES = 600


@dataclass(slots=True, eq=False)
class _Sentence:
    text: str
    act: Act
    ref: str
    by_user: bool
    terms: frozenset[str]
    values: tuple[str, ...]
    worth: float
    seen: int  # the number of its round
    order: int
    turn: int
    retired: bool = False


class Summary:
    def __init__(self) -> None:
        self._now = self._order = self._turn = 0
        self._sentences: list[_Sentence] = []
        self._language = Language()
        self._changes = Changes()
        self._asked: frozenset[str] = frozenset()  # the words of the latest user message
        self._pins: list[frozenset[str]] = []  # and of its pins
        self._unpinned = Unpinned()
        self._open: list[_Sentence] = []
        self._answered: set[int] = set()  # turns that ended with a reply

    def absorb(self, round_: Round, pinned: Collection[str]) -> None:
        """Takes in the next round. `pinned` are its sentences that are or were pins, and so not ours to repeat."""
        self._now += 1
        for entry in round_.entries:
            if entry.voice is Voice.USER:
                self._hear_user(entry, pinned)
            elif entry.voice is Voice.ASSISTANT and entry.message.text:
                self._read(entry, clipped(entry.message.text), IN_PASSING if round_.calls else 1.0)
                if not round_.calls and not asks_back(entry.message.text):
                    self._answered.add(self._turn)
        if len(self._sentences) > MOST_SENTENCES:
            live = [sentence for sentence in self._sentences if not sentence.retired]
            self._sentences = heapq.nlargest(KEPT_SENTENCES, live, key=self._faded)
            self._answered &= {self._turn, *(sentence.turn for sentence in self._sentences)}

    def render(self, room: int, view: View) -> str:
        """One line for each message that is quoted, oldest first, in at most `room` tokens."""
        chosen = self._choose(room, view)
        while chosen and view.tokenizer.count(text := self._write(chosen)) > room:
            chosen.pop()
        return text if chosen else ""

    def _hear_user(self, entry: Entry, pinned: Collection[str]) -> None:
        text = clipped(own_words(entry.message.text))
        self._turn += 1
        self._language.hear(text)
        self._pins = [frozenset(terms(pin)) for pin in pinned]
        text = self._unpinned.text(text, pinned)
        self._asked = frozenset(terms(text[:2000]))
        self._read(entry, text, 1.0)

    def _read(self, entry: Entry, text: str, factor: float) -> None:
        by_user, lead = entry.voice is Voice.USER, LEAD_WORTH
        for statement in statements(text):
            found = list(find_values(statement))
            values = tuple(dict.fromkeys(value.text for value in found))
            self._retire(self._changes.replaced_by(statement, found))
            words = frozenset(terms(statement))
            act = act_of(statement, by_user, bool(values))
            if act is None or len(words) < FEWEST_TERMS - (act is Act.ASKED or bool(values)):
                continue
            if not by_user and self._echoes_a_pin(words, values):
                continue
            worth = WORTH[act] + lead + VALUE_WORTH * min(len(values), MOST_VALUES)
            worth += 0 if by_user else ANSWER_WORTH * _share(words, self._asked)
            worth += OPENING_WORTH if by_user and self._turn == 1 else 0
            worth *= LEANING if leans_on_another(statement) else 1
            lead = 0.0
            if worth * factor >= LEAST_WORTH:
                self._order += 1
                where = (self._now, self._order, self._turn)
                self._keep(_Sentence(statement, act, entry.ref, by_user, words, values, worth * factor, *where))

    def _echoes_a_pin(self, words: frozenset[str], values: Iterable[str]) -> bool:
        """The assistant's "I will keep it under $500" would outlive the pin if that were revoked."""
        return any(value in self._unpinned.values for value in values) or any(
            max(_share(pin, words), _share(words, pin)) >= 0.4 for pin in self._pins
        )

    def _keep(self, sentence: _Sentence) -> None:
        self._sentences.append(sentence)
        if sentence.act is Act.OPEN:
            self._open = [*self._open[-20:], sentence]
        elif sentence.act is Act.DONE:
            for item in self._open:
                if item.ref != sentence.ref and len(item.terms & sentence.terms) >= max(2, len(item.terms) / 3):
                    item.retired = True

    def _retire(self, replaced: list[str]) -> None:
        for value in replaced:
            for sentence in self._sentences:
                sentence.retired |= value in sentence.values and sentence.seen < self._now

    def _faded(self, sentence: _Sentence) -> float:
        age = 0 if sentence.turn == 1 and sentence.by_user else self._now - sentence.seen
        return sentence.worth * HALF_LIFE / (HALF_LIFE + age)

    def _topic(self) -> frozenset[str]:
        turns = {(term, sentence.turn) for sentence in self._sentences for term in sentence.terms if len(term) > 1}
        counts = Counter(term for term, _ in turns)
        common = heapq.nlargest(TOPIC_WORDS, ((count, term) for term, count in counts.items() if count > 1))
        return frozenset(term for _, term in common)

    def _is_answered(self, sentence: _Sentence) -> bool:
        return sentence.act is Act.ASKED and sentence.turn in self._answered

    def _choose(self, room: int, view: View) -> list[_Sentence]:
        question = frozenset(terms(view.question[:2000]))
        topic = self._topic()
        queue = []
        for sentence in self._sentences:
            if not sentence.retired:
                score = self._faded(sentence) + QUESTION_WORTH * _share(sentence.terms, question)
                score *= 1 + ON_TOPIC * _share(sentence.terms, topic)
                score *= ANSWERED if self._is_answered(sentence) and sentence.turn > 1 else 1
                score *= NO_VALUE if room < SMALL_ROOM and not sentence.values else 1
                queue.append((-score / (len(sentence.terms) + 8) ** 0.3, -sentence.order, 0, sentence))
        heapq.heapify(queue)
        chosen: list[_Sentence] = []
        taken: dict[str, int] = {}
        while queue and room > FEWEST_TERMS * 2:
            score, order, siblings, sentence = heapq.heappop(queue)
            if (count := taken.get(sentence.ref, 0)) > siblings:
                heapq.heappush(queue, (score * SAME_MESSAGE ** (count - siblings), order, count, sentence))
                continue
            if len(sentence.terms) > room or any(_repeats(sentence, other) for other in chosen):
                continue
            cost = view.tokenizer.count(sentence.text) + (2 if count else 7)
            if cost <= room and sentence.text not in view.shown:
                chosen.append(sentence)
                taken[sentence.ref] = count + 1
                room -= cost
        return chosen

    def _write(self, chosen: list[_Sentence]) -> str:
        lines: dict[str, list[str]] = {}
        wording = self._language.wording
        for sentence in sorted(chosen, key=lambda sentence: sentence.order):
            line = lines.setdefault(sentence.ref, [f"{sentence.ref} {self._speaker(sentence, wording)}:"])
            mark = {Act.DONE: wording.done, Act.OPEN: wording.open}.get(sentence.act)
            if len(line) > 1 and line[-1][-1].isalnum():  # an item of a list, which would run into the next
                line.append("|")
            line.append(f"[{mark}] {sentence.text}" if mark else sentence.text)
        return "\n".join(" ".join(line) for line in lines.values())

    def _speaker(self, sentence: _Sentence, wording: Wording) -> str:
        if not sentence.by_user:
            return wording.assistant
        return f"{wording.user} ({wording.answered})" if self._is_answered(sentence) else wording.user


def _share(words: frozenset[str], among: frozenset[str]) -> float:
    return len(words & among) / len(words) if words else 0.0


def _repeats(sentence: _Sentence, other: _Sentence) -> bool:
    """Whether it adds nothing to the other. That a thing was done adds to its having been asked for."""
    if len(sentence.terms & other.terms) < SAME_THING * len(sentence.terms):
        return False
    return all(value in other.values for value in sentence.values) and (sentence.act is Act.DONE) <= (
        other.act is Act.DONE
    )
