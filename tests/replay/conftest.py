import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from tests.cli.running import run
from tests.replay.examiner import examiner, history_with_facts
from tests.replay.replaying import saved
from tests.summarizer.server import Server


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not program:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("no Chromium on PATH: run .ci/install-chromium")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program) as browser:
        yield browser


@pytest.fixture
def show(browser):
    """Replays with these arguments, and opens the page."""
    trouble, pages = [], []

    def opened(*arguments, place="", **options):
        with ThreadPoolExecutor(1) as thread:  # Playwright holds this thread's event loop
            thread.submit(run, "replay", *arguments, "--html", "page.html").result()
        address = Path("page.html").resolve().as_uri()
        pages.append(page := browser.new_page(**{"locale": "en-US", "offline": True} | options))
        page.on("console", lambda message: message.type in ("error", "warning") and trouble.append(message.text))
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda request: request.url.partition("#")[0] == address or trouble.append(request.url))
        page.goto(address + place)
        return page

    yield opened
    for page in pages:
        page.close()
    assert trouble == []


@pytest.fixture
def model():
    """The examiner, on loopback."""
    server = Server()
    server.answers = [examiner]
    yield server
    server.stop()


@pytest.fixture
def quiz(model):
    """The arguments of a quiz on a history of which a window can show only the end."""
    flags = ("--quiz", "openai:gpt-4o", "--summarizer-base-url", f"{model.url}/v1", "--quiz-replies", "replies")
    return (saved(history_with_facts()), "--budget", "2000", "--strategy", "window", "--strategy", "hybrid", *flags)
