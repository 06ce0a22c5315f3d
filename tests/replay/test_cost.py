from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest
from pytest import approx

import ctxfold
from ctxfold.prices import Prices, Rates
from ctxfold.replay.billing import MarkerCache, Tariff
from tests.agent_logs.entries import claude, text
from tests.chats import assistant, prose, small_talk, system, tool_rounds, user
from tests.cli.running import refusal
from tests.replay.replaying import outcome, replay, requests, saved, saved_lines

NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)
# In dollars a token: 1 for input, 0.1 for a read and 2 for a write.
PRICES = ("--input-price", "1e6", "--cache-read-price", "1e5", "--cache-write-price", "2e6")
TOOLS = [{"type": "function", "function": {"name": "lookup", "description": prose(0, 9), "parameters": {}}}]


def size(messages, **more):
    return ctxfold.fit(messages, budget=10**6, strategy="full", **more).report.tokens_after


def test_a_run_worked_out_on_paper():
    tariff = Tariff(Prices((Rates(3, 0.3, 3.75, 0), Rates(6, 0.6, 7.5, 0, 200_000)), "flags"), 300, 1024)
    run = [
        # tokens, shared with the request before, idle minutes, read from the cache, dollars
        (1000, 0, 0, 0, 0.003),  # too short to cache: 1000 at 3
        (2000, 1000, 1, 0, 0.0075),  # so there is nothing to read: 2000 at 3.75
        (3000, 2000, 1, 2000, 0.00435),  # 2000 at 0.3 and 1000 at 3.75
        (4000, 3000, 5, 3000, 0.00465),  # just in time
        (5000, 4000, 6, 0, 0.01875),  # expired
        (2000, 1200, 1, 1200, 0.00336),  # a fold leaves the system prompt
        (202_000, 2000, 1, 2000, 1.5012),  # all at the higher prices: 2000 at 0.6 and 200,000 at 7.5
    ]
    for tokens, shared, minutes, cached, dollars in run:
        assert tariff.charge(tokens, shared, minutes * 60) == (cached, approx(dollars))


def test_the_full_history_writes_each_token_once_and_reads_it_ever_after():
    chat = small_talk(3)
    first, second, third = (size(chat[:end]) for end in (1, 3, 5))
    full = outcome(replay(saved(chat), "--budget", str(second), "--cache-min-tokens", "0", *PRICES), "full")
    assert full["cost"] == approx(2 * third + 0.1 * (first + second))
    assert (full["peak_tokens"], full["total_tokens"]) == (third, first + second + third)
    assert (full["over_budget"], full["folds"], full["misses"], full["retention"]) == (1, 0, 0, 1)


@pytest.mark.parametrize("strategy", ["full", "window", "summary", "retrieval", "hybrid"])
def test_the_figures_are_those_of_a_real_conversation(strategy):
    history = [system(), *small_talk(9), user("Read every page."), *tool_rounds(6), *small_talk(3, start=20)]
    budget = 10**6 if strategy == "full" else 1200
    with ctxfold.Conversation(budget=budget, strategy=strategy) as chat:
        ends = [end for end, message in enumerate(history) if message["role"] == "assistant"]
        sent = [chat.fit(history[:end], tools=TOOLS) for end in ends]
        retention = sent[-1].report.information_retention
    tokens, cached = [one.report.tokens_after for one in sent], [0]
    for before, after in pairwise(one.messages for one in sent):
        same = max(length for length in range(len(before) + 1) if before[:length] == after[:length])
        cached.append(size(before[:same], tools=TOOLS))

    log = saved({"messages": history, "tools": TOOLS})
    figures = replay(log, "--budget", "1200", "--strategy", strategy, "--cache-min-tokens", "0", *PRICES)
    assert [(one["tokens"], one["cached_tokens"]) for one in requests(figures, strategy)] == [
        *zip(tokens, cached, strict=True)
    ]
    totals = outcome(figures, strategy)
    assert totals["cost"] == approx(0.1 * sum(cached) + 2 * (sum(tokens) - sum(cached)))
    assert (totals["folds"], totals["retention"]) == (sum(one.report.folded for one in sent), retention)
    assert (totals["folds"] > 0) == (strategy != "full")


