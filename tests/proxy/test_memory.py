"""A user's memory and forgetting behind the proxy, above all in chats that have no id."""

import json

import pytest
from starlette.responses import JSONResponse

import ctxfold
from ctxfold import Conversation
from ctxfold.settings import MEMORY_TOOL, RECALL_TOOL
from tests.chats import assistant, call, prose, result, text_of, user
from tests.formats.wire import content
from tests.memory.samples import stored
from tests.proxy.clients import APIS, Agent, http, post
from tests.proxy.gemini_provider import GeminiProvider
from tests.proxy.provider import Say
from tests.proxy.servers import running

ANN = {"x-ctxfold-user": "ann"}
PRIVATE = "I'm allergic to zebrafish and I live in Porto."
ADVICE = "I recommend the restaurant Quuxo by the river."
WHICH = "Which restaurant did you recommend?"


@pytest.fixture
def store(tmp_path):
    return tmp_path / "memory.db"


@pytest.fixture
def memory():
    return True


@pytest.fixture
def send(proxy, provider, store, memory):
    """Sends the request that ends these questions, or with `each` all that lead to it. Gives what the model saw."""
    url = proxy(budget=4000, store=store, memory=memory)

    def send(*questions, each=False):
        history = [message for question in questions for message in (user(question), assistant("Noted."))]
        for end in range(1 if each else len(history) - 1, len(history), 2):
            assert "x-ctxfold-unfitted" not in post(url, history[:end], headers=ANN).headers
        return text_of(provider.seen[-1].messages)

    return send


def chats(store):
    return ctxfold.list_conversations(store=store)


def opened(store, listing):
    return Conversation(listing.id, store=store, namespace=listing.namespace)


def forget(store, ref):
    [listing] = chats(store)
    with opened(store, listing) as chat:
        chat.forget(ref)


@pytest.mark.parametrize("memory", [True, False])
@pytest.mark.parametrize(
    "questions",
    [
        ["Hi", PRIVATE, "Lunch?", "Dinner?", "Cake?"],
        ["Hi", PRIVATE, "Brunch?"],
        ["Hi", PRIVATE],
        [PRIVATE, "Lunch?", "Dinner?", "Tea?", "Cake?"],
    ],
    ids=["an edit", "an earlier edit", "a retry", "a window that begins to slide"],
)
def test_what_was_forgotten_stays_out_when_the_history_forks(send, store, questions):
    send("Hi", PRIVATE, "Lunch?", "Dinner?", "Tea?", each=True)
    forget(store, "m3")
    for sent in (send(*questions), send(*questions, "More?"), send(*questions, "Less?")):
        assert "[forgotten]" in sent and "zebrafish" not in sent
    assert b"zebrafish" not in stored(store)


@pytest.mark.parametrize("memory", [True, False])
@pytest.mark.parametrize("where", [0, 1, 2], ids=["in the last fork", "in the first fork", "in the original"])
def test_forgetting_reaches_the_forks_that_were_made_before(send, store, where):
    histories = [["Hi", PRIVATE, meal, "Tea?"] for meal in ("Lunch?", "Brunch?", "Dinner?")]
    for questions in (*histories, ["Hi", "I keep bees.", "Honey?"]):
        send(*questions, each=True)
    holders = [it for it in chats(store) if it.messages >= 7]
    assert len(holders) == 3
    with opened(store, holders[where]) as chat:
        assert {it.conversation for it in chat.forget("m3")} >= {it.id for it in holders}
    assert not any("zebrafish" in send(*questions, "More?") for questions in histories)
    assert b"zebrafish" not in stored(store) and b"i keep bees" in stored(store)


