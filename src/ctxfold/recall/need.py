"""How much of the folded past a message deserves, by the evidence that it is about that past.

Excerpts are paid for at the full price and may force a fold. The evidence is a sum, in log-odds, of how well the past
matches and how poorly what is in view does. Turns of phrase add to it, and none of them is needed. A message is judged
as a whole and by each of its sentences, and the best counts, so that small talk does not hide a question.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ctxfold.recall.passages import BY_USER
from ctxfold.recall.query import MARGIN_DAYS, Query
from ctxfold.recall.ranking import REACH, speakers_in
from ctxfold.recall.scope import Flags, Floats, Scope

# Each weighs a share of the words, counted by rarity. A higher start finds more, and pays for more.
START = -1.1
IN_ONE_FOLDED_PASSAGE, AMONG_USERS_FOLDED_WORDS = 4.0, 3.0
IN_VIEW = -2.5  # and as much again in the last exchange: the message most likely goes on from there
IN_ANY_PASSAGE, USUAL_SHARE = -12.0, 0.15  # where any passage has more than is usual, the best has much by chance
LOOKS_BACK, HINT = 2.5, 1.5  # a hint is a speaker's name, a past day, a folded id, or speaking of oneself
MOST_BY_CHANCE = 0.4  # one word in common is chance, unless it is this much of the message
LEAST_SHARE = 0.1  # with less in common, it does not help that the user speaks of themselves
RARE_WORDS = 1.7  # so many words that were said only once are not together by chance, whatever stands around them
# A new chat is mostly about something new, and in a long past some passage has any few words. So other chats need more
# evidence, and without a hint, rare words or a very strong match they get a glance at most, for a match of this share.
OTHER_CHATS, GLANCE_SHARE = -1.0, 0.6
NO_EVIDENCE, FULL_EVIDENCE = -1.5, 0.3
WORTH_THE_RECORD = 2.0  # a fold that cuts the record down loses what the user said and no word finds
# From the least evidence to the fullest. More tokens would bury the answer, however large the budget.
LEAST_TOKENS, MOST_TOKENS, MOST_SHARE = 150, 12_000, 0.9
HIGHEST_FLOOR, LOWEST_FLOOR = 0.5, 0.05


@dataclass(frozen=True, slots=True)
class Need:
    evidence: float
    most_elsewhere: float = math.inf  # tokens from other chats
    sentences: Sequence[Query] = ()  # those that reach into the past by themselves

    def tokens(self, budget: int) -> int:
        if self.evidence <= NO_EVIDENCE:
            return 0
        return int(self._between(LEAST_TOKENS, max(min(budget * MOST_SHARE, MOST_TOKENS), LEAST_TOKENS)))

    def tokens_of_other_chats(self, budget: int) -> int:
        return int(min(Need(self.evidence + OTHER_CHATS).tokens(budget), self.most_elsewhere))

    @property
    def floor(self) -> float:
        """An excerpt must have this share of the best one's strength."""
        return self._between(HIGHEST_FLOOR, LOWEST_FLOOR)

    @property
    def is_worth_a_fold(self) -> bool:
        return self.evidence >= FULL_EVIDENCE

    @property
    def is_worth_the_record(self) -> bool:
        return self.evidence >= WORTH_THE_RECORD

    def _between(self, least: float, most: float) -> float:
        return least * math.pow(most / least, min((self.evidence - NO_EVIDENCE) / (FULL_EVIDENCE - NO_EVIDENCE), 1))


FULL_NEED, NO_NEED = Need(math.inf), Need(-math.inf, 0)


