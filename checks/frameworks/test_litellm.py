"""LiteLLM's real proxy and its SDK."""

import asyncio
import json
import os
import socket
import subprocess
import sys
import time
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import httpx
import litellm
import pytest

import ctxfold
from ctxfold.formats import APIS
from ctxfold.integrations.litellm import FoldHook
from tests.chats import assistant, prose, small_talk, text_of, user
from tests.proxy.gemini_provider import GeminiProvider
from tests.proxy.provider import PATHS, Provider, Say
from tests.proxy.servers import eventually, running

BUDGET, RULE, NOTES = 3000, "Never ship anything to Rotterdam.", "I have been filing one report after another."
MODELS = {"gpt": "openai/gpt-4.1", "claude": "anthropic/claude-sonnet-4-5"}
# It stands in for the keys of a database: each key that starts so is admitted as itself.
AUTHENTICATION = """
from litellm.proxy._types import UserAPIKeyAuth

async def admit(request, api_key):
    assert api_key.startswith("sk-dummy")
    return UserAPIKeyAuth(api_key=api_key)
"""

http = httpx.Client(trust_env=False, timeout=60)


@pytest.fixture(scope="module")
def providers():
    provider, gemini = Provider(), GeminiProvider()
    with running(provider) as provider.url, running(gemini) as gemini.url:
        yield provider, gemini


@pytest.fixture
def provider(providers):
    providers[0].seen.clear()
    providers[0].script = lambda seen: Say(f"Found:\n- {NOTES}" if "<refs>" in seen.last else "Filed.")
    yield providers[0]
    assert providers[0].refused == []


def deployment(name, provider):
    return {"model": MODELS[name], "api_key": "dummy", "api_base": provider.url + "/v1" * (name == "gpt")}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("litellm")


@pytest.fixture(scope="module")
def gateway(providers, home):
    models = {name: deployment(name, providers[0]) for name in MODELS}
    models["gemini"] = {"model": "gemini/gemini-3.5-flash", "api_key": "dummy", "api_base": providers[1].url}
    config = {
        "model_list": [{"model_name": name, "litellm_params": given} for name, given in models.items()],
        "general_settings": {"custom_auth": "authentication.admit", "master_key": "sk-dummy-" + "0123456789" * 4},
        "litellm_settings": {"callbacks": "ctxfold.integrations.litellm.hook", "telemetry": False},
    }
    (home / "config.yaml").write_text(json.dumps(config))
    (home / "authentication.py").write_text(AUTHENTICATION)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [Path(sys.executable).with_name("litellm"), "--config", "config.yaml", "--host", "127.0.0.1"]
    settings = {"CTXFOLD_BUDGET": str(BUDGET), "CTXFOLD_STORE": str(home / "memory.db"), "HOME": str(home)}
    with (home / "log.txt").open("w") as log:
        here = {"cwd": home, "env": os.environ | settings, "stdout": log, "stderr": log}
        process = subprocess.Popen([*command, "--port", str(port)], **here)
    try:
        url, deadline = f"http://127.0.0.1:{port}", time.monotonic() + 300
        while not is_up(url):
            assert process.poll() is None and time.monotonic() < deadline, (home / "log.txt").read_text()
            time.sleep(0.5)
        yield url
    finally:
        process.kill()
        process.wait()


def is_up(url):
    with suppress(httpx.TransportError):
        return http.get(f"{url}/health/liveliness").is_success
    return False


def post(url, history, api="openai", model="gpt", key="sk-dummy-one", session=None, **fields):
    body = {"model": model, APIS[api].history_key: history, **fields} | (
        {"max_tokens": 99} if api == "anthropic" else {}
    )
    headers = {"authorization": f"Bearer {key}"} | ({"x-litellm-session-id": session} if session else {})
    response = http.post(url + PATHS[api], json=body, headers=headers)
    assert response.is_success, response.text
    return response


def histories(turns=30):
    history = [user(RULE)]
    for turn in range(turns):
        yield history
        history = [*history, assistant("Filed."), user(f"File report {turn}.\n{prose(turn, 24)}")]


def assert_folded_well(seen):
    sent = [request.messages for request in seen]
    assert max(request.tokens for request in seen) <= BUDGET
    breaks = sum(after[: len(before) - 1] != before[:-1] for before, after in pairwise(sent))  # excerpts may go
    assert 3 <= breaks <= len(sent) // 2
    assert RULE in text_of(sent[-1]) and text_of(sent[-1]).count("<folded_history>") == 1


