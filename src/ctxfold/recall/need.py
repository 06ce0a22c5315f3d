"""Whether a message reaches into the folded past, and how much of that past it deserves.

Excerpts are paid for at the full price and may force a fold. So a question about the past gets all that may bear on
it, one that closely matches the past gets a look, and a message that only touches a folded subject gets a glance.
"""

from __future__ import annotations

from dataclasses import dataclass

from ctxfold.recall.query import Query
from ctxfold.recall.ranking import Ranking
from ctxfold.recall.scope import Flags, Floats, Scope


@dataclass(frozen=True, slots=True)
class Need:
    share: float  # of the budget
    most_tokens: int  # more would bury the answer, however large the budget
    floor: float  # an excerpt must have this share of the best one's strength
    worth_a_fold: bool = True

    def tokens(self, budget: int) -> int:
        return min(max(int(budget * self.share), LEAST_TOKENS), self.most_tokens)


ANSWER = Need(share=0.9, most_tokens=12_000, floor=0.05)
LOOK = Need(share=0.4, most_tokens=4000, floor=0.15)
GLANCE = Need(share=0.1, most_tokens=1200, floor=0.4, worth_a_fold=False)
LEAST_TOKENS = 120
GLANCED_MESSAGES = 2000

# Lower bars find more answers, and pay for more excerpts that no one asked for.
IN_VIEW = 0.4  # a folded match with less than this of the strength of one in view adds little
LEAST_STRENGTH = 0.08
# When nothing says that a message is about the past, one folded passage must have this share of it,
DETAILED_SHARE, QUESTION_SHARE, STATEMENT_SHARE = 0.24, 0.5, 0.65
CLEAR_LEAD = 1.6  # and so many times as much as any passage in view.
DETAILED_WORDS = 2.0  # shared with a question. Fewer meet by chance.


def reach_of(query: Query, cut: int) -> int:
    """The depth from which the past is looked at. An ordinary turn must not cost more as the history grows."""
    could_ask_for_it = query.looks_back or query.identifiers or query.periods or (query.asks and not query.wants_work)
    return 0 if could_ask_for_it else max(cut - GLANCED_MESSAGES, 0)


def need_of(query: Query, scope: Scope, ranking: Ranking, out_of_view: Flags) -> Need | None:
    past, seen = _best(ranking.strength, out_of_view & ranking.matches), _best(ranking.strength, ~out_of_view)
    is_about_us = query.personal or (ranking.names_day and query.past_period and not query.wants_work)
    if (query.asks and ranking.names_speaker) or (past >= LEAST_STRENGTH and (query.looks_back or is_about_us)):
        if past >= IN_VIEW * seen and (query.asks or query.looks_back):
            return ANSWER
        if query.looks_back:
            return GLANCE
    return _by_overlap(query, ranking, out_of_view) or (GLANCE if _names_folded(query, scope, out_of_view) else None)


def _by_overlap(query: Query, ranking: Ranking, out_of_view: Flags) -> Need | None:
    shared, words = _best(ranking.shared, out_of_view), len(query.topic)
    if shared < CLEAR_LEAD * _best(ranking.shared, ~out_of_view):
        return None
    if not query.asks:
        return GLANCE if words > 1 and shared >= STATEMENT_SHARE else None
    if shared >= DETAILED_SHARE and shared * words > DETAILED_WORDS and not query.wants_work:
        return LOOK
    return GLANCE if shared >= QUESTION_SHARE else None


def _names_folded(query: Query, scope: Scope, out_of_view: Flags) -> bool:
    return any(out_of_view[scope.postings[word][0]].all() for word in query.identifiers if scope.count(word))


def _best(values: Floats, among: Flags) -> float:
    return float(values.max(where=among, initial=0))
