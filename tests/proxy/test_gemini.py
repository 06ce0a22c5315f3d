"""Gemini's routes, with its official SDK and by hand."""

import json
import logging
import threading
from itertools import pairwise

import httpx
import pytest
from google import genai
from google.genai import errors, types
from hypothesis import given
from hypothesis import strategies as st
from starlette.responses import Response, StreamingResponse

from ctxfold.formats.gemini.api import GenerateContent
from ctxfold.formats.streams import ArrayStream
from ctxfold.settings import RECALL_TOOL
from tests.chats import prose, text_of
from tests.formats.wire import content, function_call, function_response
from tests.proxy.gemini_provider import GeminiProvider, error, tokens_of
from tests.proxy.provider import Say
from tests.proxy.servers import PATIENCE, eventually, running

MODEL = "gemini-3.5-flash"
ROUTE = f"/v1beta/models/{MODEL}"
RULE = "Never book anything in Lisbon."
METHODS = ["generateContent", "streamGenerateContent", "streamGenerateContent?alt=sse"]
LONG = [
    *(content(role, f"Scene {n}. {prose(n, size)}") for n in range(60) for role, size in (("user", 2), ("model", 7))),
    content("user", "Go on."),
]
http = httpx.Client(trust_env=False, timeout=PATIENCE)


@pytest.fixture
def provider():
    provider = GeminiProvider()
    with running(provider) as provider.url:
        yield provider


def look_up(page: int) -> str:
    """Reads a page."""
    return prose(page, 8)


class Chat:
    """The SDK's own chat, which calls the tools and keeps the history."""

    def __init__(self, url, streams):
        self._client = genai.Client(api_key="key", http_options={"base_url": url, "client_args": {"trust_env": False}})
        config = types.GenerateContentConfig(system_instruction="Be brief.", tools=[look_up])
        self._chat, self._streams = self._client.chats.create(model=MODEL, config=config), streams

    def say(self, text):
        self.replies = list(self._chat.send_message_stream(text)) if self._streams else [self._chat.send_message(text)]
        return "".join(part.text or "" for reply in self.replies for part in reply.parts if not part.thought)

    @property
    def history(self):
        return [each.model_dump(mode="json", exclude_none=True) for each in self._chat.get_history(curated=True)]


def answered(body):
    """The names of the tools whose responses end the request."""
    return [part["functionResponse"]["name"] for part in body["contents"][-1]["parts"] if "functionResponse" in part]


def rewrites(provider):
    sent = [seen.body["contents"] for seen in provider.seen]
    return sum(after[: len(before)] != before for before, after in pairwise(sent))


def replies_in(response):
    if response.headers["content-type"].startswith("text/event-stream"):
        return [json.loads(line[5:]) for line in response.text.splitlines() if line]
    return value if isinstance(value := response.json(), list) else [value]


def parts_in(response):
    return [part for reply in replies_in(response) for part in reply["candidates"][0]["content"]["parts"]]


