"""`summarizer="same"` in the proxy: the conversation's own model writes the notes, from the request it has answered."""

import json
import subprocess
import threading
from itertools import pairwise

import anyio
import pytest
from starlette.responses import JSONResponse

from ctxfold.core import Totals, read_events
from ctxfold.settings import RECALL_TOOL
from ctxfold.stores import open_store
from tests.chats import prose, small_talk, system, user
from tests.proxy.bedrock_provider import API_KEY, BedrockProvider
from tests.proxy.clients import APIS, Agent, http, post, reader
from tests.proxy.gemini_provider import GeminiProvider
from tests.proxy.provider import Say, slow_stream
from tests.proxy.servers import PATIENCE, eventually, running
from tests.proxy.test_run import POST, ctxfold_run
from tests.summarizer.aids import let_finish

SETTINGS = {"budget": 4000, "summarizer": "same"}
FINDING = "- I saw that the pages were read in order (m1)."
NOTES = Say(f"Found:\n{FINDING}", thinking="A private thought.")
KEY = "sk-only-the-callers"


def is_for_notes(body):
    return "<refs>" in json.dumps(body)


def script(notes=NOTES):
    return lambda seen: notes if is_for_notes(seen.body) else reader(seen)


def talk(agent, turns=14):
    for turn in range(turns):
        agent.ask(f"Question {turn}: {prose(turn, 2)}")
        let_finish()


def chatting_with(key):
    """A program for `ctxfold run`."""
    return f"""{POST}
import time
history = json.load(sys.stdin)
for end in range(1, len(history), 2):
    post(os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", {key!r}, history[:end])
    time.sleep(0.02)"""


def split(provider):
    """The bodies of the client's requests, and of those for notes."""
    bodies = [seen.body for seen in provider.seen]
    return [body for body in bodies if not is_for_notes(body)], list(filter(is_for_notes, bodies))


def history_key(body):
    return next(key for key in ("messages", "input", "contents") if key in body)


def without_prompt(body):
    *history, last = body[key := history_key(body)]
    blocks = last[inner := "parts" if "parts" in last else "content"]
    rest = [{**last, inner: blocks[:-1]}] if isinstance(blocks, list) and blocks[:-1] else []
    return {**body, key: [*history, *rest], "max_tokens": None}


def folds(requests):
    return sum(len(a[history_key(a)]) >= len(b[history_key(b)]) for a, b in pairwise(requests))


def check_notes(provider):
    requests, asks = split(provider)
    assert not provider.refused
    assert 0 < folds(requests) <= len(asks) <= folds(requests) + 1
    assert all(without_prompt(ask) in [sent | {"max_tokens": None} for sent in requests] for ask in asks)
    assert f"> {FINDING}" in json.dumps(requests[-1]) and NOTES.thinking not in json.dumps(requests)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("api", APIS)
def test_each_fold_has_notes_from_one_call_that_repeats_a_request(proxy, provider, api, stream):
    provider.script = script()
    agent = Agent(proxy(**SETTINGS, recall_tool=True, cache_markers=True, bound_thinking=True), api, stream=stream)
    talk(agent)

    check_notes(provider)
    assert FINDING not in json.dumps(agent.history)


@pytest.mark.parametrize(
    ("maker", "path"),
    [
        (GeminiProvider, "/v1beta/models/gemini-3.5-flash:generateContent"),
        (GeminiProvider, "/v1beta/models/gemini-3.5-flash:streamGenerateContent"),
        (GeminiProvider, "/v1beta/models/gemini-3.5-flash:streamGenerateContent?alt=sse"),
        (BedrockProvider, "/model/anthropic.claude-haiku-4-5/converse"),
        (BedrockProvider, "/model/anthropic.claude-haiku-4-5/converse-stream"),
        (BedrockProvider, "/model/anthropic.claude-haiku-4-5/invoke"),
        (BedrockProvider, "/model/anthropic.claude-haiku-4-5/invoke-with-response-stream"),
    ],
)
def test_so_it_is_with_gemini_and_bedrock(proxy, maker, path):
    def body(history):
        if maker is GeminiProvider:
            roles = {"user": "user", "assistant": "model"}
            return {"contents": [{"role": roles[m["role"]], "parts": [{"text": m["content"]}]} for m in history]}
        if "converse" in path:
            return {"messages": [{**m, "content": [{"text": m["content"]}]} for m in history]}
        return {"anthropic_version": "bedrock-2023-05-31", "max_tokens": 99, "messages": history}

    provider, history, headers = maker(), small_talk(30), {"authorization": f"Bearer {API_KEY}"}
    provider.script = lambda _: NOTES if is_for_notes(provider.seen[-1].body) else Say("Noted.")
    with running(provider) as upstream:
        url = proxy(upstream=upstream, **SETTINGS)
        for end in range(1, len(history), 2):
            http.post(url + path, json=body(history[:end]), headers=headers).raise_for_status()
            let_finish()
    check_notes(provider)


