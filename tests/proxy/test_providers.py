import json
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st
from starlette.responses import JSONResponse

from ctxfold.proxy import learned_limits
from ctxfold.proxy.overflow import Overflow, read_overflow
from ctxfold.stores import open_store
from tests.chats import assistant, prose, small_talk, user
from tests.proxy.clients import APIS, Agent, post, reader
from tests.proxy.provider import Say, overflow_error
from tests.proxy.servers import eventually
from tests.recall.aids import said

LONG = [*small_talk(60), user("Go on.")]
LIMIT = "This model's maximum context length is 8,192 tokens. However, "


@pytest.mark.parametrize(
    ("status", "error", "expected"),
    [
        (400, "prompt is too long: 9000 tokens \\u003e 8192 maximum", Overflow(8192, 9000)),
        (400, "input length and `max_tokens` exceed context limit: 7000 + 4000 > 8192", Overflow(8192, 7000, 4000)),
        (400, LIMIT + "your messages resulted in 9000 tokens.", Overflow(8192, 9000)),
        (
            400,
            LIMIT + "you requested 9100 tokens (9000 in the messages, 100 in the completion)",
            Overflow(8192, 9000, 100),
        ),
        (
            400,
            LIMIT + "you requested 100 output tokens and your prompt contains at least 8093 input tokens",
            Overflow(8192, None, 100),
        ),
        (
            400,
            "'max_tokens' is too large: 8000. " + LIMIT + "your request has 500 input tokens",
            Overflow(8192, 500, 8000),
        ),
        (400, '{"type":"exceed_context_size_error","n_prompt_tokens":9000,"n_ctx":2048}', Overflow(2048, 9000)),
        (400, '{"raw":"{\\"type\\":\\"exceed_context_size_error\\",\\"n_ctx\\":2048}"}', Overflow(2048)),
        (400, "The input token count (9000) exceeds the maximum number of tokens allowed (8192)", Overflow(8192, 9000)),
        (
            400,
            "Prompt contains 9000 tokens, too large for model with 8192 maximum context length",
            Overflow(8192, 9000),
        ),
        (400, "Your request exceeded model token limit: 8192", Overflow(8192)),
        (400, "Range of input length should be [1, 8192]", Overflow(8192)),
        (400, "The input (9000 tokens) is longer than the model's context length (8192 tokens)", Overflow(8192, 9000)),
        (400, '{"code":"1261","message":"Prompt 超长"}', Overflow()),
        (400, "Input is too long for requested model.", Overflow()),
        (200, '{"code":"context_length_exceeded"}', Overflow()),
        (413, "request_too_large", Overflow(in_bytes=True)),
        (413, "Request too large on tokens per minute (TPM)", None),
        (400, "Too many tokens, please wait before trying again.", None),
        (400, "max_tokens: 64000 > 8192, which is the maximum allowed number of output tokens", None),
        (429, LIMIT, None),
    ],
)
def test_errors_are_told_apart(status, error, expected):
    assert read_overflow(status, error.encode()) == expected


@pytest.mark.fuzz
@given(
    st.lists(
        st.sampled_from([LIMIT, "resulted in ", " tokens", "0", ",", "9" * 5000, "٣", "\\u", "\\ud800"]) | st.text()
    )
)
def test_any_error_gives_sizes_that_are_positive_or_none(pieces):
    overflow = read_overflow(400, "".join(pieces).encode()) or Overflow()
    assert all(size is None or size > 0 for size in (overflow.window, overflow.input_tokens, overflow.output_tokens))


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("api", APIS)
def test_an_unknown_model_passes_until_an_overflow_shows_its_limit(proxy, provider, tmp_path, api, stream):
    provider.window = 5000
    agent = Agent(proxy(store=tmp_path / "memory.db"), api, stream=stream)
    agent.history += LONG[:-1]
    assert agent.ask("Go on.") == "Noted."
    assert provider.seen[0].messages == agent.history[:-1]
    assert provider.refused == ["overflow"]

    other = Agent(proxy(store=tmp_path / "memory.db"), api, stream=stream)  # another replica, and another chat
    other.history += small_talk(80, 100)
    assert other.ask("Go on.") == "Noted."
    assert provider.refused == ["overflow"]


