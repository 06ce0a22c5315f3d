"""What ctxfold says that it saved, against a provider whose cache and bill are worked out on their own."""

import json
from datetime import UTC, datetime, timedelta
from itertools import takewhile

import pytest
from starlette.responses import JSONResponse

from ctxfold.cli.stats import cost_lines
from ctxfold.core import Totals, read_events
from ctxfold.history.records import Reported, Sent, encode
from ctxfold.settings import RECALL_TOOL
from ctxfold.stores import open_store
from ctxfold.text.tokens import tokenizer
from tests.chats import assistant, prose, small_talk, user
from tests.cli.running import output, run
from tests.proxy.clients import APIS, http, post
from tests.proxy.provider import Say
from tests.proxy.servers import eventually
from tests.proxy.test_agents import step, steps

MODEL, READ, WRITE, OUTPUT = "claude-sonnet-4-5", 0.3e-6, 3.75e-6, 15e-6
TOOLS = [{"name": "read", "input_schema": {"type": "object"}}]
CLAUDE_CODE = {"user-agent": "claude-cli/2", "x-claude-code-session-id": "s"}


class Billing:
    """A script that reads from the cache what a request shares with the one before."""

    def __init__(self, looks_up=False):
        self.dollars, self._cached, self._looks_up = 0, [], looks_up

    def __call__(self, seen):
        def size(messages):
            return sum(tokenizer("o200k_base").count(json.dumps(message["content"])) for message in messages)

        shared = takewhile(lambda pair: pair[0] == pair[1], zip(self._cached, seen.messages, strict=False))
        read, self._cached = size(message for message, _ in shared), seen.messages
        written = size(seen.messages) - read
        self.dollars += read * READ + written * WRITE + 50 * OUTPUT
        block = {"type": "text", "text": "Noted."}
        if self._looks_up and "tool_result" not in seen.last:
            block = {"type": "tool_use", "id": f"t{len(seen.messages)}", "name": RECALL_TOOL, "input": {"ref": "m1"}}
        usage = {"input_tokens": 0, "cache_read_input_tokens": read, "cache_creation_input_tokens": written}
        return JSONResponse({"role": "assistant", "content": [block], "usage": usage | {"output_tokens": 50}})


def session(url, provider, turns, **billing):
    """What it cost."""
    provider.script, history = Billing(**billing), []
    for turn in range(turns):
        history.append(user(prose(turn, 60)))
        assert post(url, history, "anthropic", {"x-ctxfold-id": "a"}, model=MODEL).is_success
        history.append(assistant([{"type": "text", "text": "Noted."}]))
    return provider.script.dollars


@pytest.fixture
def store(tmp_path):
    return tmp_path / "memory.db"


@pytest.fixture
def stats(store, lines):
    def read(answered):
        eventually(lambda: len(lines()) == answered)
        return output("stats", "--store", str(store), "--json")

    return read


@pytest.mark.parametrize(("turns", "looks_up"), [(40, False), (16, False), (8, True)], ids=["gain", "late", "lookups"])
def test_the_estimate_without_ctxfold_is_near_the_bill_of_the_same_session(
    proxy, provider, store, stats, turns, looks_up
):
    direct = session(provider.url, provider, turns)
    url = proxy(budget=30_000 if looks_up else 10_000, store=store, recall_tool=looks_up, strategy="summary")
    paid = session(url, provider, turns, looks_up=looks_up)

    dollars = stats(turns)["estimated"]["dollars"]
    assert dollars["with_ctxfold"] == pytest.approx(paid)
    assert dollars["without_ctxfold"] == pytest.approx(direct, rel=0.05)
    assert (paid < direct) is (turns == 40)


def test_shadow_mode_changes_no_request_and_foretells_the_bill(proxy, provider, store, stats):
    options = {"budget": 10_000, "strategy": "summary"}
    direct = session(provider.url, provider, 30)
    shadow = proxy(shadow=True, store=store, recall_tool=True, cache_markers=True, summarizer=pytest.fail, **options)
    assert session(shadow, provider, 30) == direct
    assert [seen.content for seen in provider.seen[30:]] == [seen.content for seen in provider.seen[:30]]

    total = stats(30)
    folded = session(proxy(**options), provider, 30)
    notes = total["folds"] * (2000 * OUTPUT + 8000 * READ)
    assert total["folds"] > 1
    assert total["estimated"]["dollars"]["without_ctxfold"] == pytest.approx(direct)
    assert total["estimated"]["dollars"]["with_ctxfold"] == pytest.approx(folded + notes, rel=0.1)


@pytest.mark.parametrize(("api", "stream"), [(api, stream) for api in APIS for stream in (False, True)])
def test_a_request_that_could_not_be_fitted_is_billed(proxy, provider, store, stats, api, stream):
    tools = [{"type": "function", "name": "read", "description": prose(1, 60)}]
    usage = {"stream_options": {"include_usage": True}} if api == "openai" and stream else {}
    post(proxy(budget=300, store=store), [user("Hello")], api, tools=tools, stream=stream, model=MODEL, **usage)

    total = stats(1)
    assert total["reported"]["input_tokens"] == provider.seen[0].tokens
    assert total["estimated"]["dollars"]["without_ctxfold"] == total["estimated"]["cost"] > 0