@pytest.mark.parametrize("streams", [False, True])
def test_the_sdk_runs_a_long_tool_conversation(proxy, provider, lines, streams):
    def script(body):
        page = len(provider.seen)
        calls = [("look_up", {"page": page + n}) for n in range(1 + page % 3 // 2)]
        return Say(f"Seen to {page}.") if answered(body) else Say(calls=calls, thinking="Hm." * (page % 5 == 0))

    provider.script, chat = script, Chat(proxy(budget=8000), streams)
    for turn in range(100):
        assert chat.say(f"Next page, please ({turn})." if turn else RULE) == f"Seen to {2 * turn + 2}."
    assert provider.refused == [] and len(provider.seen) == 200
    assert tokens_of({"contents": chat.history}) > 3 * 8000
    assert max(tokens_of(seen.body) for seen in provider.seen) <= 8000
    assert all(RULE in text_of(seen.body["contents"]) for seen in provider.seen)
    assert len({line["conversation"] for line in lines()}) == 1
    folded = [line["action"] == "folded" for line in eventually(lambda: len(lines()) == 200 and lines())]
    assert 2 < sum(folded) < 40
    for (before, after), fold in zip(
        pairwise(seen.body["contents"] for seen in provider.seen), folded[1:], strict=True
    ):
        settled = before[:-3]  # excerpts go with the last turn's request
        assert fold or after[: len(settled)] == settled


@pytest.mark.parametrize("method", METHODS)
def test_an_overflow_is_recovered_from_and_its_limit_remembered_for_that_model(proxy, provider, method):
    url, provider.window = proxy(), 4000
    for model, refused in ((MODEL, 1), (MODEL, 1), ("gemini-3.1-pro-preview", 2)):
        response = http.post(f"{url}/v1/models/{model}:{method}", json={"contents": LONG})
        assert "".join(part["text"] for part in parts_in(response)) == "Noted."
        assert len(provider.refused) == refused


@pytest.mark.parametrize("streams", [False, True])
@pytest.mark.parametrize("mixed", [False, True])
def test_the_recall_tool_is_answered_unseen_and_its_rounds_stay_in_the_history(proxy, provider, streams, mixed):
    def script(body):
        if answered(body):
            return Say("It is teal.")
        if "Which colour?" not in text_of(body["contents"][-1]):
            return Say("Noted.")
        return Say("Let me see.", [("look_up", {"page": 1})] * mixed + [(RECALL_TOOL, {"ref": "m1"})], "Hm.")

    provider.script, chat = script, Chat(proxy(budget=50_000, recall_tool=True), streams)
    chat.say("The door is teal.")
    said = chat.say("Which colour?")
    assert said.endswith("It is teal.") if mixed else said == "Let me see.\n\nIt is teal."
    assert answered(provider.seen[-1].body) == ["look_up"] * mixed + [RECALL_TOOL]
    assert "The door is teal." in text_of(provider.seen[-1].body["contents"][-1])
    if not mixed:
        assert chat.replies[-1].usage_metadata.candidates_token_count == 7
        assert sum(bool(reply.candidates[0].finish_reason) for reply in chat.replies) == 1
    chat.say("Thanks.")
    assert RECALL_TOOL not in json.dumps(chat.history)
    assert (provider.refused, rewrites(provider)) == ([], 0)
    assert json.dumps(provider.seen[-1].body).count("Let ") == 1


def test_a_model_that_keeps_recalling_is_stopped_and_an_array_stays_one_array(proxy, provider):
    def script(body):
        forbidden = body.get("toolConfig") == {"functionCallingConfig": {"mode": "NONE"}}
        return Say("Enough.") if forbidden else Say(calls=[(RECALL_TOOL, {"query": "scene"})])

    provider.script = script
    response = http.post(
        f"{proxy(budget=9000, recall_tool=True)}{ROUTE}:streamGenerateContent", json={"contents": LONG}
    )
    assert parts_in(response) == [{"text": "Enou"}, {"text": "gh."}, {"text": ""}]
    assert (provider.refused, len(provider.seen)) == ([], 14)


@pytest.mark.parametrize("method", METHODS[1:])
def test_an_error_in_a_later_round_ends_the_stream_in_its_own_form(proxy, provider, method):
    failure = Response(json.dumps(error("overloaded", 503)), 503, media_type="application/json")
    provider.script = lambda body: failure if answered(body) else Say("Wait.", [(RECALL_TOOL, {"query": "scene"})])
    response = http.post(f"{proxy(recall_tool=True)}{ROUTE}:{method}", json={"contents": LONG})
    assert replies_in(response)[-1] == error("overloaded", 503)


def test_a_client_that_joins_texts_and_drops_thoughts_is_still_followed():
    first = [content("model", {"text": "Hm.", "thought": True}, "Let me see.", function_call(RECALL_TOOL))]
    shown = [content("model", "Let me see.\n\nIt is teal.", function_call())]
    assert GenerateContent().after(shown, first) == [content("model", "It is teal.", function_call())]


@pytest.mark.parametrize(
    "fields",
    [
        {"tools": [{"googleSearch": {}}]},
        {"tools": [{"function_declarations": [{"name": RECALL_TOOL}]}]},
        {"generation_config": {"response_mime_type": "application/json"}},
        {"generationConfig": {"candidateCount": 2}},
    ],
)
def test_the_recall_tool_is_not_offered_where_it_could_fail_the_request(proxy, provider, fields):
    body = {"contents": LONG[-1:], **fields}
    http.post(f"{proxy(recall_tool=True)}{ROUTE}:generateContent", json=body)
    assert provider.seen[0].body == body


def test_an_array_is_relayed_as_it_arrives_and_stays_open_if_it_is_cut(proxy, provider):
    read = threading.Event()

    def chunks():
        yield '[{"candidates": []}'
        read.wait(PATIENCE)
        yield ', {"candi'

    provider.script = lambda body: StreamingResponse(chunks(), media_type="application/json")
    with http.stream("POST", f"{proxy()}{ROUTE}:streamGenerateContent", json={"contents": LONG[-1:]}) as response:
        received = response.iter_text()
        assert next(received) == '[{"candidates": []}'
        read.set()
        assert list(received) == []


texts = st.text('{}[]"\\,é', max_size=6)


@pytest.mark.fuzz
@given(
    st.lists(st.dictionaries(texts, texts | st.builds(lambda text: [{text: text}], texts), max_size=2), max_size=3),
    st.integers(1, 9),
)
def test_an_array_is_split_into_its_objects_wherever_its_chunks_end(objects, size):
    text, reader = json.dumps(objects, ensure_ascii=False).encode(), ArrayStream()
    reader.start_round()
    found = [data for at in range(0, len(text) - 1, size) for _, data in reader.read(text[:-1][at : at + size])]
    assert list(map(json.loads, found)) == objects and reader.end() == b""
    assert list(reader.read(b"]")) == [] and reader.end() == b"[]"


@pytest.mark.parametrize("wrapped", [False, True])
def test_a_count_is_of_the_fitted_request(proxy, provider, wrapped):
    request = {"contents": LONG} | ({"model": f"models/{MODEL}"} if wrapped else {})
    body = {"generateContentRequest": request} if wrapped else request
    counted = http.post(f"{proxy(budget=2000, recall_tool=True)}{ROUTE}:countTokens", json=body).json()["totalTokens"]
    sent = provider.seen[0].body
    assert counted < tokens_of(request) / 2 and sent.keys() == body.keys()
    assert sent.get("generateContentRequest", sent).keys() == request.keys()


def test_a_request_on_cached_content_passes_through(proxy, provider):
    body = json.dumps({"cachedContent": "cachedContents/a", "contents": [content("user", function_response()), *LONG]})
    headers = {"content-type": "application/json"}
    response = http.post(
        f"{proxy(budget=1000, recall_tool=True)}{ROUTE}:generateContent", content=body, headers=headers
    )
    assert (provider.seen[0].content.decode(), response.headers["x-ctxfold-unfitted"]) == (body, "history-at-provider")


def test_a_key_in_the_query_names_its_owner_and_reaches_only_the_provider(proxy, provider, lines, caplog, tmp_path):
    caplog.set_level(logging.DEBUG, "ctxfold")
    url, provider.window = proxy(store=tmp_path / "memory.db"), 4000
    for query, headers in (("?key=AIza-one", {}), ("", {"x-goog-api-key": "AIza-one"}), ("?key=AIza-two", {})):
        assert http.post(f"{url}{ROUTE}:generateContent{query}", json={"contents": LONG}, headers=headers).is_success
    eventually(lambda: len(lines()) == 3)
    metrics = http.get(f"{url}/metrics").text
    first, second, third = (line["namespace"] for line in lines())
    assert first == second != third and provider.seen[0].target.endswith("?key=AIza-one")
    logged = [record.getMessage() for record in caplog.records if record.name.startswith("ctxfold")]
    assert "AIza" not in "".join([metrics, *logged, *(file.read_text("latin-1") for file in tmp_path.iterdir())])


def test_the_proxys_own_error_is_one_that_the_sdk_reads(proxy):
    with pytest.raises(errors.ClientError, match=r"401 UNAUTHENTICATED.*ctxfold: the header"):
        Chat(proxy(access_token="a-long-enough-access-token"), streams=False).say("Hello.")
