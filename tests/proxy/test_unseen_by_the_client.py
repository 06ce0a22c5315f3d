"""What the proxy adds to a request must not trip a client that knows nothing of it."""

import json

import pytest
from starlette.responses import JSONResponse

from tests.chats import assistant, prose, user
from tests.proxy.clients import post
from tests.proxy.provider import Say
from tests.proxy.servers import eventually
from tests.proxy.test_recall_tool import LOOK, in_turn, past


def events_in(response):
    return [json.loads(line[6:]) for line in response.text.splitlines() if line.startswith("data: {")]


@pytest.mark.parametrize("own", [{}, {"stream_options": {"include_usage": True}}], ids=["silent", "asking"])
def test_an_agents_chat_stream_is_asked_for_its_usage(proxy, provider, lines, own):
    events = events_in(post(proxy(is_personal=True), [user("Hello.")], stream=True, **own))

    assert provider.seen[0].body["stream_options"] == {"include_usage": True}
    assert eventually(lines)[0]["input_tokens"] == provider.seen[0].tokens
    assert all(event["choices"] for event in events) is (not own)


def test_a_server_that_refuses_that_is_asked_once(proxy, provider):
    refusal = JSONResponse({"error": {"message": "Unrecognized request argument supplied: stream_options"}}, 400)
    url, provider.script = proxy(is_personal=True), lambda seen: refusal if "stream_options" in seen.body else Say("Hi")

    assert all(post(url, [user(text)], stream=True).is_success for text in ("One.", "Two."))
    assert ["stream_options" in seen.body for seen in provider.seen] == [True, False, False]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("beside", [False, True], ids=["a round of its own", "beside the client's call"])
def test_a_client_can_go_on_from_the_id_of_a_reply_with_lookups(proxy, provider, tmp_path, stream, beside):
    first, second = (proxy(budget=3000, recall_tool=True, store=tmp_path / "memory.db") for _ in range(2))
    in_turn(provider, Say(calls=[LOOK, *[("read", {})] * beside]), Say("Found."))
    response = post(first, [user("Look.")], "responses", stream=stream)
    shown = events_in(response)[-1]["response"] if stream else response.json()
    post(second, "Go on.", "responses", previous_response_id=shown["id"])

    sent = provider.seen[-1].body
    assert sent["previous_response_id"] == ("resp_00001" if beside else "resp_00002")
    assert [item["call_id"] for item in sent["input"] if "call_id" in item] == ["call_00001_0"] * beside
    assert "Go on." in provider.seen[-1].last or sent["input"] == "Go on."


@pytest.mark.parametrize("api", ["anthropic", "openai"])
def test_with_automatic_caching_what_stands_before_excerpts_is_marked(proxy, provider, api):
    question, automatic = user("Earlier we talked about the heron. Where does it nest?"), {"type": "ephemeral"}
    post(proxy(budget=3000), [*past(), question], api, cache_control=automatic)

    *before, last = map(json.dumps, provider.seen[0].messages)
    assert "sluice" in before[-1] + last and "cache_control" not in last
    assert sum("cache_control" in message for message in before) == 1


def test_a_compaction_without_tools_has_the_lookups_and_the_folds_of_its_conversation(proxy, provider):
    url, thread, history = proxy(budget=60_000, recall_tool=None, fold_on="cost"), {"thread-id": "t"}, []
    for turn in range(40):
        history += [user(prose(turn, 70)), assistant("Noted.")]
    history.append(user("Look."))
    in_turn(provider, Say(calls=[LOOK], thinking="Hm."), Say("Found.", thinking="So."))
    history += post(url, history, "responses", thread, tools=[{"type": "function", "name": "read"}]).json()["output"]
    metadata = {"x-codex-turn-metadata": json.dumps({"request_kind": "compaction"})}

    assert post(url, [*history, user("Summarize.")], "responses", thread | metadata).is_success
    assert len(provider.seen[2].messages) < 40
    assert provider.seen[2].messages[0] == provider.seen[1].messages[0] and b"call_00001_0" in provider.seen[2].content