def test_no_request_waits_for_notes_and_their_fold_does(proxy, provider):
    gate = threading.Event()

    async def late(scope, receive, send):
        await anyio.to_thread.run_sync(gate.wait, PATIENCE)
        await JSONResponse({"choices": [{"message": {"content": NOTES.text}}]})(scope, receive, send)

    provider.script = script(type("Late", (JSONResponse,), {"__call__": staticmethod(late)})({}))
    agent = Agent(proxy(**SETTINGS, trigger=0.5), "openai")
    for turn in range(30):
        agent.ask(f"Question {turn}: {prose(turn, 2)}")
        if split(provider)[1]:
            break
    assert agent.ask("Question 98: and this?") and not folds(split(provider)[0])
    gate.set()
    let_finish()
    agent.ask("Question 100: and that?")
    check_notes(provider)


@pytest.mark.parametrize(("model", "limit"), [("claude-sonnet-4-5", 8192), ("gpt-4-turbo", 4096)])
def test_a_small_limit_on_replies_is_raised_and_more_for_a_model_that_may_think(proxy, provider, model, limit):
    provider.script = script()
    talk(Agent(proxy(**SETTINGS, bound_thinking=True), "anthropic", model=model))
    assert {ask["max_tokens"] for ask in split(provider)[1]} == {limit}


def test_a_conversation_that_does_not_fold_makes_no_call(proxy, provider):
    provider.script = script()
    talk(Agent(proxy(budget=100_000, summarizer="same"), "anthropic"))
    assert not split(provider)[1]


@pytest.mark.parametrize(
    ("reply", "warning"),
    [
        (Say(NOTES.text, calls=[("read", {"page": 77})]), "it is a tool call, which was not run"),
        (Say(calls=[(RECALL_TOOL, {"ref": "m1"})]), "it is a tool call, which was not run"),
        (JSONResponse({"error": {"message": f"bad key {KEY}"}}, 429), "the upstream answered 429"),
    ],
)
def test_without_notes_the_fold_goes_on(proxy, provider, caplog, reply, warning):
    provider.script = script(reply)
    agent = Agent(proxy(**SETTINGS, recall_tool=True), "anthropic", stream=True, key=KEY)
    talk(agent)

    requests, asks = split(provider)
    assert 0 < len(asks) <= folds(requests) + 1 and folds(requests) and FINDING not in json.dumps(requests)
    assert '"page": 77' not in json.dumps(agent.history)
    assert warning in caplog.text and KEY not in caplog.text


def test_the_call_has_the_callers_key_which_is_not_stored_and_is_counted_as_a_cost(proxy, provider, tmp_path, lines):
    provider.script, path = script(), tmp_path / "memory.db"
    headers = {"x-ctxfold-id": "a", "idempotency-key": "once"}
    url = proxy(**SETTINGS, store=path, bound_thinking=True)
    agent = Agent(url, "anthropic", model="claude-sonnet-4-5", key=KEY, headers=headers)
    talk(agent)
    agent.ask("Thanks.")
    eventually(lambda: len(lines()) == len(agent.replies))

    asks = [seen for seen in provider.seen if is_for_notes(seen.body)]
    assert all(KEY in str(seen.headers) and "idempotency-key" not in seen.headers for seen in asks)
    assert not any(KEY.encode() in file.read_bytes() for file in tmp_path.iterdir())
    store, totals, without_notes = open_store(path), Totals(), Totals()
    events = read_events(store.conversation(lines()[0]["namespace"], "a"))
    store.close()
    totals.add(events)
    without_notes.add(event for event in events if getattr(event.record, "purpose", "") != "notes")
    assert totals.notes_calls == len(asks) > 0
    assert totals.reported.input_tokens == sum(seen.tokens for seen in provider.seen)
    assert totals.estimated.dollars.with_ctxfold > without_notes.estimated.dollars.with_ctxfold
    assert totals.estimated.dollars.without_ctxfold == without_notes.estimated.dollars.without_ctxfold


