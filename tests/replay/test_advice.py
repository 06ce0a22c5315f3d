from ctxfold.replay.advice import Outcome, advise
from ctxfold.replay.needs import Need
from ctxfold.replay.script import Step

REUSING = [Step(1, 2, 9, 0, (Need("ORD-1", "value", 0),))] * 100
SMALL_TALK = [Step(1, 2, 9, 0, ())] * 100


def scored(strategy, cost, misses=0, retention=1.0, over=0, of_user=0):
    return Outcome(strategy, 8000, (), 0, 0, 0, over, 1, cost, None, None, misses, retention, user_misses=of_user)


def advised(*outcomes, steps=REUSING):
    advice = advise(outcomes, steps)
    return advice and (advice.outcome.strategy, advice.basis)


def test_what_is_over_the_budget_is_never_recommended():
    assert advised(scored("full", 1, over=1), scored("window", 9, misses=40)) == ("window", "misses")
    assert advised(scored("full", 1, over=1)) is None


def test_no_saving_is_worth_many_more_misses():
    assert advised(scored("retrieval", 1, misses=8), scored("summary", 9, misses=5)) == ("summary", "misses")


def test_a_large_saving_is_worth_a_few():
    assert advised(scored("retrieval", 1, misses=7), scored("summary", 9, misses=5)) == ("retrieval", "misses")


def test_a_slight_saving_is_worth_none():
    assert advised(scored("hybrid", 1, misses=6), scored("summary", 1.05, misses=5)) == ("summary", "misses")


def test_the_users_own_messages_count_as_misses():
    assert advised(scored("window", 1, misses=2, of_user=30), scored("hybrid", 2, misses=6)) == ("hybrid", "misses")


def test_the_default_wins_among_equals():
    assert advised(scored("summary", 1), scored("hybrid", 1.05)) == ("hybrid", "misses")


def test_retention_decides_where_replies_reuse_nothing():
    outcomes = scored("retrieval", 1, retention=0.2), scored("summary", 2, retention=0.8)
    assert advised(*outcomes, steps=SMALL_TALK) == ("summary", "retention")