def test_a_limit_is_learned_for_one_model_and_one_key_and_for_a_while(proxy, provider, monkeypatch):
    url, provider.window = proxy(), 5000
    post(url, LONG)
    provider.window = 50_000
    post(url, LONG, model="larger")
    post(url, LONG, headers={"x-api-key": "another"})
    monkeypatch.setattr(learned_limits, "VALID_SECONDS", -1)
    post(url, LONG)
    assert [seen.messages == LONG for seen in provider.seen] == [True, False, True, True, True]


@pytest.mark.parametrize(("api", "stream"), [("openai", False), ("responses", False), ("responses", True)])
def test_an_overflow_is_retried_twice_at_most_and_never_with_the_same_body(proxy, provider, api, stream):
    provider.window, provider.overflow = 0, lambda seen, window: overflow_error(seen, 20_000)
    url = proxy(budget=20_000)
    reply = post(url, [*small_talk(150), user("Go on.")], api, stream=stream)

    assert reply.text.count("context_length_exceeded") == (2 if stream else 1)
    assert reply.text.count("event: response.created") == stream
    sizes = [len(seen.content) for seen in provider.seen]
    assert len(sizes) == 3
    assert sizes[0] > sizes[1] > sizes[2]
    post(url, small_talk(100, 500)[:-1], api)  # a guess that did not help is not remembered
    assert len(provider.seen[3].messages) == 199


@pytest.mark.parametrize("status", [400, 413])
def test_a_request_too_large_by_its_files_is_folded_for_good_but_sets_no_limit(proxy, provider, status):
    file = {"type": "file", "file": {"file_id": "file-huge"}}
    error = JSONResponse({"error": {"code": "context_length_exceeded" if status == 400 else "too_large"}}, status)
    provider.script = lambda seen: error if b'"file_id"' in seen.content else Say("Noted.")
    url, history = proxy(budget=50_000), [user([file]), assistant("Read."), *small_talk(300), user("Go on.")]

    assert post(url, history).is_success
    assert post(url, [*history, assistant("Noted."), user("More.")]).is_success
    assert post(url, history[2:]).is_success
    assert len(provider.seen) == 4
    assert provider.seen[-1].messages == history[2:]


def test_a_request_that_cannot_shrink_gets_the_providers_error(proxy, provider):
    provider.window = 100
    reply = post(proxy(), [{"role": "system", "content": prose(0, 50)}, user("Hi")])
    assert (reply.status_code, reply.json()["error"]["code"], len(provider.seen)) == (400, "context_length_exceeded", 1)


def test_the_history_is_not_cut_when_max_tokens_is_the_cause(proxy, provider):
    url, history, provider.window = proxy(), LONG[-21:], 5000
    assert post(url, history, max_tokens=4900).status_code == 400
    assert post(url, history, max_tokens=100).is_success
    assert [seen.messages for seen in provider.seen] == [history, history]


def test_an_error_in_a_later_round_reaches_a_stream_as_an_event(proxy, provider):
    provider.window, provider.script = 5000, lambda seen: JSONResponse({"error": {"message": "Slow down."}}, 429)
    agent = Agent(proxy(), "responses", stream=True)
    agent.history += LONG[:-1]
    with pytest.raises(Exception, match=r"Slow down\."):
        agent.ask("Go on.")


@pytest.mark.parametrize(("max_tokens", "most"), [(6000, 2192), (100, 8092)])
def test_with_no_budget_it_is_the_window_less_the_room_for_output(proxy, provider, max_tokens, most):
    reply = post(proxy(), LONG[-101:], model="gpt-4", max_tokens=max_tokens)
    assert most * 0.2 < int(reply.headers["x-ctxfold-tokens-after"]) <= most
    assert (provider.seen[0].messages == LONG[-101:]) is (max_tokens == 100)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("api", APIS)
def test_reported_usage_corrects_the_count(proxy, provider, api, stream):
    url = proxy(budget=50_000)
    first, second = (int(post(url, LONG, api, stream=stream).headers["x-ctxfold-tokens-after"]) for _ in range(2))
    assert first < provider.seen[0].tokens <= second <= provider.seen[0].tokens * 1.03


