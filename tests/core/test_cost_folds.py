"""With fold_on="cost", a fold comes when it is likely to lower the bill."""

from datetime import UTC, datetime, timedelta, timezone

import pytest

import ctxfold
from ctxfold.prices import prices_of
from tests.chats import assistant, system, text_of, tool_rounds, user

START = datetime(2026, 5, 4, 9, tzinfo=UTC)


def run(rounds, *, pauses=None, marker=None, **settings):
    """An agent's run, of about 1,500 tokens a round. `pauses` has the seconds before some of the requests."""
    chat = ctxfold.Conversation(**{"budget": 400_000, "fold_on": "cost"} | settings)
    history, now, results = [system(), user("Survey every page.")], START, []
    for number in range(rounds):
        history += tool_rounds(1, sentences=150, start=number)
        now += timedelta(seconds=(pauses or {}).get(number, 10))
        last = {**history[-1], "content": [{"type": "text", "text": history[-1]["content"], "cache_control": marker}]}
        results.append(chat.fit([*history[:-1], last] if marker else history, at=now))
    return results


def folds(results):
    return [number for number, result in enumerate(results) if result.report.folded]


def bill(results):
    total, before = 0, []
    for result in results:
        is_cached = result.messages[: len(before)] == before
        cached = len(text_of(before)) if is_cached else 0
        total += prices_of(None).of_request(len(text_of(result.messages)), cached)
        before = result.messages
    return total


def test_a_long_run_folds_seldom_and_deep_far_below_the_budget_and_costs_less():
    results, unfolded = run(100), run(100, fold_on="trigger")
    assert 2 <= len(folds(results)) <= 5
    assert all(results[number].report.tokens_after < 16_000 for number in folds(results))
    assert folds(unfolded) == []
    assert bill(results) < 0.6 * bill(unfolded)


def test_a_young_run_does_not_fold():
    assert folds(run(20)) == []


@pytest.mark.parametrize(
    ("pause", "settings", "expected"),
    [
        (200, {}, []),
        (400, {}, [18]),
        (400, {"cache_ttl": 3600}, []),
        (4000, {"cache_ttl": 3600}, [18]),
        (400, {"marker": {"type": "ephemeral", "ttl": "1h"}}, []),
        (400, {"marker": {"type": "ephemeral"}}, [18]),
        (400, {"model": "deepseek-v4-pro"}, []),
    ],
)
def test_the_request_after_the_cache_has_expired_folds(pause, settings, expected):
    assert folds(run(20, pauses={18: pause}, **settings)) == expected


def test_a_pause_does_not_fold_a_history_that_is_still_small():
    assert folds(run(10, pauses={9: 9000})) == []


def test_dearer_cache_reads_bring_the_fold_sooner():
    assert folds(run(45, model="gpt-4o"))[0] < folds(run(45))[0]
    assert folds(run(45, cache_ttl=0))[0] < folds(run(45))[0]


def test_the_budget_is_still_the_ceiling():
    assert max(result.report.tokens_after for result in run(15, budget=9000)) <= 9000


def test_a_retry_and_another_process_send_the_same_request(tmp_path):
    settings = {"store": tmp_path / "s.db", "budget": 400_000, "fold_on": "cost"}
    history = [user("Survey every page."), *tool_rounds(25, sentences=150)]
    with ctxfold.Conversation("a", **settings) as chat:
        first = chat.fit(history, at=START)
    with ctxfold.Conversation("a", **settings) as chat:
        again = chat.fit(history, at=START + timedelta(days=3))
    assert first.report.folded and not again.report.folded
    assert again.messages == first.messages


def test_new_messages_are_dated_in_the_zone_that_is_given():
    chat, history = ctxfold.Conversation(budget=3000), [user("The boiler was serviced today.")]
    chat.fit(history, at=datetime(2026, 5, 4, 23, 30, tzinfo=timezone(timedelta(hours=-7))))
    history += [assistant("Noted."), user("Survey every page."), *tool_rounds(20)]
    record = text_of(chat.fit(history, at="2026-05-09T08:00:00-07:00").messages[0])
    assert "2026-05-04" in record and "2026-05-05" not in record


def test_a_time_that_cannot_be_read_is_refused():
    with pytest.raises(ctxfold.InputError, match="ISO 8601"):
        ctxfold.Conversation(budget=3000).fit([user("Hello.")], at="yesterday")
