import re
from datetime import UTC, datetime, timedelta
from unittest.mock import ANY

import anthropic.types
import openai.types
import pytest
from google.genai.types import GenerateContentResponseUsageMetadata

from ctxfold import Conversation, InputError
from ctxfold.core import request_records
from tests.chats import assistant, call, result, small_talk, user
from tests.cli.running import misuse, output, refusal, run
from tests.explain.talks import chat_with_detail, request_ends
from tests.stores.conftest import location, path, postgres_url  # noqa: F401
from tests.stores.helpers import query_store, restore

# ruff: noqa: F811  (fixtures)

HELLO = [user("Hello.")]


def stats(store, *flags):
    return output("stats", "--store", str(store), "--json", *flags)


def printed(store, *flags):
    return re.sub(" +", " ", run("stats", "--store", str(store), *flags).stdout)


def said(store, id, usage=None, **settings):
    with Conversation(id, store=store, budget=1000, **settings) as chat:
        chat.fit(HELLO)
        if usage:
            chat.record_usage(usage)


def test_the_totals_are_those_of_the_reports_and_of_the_usage(location):
    messages = [*chat_with_detail(40, at=2), call("r", "recall_history", query="heron"), result("r", "Nothing.")]
    messages += [assistant("No."), user("What did you say earlier about the heron and the lighthouse?")]
    reports, usages = [], [None]
    with Conversation("c", store=location, budget=2000, model="local") as chat:
        for end in request_ends(messages):
            reports.append(chat.fit(messages[:end], usage=usages[-1]).report)
            details = {"cached_tokens": end}
            usages.append({"prompt_tokens": 9000 + end, "completion_tokens": 5, "prompt_tokens_details": details})
        chat.record_usage(usages[-1])
    total = stats(location)
    assert (total["conversations"], total["requests"], total["recall_tool_calls"]) == (1, len(reports), 1)
    assert total["folds"] == sum(report.folded for report in reports) > 1
    assert 0 < total["recalls"] <= sum(report.layers["recalled"] > 0 for report in reports)
    assert total["estimated"] == {
        "dollars": {"with_ctxfold": 0, "without_ctxfold": 0},
        "unlisted": ANY,
        "requests": len(reports),
        "tokens_before": sum(report.tokens_before for report in reports),
        "tokens_after": sum(report.tokens_after for report in reports),
        "priced_replies": 0,
        "cost": None,
    }
    ends = request_ends(messages)
    assert total["reported"] == {
        "replies": len(ends),
        "input_tokens": 9000 * len(ends) + sum(ends),
        "cache_read_tokens": sum(ends),
        "cache_write_tokens": 0,
        "output_tokens": 5 * len(ends),
        "replies_with_cache_reads": len(ends),
        "replies_with_cost": 0,
        "cost": None,
    }
    bodies = query_store(location, "SELECT body FROM journal WHERE kind IN ('request', 'usage', 'settings')")
    assert sum(len(body) for (body,) in bodies) < 300 * len(reports)


_PASS = {"input_tokens": 100, "cache_read_input_tokens": 300, "cache_creation_input_tokens": 100, "output_tokens": 10}


@pytest.mark.parametrize(
    ("usage", "read", "written", "cost"),
    [
        (
            openai.types.CompletionUsage(
                prompt_tokens=1000, completion_tokens=20, total_tokens=0, prompt_tokens_details={"cached_tokens": 600}
            ),
            *(600, 0, None),
        ),
        (anthropic.types.Usage(**{name: 2 * count for name, count in _PASS.items()}), 600, 200, None),
        ({**_PASS, "iterations": [_PASS, _PASS]}, 600, 200, None),
        ({"input_tokens": 1000, "output_tokens": 20, "input_tokens_details": {"cached_tokens": 0}}, 0, 0, None),
        (
            GenerateContentResponseUsageMetadata(
                prompt_token_count=1000,
                cached_content_token_count=600,
                candidates_token_count=5,
                thoughts_token_count=15,
            ),
            *(600, 0, None),
        ),
        ({"prompt_tokens": 1000, "completion_tokens": 20, "prompt_cache_hit_tokens": 600}, 600, 0, None),
        ({"prompt_tokens": 1000, "completion_tokens": 20, "cost": 0.25}, None, 0, 0.25),
        ({"prompt_tokens": 1000, "completion_tokens": 20, "cost": 0}, None, 0, 0),
        ({"prompt_tokens": 1000, "completion_tokens": 20, "cost_in_usd_ticks": 25 * 10**8}, None, 0, 0.25),
        ({"prompt_tokens": 1000, "completion_tokens": 20, "cost": float("nan"), "cached_tokens": -1}, None, 0, None),
    ],
)
def test_usage_is_read_in_each_providers_shape(path, usage, read, written, cost):
    said(path, "c", usage)
    reported = stats(path)["reported"]
    assert (reported["input_tokens"], reported["output_tokens"]) == (1000, 20)
    assert (reported["cache_read_tokens"], reported["cache_write_tokens"], reported["cost"]) == (read, written, cost)