def need_of(
    query: Query, scope: Scope, meaning: Floats | None, out_of_view: Flags, in_view: Flags, doubt: float
) -> Need | None:
    """`doubt` counts against the evidence.

    A passage may be in neither set: a follow-up is not answered by the question that it follows.
    """
    # The more sentences are tried, the likelier that one matches. In a task, "Please proceed" always does.
    by_chance = math.log(1 + len(query.sentences)) + doubt
    whole = _need(query, scope, meaning, out_of_view, in_view, doubt)
    needs = [_need(sentence, scope, None, out_of_view, in_view, doubt + by_chance) for sentence in query.sentences]
    best = max(whole, *needs, NO_NEED, key=lambda need: need.evidence)
    reaching = [sentence for sentence, need in zip(query.sentences, needs, strict=True) if need.evidence > NO_EVIDENCE]
    return replace(best, sentences=reaching) if best.evidence > NO_EVIDENCE else None


def _need(query: Query, scope: Scope, meaning: Floats | None, out_of_view: Flags, in_view: Flags, doubt: float) -> Need:
    names_past_day = query.past_period and bool(scope.having(query.days(MARGIN_DAYS)).any())
    if not query.topic:  # there are no words to weigh
        return FULL_NEED if query.wants_overview or query.asks_for_start or names_past_day else NO_NEED
    if query.wants_overview and query.looks_back:  # what is in view is only the end of what it asks for
        in_view = np.zeros_like(in_view)
    names = speakers_in(scope, query)
    names_id = any(out_of_view[scope.places(word)].all() for word in filter(scope.count, query.identifiers))
    hints = (any(name not in query.called_out for name in names), names_past_day, names_id, query.personal)
    phrasing = LOOKS_BACK * query.looks_back + HINT * sum(hints)
    terms = (scope.found_as(word) for word in query.topic if word not in names)
    rarities = {term: scope.rarity(term) / scope.rarity("") for term in terms}  # 1 for a word that was said once
    by_words, whole = scope.shares(rarities), sum(rarities.values()) or 1
    shares = by_words if meaning is None else np.maximum(by_words, meaning)
    if not phrasing and _is_chance(scope, rarities, shares, out_of_view):
        return NO_NEED
    if _best(shares, out_of_view) < LEAST_SHARE and not (query.looks_back or names_past_day or names):
        return NO_NEED
    by_user = scope.having([BY_USER])
    users, last_exchange = out_of_view & by_user, scope.entries >= scope.entries.max(where=by_user, initial=0)
    said = sum(rarity for term, rarity in rarities.items() if users[scope.places(term)].any()) / whole
    folded, shown = _best(shares, out_of_view), _best(shares, in_view)
    evidence = (
        START
        + IN_ONE_FOLDED_PASSAGE * folded
        + AMONG_USERS_FOLDED_WORDS * max(said, _best(shares, users))
        + IN_VIEW * (shown + _best(shares, in_view & last_exchange))
        - math.log1p(whole)  # a long message brings its own material
    )
    if not phrasing:  # a short past may all be on one subject, so the mean counts some more passages with no match
        evidence += IN_ANY_PASSAGE * max(float(shares.sum()) / (len(shares) + REACH) - USUAL_SHARE, 0)
    if has_rare_words := _best(by_words, out_of_view) * whole >= RARE_WORDS:
        evidence = max(evidence, NO_EVIDENCE + IN_ONE_FOLDED_PASSAGE * (folded - 2 * shown))
    is_telling = phrasing or has_rare_words or (evidence >= WORTH_THE_RECORD and whole >= RARE_WORDS / 2)
    elsewhere = math.inf if is_telling else LEAST_TOKENS * (folded >= GLANCE_SHARE)
    return Need(evidence + phrasing - doubt, elsewhere)


def _is_chance(scope: Scope, terms: Iterable[str], shares: Floats, out_of_view: Flags) -> bool:
    """Whether one word is all that is shared with the past. A word that is only there, and often, is a subject."""
    best = int(np.argmax(shares * out_of_view))
    found = [places for places in map(scope.places, terms) if best in places]
    if len(found) > 1 or _best(shares, out_of_view) >= MOST_BY_CHANCE:
        return False
    return not any(len(places) > 1 and out_of_view[places].all() for places in found)


def _best(values: Floats, among: Flags) -> float:
    return float(values.max(where=among, initial=0))
