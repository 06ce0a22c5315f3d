"""Which passages a message recalls, once they are ranked and its need is known."""

from __future__ import annotations

from collections.abc import Iterator

from ctxfold.recall.need import Need
from ctxfold.recall.query import Query
from ctxfold.recall.ranking import best_first, with_users_first
from ctxfold.recall.scope import Flags, Floats, Scope

LEAST_TOKENS_OF_A_LINE = 10
FLOOR_BESIDE_LONG_REPLIES = 0.18  # these have a little of every word, and lend it to every turn
NEXT_TO_A_MATCH = 0.3  # of the best one's strength
SPARE_LINES = 100  # for those that turn out to be in view


def most_lines(tokens: int) -> int:
    return tokens // LEAST_TOKENS_OF_A_LINE + SPARE_LINES


def surroundings(strength: Floats, matches: Flags, out_of_view: Flags) -> Flags:
    """The passages that only stand near a match, and not next to it."""
    is_weak: Flags = strength < NEXT_TO_A_MATCH * strength.max(where=matches & out_of_view, initial=0)
    return is_weak & ~matches


def best_passages(
    scope: Scope, query: Query, strength: Floats, need: Need, matches: Flags, out_of_view: Flags
) -> Iterator[int]:
    """Their places, the best first. Those in view are among them, since a fold may yet take them out of it."""
    best = strength.max(where=matches & out_of_view, initial=0)
    if not best or (query.wants_overview and not query.topic):
        return iter(())
    folded, shown = (with_users_first(scope, query, strength, side) for side in (out_of_view, ~out_of_view))
    floor = max(need.floor, FLOOR_BESIDE_LONG_REPLIES * scope.assistants_excess)
    return best_first(folded + shown, folded + shown >= floor * best)
