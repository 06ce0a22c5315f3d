"""The page in Firefox. Playwright cannot drive Debian's build, so this speaks WebDriver BiDi to it."""

import json
import os
import re
import shutil
import subprocess
from itertools import count
from pathlib import Path

import pytest
from websockets.sync.client import connect

from tests.chats import assistant
from tests.cli.running import run
from tests.replay.replaying import TWO_TURNS, after_a_lookup, saved

SECONDS = 60


class Tab:
    def __init__(self, socket):
        self.errors = []
        self._socket, self._ids = socket, count(1)
        self._send("session.new", capabilities={})
        self._send("session.subscribe", events=["log.entryAdded"])
        self._context = self._send("browsingContext.create", type="tab")["context"]
        self._send("browsingContext.setViewport", context=self._context, viewport={"width": 1280, "height": 720})

    def open(self, url):
        self._send("browsingContext.navigate", context=self._context, url=url, wait="complete")

    def value(self, expression):
        target = {"context": self._context}
        found = self._send("script.evaluate", expression=expression, target=target, awaitPromise=True)
        assert found["type"] == "success", found
        return found["result"].get("value")

    def text(self, selector):
        return self.value(f"document.querySelector({selector!r}).textContent")

    def wait_for(self, selector, text):
        holds = f"document.querySelector({selector!r}).textContent.includes({text!r})"
        self.value(f"new Promise(done => setInterval(() => {holds} && done(), 20))")

    def _centre(self, selector):
        box = json.loads(self.value(f"JSON.stringify(document.querySelector({selector!r}).getBoundingClientRect())"))
        return {"x": round(box["x"] + box["width"] / 2), "y": round(box["y"] + box["height"] / 2)}

    def shows(self, selector):
        return self.value(
            "document.elementFromPoint({x}, {y})".format(**self._centre(selector)) + f"?.matches({selector!r})"
        )

    def click(self, selector):
        self.value(f"document.querySelector({selector!r}).scrollIntoView({{block: 'center'}})")
        presses = [{"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp")]
        self._act("pointer", [{"type": "pointerMove", **self._centre(selector)}, *presses])

    def type(self, keys):
        self._act("key", [{"type": kind, "value": key} for key in keys for kind in ("keyDown", "keyUp")])

    def _act(self, device, actions):
        source = {"type": device, "id": device, "actions": actions}
        self._send("input.performActions", context=self._context, actions=[source])

    def _send(self, method, **params):
        self._socket.send(json.dumps({"id": next(self._ids), "method": method, "params": params}))
        while (reply := json.loads(self._socket.recv(SECONDS)))["type"] == "event":
            self.errors.append(reply["params"]["text"])
        assert reply["type"] == "success", reply
        return reply["result"]


@pytest.fixture
def tab(tmp_path):
    program = shutil.which("firefox-esr") or shutil.which("firefox")
    if not program:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("no Firefox on PATH: run .ci/install-firefox")
    (profile := tmp_path / "profile").mkdir()
    command = [program, "--headless", "--no-remote", "--profile", profile, "--remote-debugging-port", "0"]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, env=os.environ | {"HOME": str(profile)}
    ) as firefox:
        try:
            address = next(found[0] for line in firefox.stderr if (found := re.search(r"ws://\S+", line)))
            with connect(f"{address}/session", proxy=None, open_timeout=SECONDS, max_size=None) as socket:
                yield Tab(socket)
        finally:
            firefox.terminate()


def test_a_reader_follows_a_link_a_miss_and_a_search(tab):
    history = after_a_lookup("Not ORD-482130: the order is ORD-48213.", assistant("Cancelling ORD-48213."))
    run("replay", saved(history), *TWO_TURNS, "--html", "page.html")
    tab.open(Path("page.html").resolve().as_uri() + "#request=5")
    assert tab.shows("#facts")
    assert tab.value("Chart.getChart('tokens').chartArea.width") > 400
    tab.click("#previous-fold")
    assert tab.text("#facts").startswith("Request 4 of 6")
    tab.click("#misses button")
    assert tab.shows("#missed mark")
    tab.click("#missed button")
    assert tab.shows("[data-ref=m3] mark")
    assert tab.value("document.querySelector('[data-ref=m3] mark').nextSibling.data") == "."
    tab.type("/the order")
    tab.wait_for("#losses", "It drops out at request 4")
    tab.click("#advice button")
    tab.wait_for("#advice button", "Copied")
    tab.click("#language")
    assert "第 4 次请求时离开视野" in tab.text("#losses")
    assert tab.value("document.documentElement.scrollWidth <= innerWidth")
    assert tab.errors == []
