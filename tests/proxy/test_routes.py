"""The paths of clouds and gateways, and requests whose history is elsewhere."""

import json

import anthropic
import httpx
import openai
import pytest
from starlette.responses import JSONResponse

from ctxfold.formats import route_of
from ctxfold.proxy.overflow import Overflow, read_overflow
from tests.chats import small_talk, user
from tests.formats.wire import tool_result

LONG = [*small_talk(60), user("Go on.")]
VERTEX = "/v1beta1/projects/p/locations/global"


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("/openai/deployments/d/chat/completions", ("chat", None)),
        ("/v1/account/gateway/anthropic/v1/messages/count_tokens", ("count_tokens", None)),
        ("/backend-api/codex/responses", ("responses", None)),
        (f"{VERTEX}/publishers/google/models/gemini-2.5-pro:countTokens", ("count_contents", "gemini-2.5-pro")),
        (f"{VERTEX}/endpoints/42:streamGenerateContent", ("generate_content", None)),
        (f"{VERTEX}/publishers/anthropic/models/claude-opus-5:streamRawPredict", ("messages", "claude-opus-5")),
        (f"{VERTEX}/publishers/anthropic/models/count-tokens:rawPredict", ("count_tokens", None)),
        ("/v1/threads/thread_1/messages", None),
        ("/v1/messages/batches", None),
        ("/v1/responses/compact", ("compact", None)),
        ("/v1beta/models/gemini-embedding-001:embedContent", None),
    ],
)
def test_a_route_is_known_by_how_its_path_ends(path, expected):
    route = route_of(path)
    assert (route and (route.name, route.model)) == expected


def azure_openai(url):
    client = openai.AzureOpenAI(azure_endpoint=url, api_key="key", api_version="preview")
    client.responses.with_raw_response.create(model="gpt-5", input=LONG)


def azure_claude(url):
    client = anthropic.AnthropicFoundry(base_url=f"{url}/anthropic", api_key="key")
    client.messages.with_raw_response.create(model="claude-opus-5-5", max_tokens=9, messages=LONG)


def vertex_claude(url):
    client = anthropic.AnthropicVertex(base_url=f"{url}/v1", region="global", project_id="p", access_token="token")
    client.messages.with_raw_response.create(model="claude-opus-5-5", max_tokens=9, messages=LONG)


@pytest.mark.parametrize("ask", [azure_openai, azure_claude, vertex_claude])
def test_a_clouds_client_is_fitted_and_keeps_its_path(proxy, provider, ask):
    ask(provider.url)
    ask(proxy(budget=2000))
    direct, fitted = provider.seen
    assert fitted.target == direct.target and fitted.body.keys() == direct.body.keys()
    assert len(fitted.content) < len(direct.content) / 2


def test_a_path_that_has_its_version_gets_no_second_one(proxy, provider):
    url = proxy(budget=2000, upstream=f"{provider.url}/v1")
    httpx.post(f"{url}/anthropic/v1/messages", json={"model": "m", "messages": LONG}, trust_env=False)
    assert provider.seen[0].target == "/anthropic/v1/messages"


def test_a_continued_thread_passes_through_byte_for_byte(proxy, provider):
    provider.other = lambda seen: JSONResponse({})
    thread = {"type": "continue", "previous_message_id": "msg_1"}
    body = json.dumps({"model": "m", "thread": thread, "messages": [user([tool_result("a")])]}, indent=1)
    url, headers = proxy(budget=2000, recall_tool=True, cache_markers=True), {"content-type": "application/json"}
    response = httpx.post(f"{url}/anthropic/v1/messages", content=body, headers=headers, trust_env=False)
    assert (provider.seen[0].content.decode(), response.headers["x-ctxfold-unfitted"]) == (body, "history-at-provider")


@pytest.mark.parametrize(
    ("status", "error", "expected"),
    [
        (400, "prompt token count of 9000 exceeds the limit of 8192", Overflow(8192, 9000)),
        (400, "tokens to keep is greater than the context length (n_keep: 9000>= n_ctx: 8192)", Overflow(8192)),
        (400, "Input length 9000 exceeds the maximum allowed input length of 8192 tokens.", Overflow(8192, 9000)),
        (400, "The input (9000 tokens) is longer than the model's context length (8192 tokens).", Overflow(8192, 9000)),
        (
            422,
            "`inputs` tokens + `max_new_tokens` must be <= 8192. Given: 9000 `inputs` tokens and 50 `max_new_tokens`",
            Overflow(8192, 9000, 50),
        ),
        (422, "`inputs` must have less than 8192 tokens. Given: 9000", Overflow(8192, 9000)),
        (400, "the input token count is 9000 but model only supports up to 8192", Overflow(8192, 9000)),
        (400, "Request payload size exceeds the limit: 20971520 bytes.", Overflow(in_bytes=True)),
        (429, "prompt token count of 9000 exceeds the limit of 8192 a minute", None),
    ],
)
def test_the_overflow_errors_of_further_backends_are_read(status, error, expected):
    assert read_overflow(status, error.encode()) == expected
