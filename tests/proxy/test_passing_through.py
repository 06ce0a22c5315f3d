import gzip
import json
import socket
import threading

import anyio
import httpx
import pytest
from starlette.responses import JSONResponse, Response

from ctxfold.core import OpenConversation
from ctxfold.errors import ConfigError
from ctxfold.proxy.upstream import parse_upstream
from tests.chats import prose, small_talk, user
from tests.proxy.clients import APIS, http, post
from tests.proxy.provider import PATHS, slow_stream
from tests.proxy.servers import eventually

LONG = [*small_talk(40), user("Go on.")]


def test_a_small_request_and_its_reply_pass_byte_for_byte(proxy, provider):
    sent = b'{ "model":"m", "novel": 1.50,\n"messages": [{"role":"user","content":"\\ud83d \\u0000 <|endoftext|>"}]}'
    answer = b'{"choices" : [] }'
    provider.script = lambda seen: Response(answer, 201, {"x-request-id": "r1"}, "application/json")
    headers = {"content-type": "application/json", "authorization": "Bearer k", "x-novel": "1", "x-ctxfold-user": "u"}
    reply = http.post(f"{proxy(budget=500)}/v1/chat/completions?beta=true&a=%2F", content=sent, headers=headers)

    (seen,) = provider.seen
    assert (seen.content, seen.target) == (sent, "/v1/chat/completions?beta=true&a=%2F")
    assert (seen.headers["authorization"], seen.headers["x-novel"]) == ("Bearer k", "1")
    assert "x-ctxfold-user" not in seen.headers
    assert (reply.status_code, reply.content, reply.headers["x-request-id"]) == (201, answer, "r1")
    assert reply.headers["x-ctxfold-tokens-before"] == reply.headers["x-ctxfold-tokens-after"]


@pytest.mark.parametrize("api", APIS)
def test_a_folded_request_keeps_its_other_fields_and_reports_its_sizes(proxy, provider, api):
    reply = post(proxy(budget=1000), [*LONG[:-1], user("Go on \ud83d.")], api, novel={"a": [1, None]})

    assert provider.seen[0].body["novel"] == {"a": [1, None]}
    assert provider.seen[0].messages[-1] == user("Go on \ud83d.")
    assert int(reply.headers["x-ctxfold-tokens-after"]) <= 1000 < int(reply.headers["x-ctxfold-tokens-before"])


@pytest.mark.parametrize("status", [302, 400, 401, 429, 529])
def test_errors_and_redirects_are_the_clients_to_handle(proxy, provider, status):
    headers = {"retry-after": "3", "location": f"{provider.url}/elsewhere"}
    provider.script = lambda seen: Response(b"<h1>No \xff</h1>", status, headers)
    reply = post(proxy(budget=1000), LONG, stream=True)

    assert (reply.status_code, reply.content, len(provider.seen)) == (status, b"<h1>No \xff</h1>", 1)
    assert headers.items() <= dict(reply.headers).items()


def test_other_routes_pass_with_their_encodings_and_keep_no_cookies(proxy, provider):
    def other(seen):
        response = Response(gzip.compress(seen.content), headers={"content-encoding": "gzip"})
        response.raw_headers += [(b"set-cookie", b"a=1"), (b"set-cookie", b"b=2")]
        return response

    provider.other, url = other, proxy(budget=500)
    for method, path in (
        ("POST", "/v1/files"),
        ("DELETE", "/v1/responses/r%201"),
        ("HEAD", "/"),
        ("GET", "/v1/messages"),
    ):
        content = b"\0data" if method == "POST" else b""
        reply = http.send(httpx.Request(method, url + path, content=content))
        assert (provider.seen[-1].method, provider.seen[-1].target) == (method, path)
        assert (reply.content, reply.headers.get_list("set-cookie")) == (content, ["a=1", "b=2"])
        assert "cookie" not in provider.seen[-1].headers
    http.cookies.clear()


@pytest.mark.parametrize(
    ("base", "path", "expected"),
    [
        ("", "/v1/models", "/v1/models"),
        ("/v1/", "/v1/models", "/v1/models"),
        ("/v1", "/chat/completions", "/v1/chat/completions"),
        ("/v1", "/api/tags", "/api/tags"),
        ("/anthropic", "/v1/messages", "/anthropic/v1/messages"),
        ("/api/paas/v4", "/v1/chat/completions", "/api/paas/v4/chat/completions"),
        ("/v1beta/openai/", "/v1//chat/completions", "/v1beta/openai/chat/completions"),
        ("/openai/v1?api-version=2", "/v1/responses?a=1", "/openai/v1/responses?api-version=2&a=1"),
        ("", "//localhost/v1/models", "//localhost/v1/models"),
    ],
)
def test_the_upstream_is_taken_with_or_without_its_version(proxy, provider, base, path, expected):
    provider.other = provider.script = lambda seen: Response()
    http.post(proxy(upstream=provider.url + base) + path, json={"messages": [user("Hi")]})
    assert [seen.target for seen in provider.seen] == [expected]


@pytest.mark.parametrize(
    "url", ["localhost:8080", "ftp://localhost", "http://u:p@localhost", "http://localhost/v1/messages"]
)
def test_an_upstream_that_is_no_base_url_is_refused(url):
    with pytest.raises(ConfigError, match="--upstream"):
        parse_upstream(url)


