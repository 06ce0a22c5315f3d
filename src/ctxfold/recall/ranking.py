"""How well each passage answers a query: by its words, its meaning, its neighbours, its speaker and its day.

Strength is on an absolute scale, on which a passage that has all of the query's words is about 1. So it can be held
against a threshold, and a best match can still be a bad one.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from ctxfold.history import Voice
from ctxfold.recall.passages import AFTER_PAUSE, ASKS, BY_TOOL, BY_USER, DATED, SPEAKER
from ctxfold.recall.query import MARGIN_DAYS, Query
from ctxfold.recall.scope import Flags, Floats, Places, Scope
from ctxfold.text.words import CHARACTER

# BM25. Passages are short and even, so length counts for little.
SATURATION, LENGTH_WEIGHT = 0.7, 0.5
CHARACTER_WEIGHT = 0.3  # of a Chinese character against a word: more finds rewordings, and more noise
NAME_WEIGHT = 0.25  # a speaker's name is mostly said to them, not about them
# No passage has all of a long query, so the words after its few rarest count for less in a full match.
TELLING_TERMS, FURTHER_TERMS_WEIGHT = 4, 0.4
MEANING_WEIGHT = 1.2
LEAST_MEANING = 0.15  # below this, likeness is chance
FEW_PASSAGES = 4  # among so few, the mean likeness says little about chance

# What a passage lends to those after and before it. More finds replies that repeat no word, and spends more tokens.
FORWARD, BACKWARD, DECAY, REACH = 0.4, 0.3, 0.75, 4
TO_ANSWER = 0.35  # a question also gives this much away, to what follows it
ACROSS_PAUSE = 0.4
# The words of one episode are spread over many messages, so each also gains by the words in its stretch.
STRETCH, STRETCH_WEIGHT = 6, 0.4

# What is left to a passage that is not of the day, or by the speaker, that the query names. People misremember.
NEAR_DAY, OTHER_DAY, OTHER_SPEAKER, OTHER_VOICE, UNDATED = 0.55, 0.3, 0.5, 0.8, 0.8
DAY_ALONE = 0.1  # for being of the day, whatever the words
OPENING_PASSAGES = 6  # that "my first question" may mean
SPEAKER_SHARE = 0.02  # of the passages. A rarer "name" is a label, as in "Error: no such file".

# An assistant that says far more than the user mostly restates. So its best passage keeps its strength, and one
# that ranks after this many of its words keeps half. More finds more of a long answer, and fewer of the user's turns.
RESTATED_WORDS, ASKED_FOR_WORDS = 120, 600  # the second, where the query asks what the assistant said

STEEPNESS = 2.4  # makes half of the words a relevance of 0.7, and all of them 0.9
FIRST_BATCH = 256  # passages are sorted only as far as they are read


@dataclass(frozen=True, eq=False)
class Ranking:
    strength: Floats
    matches: Flags  # it matches by itself, or answers a question that does; the others are only context
    shared: Floats  # how much of the query it has: the share of the words, by rarity, or the likeness in meaning
    rarities: dict[str, float]  # of the words of what is asked about
    names_speaker: bool
    names_day: bool  # on or near which something was said

    def matches_from(self, relevance: float | None) -> Flags:
        if not relevance:
            return self.matches
        return self.matches & (1 - np.exp(-STEEPNESS * self.strength.astype(np.float64)) >= relevance)


def rank(scope: Scope, query: Query, cosines: Floats | None) -> Ranking:
    """`cosines` are those of the query's vector with each passage of the scope, which must not be empty."""
    names = [word for word in query.topic if scope.count(SPEAKER + word) > max(1, SPEAKER_SHARE * len(scope))]
    weights, asked_about = _weights(scope, query, names), [name for name in names if name not in query.called_out]
    topic = {_found_as(scope, word): query.words[word] for word in query.topic if word not in names}
    rarities = {term: scope.rarity(term) * weight for term, weight in topic.items()}
    own, matches, shared = _by_words(scope, weights), _with_words(scope, query), _shared(scope, rarities)
    if cosines is not None:
        meaning = _by_meaning(cosines)
        own, matches = own + MEANING_WEIGHT * meaning, matches | (meaning >= LEAST_MEANING)
        shared = np.maximum(shared, meaning)
    asks, of_the_day = scope.having([ASKS]), scope.having(query.days())
    matches[1:] |= matches[:-1] & asks[:-1]
    strength = _with_neighbours(scope, own, asks) + STRETCH_WEIGHT * _by_stretch(scope, query, weights)
    strength /= 1 + STRETCH_WEIGHT
    if query.periods and not query.topic:  # "what did we talk about yesterday?"
        strength += of_the_day
    if not (query.topic and (matches & of_the_day).any()):
        matches |= of_the_day
    if query.asks_for_start:
        opening = np.flatnonzero(~scope.having([BY_TOOL]))[:OPENING_PASSAGES]
        strength[opening] += DECAY ** np.arange(len(opening))
        matches[opening] = True
    strength += np.float32(DAY_ALONE) * of_the_day
    near = scope.having(query.days(MARGIN_DAYS)) | of_the_day
    if names_day := bool(near.any()):
        _lessen(strength, ~near, OTHER_DAY)
        _lessen(strength, near & ~of_the_day, NEAR_DAY)
    _prefer_speaker(strength, scope, query, asked_about)
    if query.asks_when and scope.count(DATED):
        _lessen(strength, ~scope.having([DATED]), UNDATED)
    return Ranking(strength, matches, shared, rarities, bool(asked_about), names_day)


