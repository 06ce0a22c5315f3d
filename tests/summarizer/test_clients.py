import asyncio
import json
import logging
import multiprocessing
import sys
import time

import pytest

import ctxfold
from ctxfold.models.summarizer import health
from ctxfold.text.tokens import tokenizer
from tests.chats import small_talk
from tests.summarizer.aids import BUDGET, check_sound, history, let_finish, our_threads, summary_of
from tests.summarizer.server import DROP, GOOD, HANG, Raw

both_clients = pytest.mark.parametrize("client", ["openai", "anthropic"])
OVERFLOW = Raw(400, '{"error": {"message": "This model\'s maximum context length is 4096 tokens."}}')
KEY = "secret-of-the-summarizer"

FAULTS = {
    "429": (Raw(429, "slow down"), "429"),
    "500": (Raw(500, "broken"), "500"),
    "hang": (HANG, "did not answer"),
    "dropped connection": (DROP, "could not be reached"),
    "cut-off body": (Raw(200, '{"choi', {"content-length": "500"}), "could not be reached"),
    "malformed JSON": (Raw(200, '{"choices": ['), "JSON"),
    "other JSON": (Raw(200, "[1]"), "no message"),
    "error with status 200": (Raw(200, '{"error": "no credit"}'), "no credit"),
    "overflow": (OVERFLOW, "context length"),
    "empty": (" \n", "empty"),
    "only thinking": ("<think>The user wants scenes.</think>", "only thinking"),
    "refusal": ("I'm sorry, but I can't help with that.", "refusal"),
    "error text": ("Error: upstream connect failure", "error message"),
    "continuation": ("User: And another scene?\nAssistant: The violin stands.", "more of the transcript"),
    "invented": ("The order is ORD-88213.", "not in the source"),
}


@both_clients
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_ends_in_the_request_that_no_summarizer_gives(server, client, fault):
    answer, reason = FAULTS[fault]
    server.answers = [answer]
    timeout = 0.3 if answer is HANG else 20
    fitted = ctxfold.fit(history(), budget=BUDGET, summarizer_timeout=timeout, **server.settings(client))
    check_sound(fitted, history())
    assert fitted.messages == ctxfold.fit(history(), budget=BUDGET).messages
    assert any(reason in warning for warning in fitted.report.warnings), fitted.report.warnings
    assert fitted.report.summarizer.failed + fitted.report.summarizer.rejected >= 1
    assert len(server.requests) <= 6
    assert not our_threads()


@pytest.mark.parametrize(
    ("client", "path", "header"),
    [("openai", "/v1/chat/completions", "authorization"), ("anthropic", "/v1/messages", "x-api-key")],
)
def test_a_good_reply_is_the_summary(server, client, path, header):
    extra = {"temperature": 0, "max_tokens": 999}
    settings = {**server.settings(client), "summarizer_api_key": KEY, "summarizer_extra_body": extra}
    fitted = ctxfold.fit(history(), budget=BUDGET, **settings)
    check_sound(fitted, history())
    assert summary_of(fitted) == GOOD
    [request] = server.requests
    assert request.path == path
    assert request.headers[header].endswith(KEY)
    assert request.body.items() >= {"model": "small", **extra}.items()
    spent = fitted.report.to_dict()["summarizer"]
    assert (spent["calls"], spent["input_tokens"], spent["output_tokens"]) == (1, 700, 20)
    assert spent["seconds"] > 0 and spent["waited"] > 0


@both_clients
def test_a_passing_failure_is_tried_again(server, client):
    server.answers = [Raw(429, "wait", {"retry-after": "0"}), DROP, GOOD]
    fitted = ctxfold.fit(history(), budget=BUDGET, **server.settings(client))
    assert (summary_of(fitted), fitted.report.warnings) == (GOOD, [])


def fold_again(chat, messages):
    messages[-1:-1] = small_talk(20, start=len(messages))
    fitted = chat.fit(messages)
    let_finish()
    assert fitted.report.folded
    return fitted


def test_a_long_retry_after_is_respected_across_folds(server):
    server.answers = [Raw(429, "wait", {"retry-after": "3600"}), GOOD]
    messages = history(0)
    with ctxfold.Conversation(budget=BUDGET, **server.settings()) as chat:
        reports = [fold_again(chat, messages).report for _ in range(3)]
    assert len(server.requests) == 1
    assert any("paused" in warning for warning in reports[-1].warnings)


def test_repeated_failures_pause_it_for_a_while(server, monkeypatch):
    now = [0.0]
    monkeypatch.setattr(health, "monotonic", lambda: now[0])
    server.answers = [*[Raw(401, "no")] * 3, GOOD]
    messages = history(0)
    with ctxfold.Conversation(budget=BUDGET, **server.settings()) as chat:
        for _ in range(5):
            fitted = fold_again(chat, messages)
        assert len(server.requests) == 3
        assert any("paused" in warning and "401" in warning for warning in fitted.report.warnings)
        now[0] += health.FIRST_PAUSE_SECONDS
        assert GOOD in summary_of(fold_again(chat, messages))


