"""Whether a message reaches into the folded past, and how much of that past it deserves.

Excerpts are paid for at the full price and may force a fold, so there are three answers. A question about the past gets
all that may bear on it. A message that only touches a folded subject gets a glance. Any other gets nothing.
"""

from __future__ import annotations

from dataclasses import dataclass

from ctxfold.recall.query import Query
from ctxfold.recall.ranking import Ranking
from ctxfold.recall.scope import Flags


@dataclass(frozen=True, slots=True)
class Need:
    share: float  # of the budget
    most_tokens: int  # more would bury the answer, however large the budget
    floor: float  # an excerpt must have this share of the best one's strength

    def tokens(self, budget: int) -> int:
        return min(max(int(budget * self.share), LEAST_TOKENS), self.most_tokens)


ANSWER = Need(share=0.9, most_tokens=12_000, floor=0.04)
GLANCE = Need(share=0.1, most_tokens=1200, floor=0.4)
LEAST_TOKENS = 120

# The strength that the best folded passage needs, by itself and as a multiple of the best one in view.
# Lower finds more answers, and pays for more excerpts that no one asked for.
ABOUT_THE_PAST = (0.1, 0.4)
MAYBE_THE_PAST = (0.3, 0.8)
QUESTION = (0.45, 1.2)
STATEMENT = (0.7, 1.5)


def need_of(query: Query, ranking: Ranking, out_of_view: Flags) -> Need | None:
    past = float(ranking.strength.max(where=out_of_view & ranking.matches, initial=0))
    seen = float(ranking.strength.max(where=~out_of_view, initial=0))

    def clears(bar: tuple[float, float]) -> bool:
        return past >= max(bar[0], bar[1] * seen)

    is_personal = query.asks and (query.personal or ranking.names_speaker)
    if (query.looks_back or is_personal) and clears(ABOUT_THE_PAST):
        return ANSWER
    if query.asks and query.past_tense and clears(MAYBE_THE_PAST):
        return ANSWER
    return GLANCE if clears(QUESTION if query.asks else STATEMENT) else None