@pytest.mark.parametrize(
    ("api", "model", "session", "stream"),
    [
        ("openai", "gpt", "a", False),
        ("openai", "gpt", None, False),
        ("openai", "claude", "b", True),
        ("anthropic", "claude", "c", False),
        ("anthropic", "claude", "d", True),
        ("anthropic", "gpt", "e", False),
        ("responses", "gpt", "f", True),
        ("responses", "claude", "g", False),
    ],
)
def test_one_line_makes_the_proxy_fold(gateway, provider, home, api, model, session, stream):
    for history in histories():
        post(gateway, history, api, model, session=session, stream=stream)
    assert_folded_well(provider.seen)
    if session:
        (id,) = (it.id for it in ctxfold.list_conversations(store=home / "memory.db") if it.id.endswith(f"/{session}"))
        command = [sys.executable, "-m", "ctxfold", "stats", "--store", home / "memory.db", "--id", id, "--json"]
        total = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
        assert total["requests"] == total["reported"]["replies"] == len(provider.seen)
        assert total["reported"]["input_tokens"] == sum(request.tokens for request in provider.seen)


def test_geminis_own_api_is_folded_too(gateway, providers):
    *_, history = histories()
    contents = [{"role": ("user", "model")[n % 2], "parts": [{"text": it["content"]}]} for n, it in enumerate(history)]
    url, headers = f"{gateway}/v1beta/models/gemini:generateContent", {"authorization": "Bearer sk-dummy-one"}
    assert http.post(url, json={"contents": contents}, headers=headers).is_success
    assert "<folded_history>" in text_of(providers[1].seen[-1].body) and providers[1].refused == []


@pytest.mark.parametrize("api", PATHS)
def test_two_keys_with_one_session_id_share_nothing(gateway, provider, api):
    talk = [user(RULE), assistant("Filed."), *small_talk(60), user("Go on.")]
    trimmed, session = [*talk[-9:], assistant("Filed."), user("Thanks.")], f"shared-{api}"
    post(gateway, talk, api, session=session)
    post(gateway, trimmed, api, session=session, key="sk-dummy-two")
    post(gateway, trimmed, api, session=session)
    assert [RULE in text_of(seen.body) for seen in provider.seen] == [True, False, True]


def test_a_request_that_cannot_fit_goes_on_as_it_came(gateway, provider, home):
    history = [{"role": "system", "content": prose(1, 900)}, user("Hello.")]
    post(gateway, history)
    assert provider.seen[0].messages == history
    eventually(lambda: "was not fitted" in (home / "log.txt").read_text())


@pytest.fixture
def hooked(monkeypatch):
    def install(**settings):
        monkeypatch.setattr(litellm, "callbacks", [hook := FoldHook(**settings)])
        return hook

    return install


@pytest.mark.anyio
async def test_the_sdk_folds_and_its_own_model_writes_the_notes(hooked, provider):
    hook = hooked(budget=BUDGET, summarizer="same")
    for history in histories():
        given = json.dumps(history)
        await litellm.acompletion(messages=history, litellm_session_id="desk", **deployment("gpt", provider))
        await asyncio.sleep(0.1)
        assert json.dumps(history) == given
    work = [seen for seen in provider.seen if "<refs>" not in seen.last]
    assert_folded_well(work)
    assert any(NOTES in text_of(seen.messages) for seen in work)
    assert hook.conversation("desk").search("report 1")


@pytest.mark.anyio
async def test_a_tool_loop_on_the_sdks_own_objects_keeps_claudes_thinking_valid(hooked, provider):
    hooked(budget=BUDGET)
    provider.script = lambda seen: Say(calls=[("read", {"page": len(provider.seen)})], thinking="One more.")
    history, tools = (
        [user(f"Read every page. {RULE}")],
        [APIS["openai"].wire.tool("read", "Reads.", {"type": "object"})],
    )
    claude = deployment("claude", provider) | {"model": "anthropic/claude-opus-5-5"}
    for page in range(24):
        message = (await litellm.acompletion(messages=history, tools=tools, **claude)).choices[0].message
        history += [message, {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": prose(page, 24)}]
        await asyncio.sleep(0.05)
    assert_folded_well(provider.seen)
    assert sum("One more." in text_of(seen.messages) for seen in provider.seen) > 12


def test_a_sync_call_is_fitted_by_hand_and_says_so_otherwise(hooked, provider, caplog):
    hook = hooked(budget=BUDGET)
    for history in histories():
        litellm.completion(**hook.fit(messages=history, **deployment("claude", provider)))
        time.sleep(0.05)  # it logs in a thread
    assert_folded_well(provider.seen)
    assert "hook.fit" not in caplog.text
    litellm.completion(messages=[user("Hello.")], **deployment("claude", provider))
    assert "hook.fit" in caplog.text


def test_one_fixed_user_does_not_join_the_memories_of_a_proxys_keys(tmp_path, caplog):
    from litellm.proxy._types import UserAPIKeyAuth

    with FoldHook(budget=8000, store=tmp_path / "chats.db", user="ann") as fold:
        for key, text in (("sk-one", "I am allergic to sesame."), ("sk-two", "What am I allergic to?")):
            messages = [{"role": "user", "content": text}]
            caller = {"user_api_key_auth": UserAPIKeyAuth(api_key=key)}
            sent = fold.fit(model="gpt-4o", messages=messages, metadata=caller, litellm_session_id="chat")
    assert sent["messages"] == messages and "one user is set" in caplog.text
