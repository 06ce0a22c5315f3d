"""How much of the folded past a message deserves, by the evidence that it is about that past.

Excerpts are paid for at the full price and may force a fold. The evidence is a sum, in log-odds, of how well the past
matches and how poorly what is in view does. Turns of phrase add to it, and none of them is needed.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ctxfold.recall.passages import BY_USER
from ctxfold.recall.query import Query
from ctxfold.recall.ranking import Ranking
from ctxfold.recall.scope import Flags, Floats, Scope

# Each weighs a share of the message's words, counted by rarity. They were rounded from a logistic regression of
# questions about earlier turns against turns of ordinary chats. A higher start finds more, and pays for more.
START = -1.2
IN_ONE_FOLDED_PASSAGE = 4.0
AMONG_USERS_FOLDED_WORDS = 2.9
IN_VIEW = -2.4
IN_LAST_EXCHANGE = -2.5  # on top of that: the message most likely goes on from there
IN_ANY_PASSAGE, USUAL_MEAN = -12.0, 0.15  # where the mean passage has more than is usual, the best has much by chance
FEW_PASSAGES = 10  # the mean counts so many more with no match, since a short past may all be on one subject
LENGTH = -1.0  # for each e-fold of its rare words: a long message brings its own material
# What a message's phrasing adds.
LOOKS_BACK, NAMES_SPEAKER, NAMES_PAST_DAY, NAMES_FOLDED_IDENTIFIER, PERSONAL = 2.5, 1.5, 1.5, 1.5, 1.0

# One word in common is chance, unless it is this much of the message. The second is for the user's other chats.
MOST_BY_CHANCE, MOST_BY_CHANCE_ELSEWHERE = 0.4, 0.6
# Two rare words in one passage are worth a glance, even among words that were never said, as another language's
# question words are. The passage must have this share of the message, and twice that of any passage in view.
RARE_WORDS, RARE_WORDS_SHARE = 1.7, 0.25
# With so much of the message, even an agent at work gets that glance.
SURE_SHARE, MOST_WAIVED_DOUBT = 0.55, 2.0
NO_EVIDENCE, GLANCE, FULL_EVIDENCE = -1.5, -1.2, 0.3
# From the least evidence to the fullest. More tokens would bury the answer, however large the budget.
LEAST_TOKENS, MOST_TOKENS, MOST_SHARE = 150, 12_000, 0.9
HIGHEST_FLOOR, LOWEST_FLOOR = 0.5, 0.07
# A fold for excerpts breaks the cache. One that cuts the record down also loses what the user said and no word finds.
WORTH_A_FOLD, WORTH_THE_RECORD = 0.6, 2.0
# A user's other chats need more evidence: a new chat is mostly about something new, and has nothing in view to say so.
# In a long past, some passage has all of any few words. So each rare word short of a few counts against a message that
# nothing else ties to the past.
OTHER_CHATS, FEW_RARE_WORDS, MISSING_RARE_WORD = -1.0, 2.5, -3.0


@dataclass(frozen=True, slots=True)
class Need:
    evidence: float

    def tokens(self, budget: int) -> int:
        return int(self._between(LEAST_TOKENS, max(min(budget * MOST_SHARE, MOST_TOKENS), LEAST_TOKENS)))

    @property
    def floor(self) -> float:
        """An excerpt must have this share of the best one's strength."""
        return self._between(HIGHEST_FLOOR, LOWEST_FLOOR)

    @property
    def is_worth_a_fold(self) -> bool:
        return self.evidence >= WORTH_A_FOLD

    @property
    def is_worth_the_record(self) -> bool:
        return self.evidence >= WORTH_THE_RECORD

    def _between(self, least: float, most: float) -> float:
        return least * math.pow(most / least, min((self.evidence - NO_EVIDENCE) / (FULL_EVIDENCE - NO_EVIDENCE), 1))


FULL_NEED = Need(math.inf)


