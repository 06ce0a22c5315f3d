"""How well each passage answers a query: by its words, its meaning, its neighbours, its speaker and its day.

Strength is on an absolute scale, on which a passage that has all of the query's words is about 1. So it can be held
against a threshold, and a best match can still be a bad one.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from ctxfold.history import Voice
from ctxfold.recall.passages import ASKS, BY_TOOL, BY_USER, OPENS_CHAT, SPEAKER
from ctxfold.recall.query import MARGIN_DAYS, Query
from ctxfold.recall.scope import Flags, Floats, Places, Scope

SATURATION, LENGTH_WEIGHT = 0.7, 0.5  # of BM25. Passages are short and even, so length counts for little.
CHARACTER_WEIGHT = 0.3  # of a Chinese character against a word: more finds rewordings, and more noise
LEAST_MEANING = 0.15  # below this, likeness is chance
# A word also counts for the passages around it, less with each step. More finds replies that repeat no word.
NEARBY, FADING, REACH = 0.6, 0.85, 10
# What is left to a passage that is not of the day, or by the speaker, that the query names. People misremember.
MISMATCH = 0.35
DAY_ALONE = 0.2  # for being of the day, whatever the words
SPEAKER_SHARE = 0.02  # of the passages. A rarer "name" is a label, as in "Error: no such file".
# An assistant that says far more than the user mostly restates. So its best passage keeps its strength, and one
# that ranks after this many of its words keeps half. More finds more of a long answer, and fewer of the user's turns.
RESTATED_WORDS = 120
# The rarest words of the best matches find other passages on their subject. More finds rewordings, and strays further.
LEADS, RELATED_WORDS, RELATED_WEIGHT = 3, 4, 0.25
STEEPNESS = 2.4  # makes half of the words a relevance of 0.7, and all of them 0.9
FIRST_BATCH = 256  # passages are sorted only as far as they are read


@dataclass(frozen=True, eq=False)
class Ranking:
    strength: Floats
    matches: Flags  # it matches by itself, or answers a question that does; the others are only context

    def matches_from(self, relevance: float | None) -> Flags:
        if not relevance:
            return self.matches
        return self.matches & (1 - np.exp(-STEEPNESS * self.strength.astype(np.float64)) >= relevance)


def rank(scope: Scope, query: Query, meaning: Floats | None) -> Ranking:
    """`meaning` is from `likeness`. The scope must not be empty."""
    chats = np.cumsum(scope.having([OPENS_CHAT]), dtype=np.int32)
    strength, matches = np.zeros(len(scope), np.float32), _with_words(scope, query)
    for places, values in _by_words(scope, query):
        strength += _with_neighbours(places, values, chats)
    if meaning is not None:
        alike = np.flatnonzero(meaning >= LEAST_MEANING)
        strength += _with_neighbours(alike, meaning[alike], chats)
        matches[alike] = True
    matches[1:] |= matches[:-1] & scope.having([ASKS])[:-1]
    of_the_day = scope.having(query.days())
    strength += of_the_day * (DAY_ALONE if query.topic else 1)  # no topic: "what did we talk about yesterday?"
    if not (query.topic and (matches & of_the_day).any()):
        matches |= of_the_day
    if query.asks_for_start:
        opening = np.flatnonzero(~scope.having([BY_TOOL]))[:REACH]
        strength[opening] += FADING ** np.arange(len(opening))
        matches[opening] = True
    for named in (of_the_day, of_the_day | scope.having(query.days(MARGIN_DAYS)), _by_speaker(scope, query)):
        if named.any():
            strength[~named] *= MISMATCH
    return Ranking(strength, matches)


def likeness(cosines: Floats) -> Floats:
    """Unrelated texts have a cosine of 0.1 with one model and 0.8 with another, so the scale starts at the mean."""
    chance = float(cosines.sum(dtype=np.float64)) / (len(cosines) + REACH)  # a few passages say little about chance
    return np.maximum((cosines - chance) / (1 - chance), 0)


def speakers_in(scope: Scope, query: Query) -> list[str]:
    """The words of the query that are names of speakers."""
    return [word for word in query.topic if scope.count(SPEAKER + word) > max(1, SPEAKER_SHARE * len(scope))]


def with_users_first(scope: Scope, query: Query, strength: Floats, among: Flags) -> Floats:
    """The strength of the passages `among`, so lessened that the assistant's do not crowd out the user's."""
    lessened = strength * among
    if scope.assistants_excess and query.voice is not Voice.ASSISTANT:
        places = np.fromiter(islice(best_first(lessened, scope.by_assistant), FIRST_BATCH), np.intp)
        words_before = np.cumsum(scope.lengths[places]) - scope.lengths[places]
        factors = 1 / (1 + scope.assistants_excess * words_before / RESTATED_WORDS)
        lessened[scope.by_assistant] *= factors.min(initial=1)
        lessened[places] = strength[places] * factors
    return lessened


def with_related(scope: Scope, strength: Floats, leads: Mapping[int, Sequence[str]]) -> Floats:
    """Raises what shares the rarest words of a best match, above all what the user said later, which may correct it.

    `leads` are those matches, by place, with their words that were not asked for.
    """
    gains = np.zeros_like(strength)
    for place, words in leads.items():
        rarest = Counter({word: scope.rarity(word) for word in words if scope.count(word) > 1})
        shares = scope.shares(dict(rarest.most_common(RELATED_WORDS)))
        is_later = scope.having([BY_USER]) & (scope.entries > scope.entries[place])
        gains = np.maximum(gains, strength[place] * shares * np.where(is_later, NEARBY, RELATED_WEIGHT))
    return strength + gains


def best_first(strength: Floats, among: Flags) -> Iterator[int]:
    """Of two that are equal the later comes first, as it may correct the earlier."""
    places = np.flatnonzero(among & (strength > 0))
    batch = FIRST_BATCH
    while len(places):
        values = strength[places]
        top = values >= (np.partition(values, -batch)[-batch] if len(places) > batch else 0)
        yield from places[top][np.argsort(values[top], kind="stable")[::-1]].tolist()
        places, batch = places[~top], batch * 2


def relevance_of(strength: float) -> float:
    """Strength on the scale of a hit's score, from 0 to 1."""
    return 1 - math.exp(-STEEPNESS * strength)


