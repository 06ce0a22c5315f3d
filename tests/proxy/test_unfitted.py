import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest

from ctxfold.stores import deadline
from tests.chats import small_talk, system, user
from tests.postgres import Relay, postgres_url  # noqa: F401
from tests.proxy.clients import http, post
from tests.proxy.servers import eventually

CHAT, HI = "/v1/chat/completions", [user("Hi")]
HEADER = "x-ctxfold-unfitted"


@pytest.mark.parametrize(
    ("settings", "path", "body", "reason"),
    [
        ({"enabled": False}, CHAT, {"messages": HI}, "disabled"),
        ({}, "/api/converse", {"messages": HI}, "unknown-route"),
        ({}, CHAT, ["no object"], "invalid-request"),
        ({}, CHAT, {"messages": ["no message"]}, "invalid-request"),
        ({}, CHAT, {"messages": []}, "no-history"),
        ({}, "/v1/responses", {"input": HI, "previous_response_id": "resp_1"}, "history-at-provider"),
        ({"budget": None}, CHAT, {"messages": HI}, "no-budget"),
        ({}, CHAT, {"messages": [system("word " * 900), *HI]}, "over-budget"),
        ({}, CHAT, {"messages": [*small_talk(20), *HI]}, None),
        ({}, "/v1/embeddings", {"input": 'a text about "messages": []'}, None),
    ],
)
def test_the_response_and_the_log_say_why_a_request_was_not_fitted(proxy, lines, settings, path, body, reason):
    url = proxy(**{"budget": 500} | settings)
    response = http.post(url + path, json={"model": "m", **body} if isinstance(body, dict) else body)
    assert response.headers.get(HEADER) == reason
    assert eventually(lines)[0].get("unfitted") == reason


def test_requests_that_queue_for_a_locked_store_share_one_wait(proxy, provider, tmp_path, monkeypatch):
    url, waiting, granted = proxy(budget=500, store=tmp_path / "memory.db"), deadline.waiting, []
    post(url, HI)

    @contextmanager
    def noting():
        with waiting() as seconds:
            granted.append(seconds)
            yield seconds

    with closing(sqlite3.connect(tmp_path / "memory.db", isolation_level=None)) as other, ThreadPoolExecutor(6) as pool:
        other.execute("BEGIN IMMEDIATE")
        monkeypatch.setattr(deadline, "WAIT_SECONDS", 3)
        monkeypatch.setattr(deadline, "waiting", noting)
        requests = [pool.submit(post, url, HI, headers={"x-ctxfold-id": "same"}) for _ in range(6)]
        eventually(lambda: any(request.done() for request in requests))
        granted.clear()
        assert [request.result().headers[HEADER] for request in requests] == ["store-failed"] * 6

    assert max(granted, default=0) < 2.5  # after the first had timed out, none got a whole wait of its own
    assert len(provider.seen) == 7
    assert HEADER not in post(url, HI, headers={"x-ctxfold-id": "same"}).headers


def test_ready_follows_the_store_and_health_does_not(proxy, postgres_url, monkeypatch, caplog):  # noqa: F811
    with closing(Relay(postgres_url)) as relay:
        url = proxy(budget=500, store=relay.url, access_token="sesame")
        assert http.get(f"{url}/ready").status_code == 200

        with monkeypatch.context() as patch:
            patch.setattr(deadline, "PING_SECONDS", 0.3)
            relay.silent_from = b""
            unready = http.get(f"{url}/ready")
        assert (unready.status_code, http.get(f"{url}/health").status_code) == (503, 200)
        assert "127.0.0.1" not in json.dumps(unready.json())
        assert "not ready" in caplog.text

        relay.silent_from = None
        assert http.get(f"{url}/ready").status_code == 200
