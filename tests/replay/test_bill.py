"""The whole bill, and what a replay with no budget shows."""

import re
from datetime import UTC, datetime, timedelta

from pytest import approx

import ctxfold
from tests.agent_logs.entries import claude, text
from tests.chats import prose, small_talk
from tests.cli.running import run
from tests.replay.replaying import outcome, replay, requests, saved, saved_lines

NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)
READ, WRITE, OUTPUT = 0.3e-6, 3.75e-6, 15e-6  # of claude-sonnet-4-5


def session(minutes, sentences=400, usage=None, **fields):
    """Claude Code's log of a turn at each of these minutes."""
    entries = []
    for turn, minute in enumerate(minutes):
        more = {"timestamp": (NOON + timedelta(minutes=minute)).isoformat(), **fields}
        entries.append(claude(f"u{turn}", f"a{turn - 1}" if turn else None, "user", f"Describe {turn}.", **more))
        entries.append(claude(f"a{turn}", f"u{turn}", "assistant", [text(prose(turn, sentences))], **more))
        entries[-1]["message"]["usage"] = usage
    return entries


def test_a_bill_has_the_unlogged_prompt_the_output_the_side_requests_and_the_expiry():
    entries = session([0, 1, 30], usage={"input_tokens": 20_000, "output_tokens": 5000})
    side = claude("s", None, "assistant", "Found it.", isSidechain=True)
    side["message"] |= {"model": "claude-haiku-4-5", "usage": {"input_tokens": 8000, "output_tokens": 100}}
    figures = replay(saved_lines([*entries, side]), "--cache-min-tokens", "0")
    first, second, third = (one["tokens"] for one in requests(figures, "full"))
    aside = 8000 * 1.25e-6 + 100 * 5e-6
    written = 20_000 + (second - first) + (20_000 + third - first)
    total = written * WRITE + 20_000 * READ + 15_000 * OUTPUT + aside
    assert outcome(figures, "hybrid")["bill"] == approx({"with_ctxfold": total, "without_ctxfold": total, "notes": 0})
    assert figures["reported"] == approx(
        {"replies": 4, "input_tokens": 68_000, "cache_read_tokens": 0, "output_tokens": 15_100}
        | {"cost": 60_000 * WRITE + 15_000 * OUTPUT + aside}
    )


def test_with_no_budget_it_folds_where_run_would_and_pays_for_the_notes():
    entries = session([*range(9), *range(60, 69)])
    figures, folds = replay(saved_lines(entries)), []
    with ctxfold.Conversation(model="claude-sonnet-4-5", fold_on="cost") as chat:
        for end in range(1, len(entries), 2):
            history = [{key: one["message"][key] for key in ("role", "content")} for one in entries[:end]]
            folds.append(chat.fit(history, at=datetime.fromisoformat(entries[end]["timestamp"])).report.folded)
    sent, bill = requests(figures, "hybrid"), outcome(figures, "hybrid")["bill"]
    assert [one["strategy"] for one in figures["results"]] == ["full", "hybrid"]
    assert [one["folded"] for one in sent] == folds
    assert folds[9]  # after the pause
    before_folds = [sent[index - 1]["tokens"] for index, folded in enumerate(folds) if folded]
    assert bill["notes"] == approx(sum(tokens * READ + 2000 * OUTPUT for tokens in before_folds))
    assert bill["with_ctxfold"] < bill["without_ctxfold"]
    assert figures["recommendation"]["settings"]["fold_on"] == "cost"
    assert figures["recommendation"]["settings"]["budget"] == 120_000  # the ceiling of `run`, not the window
    assert re.search(r"would have saved \d+%\n\nThis is what `ctxfold run` would do", run("replay", "log.jsonl").stdout)


def test_a_subagent_does_not_fold_for_cost():
    assert outcome(replay(saved_lines(session([*range(9), 60], isSidechain=True))), "hybrid")["folds"] == 0


def test_a_fold_just_before_the_end_is_shown_as_a_loss():
    shown = run("replay", saved_lines(session(range(6))), "--budget", "22000", "--strategy", "hybrid").stdout
    assert "for notes" not in shown  # the advised settings take none
    assert re.search(r"without, so it would have cost \d+% more", shown)


def test_the_cache_lasts_an_hour_if_the_log_shows_that_it_was_asked_to():
    usage = {"input_tokens": 1, "cache_creation_input_tokens": 9, "cache_creation": {"ephemeral_1h_input_tokens": 9}}
    figures = replay(saved_lines(session([0, 1, 30], usage=usage)))
    assert (figures["cache"]["minutes"], figures["logs"][0]["prices"]["tiers"][0]["cache_write"]) == (60, 6)
    assert requests(figures, "full")[2]["cached_tokens"] > 0


def test_a_log_that_reports_nothing_has_only_an_estimate():
    assert replay(saved(small_talk(2)), "--model", "gpt-4o")["reported"] is None