@pytest.mark.parametrize(("api", "path"), [("anthropic", "/count_tokens"), ("responses", "/input_tokens")])
@pytest.mark.parametrize("headers", [{}, {"x-ctxfold-id": "a"}])
def test_a_count_is_of_the_request_that_would_be_sent_and_stores_nothing(
    proxy, provider, lines, tmp_path, api, path, headers
):
    url = proxy(budget=2000, store=tmp_path / "memory.db", recall_tool=True)
    later = [*LONG[:-1], user("What did you say earlier about scene 3?"), assistant("Much."), *small_talk(20, 100)]
    with closing(open_store(tmp_path / "memory.db")) as store:
        for history in (later[: len(LONG)], [*later, user("What did you say earlier about scene 102 and scene 5?")]):
            eventually(lambda: len(lines()) == len(provider.seen))  # usage is stored after the reply has gone out
            before = store.conversations()
            count = post(url, history, api, headers, path).json()["input_tokens"]
            assert store.conversations() == before
            post(url, history, api, headers)
            assert provider.seen[-2].body == provider.seen[-1].body
            assert count == provider.seen[-1].tokens < 3000


def test_thinking_that_the_provider_rejects_is_left_out_from_then_on(proxy, provider):
    provider.script = reader
    agent = Agent(proxy(budget=1500), "anthropic", model="claude-opus-5")  # not known to bind its thinking
    for turn in range(16):
        agent.ask(f"Question {turn}: what does the page say?")

    assert len(provider.refused) == 1
    assert b"signature" in provider.seen[-1].content


def test_a_proxy_that_has_lost_its_store_recovers_with_one_retry(proxy, provider):
    provider.script = lambda seen: Say("Noted.", thinking="Hm.")
    agent = Agent(proxy(budget=1500), "anthropic")
    agent.history += LONG[:-1]
    agent.ask("Go on.")
    agent.client = Agent(proxy(budget=50_000), "anthropic").client
    for _ in range(3):
        agent.ask("Go on.")
    assert len(provider.refused) == 1
    assert provider.seen[-1].content.count(b"signature") == 2


def markers_in(seen):
    contents = [seen.body.get("system"), *(message["content"] for message in seen.messages)]
    return {
        index - len(contents): block["cache_control"]
        for index, content in enumerate(contents)
        for block in (content if isinstance(content, list) else [])
        if "cache_control" in block
    }


def test_a_clients_moving_marker_keeps_its_lifetime_and_breaks_no_prefix(proxy, provider, lines):
    url, hour, history = proxy(budget=2000, cache_markers=True), {"type": "ephemeral", "ttl": "1h"}, small_talk(30)
    for end in range(0, len(history), 2):
        marked = user([{"type": "text", "text": history[end]["content"], "cache_control": hour}])
        post(url, [*history[:end], marked], "anthropic", system="Be brief.")

    places = (-2 if b"<recalled>" in seen.content else -1 for seen in provider.seen)  # before any excerpts
    assert all(markers_in(seen) == {place: hour} for seen, place in zip(provider.seen, places, strict=True))
    assert len({line["conversation"] for line in lines()}) == 1
    assert 2 <= len({json.dumps(seen.messages[0]) for seen in provider.seen[1:]}) <= 7


@pytest.mark.parametrize("automatic", [False, True])
def test_what_stands_before_excerpts_is_marked_where_the_client_marks_no_message(proxy, provider, automatic):
    history, more = [*said("The vet is called Noor.")[1:], user("Who is my vet?")], {"type": "ephemeral"}
    url = proxy(budget=2000, cache_markers=not automatic)
    post(url, history, "anthropic", **({"cache_control": more} if automatic else {}))
    assert markers_in(provider.seen[-1])[-2] == more


def test_markers_are_added_for_a_client_that_sets_none_if_asked(proxy, provider):
    for adds in (False, True):
        post(proxy(budget=2000, cache_markers=adds), LONG, "anthropic", system="Be brief.")
    plain, marked = provider.seen
    assert markers_in(plain) == {}
    assert set(markers_in(marked)) == {-len(marked.messages) - 1, -3, -1}
    assert provider.refused == []