def test_a_cache_that_goes_by_markers_reads_only_what_was_marked():
    history = [system(prose(9, 30)), *small_talk(30)]
    history[2] = assistant(f"{prose(40, 8)} The pilot of the zeppelin is called Amundsen. {prose(41, 8)}")
    history[-2] = user("Who is the pilot of the zeppelin?")
    flags = ("--budget", "2500", "--strategy", "hybrid", "--cache-min-tokens", "0", *PRICES)
    sent = requests(replay(saved(history), "--model", "claude-sonnet-4-5", *flags), "hybrid")
    with ctxfold.Conversation(budget=2500, model="claude-sonnet-4-5") as chat:
        fits = [chat.fit(history[:end]) for end in range(2, len(history), 2)]
    assert any(fit.report.layers["recalled"] for fit in fits)
    for one, fit in zip(sent[1:], fits[1:], strict=True):
        at_most = 0.1 * one["cached_tokens"] + 2 * (one["tokens"] - one["cached_tokens"])
        assert (at_most - one["cost"] >= 1) == bool(fit.report.layers["recalled"])  # excerpts are not written
        assert (one["cached_tokens"] == approx(fit.report.layers["system"], abs=5)) == fit.report.folded


def test_a_prefix_that_was_shared_but_never_marked_is_not_read():
    cache = MarkerCache()
    assert [cache.read(0, [1, 6]), cache.read(6, [1, 8]), cache.read(7, [1, 9]), cache.read(5, [1])] == [None, 6, 6, 1]


def with_a_pause():
    entries = []
    for turn, minute in enumerate((0, 1, 31)):
        at = {"timestamp": (NOON + timedelta(minutes=minute)).isoformat()}
        entries.append(claude(f"u{turn}", f"a{turn - 1}" if turn else None, "user", prose(turn, 120), **at))
        entries.append(claude(f"a{turn}", f"u{turn}", "assistant", [text(f"Noted, {turn}.")], **at))
    return saved_lines(entries)


@pytest.mark.parametrize(
    ("minutes", "hits"), [("5", [False, True, False]), ("60", [False, True, True]), ("0", [False, False, False])]
)
def test_the_cache_expires_by_the_times_in_the_log(minutes, hits):
    figures = replay(with_a_pause(), "--budget", "50000", "--cache-minutes", minutes)
    assert [one["cached_tokens"] > 0 for one in requests(figures, "full")] == hits
    assert requests(figures, "hybrid") == requests(figures, "full")


def test_a_piped_log_keeps_its_times(tmp_path):
    log = with_a_pause()
    piped = replay("-", "--budget", "50000", input=(tmp_path / log).read_text())
    assert requests(piped, "full") == requests(replay(log, "--budget", "50000"), "full")


@pytest.mark.parametrize(
    ("flags", "rates", "source"),
    [
        (("--model", "claude-sonnet-4-5"), (3, 0.3, 3.75), "genai-prices"),
        (("--model", "anthropic/claude-sonnet-4-5"), (3, 0.3, 3.75), "genai-prices"),
        (("--model", "gpt-4o-2024-08-06"), (2.5, 1.25, 2.5), "genai-prices"),
        (("--model", "gpt-4o-2024-08-06", "--input-price", "5"), (5, 2.5, 5), "flags"),
        (("--model", "claude-sonnet-4-5", "--cache-write-price", "6"), (3, 0.3, 6), "flags"),
        (("--model", "claude-sonnet-4-5", "--cache-minutes", "60"), (3, 0.3, 6), "genai-prices"),
        (("--input-price", "2"), (2, 0.2, 2.5), "flags"),
    ],
)
def test_prices_come_from_the_model_and_the_flags(flags, rates, source):
    figures = replay(saved(small_talk(1)), "--budget", "1000", *flags)
    prices = figures["logs"][0]["prices"]
    assert [prices["tiers"][0][name] for name in ("input", "cache_read", "cache_write")] == approx(rates)
    assert (prices["source"], figures["cost_unit"]) == (source, "USD")


def test_without_prices_the_cost_is_in_tokens():
    chat = small_talk(1)
    figures = replay(saved(chat), "--budget", "1000", "--model", "our-own-model")
    assert figures["cost_unit"] == "million input tokens"
    assert outcome(figures, "full")["cost"] == approx(size(chat[:1]) / 1e6)
    assert "No prices are known for 'our-own-model'" in figures["warnings"][0]


def test_a_cache_price_alone_is_refused():
    assert "--input-price" in refusal("replay", saved(small_talk(1)), "--budget", "1000", "--cache-read-price", "1")
