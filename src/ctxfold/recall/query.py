"""Reading a message as a query: its words, its days, whose words it asks for, and whether it looks back."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date

from ctxfold.history import Entry, Voice
from ctxfold.recall import cues
from ctxfold.recall.passages import MARKS, SPEAKER, body_start, speaker_name
from ctxfold.recall.periods import Period, periods
from ctxfold.text.words import character_terms, search_terms

# A long message is mostly pasted material. What it asks stands at its start or its end.
EDGE_CHARACTERS = 300
MOST_TERMS, MOST_PERIODS = 64, 8
FRAMING_WEIGHT = 0.2  # of "say" in "what did I say about the budget?"
# What a follow-up borrows: the words of the question before it, and the first words of that question's answer.
QUESTION_WEIGHT, ANSWER_WEIGHT, ANSWER_TERMS = 0.7, 0.2, 12
FOLLOW_UP_TERMS = 3  # a message with more words of its own stands by itself
LONGEST_CHAIN = 3  # of follow-ups
MARGIN_DAYS = 3  # things are told a little before and after they happen

_IDENTIFIER = re.compile(r"[a-z]{2}[_.][a-z]{2}|[a-z]/.*/|[a-z]-?\d{3}|\d{6}")


@dataclass(frozen=True)
class Query:
    text: str  # for the embedder
    words: Mapping[str, float] = field(default_factory=dict)  # with their weights
    periods: Sequence[Period] = ()
    voice: Voice | None = None  # "what did I say", "what did you suggest"
    asks: bool = False  # is a question, or an order to tell
    asks_when: bool = False
    asks_for_start: bool = False  # of the conversation
    wants_work: bool = False  # and not a fact: "how do I", "can you write", or any long message
    past_period: bool = False
    personal: bool = False  # asks about these people, not about the world
    looks_back: bool = False  # says outright that it is about something said earlier

    @property
    def topic(self) -> list[str]:
        """The words of what is asked about."""
        return [word for word, weight in self.words.items() if weight > FRAMING_WEIGHT]

    @property
    def identifiers(self) -> list[str]:
        """Paths, symbols and ids, which name one thing only."""
        return [word for word in self.topic if _IDENTIFIER.search(word)]

    @property
    def characters(self) -> list[str]:
        return character_terms(self.topic)

    def days(self, margin: int = 0) -> list[str]:
        return [term for period in self.periods for term in period.widened(margin).terms()]

    @property
    def terms(self) -> set[str]:
        """All that ranking may look up."""
        names = (SPEAKER + word for word in self.words)
        return {*self.words, *self.characters, *names, *self.days(), *self.days(MARGIN_DAYS), *MARKS}


def read_query(text: str, today: date | None) -> Query:
    text = text.strip()
    if is_long := len(text) > 2 * EDGE_CHARACTERS:
        text = f"{text[:EDGE_CHARACTERS]}\n{text[-EDGE_CHARACTERS:]}"
    named, rest = periods(text, today)
    framing = cues.framing_terms()
    words = {term: FRAMING_WEIGHT if term in framing else 1.0 for term in search_terms(rest)}
    # A date may also be quoted, as in a log or a file's name, and a history may have no times at all.
    words |= {term: FRAMING_WEIGHT for term in (search_terms(text) if named else ()) if term not in words}
    question = cues.question_in(text)
    wants_work = is_long or cues.wants_advice(question)
    return Query(
        text=text,
        words=dict(list(words.items())[:MOST_TERMS]),
        periods=named[:MOST_PERIODS],
        voice=cues.voice_asked_for(text),
        asks=bool(question),
        asks_when=cues.asks_when(question),
        asks_for_start=cues.asks_for_start(text),
        wants_work=wants_work,
        past_period=any(not (today and period.has_year) or period.first < today for period in named),
        personal=not wants_work and cues.is_personal(question),
        looks_back=cues.looks_back(text),
    )


def query_of(request: Entry, before: Sequence[Entry]) -> Query:
    """`before` are the entries that lead up to the request, from which a short follow-up borrows."""
    spoken = [entry for entry in before if entry.voice in (Voice.USER, Voice.ASSISTANT) and entry.message.text]
    return _with_loans(request, spoken, LONGEST_CHAIN)


def _with_loans(request: Entry, spoken: Sequence[Entry], chain: int) -> Query:
    query = read_query(_body(request), request.at.date() if request.at else None)
    own = len(query.topic)
    place = next((i for i in reversed(range(len(spoken))) if spoken[i].voice is Voice.USER), None)
    if place is None or not chain or own > FOLLOW_UP_TERMS or not cues.follows_up(query.text, has_words=bool(own)):
        return query
    earlier = _with_loans(spoken[place], spoken[:place], chain - 1)
    answer = search_terms(_body(spoken[-1])[:EDGE_CHARACTERS]) if place < len(spoken) - 1 else []
    words = dict.fromkeys(answer[:ANSWER_TERMS], ANSWER_WEIGHT)
    words |= {term: weight * QUESTION_WEIGHT for term, weight in earlier.words.items()}
    return replace(
        query,
        text=f"{earlier.text[-EDGE_CHARACTERS:]}\n{query.text}",
        words=words | dict(query.words),
        periods=query.periods or earlier.periods,
        voice=query.voice or earlier.voice,
        asks=query.asks or earlier.asks,
        past_period=query.past_period or earlier.past_period,
        personal=query.personal or earlier.personal,
        looks_back=query.looks_back or earlier.looks_back,
    )


def _body(entry: Entry) -> str:
    """Without the timestamp and the name that lead it, which say nothing of what is asked."""
    text = entry.message.text
    body = text[body_start(text) :].lstrip()
    name = speaker_name(text)
    return body[len(name) + 1 :] if name and not name.isupper() and name.isascii() else body