def test_a_side_question_keeps_the_folds_and_is_billed(proxy, provider, store, stats):
    url, history = proxy(budget=60_000, store=store, fold_on="cost"), []
    for turn in range(40):
        history += [user(prose(turn, 70)), assistant("Noted.")]
    post(url, history[:-1], "anthropic", CLAUDE_CODE, tools=TOOLS, model=MODEL)
    asked = user("[SUGGESTION MODE: Suggest what the user might type next.]")
    post(url, [*history, asked], "anthropic", CLAUDE_CODE, tools=TOOLS, model=MODEL)

    work, side = provider.seen
    assert len(work.messages) < 40 and side.messages[: len(work.messages)] == work.messages
    total = stats(2)
    assert (total["requests"], total["reported"]["replies"]) == (1, 2)


def test_a_sub_agent_does_not_fold_for_cost(proxy, provider):
    history = [message for turn in range(40) for message in (user(prose(turn, 70)), assistant("Noted."))][:-1]
    headers = CLAUDE_CODE | {"x-claude-code-agent-id": "helper"}
    post(proxy(budget=60_000, fold_on="cost"), history, "anthropic", headers, tools=TOOLS, model=MODEL)
    assert provider.seen[0].messages == history


def totals_of(*requests, purpose=""):
    """Each is its minute, the history's tokens, those sent, and those read from the cache."""
    stored, start = open_store(None).conversation("default", "a"), datetime(2026, 3, 2, tzinfo=UTC)
    records = []
    for last, (minute, before, after, read) in enumerate(requests, 1):
        at = (start + timedelta(minutes=minute)).isoformat()
        records.append(Sent(last=last, tokens=after, at=at, before=before, after=after))
        records.append(Reported(at=at, input=after, model=MODEL, cache_read=read, cache_write=after - read))
    records += [Reported(at=at, input=1000, model=MODEL, output=2000, purpose=purpose)] * bool(purpose)
    stored.append(0, list(map(encode, records)))
    totals = Totals()
    totals.add(read_events(stored))
    return totals


@pytest.mark.parametrize(("minute", "price"), [(4, READ), (6, WRITE)])
def test_after_a_pause_the_whole_history_would_have_been_written_again(minute, price):
    dollars = totals_of((0, 50_000, 50_000, 0), (minute, 51_000, 20_000, 0)).estimated.dollars
    assert dollars.without_ctxfold == pytest.approx(51_000 * WRITE + 50_000 * price)


def test_without_ctxfold_an_agent_would_have_compacted_near_its_window():
    long = totals_of(*((0, 20_000 * n, 20_000, 0 if n == 1 else 19_000) for n in range(1, 200))).estimated.dollars
    assert long.without_ctxfold < 200 * (1_000_000 * READ + 20_000 * 2 * WRITE)


def test_notes_count_against_ctxfold_and_a_loss_is_called_a_loss():
    totals = totals_of((0, 8000, 8000, 0), purpose="notes")
    assert list(cost_lines(totals)) == [
        "estimated at list prices: $0.0630 with ctxfold, $0.0300 without, so ctxfold has cost 110% more"
    ]


def test_a_budget_that_the_proxy_chose_does_not_cut_the_message_being_answered(proxy, provider):
    provider.script = lambda seen: Say("Done.")
    contract = user(" ".join(f"Article {n}: the keeper oils lock {n * 3}." for n in range(9000)))
    url = proxy(is_personal=True)
    assert http.post(f"{url}/v1/chat/completions", json={"model": "m", "messages": [*small_talk(3), contract]})
    assert provider.seen[0].messages[-1]["content"].endswith(contract["content"])


def test_an_agents_requests_stay_below_the_size_from_which_they_cost_more(proxy):
    history = [message for turn in range(100) for message in (user(prose(turn, 70)), assistant("Noted."))][:-1]
    headers = post(proxy(is_personal=True), history, "anthropic", model="claude-haiku-5-5").headers
    assert int(headers["x-ctxfold-tokens-after"]) <= 100_000 < int(headers["x-ctxfold-tokens-before"]) < 135_000


def test_what_shadow_mode_would_have_saved_is_told_apart_from_what_was_saved(proxy, provider, store, stats):
    for shadow in (False, True):
        session(proxy(shadow=shadow, store=store, budget=10_000, strategy="summary"), provider, 30)
    stats(60)
    real, shadow = output("stats", "--store", str(store), "--json", "--by", "namespace")["groups"][::-1]

    said = run("stats", "--store", str(store)).stdout
    assert said.count("ctxfold has ") == said.count("ctxfold would have ") == 1
    assert shadow["estimated"]["tokens_before"] == pytest.approx(real["estimated"]["tokens_before"], rel=0.05)


def test_what_the_agent_would_have_cleared_by_itself_is_not_counted_as_saved(proxy, provider, store, stats):
    url, whole = proxy(budget=4000, store=store), [user("Copy the shards."), *steps(40)]
    cleared = [message for n in range(39) for message in step(n, "[Old tool result content cleared]")]
    sizes = []
    for history in (whole, [whole[0], *cleared, *whole[-2:], *step(40, "ok")]):
        post(url, history, "anthropic", CLAUDE_CODE, tools=TOOLS, model=MODEL)
        sizes.append(stats(len(sizes) + 1)["estimated"]["tokens_before"] - sum(sizes))
    assert 0 < sizes[1] < sizes[0] / 3