def test_a_cost_at_list_prices_is_never_added_to_a_reported_one(path):
    usage = {"prompt_tokens": 10**6, "completion_tokens": 10**5, "prompt_tokens_details": {"cached_tokens": 4 * 10**5}}
    said(path, "listed", usage, model="gpt-4o")  # $2.50, $10 and $1.25 for a million
    said(path, "billed", {"prompt_tokens": 500, "cost": 7}, model="local")
    total = stats(path)
    assert (total["estimated"]["cost"], total["reported"]["cost"]) == (3.0, 7)
    estimates, reports = printed(path).split("REPORTED BY THE PROVIDER")
    assert "Cost $3.00 the reported tokens at list prices, for 1 of 2 replies" in estimates
    assert "Cost $7.00 for 1 of 2 replies" in reports


def test_what_was_not_reported_is_not_shown_as_zero(path):
    said(path, "a")
    assert "no usage reached ctxfold" in printed(path)
    said(path, "b", {"prompt_tokens": 10})
    assert "Cache reads not reported" in printed(path) and "Cost not reported" in printed(path)


def test_a_retry_counts_its_request_and_its_usage_once(path):
    with Conversation("c", store=path, budget=5000) as chat:
        chat.fit(HELLO)
        for _ in range(3):
            chat.fit([*HELLO, *small_talk(20)[1:], user("More.")], usage={"prompt_tokens": 12})
        chat.fold()
        chat.fit()
    total = stats(path)
    assert (total["requests"], total["folds"], total["reported"]["replies"]) == (2, 1, 1)


def test_usage_without_a_count_is_refused():
    with pytest.raises(InputError, match="prompt_tokens"):
        Conversation().record_usage({"tokens": 5})


def test_it_counts_a_namespace_a_user_or_a_conversation(location):
    said(location, "a", user="ann")
    said(location, "b", user="ann", model="gpt-4o")
    said(location, "c", user="bob")
    said(location, "a", namespace="acme", user="ann")
    choices = [
        (),
        ("--namespace", "default"),
        ("--user", "ann"),
        ("--user", "ann", "--namespace", "acme"),
        ("--id", "a"),
    ]
    assert [stats(location, *flags)["requests"] for flags in choices] == [4, 3, 3, 1, 2]
    users = [(row["namespace"], row["user"], row["requests"]) for row in stats(location, "--by", "user")["groups"]]
    assert users == [("acme", "ann", 1), ("default", "ann", 2), ("default", "bob", 1)]
    assert [row["model"] for row in stats(location, "--by", "model")["groups"]] == [None, "gpt-4o"]
    assert "\nacme a 1 0 0 " in printed(location, "--by", "conversation")
    assert "no conversation of the user 'eve'" in refusal("stats", "--store", location, "--user", "eve")


def test_a_period_takes_requests_by_their_own_time(path, monkeypatch):
    today = datetime.now().astimezone()
    days = [today - timedelta(days=age) for age in (10, 3, 0)]
    with Conversation("c", store=path, budget=5000) as chat:
        for turn, day in enumerate(days):
            monkeypatch.setattr(request_records, "_now", day.astimezone(UTC).isoformat)
            chat.fit([*small_talk(turn), user("More.")])
            chat.record_usage({"prompt_tokens": 10**turn})
    middle = f"{days[1]:%Y-%m-%d}"
    periods = [("--since", "7d"), ("--since", "1h"), ("--until", middle), ("--since", middle, "--until", middle)]
    assert [stats(path, *flags)["reported"]["input_tokens"] for flags in periods] == [110, 100, 11, 10]
    assert [row["day"] for row in stats(path, "--by", "day")["groups"]] == [f"{day:%Y-%m-%d}" for day in days]
    assert run("stats", "--store", str(path), "--until", "30d").stderr == "No requests.\n"


@pytest.mark.parametrize(
    "flags",
    [("--since", "lately"), ("--since", "9" * 30 + "d"), ("--until", "9999-12-31"), ("--since", "1d", "--until", "2d")],
)
def test_a_bad_period_is_refused(flags):
    assert flags[0] in misuse("stats", "--store", "any.db", *flags)


def test_requests_of_format_1_are_counted_and_given_no_sizes(location):
    restore(location, 1)
    ran = run("stats", "--store", location)
    assert "Tokens" not in ran.stdout and "no time and no sizes" in ran.stderr
    total = stats(location)
    assert (total["conversations"], total["requests"], total["estimated"]["requests"]) == (2, 4, 0)
    assert total["folds"] == len(query_store(location, "SELECT 1 FROM journal WHERE kind = 'fold'")) > 0
    said(location, "long", namespace="acme")
    assert (stats(location)["requests"], stats(location, "--since", "1h")["requests"]) == (5, 1)