@pytest.mark.parametrize(("options", "reason"), [({}, "over-budget"), ({"shadow": True}, "shadow")])
def test_a_request_that_is_not_fitted_leaves_out_what_was_forgotten(proxy, provider, store, options, reason):
    url, history = proxy(budget=500, store=store, **options), [user(PRIVATE), assistant("Noted."), user("Lunch?")]
    post(url, history, headers={"x-ctxfold-id": "a"})
    forget(store, "m1")
    prompt = [] if options else [{"role": "system", "content": "word " * 900}]
    assert post(url, [*prompt, *history], headers={"x-ctxfold-id": "a"}).headers["x-ctxfold-unfitted"] == reason
    assert provider.seen[-1].messages == [*prompt, user("[forgotten]"), *history[1:]]


@pytest.mark.parametrize("memory", [True, False])
def test_a_forgotten_first_message_stays_out_when_it_is_sent_again(send, store):
    send(PRIVATE, "Lunch?", each=True)
    forget(store, "m1")
    assert "zebrafish" not in send(PRIVATE) + send(PRIVATE, "Brunch?") and b"zebrafish" not in stored(store)


@pytest.mark.parametrize("memory", [True, False])
def test_a_chat_that_only_opens_alike_takes_over_nothing_that_was_forgotten(send, store):
    send("Hi", "no", each=True)
    forget(store, "m3")
    assert "[forgotten]" not in send("Hi", "Ask me something.", "no", each=True)


@pytest.mark.parametrize("retries", [False, True])
def test_a_message_that_was_edited_away_does_not_cross(send, store, retries):
    send("Hi", "Help me.", "I'm allergic to peanuts.", "Lunch?", each=True)
    if retries:
        send("Hi", "Help me.")
    send("Hi", "Help me.", "I'm allergic to walnuts.")
    assert len(chats(store)) == 1
    sent = send("Suggest a snack.")
    assert "walnuts" in sent and "peanuts" not in sent


@pytest.mark.parametrize("opening", [["Hi"], ["Hi", "Help me."]])
@pytest.mark.parametrize("at_once", [False, True])
def test_chats_that_open_alike_are_both_remembered(send, opening, at_once):
    facts = ["I'm allergic to peanuts.", "I'm vegetarian.", "I live in Porto."]
    for _ in facts if at_once else ():
        send(*opening, each=True)
    for fact in facts:
        send(*opening, fact, each=not at_once)
    sent = send("Suggest a snack.")
    assert [fact for fact in facts if fact not in sent] == []


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize(("stream", "recall_tool"), [(False, False), (True, False), (True, True)])
def test_a_chats_last_reply_is_remembered(proxy, provider, store, api, stream, recall_tool):
    url = proxy(budget=4000, store=store, memory=True, recall_tool=recall_tool)
    lookups = [Say(calls=[(RECALL_TOOL, {"query": "food"})])] * recall_tool
    replies = iter([*lookups, Say(ADVICE, thinking="Fish, then.")])
    provider.script = lambda seen: next(replies, Say("Noted."))
    first = Agent(url, api, stream=stream, headers=ANN)
    assert first.ask("Where should I eat in Porto?") == ADVICE
    before = provider.seen[-1].messages
    Agent(url, api, headers=ANN).ask(WHICH)
    assert ADVICE in text_of(provider.seen[-1].messages)

    first.ask("Thanks.")
    sent = provider.seen[-1].messages
    assert sent[: len(before)] == before and json.dumps(sent).count(ADVICE) == 1 and provider.refused == []
    with opened(store, chats(store)[0]) as chat:
        chat.forget(next(hit.ref for hit in chat.search("Quuxo") if "Quuxo" in hit.text))
    assert b"quuxo" not in stored(store)


@pytest.mark.parametrize("method", ["generateContent", "streamGenerateContent", "streamGenerateContent?alt=sse"])
def test_geminis_last_reply_is_remembered(proxy, store, method):
    gemini = GeminiProvider()
    gemini.script = lambda seen: Say(ADVICE)
    with running(gemini) as upstream:
        url = proxy(upstream=upstream, budget=4000, store=store, memory=True)
        body = {"contents": [content("user", "Where should I eat?")]}
        assert http.post(f"{url}/v1beta/models/gemini-3.5-flash:{method}", json=body, headers=ANN).is_success
    with opened(store, chats(store)[0]) as chat:
        assert chat.expand("m2") == ADVICE