def _by_words(scope: Scope, query: Query) -> Iterator[tuple[Places, Floats]]:
    """Each term's BM25, as a share of a full match. A word that was never said counts against every passage."""
    weights = {**dict.fromkeys(query.characters, CHARACTER_WEIGHT), **query.words}
    worths = {term: scope.rarity(term) * weight for term, weight in weights.items()}
    whole, usual = sum(worths.values()), max(float(scope.lengths.mean()), 1)
    for term in filter(scope.count, worths):
        places, counts = scope.postings[term]
        damping = SATURATION * (1 - LENGTH_WEIGHT + LENGTH_WEIGHT / usual * scope.lengths[places])
        yield places, (worths[term] / whole * (SATURATION + 1) * counts / (counts + damping)).astype(np.float32)


def _with_neighbours(places: Places, values: Floats, chats: Places) -> Floats:
    """The values at their places, and a part of them nearby in the same chat."""
    steps = np.arange(-REACH, REACH + 1)
    targets = np.clip(places[:, None] + steps, 0, len(chats) - 1)
    parts = np.where(steps, NEARBY * FADING ** np.abs(steps), 1).astype(np.float32)
    spread = np.zeros(len(chats), np.float32)
    lent = values[:, None] * parts * (chats[targets] == chats[places, None])
    np.maximum.at(spread, targets.ravel(), lent.ravel())
    return spread


def _with_words(scope: Scope, query: Query) -> Flags:
    """Where no word is found, half of the Chinese characters will do."""
    flags = scope.having(query.topic or query.words)
    if flags.any() or not query.characters:
        return flags
    shared: Places = np.sum([scope.having([term]) for term in query.characters], axis=0)
    return 2 * shared >= len(query.characters)


def _by_speaker(scope: Scope, query: Query) -> Flags:
    """The passages of whoever the query asks about."""
    if names := [name for name in speakers_in(scope, query) if name not in query.called_out]:
        return scope.having(SPEAKER + name for name in names)
    if query.voice is Voice.ASSISTANT:
        return scope.by_assistant
    return scope.having([BY_USER] if query.voice is Voice.USER else [])