def need_of(
    query: Query, scope: Scope, ranking: Ranking, out_of_view: Flags, in_view: Flags, doubt: float
) -> Need | None:
    """`doubt` counts against the evidence.

    A passage may be in neither set: a follow-up is not answered by the question that it follows.
    """
    if not query.topic:  # there are no words to weigh
        is_meant = query.wants_overview or query.asks_for_start or (ranking.names_day and query.past_period)
        return FULL_NEED if is_meant else None
    if query.wants_overview and query.looks_back:  # what is in view is only the end of what it asks for
        in_view = np.zeros_like(in_view)
    phrasing = _of_phrasing(query, scope, ranking, out_of_view)
    if not phrasing and _is_chance(scope, ranking, out_of_view, MOST_BY_CHANCE):
        return None
    evidence = _of_matches(scope, ranking, out_of_view, in_view) + phrasing
    if not phrasing:
        mean = float(ranking.shared.sum()) / (len(ranking.shared) + FEW_PASSAGES)
        evidence += IN_ANY_PASSAGE * max(mean - USUAL_MEAN, 0)
    if _has_rare_words(scope, ranking, out_of_view, in_view):
        is_beyond_doubt = _best(ranking.shared, out_of_view) >= SURE_SHARE
        evidence = max(evidence, GLANCE + min(doubt, MOST_WAIVED_DOUBT) * is_beyond_doubt)
    return Need(evidence - doubt) if evidence - doubt > NO_EVIDENCE else None


def tokens_of_other_chats(
    need: Need, query: Query, scope: Scope, ranking: Ranking, out_of_view: Flags, budget: int
) -> int:
    """How much of the excerpts may come from the user's other chats. A match on few words gets the least."""
    evidence = need.evidence + OTHER_CHATS
    if evidence <= NO_EVIDENCE:
        return 0
    if not _of_phrasing(query, scope, ranking, out_of_view):
        if _is_chance(scope, ranking, out_of_view, MOST_BY_CHANCE_ELSEWHERE):
            return 0
        evidence += MISSING_RARE_WORD * max(FEW_RARE_WORDS - sum(ranking.rarities.values()) / scope.rarity(""), 0)
    return Need(max(evidence, NO_EVIDENCE)).tokens(budget)


def _is_chance(scope: Scope, ranking: Ranking, out_of_view: Flags, most: float) -> bool:
    best = int(np.argmax(ranking.shared * out_of_view))
    words = sum(best in scope.places(word) for word in ranking.rarities)
    return words <= 1 and _best(ranking.shared, out_of_view) < most


def _has_rare_words(scope: Scope, ranking: Ranking, out_of_view: Flags, in_view: Flags) -> bool:
    shared = _best(ranking.shared, out_of_view)
    is_enough = shared * sum(ranking.rarities.values()) >= RARE_WORDS * scope.rarity("")
    return is_enough and shared >= max(RARE_WORDS_SHARE, 2 * _best(ranking.shared, in_view))


def _of_matches(scope: Scope, ranking: Ranking, out_of_view: Flags, in_view: Flags) -> float:
    by_user, whole = scope.having([BY_USER]), sum(ranking.rarities.values()) or 1
    users = out_of_view & by_user
    said = sum(rarity for word, rarity in ranking.rarities.items() if users[scope.places(word)].any()) / whole
    last_exchange = in_view & (scope.entries >= scope.entries.max(where=by_user, initial=0))
    return (
        START
        + IN_ONE_FOLDED_PASSAGE * _best(ranking.shared, out_of_view)
        + AMONG_USERS_FOLDED_WORDS * max(said, _best(ranking.shared, users))
        + IN_VIEW * _best(ranking.shared, in_view)
        + IN_LAST_EXCHANGE * _best(ranking.shared, last_exchange)
        + LENGTH * math.log1p(whole / scope.rarity(""))
    )


def _of_phrasing(query: Query, scope: Scope, ranking: Ranking, out_of_view: Flags) -> float:
    identifiers = filter(scope.count, query.identifiers)
    return (
        LOOKS_BACK * query.looks_back
        + NAMES_SPEAKER * ranking.names_speaker
        + NAMES_PAST_DAY * (ranking.names_day and query.past_period)
        + NAMES_FOLDED_IDENTIFIER * any(out_of_view[scope.places(word)].all() for word in identifiers)
        + PERSONAL * query.personal
    )


def _best(values: Floats, among: Flags) -> float:
    return float(values.max(where=among, initial=0))
