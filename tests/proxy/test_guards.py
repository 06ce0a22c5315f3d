import gzip
import json
import socket
import zlib

import httpx
import pytest
import zstandard

from tests.chats import small_talk, user
from tests.proxy.clients import http, post

HI = [user("Hi")]
ENCODERS = {"gzip": gzip.compress, "deflate": zlib.compress, "zstd": zstandard.compress}


def send(url, content, **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return http.post(
        f"{url}/v1/chat/completions", content=content, headers={"content-type": "application/json"} | headers
    )


def test_what_a_web_page_can_send_is_refused(proxy, provider):
    url = proxy(budget=500, allowed_origins=("app://desk",))
    refused = [
        ({"origin": "https://page.example"}, 403),
        ({"origin": "null"}, 403),
        ({"origin": url}, 403),
        ({"sec-fetch-site": "cross-site"}, 403),
        ({"host": "page.example:8787"}, 403),
        ({"host": "127.0.0.1.page.example"}, 403),
        ({"host": "[oops"}, 403),
        ({"content-type": "text/plain; application/json"}, 415),
        ({"upgrade": "websocket", "connection": "upgrade"}, 426),
    ]
    assert [(headers, post(url, HI, headers=headers).status_code) for headers, _ in refused] == refused
    for path in ("/v1/models", "/metrics"):
        assert http.get(url + path, headers={"host": "page.example"}).status_code == 403
    assert provider.seen == []

    for headers in ({"origin": "app://desk"}, {"host": "[::1]:1"}, {"host": "LOCALHOST"}, {"sec-fetch-mode": "cors"}):
        assert post(url, HI, headers=headers | {"content-type": "Application/JSON; charset=utf-8"}).is_success


def test_an_access_token_is_needed_everywhere_but_for_health_and_goes_no_further(proxy, provider):
    url = proxy(budget=500, access_token="sesame")
    for headers in ({}, {"x-ctxfold-token": "sesam"}, {"x-ctxfold-token": "芝麻".encode()}):
        assert post(url, HI, headers=headers).status_code == 401
        assert http.get(f"{url}/v1/models", headers=headers).status_code == 401
        assert http.get(f"{url}/metrics", headers=headers).status_code == 401
    assert provider.seen == []

    assert http.get(f"{url}/health").is_success
    assert http.get(f"{url}/metrics", headers={"authorization": "Bearer sesame"}).is_success
    assert post(url, HI, headers={"x-ctxfold-token": "sesame", "host": "fold.internal"}).is_success
    assert "sesame" not in str(provider.seen[0].headers)
    assert provider.url.endswith(provider.seen[0].headers["host"])


@pytest.mark.parametrize("encoding", ENCODERS)
def test_a_compressed_body_is_folded_and_held_to_the_limit(proxy, provider, encoding):
    url, encode = proxy(budget=1000, max_body=100_000), ENCODERS[encoding]
    body = json.dumps({"model": "m", "messages": [*small_talk(40), *HI]}).encode()

    assert send(url, encode(body), content_encoding=encoding).is_success
    assert send(url, encode(b" " * 20_000_000), content_encoding=encoding).status_code == 413
    assert send(url, body, content_encoding=encoding).status_code == 400
    (seen,) = provider.seen
    assert len(seen.messages) < 20
    assert "content-encoding" not in seen.headers


def test_a_large_body_is_refused_whether_or_not_it_states_its_size(proxy, provider):
    url = proxy(budget=500, max_body=1000)
    assert "1,000 bytes" in send(url, iter([b" " * 600] * 3)).json()["error"]["message"]
    with socket.create_connection(("127.0.0.1", httpx.URL(url).port)) as client:
        client.sendall(b"POST /v1/files HTTP/1.1\r\nhost: localhost\r\ncontent-length: 1001\r\n\r\n")
        assert client.recv(12) == b"HTTP/1.1 413"
    assert provider.seen == []


def test_a_request_cannot_choose_the_host_or_leave_the_base_path(proxy, provider):
    url = proxy(upstream=f"{provider.url}/tenant/v1")
    for target in (f"{provider.url}/other", "/v1/../../other", "/v1/%2e%2e/other"):
        with socket.create_connection(("127.0.0.1", httpx.URL(url).port)) as client:
            client.sendall(f"GET {target} HTTP/1.1\r\nhost: localhost\r\n\r\n".encode())
            assert client.recv(12) == b"HTTP/1.1 400"
    assert provider.seen == []


def test_an_overlong_id_and_an_unknown_encoding_are_refused_with_their_causes(proxy):
    url = proxy(budget=500)
    assert "256 characters" in post(url, HI, headers={"x-ctxfold-id": "x" * 257}).json()["error"]["message"]
    assert "gzip" in send(url, b"{}", content_encoding="br").json()["error"]["message"]
