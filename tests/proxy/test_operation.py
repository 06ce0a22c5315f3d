import signal
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta

import anyio
import httpx
import pytest
from click.testing import CliRunner

from ctxfold.cli import main
from ctxfold.core import OpenConversation
from ctxfold.proxy import app
from ctxfold.stores import open_store
from tests.chats import assistant, small_talk, user
from tests.postgres import postgres_url  # noqa: F401
from tests.proxy.clients import Agent, http, post, reader
from tests.proxy.provider import Provider, Say, slow_stream
from tests.proxy.servers import eventually, running, served

LONG = [*small_talk(40), user("Go on.")]


def script(seen):
    if "Remind me" in seen.last:
        return Say("Let me look.", [("recall_history", {"query": "Question 3"})], "Hm.")
    return reader(seen)


def converse(urls_at):
    agent = Agent(urls_at(0)[0], "anthropic", stream=True)
    for turn in range(24):
        urls = urls_at(turn)
        agent.client = agent.client.with_options(base_url=urls[turn % len(urls)])
        agent.ask(f"Question {turn}: what does the page say?" if turn % 5 < 4 else "Remind me of the third page.")


def failed_start(provider, *flags):
    """On the provider's port, so that no start can succeed."""
    port = httpx.URL(provider.url).port
    result = CliRunner().invoke(main, ["serve", "--upstream", provider.url, "--port", port, *flags])
    assert result.exit_code
    return result.output


def test_two_replicas_with_one_killed_midway_send_what_a_single_one_sends(proxy, provider, postgres_url):  # noqa: F811
    provider.script, provider.window = script, 3000
    single = proxy(recall_tool=True)
    converse(lambda turn: [single])

    shared = Provider()
    shared.script, shared.window = script, 3000
    with running(shared) as upstream, served(upstream, "--store", postgres_url, "--recall-tool") as doomed:
        survivor = proxy(upstream=upstream, store=postgres_url, recall_tool=True)

        def urls_at(turn):
            if turn == 15:
                doomed.process.kill()
            return [survivor, doomed.url] if turn < 15 else [survivor]

        converse(urls_at)

    assert provider.refused == ["overflow"]
    assert [seen.body for seen in shared.seen] == [seen.body for seen in provider.seen]


def test_a_stop_lets_a_stream_end_and_takes_no_new_request(provider, tmp_path):
    release = threading.Event()

    async def chunks():
        yield b": first\n\n"
        await anyio.to_thread.run_sync(release.wait, 120)
        yield b": last\n\n"

    def refuses(url):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", httpx.URL(url).port))

    provider.script = lambda seen: slow_stream(chunks())
    (tmp_path / "token").write_bytes(b"\xef\xbb\xbfsesame\r\n")
    with served(provider.url, "--budget", 1000, "--access-token-file", tmp_path / "token") as proxy:
        url, body = proxy.url, {"messages": LONG, "stream": True}
        with http.stream("POST", f"{url}/v1/messages", json=body, headers={"x-ctxfold-token": "sesame"}) as reply:
            proxy.process.send_signal(signal.SIGTERM)
            eventually(lambda: refuses(url))
            release.set()
            assert reply.read() == b": first\n\n: last\n\n"
        assert proxy.process.wait(120) == 0
        listening, line = proxy.log.read_text().splitlines()
    assert url in listening
    assert '"action": "folded"' in line


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--host", "0.0.0.0"], "needs an access token"),
        (["--retention", "30"], "such as 90s"),
        (["--max-body", "lots"], "such as 500KB"),
        (["--owner-header", "x tenant"], "name of a header"),
        (["--key-header", "x-a,x-b"], "name of one header"),
        (["--access-token-file", "no-such-file"], "no-such-file"),
        ([], "own address"),
        (["--upstream", "http://provider.invalid"], "in use"),
    ],
)
def test_a_start_that_cannot_work_says_why(provider, flags, cause):
    assert cause in failed_start(provider, *flags)


