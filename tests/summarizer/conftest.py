import pytest

from ctxfold.models import http
from tests.summarizer.aids import let_finish
from tests.summarizer.server import Server


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(http, "FIRST_WAIT_SECONDS", 0.001)
    for provider in ("OPENAI", "ANTHROPIC"):
        monkeypatch.delenv(f"{provider}_API_KEY", raising=False)
        monkeypatch.delenv(f"{provider}_BASE_URL", raising=False)
    server = Server()
    yield server
    server.stop()


@pytest.fixture(autouse=True)
def no_thread_from_another_test():
    yield
    let_finish()
