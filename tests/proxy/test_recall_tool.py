import json

import pytest

from ctxfold.core import OpenConversation
from ctxfold.errors import StoreError
from ctxfold.formats.usage import input_tokens
from ctxfold.proxy.turn import MOST_LOOKUPS, MOST_RECALL_ROUNDS
from ctxfold.settings import RECALL_TOOL
from tests.chats import assistant, prose, small_talk, user
from tests.proxy.clients import APIS, Agent, post
from tests.proxy.provider import Say

SECRET = "the heron nests by the old sluice"
LOOK = (RECALL_TOOL, {"query": "heron"})
everywhere = pytest.mark.parametrize(("api", "stream"), [(api, stream) for api in APIS for stream in (False, True)])


def past():
    return [user("Tell me a story."), assistant(f"{prose(1, 9)} Then {SECRET}. {prose(2, 9)}"), *small_talk(40)]


def agent_with_past(url, api, stream):
    agent = Agent(url, api, stream=stream)
    agent.history += past()
    return agent


def in_turn(provider, *replies):
    remaining = iter(replies)
    provider.script = lambda seen: next(remaining, Say("Noted.", thinking="Fine."))


def assert_unseen(agent):
    assert RECALL_TOOL not in json.dumps(agent.history) + repr(agent.replies) + repr(agent.events)


def continues(later, earlier):
    return later.messages[: len(earlier.messages)] == earlier.messages


@everywhere
def test_the_proxy_answers_and_the_model_keeps_what_it_looked_up(proxy, provider, tmp_path, api, stream):
    options = {"budget": 3000, "recall_tool": True, "store": tmp_path / "memory.db"}
    agent = agent_with_past(proxy(**options), api, stream)
    read = Say(calls=[(RECALL_TOOL, {"ref": "m2"})], thinking="More.")
    in_turn(provider, Say("Let me look.", [LOOK], "Hm."), read, Say("By the sluice.", thinking="Found."))

    assert agent.ask("Go on.") == "Let me look.\n\nBy the sluice."
    assert_unseen(agent)
    assert SECRET in provider.seen[1].last
    assert SECRET in provider.seen[2].last
    usage = agent.replies[-1].usage
    assert input_tokens(usage) == provider.seen[2].tokens  # a sum would make an agent compact early

    agent.client = Agent(proxy(**options), api).client  # another replica
    agent.ask("Fine.")
    agent.ask("Good.")
    assert provider.refused == []
    assert continues(provider.seen[3], provider.seen[2])
    assert continues(provider.seen[4], provider.seen[3])
    assert provider.seen[4].content.count(b"Let me look.") == provider.seen[4].content.count(b"By the sluice.") == 1


@everywhere
@pytest.mark.parametrize("order", [1, -1])
def test_a_call_beside_the_clients_own_is_answered_with_the_next_request(proxy, provider, api, stream, order):
    agent = agent_with_past(proxy(budget=3000, recall_tool=True), api, stream)
    in_turn(provider, Say(calls=[LOOK, ("read", {"page": 1})][::order], thinking="Both."), Say("Done.", thinking="So."))

    assert agent.ask("Go on.") == "Done."
    agent.ask("Fine.")
    assert_unseen(agent)
    assert provider.refused == []
    assert len(agent.replies) == len(provider.seen) == 3
    results = json.dumps(provider.seen[1].messages[-2:])
    assert SECRET in results
    assert prose(str({"page": 1}) if api == "anthropic" else '{"page": 1}', 6) in results
    assert continues(provider.seen[2], provider.seen[1])


@everywhere
def test_a_model_that_never_stops_looking_is_stopped(proxy, provider, api, stream):
    agent = agent_with_past(proxy(budget=3000, recall_tool=True), api, stream)
    provider.script = lambda seen: Say("Looking.", [LOOK] * (RECALL_TOOL in str(seen.body["tools"])))

    assert agent.ask("Go on.").startswith("Looking.")
    assert_unseen(agent)
    assert len(provider.seen) == MOST_RECALL_ROUNDS + 1
    assert "too many lookups" in provider.seen[-1].last
    assert provider.seen[-1].body["tools"] == provider.seen[0].body["tools"][:-1] != []
    reply = agent.replies[-1]
    ending = reply.choices[0].finish_reason if api == "openai" else reply.stop_reason if api == "anthropic" else "stop"
    assert ending in ("stop", "end_turn")


