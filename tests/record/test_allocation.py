"""The arithmetic by which a fold divides its room."""

from hypothesis import given
from hypothesis import strategies as st

from ctxfold.folding.allocation import Demand, Goal, allocate, settle

GOAL = Goal(tokens=14_000, ceiling=22_000)


def test_the_users_words_may_pass_the_target_but_not_one_that_the_caller_chose():
    demand = Demand(budget=32_000, fixed=2000, newest=500, words=9000, files=50_000)
    assert allocate(GOAL, demand).record > 9000
    assert allocate(Goal(14_000, 22_000, strict=True), demand).warm <= 11_500


def test_files_get_no_more_than_they_want_and_the_record_what_the_rounds_leave():
    demand = Demand(budget=32_000, fixed=2000, newest=500, words=300, files=800)
    room = settle(allocate(GOAL, demand), GOAL, demand, hot=4000)
    assert (room.working, room.record) == (800, 11_500 - 4000 - 800)


def test_instructions_keep_their_room_however_deep_the_fold():
    demand = Demand(budget=4000, fixed=100, newest=50, words=20_000, files=0, instructions=600)
    assert allocate(Goal(0, 0), demand).record > 600


sizes = st.integers(0, 40_000)


@given(sizes, sizes, sizes, sizes, sizes, sizes, st.none() | sizes)
def test_the_warm_layer_never_passes_the_budget_or_its_cap(target, fixed, newest, words, files, hot, cap):
    goal, demand = Goal(target, target + 1000), Demand(40_000, fixed, newest, words, files, warm_cap=cap)
    room = settle(allocate(goal, demand), goal, demand, hot)
    assert min(room.record, room.working) >= 0
    assert room.warm <= min(max(demand.free - hot, 0), 40_000 if cap is None else cap)