@pytest.mark.parametrize(("stated", "most"), [(32_000, 3000), (2048, 900)])
def test_a_window_that_is_smaller_than_stated_is_found(server, stated, most):
    server.answers = [lambda request: OVERFLOW if tokenizer().count(request.prompt) > most else GOOD]
    fitted = ctxfold.fit(history(80), budget=BUDGET, summarizer_window=stated, **server.settings())
    assert (summary_of(fitted), fitted.report.warnings) == (GOOD, [])


def test_a_model_that_refuses_max_tokens_gets_the_newer_field(server):
    refusal = Raw(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
    server.answers = [lambda request: refusal if "max_tokens" in request.body else GOOD]
    assert summary_of(ctxfold.fit(history(), budget=BUDGET, **server.settings())) == GOOD
    assert server.requests[-1].body["max_completion_tokens"] > 0


@both_clients
def test_keys_reach_no_log_report_or_store(server, client, caplog, tmp_path):
    caplog.set_level(logging.DEBUG)
    server.answers = [Raw(401, f"Incorrect API key: {KEY}"), Raw(200, json.dumps({"error": KEY})), GOOD]
    settings = {**server.settings(client), "summarizer_api_key": KEY}
    messages = history(0)
    with ctxfold.Conversation(budget=BUDGET, store=tmp_path / "memory.db", **settings) as chat:
        reports = json.dumps([fold_again(chat, messages).report.to_dict() for _ in range(3)])
    assert "Incorrect API key" in reports
    assert KEY not in reports + caplog.text
    assert all(KEY.encode() not in path.read_bytes() for path in tmp_path.iterdir())


def test_a_password_in_the_address_is_sent_and_not_logged(server, caplog):
    caplog.set_level(logging.INFO)
    server.answers = [Raw(403, "no")]
    url = server.url.replace("://", f"://me:{KEY}@")
    ctxfold.fit(history(), budget=BUDGET, summarizer="openai:small", summarizer_base_url=url)
    assert server.requests[0].headers["authorization"].startswith("Basic ")
    assert "403" in caplog.text and KEY not in caplog.text


@both_clients
def test_the_key_in_the_environment_goes_only_to_the_server_in_the_environment(server, client, monkeypatch):
    monkeypatch.setenv(f"{client.upper()}_API_KEY", KEY)
    ctxfold.fit(history(), budget=BUDGET, **server.settings(client))
    monkeypatch.setenv(f"{client.upper()}_BASE_URL", server.url)
    ctxfold.fit(history(), budget=BUDGET, summarizer=f"{client}:small")
    assert [KEY in str(request.headers) for request in server.requests] == [False, True]


@pytest.mark.parametrize(
    ("outcome", "reason"),
    [(ValueError("bad key sk-abcdef123456"), "bad key [key]"), (StopIteration(), "StopIteration"), ({}, "not dict")],
)
def test_a_function_may_raise_or_return_anything(outcome, reason):
    def summarize(prompt):
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    fitted = ctxfold.fit(history(), budget=BUDGET, summarizer=summarize)
    check_sound(fitted, history())
    assert reason in fitted.report.warnings[0]


@pytest.mark.parametrize("error", [asyncio.CancelledError, SystemExit])
def test_an_async_function_that_is_cancelled_or_exits_has_failed(error):
    async def summarize(prompt):
        raise error

    fitted = ctxfold.fit(history(), budget=BUDGET, summarizer=summarize)
    check_sound(fitted, history())
    assert error.__name__ in fitted.report.warnings[0]


def test_the_second_request_of_a_call_gets_only_the_time_that_is_left(server):
    def answer(request):
        time.sleep(0.3)
        return Raw(400, "Use 'max_completion_tokens' instead.") if "max_tokens" in request.body else GOOD

    server.answers = [answer]
    fitted = ctxfold.fit(history(), budget=BUDGET, summarizer_timeout=0.5, **server.settings())
    assert "did not answer within 0.5 s" in fitted.report.warnings[0]


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_an_async_function_works_on_both_sides_of_a_fork():
    async def summarize(prompt):
        return await asyncio.to_thread(lambda: GOOD)

    def fold():
        report = chat.fit(history(90)).report
        assert report.summarizer.output_tokens and not report.warnings
        chat.close()

    chat = ctxfold.Conversation(budget=BUDGET, summarizer=summarize)
    chat.fit(history())
    child = multiprocessing.get_context("fork").Process(target=fold, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0
    fold()