def test_history_on_the_providers_side_and_what_is_not_json_pass_untouched(proxy, provider):
    url = proxy(budget=500, recall_tool=True)
    items = [{"type": "function_call_output", "call_id": "c", "output": "x"}, *LONG]
    post(url, items, "responses", previous_response_id="resp_1")
    http.post(url + PATHS["openai"], content=b"{oops", headers={"content-type": "application/json"})

    assert provider.seen[0].body == {"model": "m", "input": items, "previous_response_id": "resp_1"}
    assert provider.seen[1].content == b"{oops"


def test_a_string_input_stays_a_string(proxy, provider):
    post(proxy(budget=500), "Hello", "responses")
    assert provider.seen[0].body["input"] == "Hello"


def test_when_folding_fails_the_request_goes_on_unchanged_and_the_log_has_no_text(proxy, provider, lines, monkeypatch):
    url = proxy(budget=200)
    too_large = [{"role": "system", "content": "private " * 500}, user("Hi")]
    assert post(url, too_large).is_success
    monkeypatch.setattr(OpenConversation, "fit", lambda *arguments, **keywords: {}["private"])
    assert post(url, LONG).is_success

    assert [seen.messages for seen in provider.seen] == [too_large, LONG]
    eventually(lambda: len(lines()) == 2)
    assert [(line["action"], line["error"][:8]) for line in lines()] == [("failed", "BudgetEr"), ("failed", "KeyError")]
    assert "private" not in json.dumps(lines())


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("recall_tool", [False, True])
def test_each_event_is_relayed_before_the_next_is_written(proxy, provider, api, recall_tool):
    events = [
        b'event: response.created\r\ndata: {"type": "response.created"}\r\n\r\n',
        b": ping\n\n",
        "data: 好\n\n".encode(),
    ]
    received = threading.Semaphore(0)

    async def chunks():
        for event in events:
            yield event[:-3]
            yield event[-3:]
            assert await anyio.to_thread.run_sync(lambda: received.acquire(timeout=60))
        yield b"no end"

    provider.script = lambda seen: slow_stream(chunks())
    body = {"model": "m", "stream": True, "input" if api == "responses" else "messages": LONG}
    with http.stream("POST", proxy(budget=1000, recall_tool=recall_tool) + PATHS[api], json=body) as reply:
        got = []
        for chunk in reply.iter_raw():
            got.append(chunk)
            received.release()
    assert got == [*events, b"no end"]


@pytest.mark.parametrize("answers", [True, False])
def test_a_client_that_hangs_up_cancels_the_upstream_call(proxy, provider, lines, answers):
    cancelled = threading.Event()

    class Stalling(Response):
        async def __call__(self, scope, receive, send):
            if answers:
                await send({"type": "http.response.start", "status": 200})
                await send({"type": "http.response.body", "body": b": ping\n\n", "more_body": True})
            await receive()
            cancelled.set()

    provider.script = lambda seen: Stalling()
    body = json.dumps({"messages": [user("Hi")], "stream": True}).encode()
    head = (
        b"POST /v1/messages HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n"
    )
    with socket.create_connection(("127.0.0.1", httpx.URL(proxy(budget=500)).port)) as client:
        client.sendall(head % len(body) + body)
        eventually(lambda: client.recv(100) if answers else provider.seen)

    eventually(cancelled.is_set)
    assert eventually(lines)[0]["status"] == 499


def test_a_stream_that_breaks_upstream_breaks_for_the_client_too(proxy, provider):
    async def chunks():
        yield b": ping\n\n"
        raise OSError

    provider.script = lambda seen: slow_stream(chunks())
    with pytest.raises(httpx.RemoteProtocolError):
        post(proxy(budget=500), [user("Hi")], stream=True)


def test_an_upstream_that_is_down_or_silent_gets_an_error_in_the_apis_own_form(proxy):
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        url = proxy(upstream=f"http://127.0.0.1:{ours.getsockname()[1]}", budget=500, timeout=0.5)
        down = post(url, [user("Hi")], "anthropic")
        ours.listen()
        silent = post(url, [user("Hi")])

    assert (down.status_code, down.json()["type"]) == (502, "error")
    assert "refused" in down.json()["error"]["message"]
    assert (silent.status_code, silent.json()["error"]["type"]) == (504, "api_error")


def test_a_reply_that_is_compressed_all_the_same_is_read(proxy, provider):
    body = JSONResponse({"choices": []}).body
    provider.script = lambda seen: Response(gzip.compress(body), headers={"content-encoding": "gzip"})
    assert post(proxy(budget=500), [user("Hi")]).content == body


def test_an_upstream_that_speaks_no_tls_is_told_from_one_that_is_down(proxy, provider):
    reply = post(proxy(upstream=provider.url.replace("http:", "https:"), budget=500), [user("Hi")])
    assert "SSL" in reply.json()["error"]["message"]


@pytest.mark.parametrize(
    ("api", "outer", "inner"),
    [
        ("openai", "response_format", "json_schema"),
        ("anthropic", "output_config", "format"),
        ("responses", "text", "format"),
    ],
)
def test_the_schema_of_a_structured_reply_counts_and_is_sent_as_it_came(proxy, provider, api, outer, inner):
    url, asked = proxy(budget=5000), {inner: {"schema": {"type": "object", "description": prose(1, 60)}}}
    plain, structured = (post(url, [user("Hi")], api, **fields) for fields in ({}, {outer: asked}))

    assert int(structured.headers["x-ctxfold-tokens-after"]) > int(plain.headers["x-ctxfold-tokens-after"]) + 500
    assert provider.seen[1].body == provider.seen[0].body | {outer: asked}