def with_users_first(scope: Scope, query: Query, strength: Floats, among: Flags) -> Floats:
    """The strength of the passages `among`, so lessened that the assistant's do not crowd out the user's."""
    lessened = strength * among
    if excess := scope.assistants_excess:
        places = np.fromiter(islice(best_first(lessened, scope.by_assistant), FIRST_BATCH), np.intp)
        words_before = np.cumsum(scope.lengths[places]) - scope.lengths[places]
        words = ASKED_FOR_WORDS if query.voice is Voice.ASSISTANT else RESTATED_WORDS
        factors = 1 / (1 + excess * words_before / words)
        _lessen(lessened, scope.by_assistant, factors.min(initial=1))
        lessened[places] = strength[places] * factors
    return lessened


def best_first(strength: Floats, among: Flags) -> Iterator[int]:
    """Of two that are equal the later comes first, as it may correct the earlier."""
    places = np.flatnonzero(among & (strength > 0))
    batch = FIRST_BATCH
    while len(places):
        values = strength[places]
        top = values >= (np.partition(values, -batch)[-batch] if len(places) > batch else 0)
        yield from places[top][np.argsort(values[top], kind="stable")[::-1]].tolist()
        places, batch = places[~top], batch * 4


def relevance_of(strength: float) -> float:
    """Strength on the scale of a hit's score, from 0 to 1."""
    return 1 - math.exp(-STEEPNESS * strength)


def _found_as(scope: Scope, word: str) -> str:
    """A Chinese word of one character is often taken for part of its neighbour, so it counts wherever it stands."""
    return CHARACTER + word if scope.count(CHARACTER + word) else word


def _weights(scope: Scope, query: Query, names: list[str]) -> dict[str, float]:
    """What each term is worth, as a share of a full match. A word that was never said counts against every passage."""

    def full(worths: dict[str, float], telling: int) -> float:
        ordered = sorted(worths.values(), reverse=True)
        return sum(ordered[:telling]) + FURTHER_TERMS_WEIGHT * sum(ordered[telling:])

    words = {
        term: scope.rarity(term) * weight * (NAME_WEIGHT if term in names else 1)
        for term, weight in query.words.items()
    }
    characters = {term: scope.rarity(term) * CHARACTER_WEIGHT for term in query.characters}
    whole = full(words, TELLING_TERMS) + full(characters, 2 * TELLING_TERMS)
    return {term: worth / whole for term, worth in (words | characters).items()}


def _by_words(scope: Scope, weights: dict[str, float]) -> Floats:
    scores = np.zeros(len(scope), np.float32)
    usual = max(float(scope.lengths.mean()), 1.0)
    for term in filter(scope.count, weights):
        places, counts = scope.postings[term]
        damping = SATURATION * (1 - LENGTH_WEIGHT + LENGTH_WEIGHT / usual * scope.lengths[places])
        scores[places] += weights[term] * (SATURATION + 1) * counts / (counts + damping)
    return scores


def _shared(scope: Scope, rarities: dict[str, float]) -> Floats:
    shared = np.zeros(len(scope), np.float32)
    whole = sum(rarities.values())
    for word, rarity in rarities.items():
        shared[scope.places(word)] += rarity / whole
    return shared


def _with_words(scope: Scope, query: Query) -> Flags:
    """Where no word is found, half of the Chinese characters will do."""
    flags = scope.having(query.topic or query.words)
    if flags.any() or not query.characters:
        return flags
    shared: Places = np.sum([scope.having([term]) for term in query.characters], axis=0)
    return 2 * shared >= len(query.characters)


def _by_meaning(cosines: Floats) -> Floats:
    """Unrelated texts have a cosine of 0.1 with one model and 0.8 with another, so the scale starts at the mean."""
    chance = float(cosines.sum(dtype=np.float64)) / (len(cosines) + FEW_PASSAGES)
    return np.maximum((cosines - chance) / (1 - chance), 0)


def _with_neighbours(scope: Scope, own: Floats, asks: Flags) -> Floats:
    links = np.where(scope.having([AFTER_PAUSE])[1:], np.float32(ACROSS_PAUSE), np.float32(1))
    from_before, from_after = np.zeros_like(own), np.zeros_like(own)
    for _ in range(REACH):
        from_before[1:] = links * np.maximum(own, DECAY * from_before)[:-1]
        from_after[:-1] = links * np.maximum(own, DECAY * from_after)[1:]
    given = TO_ANSWER * own * asks
    strength: Floats = own - given + FORWARD * from_before + BACKWARD * from_after
    strength[1:] += links * given[:-1]
    return strength


def _by_stretch(scope: Scope, query: Query, weights: dict[str, float]) -> Floats:
    """Each word counts once, and fades by half with each stretch that lies between."""
    shares = np.zeros(len(scope) // STRETCH + 1, np.float32)
    for word in filter(scope.count, query.words):
        near = np.zeros_like(shares)
        near[scope.postings[word][0] // STRETCH] = weights[word]
        for _ in range(2):
            half = near / 2
            np.maximum(near[1:], half[:-1], out=near[1:])
            np.maximum(near[:-1], half[1:], out=near[:-1])
        shares += near
    return np.repeat(shares, STRETCH)[: len(scope)]


def _prefer_speaker(strength: Floats, scope: Scope, query: Query, names: list[str]) -> None:
    if names:
        _lessen(strength, ~scope.having(SPEAKER + name for name in names), OTHER_SPEAKER)
    elif query.voice is Voice.USER:
        _lessen(strength, ~scope.having([BY_USER]), OTHER_VOICE)
    elif query.voice is Voice.ASSISTANT:
        _lessen(strength, scope.having([BY_USER, BY_TOOL]), OTHER_VOICE)


def _lessen(strength: Floats, where: Flags, factor: float) -> None:
    strength *= np.where(where, np.float32(factor), np.float32(1))