def test_a_spliced_stream_opens_and_closes_once_and_is_numbered_in_order(proxy, provider):
    in_turn(provider, Say("Wait.", [LOOK], "Hm."), Say("Found."))
    text = post(proxy(budget=3000, recall_tool=True), [*past(), user("Go on.")], "responses", stream=True).text
    events = [json.loads(line[6:]) for line in text.splitlines() if line.startswith("data: ")]

    assert [event["sequence_number"] for event in events] == list(range(len(events)))
    assert [event["type"] for event in events if "response" in event] == ["response.created", "response.completed"]
    assert [event["output_index"] for event in events if event["type"].endswith("item.done")] == [0, 1, 2]


def test_the_rounds_of_a_try_that_was_given_up_are_not_put_back(proxy, provider):
    url, history = proxy(budget=3000, recall_tool=True), [*past(), user("Go on.")]
    in_turn(provider, Say(calls=[LOOK]), Say("First try."), Say("Second try."))
    for messages in (history, history, [*history, assistant("Second try."), user("Fine.")]):
        post(url, messages, headers={"x-ctxfold-id": "a"})

    assert [message["role"] for message in provider.seen[-1].messages[-3:]] == ["user", "assistant", "user"]


@pytest.mark.parametrize("stream", [False, True])
def test_a_lookup_that_fails_does_not_fail_the_request(proxy, provider, monkeypatch, stream):
    def fail(*arguments, **keywords):
        raise StoreError("the disk is full")

    def script(seen):
        monkeypatch.setattr(OpenConversation, "fit", fail)
        return Say("Sorry.") if "cannot be read" in seen.last else Say(calls=[LOOK])

    provider.script = script
    assert agent_with_past(proxy(budget=3000, recall_tool=True), "openai", stream).ask("Go on.") == "Sorry."


def test_a_client_that_brings_the_tool_answers_it_itself(proxy, provider):
    in_turn(provider, Say(calls=[LOOK]))
    tools = [{"type": "function", "function": {"name": RECALL_TOOL}}]
    reply = post(proxy(budget=3000, recall_tool=True), [user("Hello")], tools=tools)

    assert RECALL_TOOL in reply.text
    assert [seen.body["tools"] for seen in provider.seen] == [tools]


@pytest.mark.parametrize(("api", "choice"), [("openai", "required"), ("anthropic", {"type": "any"})])
def test_a_client_that_demands_a_call_gets_one_after_the_last_lookup(proxy, provider, api, choice):
    provider.script = lambda seen: Say(calls=[LOOK if RECALL_TOOL in str(seen.body["tools"]) else ("read", {})])
    reply = post(
        proxy(budget=3000, recall_tool=True), [user("Go on.")], api, tools=[{"name": "read"}], tool_choice=choice
    )

    assert len(provider.seen) == MOST_RECALL_ROUNDS + 1
    assert provider.seen[-1].body["tool_choice"] == choice
    assert '"read"' in reply.text


def test_tools_that_are_no_list_of_objects_reach_the_upstream_as_they_came(proxy, provider):
    post(proxy(budget=3000, recall_tool=True), [user("Hello")], tools={"name": "read"})
    assert provider.seen[0].body["tools"] == {"name": "read"}


def test_a_model_that_has_used_all_its_lookups_can_still_call_its_own_tools(proxy, provider):
    agent = agent_with_past(proxy(budget=9000, recall_tool=True), "anthropic", False)
    in_turn(provider, *[Say(calls=[LOOK])] * MOST_LOOKUPS, Say(calls=[("read", {"page": 1})]), Say("Done."))

    assert agent.ask("Go on.") == "Done."
    assert "last lookup" in provider.seen[MOST_LOOKUPS].last
    assert all(seen.body["tools"] == provider.seen[0].body["tools"] for seen in provider.seen)
    assert not any("tool_choice" in seen.body for seen in provider.seen)


def test_a_model_with_no_tools_of_its_own_is_forbidden_to_look_for_ever(proxy, provider):
    provider.script = lambda seen: Say("Looking.", [LOOK])
    assert RECALL_TOOL not in post(proxy(budget=3000, recall_tool=True), [user("Go on.")]).text
    assert [seen.body.get("tool_choice") for seen in provider.seen] == [None] * MOST_RECALL_ROUNDS + ["none"]


@pytest.mark.parametrize("tools", [{}, {"tools": [{"type": "function", "function": {"name": "read"}}]}])
def test_left_to_choose_the_proxy_offers_the_tool_to_a_model_that_has_tools(proxy, provider, tools):
    post(proxy(budget=3000, recall_tool=None), [user("Hello")], **tools)
    assert (RECALL_TOOL.encode() in provider.seen[0].content) is bool(tools)
