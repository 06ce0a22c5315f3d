"""Reading a message as a query: its words, its days, whose words it asks for, and whether it looks back."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date

from ctxfold.history import Entry, Voice
from ctxfold.reading.filler import carries_nothing
from ctxfold.reading.voices import words_of
from ctxfold.recall import cues
from ctxfold.recall.passages import MARKS, SPEAKER, body_start, speaker_name
from ctxfold.recall.periods import Period, periods
from ctxfold.text.sentences import sentences
from ctxfold.text.words import character_terms, search_terms, simplified

# A long message is mostly pasted material. What it asks stands at its start or its end.
EDGE_CHARACTERS = 300
MOST_TERMS, MOST_PERIODS = 64, 8
FRAMING_WEIGHT = 0.2  # of "say" in "what did I say about the budget?"
# A follow-up borrows the words of a brief question before it. With more words than this, it stands by itself.
FOLLOW_UP_TERMS = 3
LONGEST_CHAIN = 3  # of follow-ups
MARGIN_DAYS = 3  # things are told a little before and after they happen

_CLAUSE_END = re.compile(r"[,，;；:：]")
_IDENTIFIER = re.compile(r"[a-z]{2}[_.][a-z]{2}|[a-z]/.*/|[a-z]-?\d{3}|\d{6}")


@dataclass(frozen=True)
class Query:
    text: str  # for the embedder
    words: Mapping[str, float] = field(default_factory=dict)  # with their weights
    sentences: Sequence[Query] = ()  # each read by itself, where there are several
    periods: Sequence[Period] = ()
    voice: Voice | None = None  # "what did I say", "what did you suggest"
    asks_for_start: bool = False  # of the conversation
    wants_overview: bool = False
    past_period: bool = False
    personal: bool = False  # is about these people, not about the world
    looks_back: bool = False  # says outright that it is about something said earlier
    called_out: Collection[str] = ()  # if one is a speaker's name, it is said to them and not about them
    follows: int = 0  # the entry whose brief question a short follow-up carries on

    @property
    def topic(self) -> list[str]:
        """The words of what is asked about."""
        return [word for word, weight in self.words.items() if weight > FRAMING_WEIGHT]

    @property
    def reaches_back(self) -> bool:
        """Whether it names anything that the past could be asked for."""
        return bool(self.topic or self.periods or self.wants_overview or self.asks_for_start)

    @property
    def all_words(self) -> set[str]:
        return set(self.topic).union(*(sentence.topic for sentence in self.sentences))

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
        own = {*self.words, *self.characters, *names, *self.days(), *self.days(MARGIN_DAYS), *MARKS}
        return own.union(*(sentence.terms for sentence in self.sentences))


def read_query(text: str, today: date | None) -> Query:
    said = _edges(text)
    text, is_long = simplified(said), len(said) > 2 * EDGE_CHARACTERS
    named, rest = periods(text, today)
    terms = search_terms(rest)
    framing = cues.framing_terms(of_overview=True)
    overview = not is_long and cues.wants_overview(text, has_subject=not framing.issuperset(terms))
    framing = cues.framing_terms(of_overview=overview)
    words = {term: FRAMING_WEIGHT if term in framing else 1.0 for term in terms}
    # A date may also be quoted, as in a log or a file's name, and a history may have no times at all.
    words |= {term: FRAMING_WEIGHT for term in (search_terms(text) if named else ()) if term not in words}
    words = dict(list(words.items())[-MOST_TERMS:])
    return Query(
        text=said,
        words=words,
        periods=named[:MOST_PERIODS],
        voice=cues.voice_asked_for(text),
        asks_for_start=cues.has(cues.START, text),
        wants_overview=overview,
        called_out=search_terms(cues.called_out(text)),
        past_period=any(not (today and period.has_year) or period.first < today for period in named),
        personal=not is_long and cues.is_personal(text),
        looks_back=cues.has(cues.LOOKS_BACK, text) or (overview and cues.has(cues.US, text)),
    )


def query_of(request: Entry, before: Sequence[Entry]) -> Query:
    """`before` are the entries that lead up to the request, from which a short follow-up borrows."""
    spoken = [entry for entry in before if entry.voice in (Voice.USER, Voice.ASSISTANT) and entry.message.text]
    query, today = _with_loans(request, spoken, LONGEST_CHAIN), request.at.date() if request.at else None
    parts = (replace(read_query(text, today), called_out=query.called_out) for text in _sentences(_body(request)))
    return replace(query, sentences=[part for part in parts if 1 < len(part.topic) < len(query.topic)])


def _sentences(text: str) -> list[str]:
    """The last clause counts as one too, since talk may run on with commas.

    In several lines or a long text, which is most often pasted, only the questions count.
    """
    text = _edges(text)
    parts = dict.fromkeys([*sentences(text), _CLAUSE_END.split(text)[-1].strip()])
    return [part for part in parts if "\n" not in text or part.endswith(("?", "？"))]


def _edges(text: str) -> str:
    text = text.strip()
    return f"{text[:EDGE_CHARACTERS]}\n{text[-EDGE_CHARACTERS:]}" if len(text) > 2 * EDGE_CHARACTERS else text


def _with_loans(request: Entry, spoken: Sequence[Entry], chain: int) -> Query:
    query = read_query(_body(request), request.at.date() if request.at else None)
    query = replace(query, called_out=[*query.called_out, *search_terms(speaker_name(words_of(request)) or "")])
    own = len(query.topic)
    place = next((i for i in reversed(range(len(spoken))) if spoken[i].voice is Voice.USER), None)
    if place is None or not chain or own > FOLLOW_UP_TERMS or query.wants_overview or query.asks_for_start:
        return query
    if (query.words and not cues.has(cues.FOLLOWS_UP, simplified(query.text))) or carries_nothing(query.text, ""):
        return query
    if request.message.attachments:  # "what is this?" is about them
        return query
    earlier = _with_loans(spoken[place], spoken[:place], chain - 1)
    is_brief = len(earlier.topic) <= 2 * FOLLOW_UP_TERMS  # a longer one brought its own material
    if own > 1 and not is_brief:
        return query
    return replace(
        query,
        text=f"{earlier.text[-EDGE_CHARACTERS:]}\n{query.text}",
        words={**earlier.words, **query.words},
        periods=query.periods or earlier.periods,
        voice=query.voice or earlier.voice,
        past_period=query.past_period or earlier.past_period,
        personal=query.personal or earlier.personal,
        looks_back=query.looks_back or earlier.looks_back,
        follows=earlier.follows or (spoken[place].number if is_brief else 0),
    )


def _body(entry: Entry) -> str:
    """Without an agent's additions, and the timestamp and the name that lead it, which say nothing of what is asked."""
    text = words_of(entry)
    body = text[body_start(text) :].lstrip()
    name = speaker_name(text)
    return body[len(name) + 1 :] if name and not name.isupper() and name.isascii() else body