@pytest.mark.parametrize(
    ("variables", "flags", "asks"),
    [
        ({"ANTHROPIC_API_KEY": KEY}, (), True),
        ({"ANTHROPIC_API_KEY": KEY}, ("--no-notes",), False),
        ({"CLAUDE_CODE_OAUTH_TOKEN": "sk-ant-oat01"}, (), False),
        ({"CLAUDE_CODE_OAUTH_TOKEN": "sk-ant-oat01"}, ("--summarizer", "same"), True),
    ],
)
def test_under_run_they_are_the_default_with_a_key_and_not_with_a_login(provider, tmp_path, variables, flags, asks):
    program = chatting_with("key")
    run = ctxfold_run(tmp_path, program, "--budget", 4000, *flags, ANTHROPIC_BASE_URL=provider.url, **variables)
    (claude := tmp_path / "claude").write_text(f"#!{run['args'][0]}\n{program}")
    claude.chmod(0o700)
    run["args"][-3:], provider.script = [str(claude)], script()
    ended = subprocess.run(**run, input=json.dumps(small_talk(24)), capture_output=True, timeout=PATIENCE, check=True)

    assert "fold" in ended.stderr and bool(split(provider)[1]) == ("for notes" in ended.stderr) == asks


@pytest.mark.parametrize(("given", "sent"), [(KEY, KEY), (KEY, "a-login"), ("sk-ant-oat01", "sk-ant-oat01")])
def test_any_other_command_gets_them_where_it_sends_the_api_key_of_its_environment(provider, tmp_path, given, sent):
    provider.script = script()
    variables = {"ANTHROPIC_BASE_URL": provider.url, "ANTHROPIC_AUTH_TOKEN": given}
    run = ctxfold_run(tmp_path, chatting_with(sent), "--budget", 4000, **variables)
    ended = subprocess.run(**run, input=json.dumps(small_talk(24)), capture_output=True, timeout=PATIENCE, check=True)

    assert "fold" in ended.stderr and bool(split(provider)[1]) == (sent == KEY)


@pytest.mark.parametrize("flags", [(), ("--summarizer-timeout", 0.2)])
def test_a_call_that_the_end_or_a_timeout_cuts_off_is_in_the_estimate_and_not_among_the_reported(
    provider, tmp_path, flags
):
    async def never():
        (tmp_path / "asked").touch()
        yield ": wait\n\n"
        await anyio.sleep(PATIENCE)

    program = f"""{POST}
import time
history = json.load(sys.stdin)
for end in 1, 39:
    post(os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", "key", history[:end])
for _ in range({PATIENCE} * 10):
    time.sleep(0 if os.path.exists("asked") else 0.05)
time.sleep({bool(flags)})"""
    provider.script = script(slow_stream(never()))
    variables = {"ANTHROPIC_BASE_URL": provider.url, "ANTHROPIC_API_KEY": "key"}
    run = ctxfold_run(tmp_path, program, "--budget", 6000, *flags, **variables)
    ended = subprocess.run(**run, input=json.dumps(small_talk(20)), capture_output=True, timeout=PATIENCE)

    assert "1 call for notes" in ended.stderr and "ctxfold has cost" in ended.stderr
    assert f"reported {sum(seen.tokens for seen in provider.seen[:2]):,} input tokens" in ended.stderr


@pytest.mark.parametrize("tail", [system("Mind the rules for edits."), user("<system-reminder>Go.</system-reminder>")])
def test_notes_outlast_a_reminder_that_only_the_latest_request_has(proxy, provider, tail):
    url, history = proxy(**SETTINGS), small_talk(50)
    provider.script = lambda seen: NOTES if is_for_notes(seen.body) else Say("Noted.")
    for end in range(1, len(history), 6):
        post(url, [*history[:end], tail], headers={"x-ctxfold-id": "a"})
        let_finish()
    assert FINDING in json.dumps(split(provider)[0][-1])