@pytest.mark.parametrize(("headers", "fields"), [({}, {}), (ANN, {"n": 2})], ids=["no user", "several replies"])
def test_other_replies_are_not_stored(proxy, store, headers, fields):
    post(proxy(budget=4000, store=store, memory=True), [user("Hi")], headers=headers, **fields)
    assert [listing.messages for listing in chats(store)] == [1]


def test_a_client_that_drops_turns_and_changes_the_reply_stays_on_its_branch(proxy, store):
    url, headers = proxy(budget=4000, store=store, memory=True), {**ANN, "x-ctxfold-id": "a"}
    history = [user(PRIVATE), assistant("Noted. "), user("Lunch?"), assistant("Noted. "), user("Tea?")]
    for window in (history[:1], history[:3], history[2:]):
        post(url, window, headers=headers)
    with opened(store, chats(store)[0]) as chat:
        assert chat.search("zebrafish")[0].ref == "m1"


def test_a_lookup_of_an_earlier_try_is_not_put_back(proxy, provider, store):
    url, replies = (
        proxy(budget=4000, store=store, memory=True, recall_tool=True),
        iter([(RECALL_TOOL, {"query": "owl"})]),
    )
    provider.script = lambda seen: Say(calls=[call]) if (call := next(replies, None)) else Say("Noted.")
    for history in ([user("Hi")], [user("Hi")], [user("Hi"), assistant("Noted."), user("Go on.")]):
        post(url, history, headers=ANN)
    assert provider.seen[-1].messages == history


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("stream", [False, True])
def test_the_memory_tool_is_answered_unseen_by_the_client(proxy, provider, store, api, stream):
    url = proxy(budget=4000, store=store, memory=True)
    forget = Say(calls=[(MEMORY_TOOL, {"action": "forget", "text": "zebrafish"})])
    provider.script = lambda seen: forget if "Forget that." in seen.last else Say("Noted.")
    agent = Agent(url, api, stream=stream, headers=ANN)
    assert [agent.ask(text) for text in (PRIVATE, "Forget that.", "Thanks.")] == ["Noted."] * 3
    assert "Withheld" in text_of(provider.seen[-1].messages) and provider.refused == []
    Agent(url, api, headers=ANN).ask("What am I allergic to?")
    assert b"zebrafish" not in provider.seen[-1].content
    Agent(url, api).ask("Hello.")
    assert MEMORY_TOOL.encode() not in provider.seen[-1].content


@pytest.mark.parametrize(
    ("status", "error"),
    [
        (400, "registry.ollama.ai/library/gemma does not support tools"),
        (400, '"auto" tool choice requires --enable-auto-tool-choice and --tool-call-parser to be set'),
        (404, "No endpoints found that support tool use."),
    ],
)
def test_a_model_that_takes_no_tools_still_has_the_memory(send, provider, status, error):
    refusal = JSONResponse({"error": {"message": error}}, status)
    provider.script = lambda seen: refusal if "tools" in seen.body else Say("Noted.")
    send(PRIVATE)
    assert "zebrafish" in send("Suggest a snack.") and len(provider.seen) == 3


def test_a_model_whose_window_is_unknown_has_the_memory_and_loses_nothing(proxy, provider, store):
    url, page = proxy(store=store, memory=True), prose(1, 3000)
    for day in range(30):
        post(url, [user(f"{PRIVATE} Describe the harbour on day {day}. {prose(day, 200)}")], headers=ANN, model="house")
    history = [user("What did I say about the harbour?"), call("a", "read"), result("a", page)]
    post(url, history, headers=ANN, model="house")
    sent = provider.seen[-1].messages
    assert "zebrafish" in sent[0]["content"] and len(sent[0]["content"]) < 60_000 and sent[1:] == history[1:]
