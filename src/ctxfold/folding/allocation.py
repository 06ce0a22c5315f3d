"""How a fold divides its room between the record, the working set and the rounds that stay. Only arithmetic."""

from __future__ import annotations

from dataclasses import dataclass

# Shares of the room that the target leaves. More for these keeps more of the past, and fewer whole rounds.
WORKING_SHARE, RECORD_SHARE = 0.55, 0.35
WORK_SHARE = 0.2  # for the agent's words and calls, where the user's words and the notes take the record's share
# A small room holds a round or two, or a record of the whole conversation, which is worth more.
SMALL_ROOM_SHARE, SMALL_RECORD_TOKENS = 0.95, 1100
DEEP_FOLD_SHARE = 0.72  # of `Goal.room`, for the warm layer. An agent in mid-edit needs its last rounds too.
# Of all that the budget leaves for the past. The user's words may have this much, even if that passes the target.
WORDS_SHARE = 0.33
FULL_SHARE = 0.85  # the most that the record takes of a target that the caller chose, or of the budget
MOST_WORK_TOKENS = 8000  # more is seldom read
HEADER_TOKENS = 40
RECORD_FIRST_TOKENS = 1500  # of quotations, which under a cap on the warm layer are served before the working set


@dataclass(frozen=True, slots=True)
class Goal:
    """What a fold aims at, in tokens of the whole request."""

    tokens: int  # the size to come down to
    ceiling: int  # the recent turns and the user's words may take it up to this
    slides: bool = False  # fold all but the recent turns, even if more would fit
    least_share: float = 0.0  # of the room below the ceiling, for when the fixed parts alone are near the target
    least_record: int = 0  # the record gets this much even if it passes the target
    strict: bool = False  # the caller chose the target, so the user's words keep within it
    keeps_from: int | None = None  # the rounds from this depth on stay as they are, whatever the size
    room: int | None = None  # the most to keep beside the fixed parts, though the newest round may pass it


@dataclass(frozen=True, slots=True)
class Demand:
    """What there is to fit, in tokens."""

    budget: int
    fixed: int  # system prompt, tools, standing text, documents, given pins and the request
    newest: int  # the round that the model has yet to answer
    words: int  # all of the user's earlier words, with a line of each outcome
    files: int  # the whole working set
    assignment: int = 0
    notes: int = 0  # a model's
    instructions: int = 0  # the part of `words` that is likely to be standing instructions
    warm_cap: int | None = None  # on the record and the working set together

    keeps_record: bool = True  # otherwise only instructions are quoted

    @property
    def least_record(self) -> int:
        return HEADER_TOKENS + min(self.instructions, int((self.budget - self.fixed) * WORDS_SHARE))

    @property
    def free(self) -> int:
        return max(self.budget - self.fixed - self.newest, 0)


@dataclass(frozen=True, slots=True)
class Allocation:
    record: int
    working: int
    past: int  # for the warm layer and the older rounds together, at the target
    most: int  # the same at the ceiling

    @property
    def warm(self) -> int:
        return self.record + self.working


def allocate(goal: Goal, demand: Demand) -> Allocation:
    """The first division, by which the rounds that stay are chosen."""
    ceiling = min(goal.ceiling, demand.budget) - demand.fixed
    least = int(ceiling * goal.least_share * min(1, demand.fixed / max(goal.tokens, 1)))
    room = max(min(max(goal.tokens - demand.fixed, least), demand.budget - demand.fixed), 0)
    shared = room
    if goal.room is not None:  # a large newest round takes from the warm layer, down to half of the room
        shared = int(min(room, goal.room) * DEEP_FOLD_SHARE)
        shared = min(shared, max(goal.room - demand.newest, goal.room // 2))
        room = min(room, max(goal.room, demand.newest + shared))
        ceiling = min(ceiling, 2 * goal.room + demand.newest)
    cap = demand.budget if demand.warm_cap is None else demand.warm_cap
    shared = max(shared - demand.assignment, shared // 3)  # a ticket is of little use without the state of the work
    served_first = RECORD_FIRST_TOKENS + demand.assignment + demand.notes if demand.warm_cap else 0
    working = min(demand.files, int(shared * WORKING_SHARE), max(cap - served_first, 0))
    usual = min(int(shared * RECORD_SHARE), MOST_WORK_TOKENS)
    usual = max(usual + demand.assignment, min(int((room - working) * SMALL_ROOM_SHARE), SMALL_RECORD_TOKENS))
    words = min(demand.words, int((demand.budget - demand.fixed) * WORDS_SHARE))
    with_words = words + demand.assignment + demand.notes + min(int(shared * WORK_SHARE), MOST_WORK_TOKENS)
    with_words = min(with_words, (int(room * FULL_SHARE) if goal.strict else ceiling) - demand.newest - working)
    record = max(usual, with_words) if demand.keeps_record else 0
    record = min(max(record, demand.least_record), cap - working)
    return Allocation(record, working, room - demand.newest, ceiling - demand.newest)


def settle(first: Allocation, goal: Goal, demand: Demand, hot: int) -> Allocation:
    """The final division, once the older rounds that stay are known to take `hot`. The record gets what they leave."""
    free = max(demand.free - hot, 0)
    least = min(goal.least_record, free - int(demand.budget * (1 - FULL_SHARE)))
    promised = max(first.warm // 2, demand.least_record) if goal.strict else first.warm
    warm = min(
        max(first.past - hot, promised, least) if demand.keeps_record else first.warm,
        first.working + max(first.record, MOST_WORK_TOKENS),
        free,
    )
    warm = warm if demand.warm_cap is None else min(warm, demand.warm_cap)
    working = min(first.working, warm * first.working // max(first.warm, 1))
    return Allocation(warm - working, working, first.past, first.most)
