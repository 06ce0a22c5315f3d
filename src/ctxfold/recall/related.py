"""What comes back with a match, though it may have few of the message's words itself."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from ctxfold.recall.passages import BY_USER
from ctxfold.recall.scope import Floats, Scope
from ctxfold.text.words import search_terms

# A user's message gains this much of what the best passage of its turn has over it. A reply spells out what was meant.
FROM_REPLY = 0.45
# The rarest words of the best matches find other passages on their subject. More finds rewordings, and strays further.
LEADS, WORDS_READ, RELATED_WORDS, RELATED_WEIGHT = 3, 48, 12, 0.3
TELLING_WORDS = 4  # a passage with so many of the rarest words is wholly on the subject
# The newest of the user's messages on the subject of a best match rank just below it, since they may correct it.
UPDATES, UPDATE_SHARE, UPDATE_STRENGTH = 2, 0.6, 0.8


def with_openings(scope: Scope, strength: Floats) -> Floats:
    """Raises the opening of each user's message, which says what the rest and the reply are about."""
    starts = np.flatnonzero(scope.starts_message)
    openings = starts[scope.having([BY_USER])[starts]]
    if not len(openings):
        return strength
    raised = strength.copy()
    raised[openings] = np.maximum.reduceat(strength, starts)[np.searchsorted(starts, openings)]
    of_turn = np.maximum.reduceat(strength, openings)
    raised[openings] += FROM_REPLY * scope.assistants_excess * (of_turn - raised[openings])
    return raised


def words_of_lead(text: str) -> list[str]:
    return list(dict.fromkeys(search_terms(text)))[:WORDS_READ]


def with_related(
    scope: Scope, strength: Floats, shared: Floats, leads: Mapping[int, Sequence[str]], asked: Mapping[str, float]
) -> Floats:
    """`leads` are the best matches, by place, with their words. The scope has the postings of those, and `BY_USER`."""
    worths = Counter[str]()
    for place, words in leads.items():
        worths.update({word: strength[place] * scope.rarity(word) for word in words if word not in asked})
    raised: Floats = strength + RELATED_WEIGHT * strength[list(leads)].max() * _share_of(scope, worths)
    by_user = scope.having([BY_USER])
    for place, words in leads.items():
        on_subject = _share_of(scope, {word: scope.rarity(word) for word in words}) + shared >= UPDATE_SHARE
        later = np.flatnonzero(on_subject & by_user & (scope.entries > scope.entries[place]))[-UPDATES:]
        raised[later] = np.maximum(raised[later], UPDATE_STRENGTH * raised[place])
    return raised


def _share_of(scope: Scope, worths: Mapping[str, float]) -> Floats:
    """How much each passage has of the worthiest words that were said more than once."""
    words = sorted((word for word in worths if scope.count(word) > 1), key=lambda word: -worths[word])[:RELATED_WORDS]
    shares = np.zeros(len(scope), np.float32)
    whole = sum(worths[word] for word in words[:TELLING_WORDS])
    for word in words:
        shares[scope.places(word)] += worths[word] / whole
    return np.minimum(shares, 1)
