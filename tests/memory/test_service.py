"""The service in docs/chat-assistant.md runs as it is written, with the official client."""

import re
from pathlib import Path
from types import SimpleNamespace

import pytest
from starlette.applications import Starlette
from starlette.authentication import AuthCredentials, AuthenticationBackend
from starlette.middleware import Middleware
from starlette.middleware.authentication import AuthenticationMiddleware

from ctxfold.settings import MEMORY_TOOL
from tests.chats import text_of
from tests.memory.samples import stored
from tests.proxy.clients import http
from tests.proxy.conftest import provider  # noqa: F401
from tests.proxy.provider import Say
from tests.proxy.servers import running

PAGE = Path(__file__).parents[2] / "docs" / "chat-assistant.md"


class SignIn(AuthenticationBackend):
    async def authenticate(self, connection):
        name = connection.headers["x-name"]
        return AuthCredentials(["authenticated"] if name else []), SimpleNamespace(identity=name)


@pytest.fixture
def send(provider, tmp_path, monkeypatch):  # noqa: F811
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENAI_BASE_URL", f"{provider.url}/v1"), monkeypatch.setenv("OPENAI_API_KEY", "key")
    [code] = re.findall(r"```python no-run\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)
    exec(code, service := {})
    with running(
        Starlette(routes=service["routes"], middleware=[Middleware(AuthenticationMiddleware, SignIn())])
    ) as url:
        yield lambda name, method, path, **json: http.request(method, url + path, json=json, headers={"x-name": name})


def test_it_remembers_withholds_and_erases_for_each_person_alone(send, provider, tmp_path):  # noqa: F811
    def seen(name, chat, text):
        assert send(name, "POST", f"/chats/{chat}", text=text).json() == {"text": "Noted."}
        return text_of(provider.seen[-1].messages)

    forget = Say(calls=[(MEMORY_TOOL, {"action": "forget", "text": "lupus"})])
    provider.script = lambda request: forget if "Forget that." in request.last else Say("Noted.")
    seen("ann", 1, "I have lupus.")
    assert "lupus" in seen("ann", 2, "Plan a walk.") and "lupus" not in seen("bo", 1, "Plan a walk.")
    assert "Withheld" in seen("ann", 1, "Forget that.")
    assert "lupus" not in seen("ann", 2, "And a swim.") + seen("ann", 3, "What do you know about me?")
    [entry] = [it for it in send("ann", "GET", "/memory").json() if "lupus" in it["text"]]
    assert entry["state"] == "withheld" and "lupus" not in send("bo", "GET", "/memory").text
    assert "lupus" not in send("ann", "DELETE", f"/memory?ref={entry['ref']}").text
    assert b"lupus" not in stored(tmp_path / "memory.db") and provider.refused == []


def test_it_refuses_strangers_and_bad_input(send):
    assert send("", "GET", "/memory").status_code == send("", "POST", "/chats/1", text="Hi").status_code == 403
    for method, path in (("POST", "/chats/1"), ("DELETE", "/memory"), ("DELETE", "/memory?ref=c9.m9")):
        assert send("ann", method, path).status_code == 400