@pytest.mark.parametrize(
    ("variable", "value", "cause"),
    [
        ("https_proxy", "socks://me:sesame@proxy.invalid", "HTTPS_PROXY must be a URL"),
        ("https_proxy", "socks5://me:sesame@proxy.invalid", "httpx[socks]"),
        ("https_proxy", "proxy.invalid:7890", "in use"),  # it is taken, and the start gets as far as the port
        ("SSL_CERT_FILE", "no-such-file", "SSL_CERT_FILE"),
    ],
)
def test_a_variable_that_cannot_work_is_named_without_its_value(provider, monkeypatch, variable, value, cause):
    monkeypatch.setenv(variable, value)
    monkeypatch.setitem(sys.modules, "socksio", None)
    monkeypatch.setattr("ctxfold.proxy.upstream._tls", httpx.create_ssl_context)
    said = failed_start(provider, "--upstream", "https://provider.invalid")
    assert cause in said
    assert value not in said


@pytest.mark.parametrize(("package", "extra"), [("uvicorn", "proxy"), ("onnxruntime", "onnx")])
def test_a_missing_extra_stops_the_start_and_names_its_install_command(provider, monkeypatch, package, extra):
    monkeypatch.setitem(sys.modules, package, None)
    monkeypatch.delitem(sys.modules, "ctxfold.proxy.server", raising=False)
    said = failed_start(provider, "--upstream", "http://provider.invalid", "--embedder", "onnx:folder")
    assert f"pip install '.[{extra}]'" in said


def test_metrics_count_requests_and_tokens(proxy, provider, lines):
    url = proxy(budget=1000)
    after = post(url, LONG).headers["x-ctxfold-tokens-after"]
    post(url, LONG, headers={"origin": "null"})
    http.get(f"{url}/v1/files/private-name")
    eventually(lambda: len(lines()) == 3)
    metrics = http.get(f"{url}/metrics").text

    assert 'ctxfold_requests_total{action="folded",route="chat",status="200"} 1.0' in metrics
    assert 'ctxfold_requests_total{action="refused",route="chat",status="403"} 1.0' in metrics
    assert f"ctxfold_tokens_after_total {after}.0" in metrics
    assert "ctxfold_requests_in_flight 0.0" in metrics
    assert "private-name" not in metrics + str(lines())


def test_retention_removes_conversations_and_the_proxys_own_records(proxy, provider, tmp_path):
    provider.window = 3000
    url = proxy(store=tmp_path / "memory.db", retention=timedelta(seconds=1))
    assert post(url, LONG).is_success
    with closing(open_store(tmp_path / "memory.db")) as store:
        assert store.conversations()
        eventually(lambda: not store.conversations())
    assert post(url, [*LONG, assistant("Noted."), user("More.")]).is_success


def test_a_conversation_that_left_the_memory_goes_on_as_before(proxy, provider, monkeypatch):
    monkeypatch.setattr(app, "MOST_OPEN", 2)
    url = proxy(budget=1500)
    for name in "abcd":
        post(url, LONG, headers={"x-ctxfold-id": name})
    post(url, [*LONG, assistant("Noted."), user("More.")], headers={"x-ctxfold-id": "a"})

    assert provider.seen[-1].messages[:-2] == provider.seen[0].messages
    assert "ctxfold_open_conversations 2.0" in http.get(f"{url}/metrics").text


def test_a_slow_fold_and_its_queue_hold_up_no_other_conversation(proxy, monkeypatch):
    url, release, fit = proxy(budget=1000), threading.Event(), OpenConversation.fit

    def slow_fit(self, request):
        assert request.messages[0] != user("Slow") or release.wait(120)
        return fit(self, request)

    monkeypatch.setattr(OpenConversation, "fit", slow_fit)
    with ThreadPoolExecutor(45) as pool:  # more than the proxy has threads
        waiting = [pool.submit(post, url, [user("Slow")], headers={"x-ctxfold-id": "slow"}) for _ in range(45)]
        eventually(lambda: "ctxfold_requests_in_flight 45.0" in http.get(f"{url}/metrics").text)
        assert post(url, [user("Hi")]).is_success
        assert not any(request.done() for request in waiting)
        release.set()
    assert all(request.result().is_success for request in waiting)
