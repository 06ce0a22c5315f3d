import asyncio

import pytest

from ctxfold.formats import digest
from tests.chats import small_talk, user
from tests.cli.running import output
from tests.proxy.clients import APIS, Agent, http, post, reader
from tests.proxy.gemini_provider import GeminiProvider, tokens_of
from tests.proxy.provider import Say, encode, slow_stream
from tests.proxy.servers import eventually, running
from tests.stores.conftest import location, path, postgres_url  # noqa: F401

# ruff: noqa: F811  (fixtures)


@pytest.fixture
def stats(lines):
    def read(store, answered):
        eventually(lambda: len(lines()) == answered)  # a line is logged once the usage is stored
        return output("stats", "--store", str(store), "--json")

    return read


@pytest.mark.parametrize(("api", "stream"), list(zip([*APIS, *APIS], [True] * 3 + [False] * 3, strict=True)))
def test_the_totals_are_what_the_provider_saw(proxy, provider, stats, lines, path, api, stream):
    provider.script = reader
    agent = Agent(proxy(budget=800, store=path), api, stream=stream)
    for number in range(5):
        agent.ask(f"Question {number}: what does it say?")
    total, seen = stats(path, len(provider.seen)), provider.seen
    assert total["requests"] == total["reported"]["replies"] == len(seen)
    assert total["folds"] == sum(line["action"] == "folded" for line in lines()) > 0
    assert total["estimated"]["tokens_after"] == sum(line["tokens_after"] for line in lines())
    assert total["reported"]["input_tokens"] == sum(request.tokens for request in seen)
    assert total["reported"]["output_tokens"] == 7 * len(seen)
    cached = sum(request.tokens - 5 for request in seen) if api == "anthropic" else None
    assert total["reported"]["cache_read_tokens"] == cached

    shown = output("explain", "--store", str(path), "--json")
    assert list(map(digest, shown["messages"])) == list(map(digest, seen[-1].messages))
    assert shown["request"]["warnings"] == []


@pytest.mark.parametrize("stream", [False, True])
def test_each_round_of_recall_is_a_request_and_a_refused_one_is_not(proxy, provider, stats, location, stream):
    provider.window = 3000
    provider.script = lambda seen: (
        Say("Found.") if "call_" in seen.last else Say(calls=[("recall_history", {"ref": "m1"})])
    )
    post(proxy(budget=9000, store=location, recall_tool=True), [*small_talk(40), user("Look.")], stream=stream)
    total, answered = stats(location, 1), provider.seen[len(provider.refused) :]
    assert provider.refused and len(answered) == 2
    assert (total["requests"], total["recall_tool_calls"], total["reported"]["replies"]) == (2, 1, 2)
    assert total["reported"]["input_tokens"] == sum(request.tokens for request in answered)


@pytest.mark.parametrize("method", ["generateContent", "streamGenerateContent", "streamGenerateContent?alt=sse"])
def test_geminis_usage_is_counted_once_for_a_reply(proxy, stats, path, method):
    with running(gemini := GeminiProvider()) as upstream:
        url = f"{proxy(budget=1000, store=path, upstream=upstream)}/v1beta/models/gemini-3.5-flash:{method}"
        http.post(url, json={"contents": [{"role": "user", "parts": [{"text": "Hello."}]}]})
    reported = stats(path, 1)["reported"]
    assert (reported["replies"], reported["output_tokens"]) == (1, 7)
    assert reported["input_tokens"] == tokens_of(gemini.seen[0].body)


def test_a_stream_that_the_client_leaves_is_billed_for_its_input(proxy, provider, stats, path):
    async def events():
        yield encode({"type": "message_start", "message": {"content": [], "usage": {"input_tokens": 321}}})
        await asyncio.sleep(60)

    provider.script = lambda seen: slow_stream(events())
    body = {"model": "m", "stream": True, "messages": [user("Hello.")]}
    with http.stream("POST", f"{proxy(budget=1000, store=path)}/v1/messages", json=body) as response:
        next(response.iter_bytes())
    assert stats(path, 1)["reported"]["input_tokens"] == 321
