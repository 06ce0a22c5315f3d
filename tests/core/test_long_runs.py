"""Hundreds of turns: the fixed-size recipe, and a line longer than the warm layer reads."""

import json
import re

import pytest

import ctxfold
from ctxfold.folding import working
from tests.chats import assistant, call, prose, result, system, text_of, user


def search_turn(n):
    hits = [
        {"title": f"Scene {n}.{k}", "url": f"https://example.org/{n}/{k}", "text": prose(k + n, 29)} for k in range(10)
    ]
    asking = [user(f"Search for the violin of scene {n}."), call(f"s{n}", "search", query=f"violin {n}")]
    return [*asking, result(f"s{n}", json.dumps(hits)), assistant(prose(-n, 12))]


@pytest.mark.parametrize(("turns", "settings"), [(500, {"model": "claude-sonnet-4-5"}), (60, {"budget": 200_000})])
def test_the_recipe_keeps_its_size_whatever_the_window(turns, settings):
    chat, sizes = ctxfold.Conversation(config="fixed-size", **settings), []
    chat.append(system(prose(0, 150)))
    for n in range(turns):
        for message in search_turn(n):
            chat.append(message)
            if message["role"] == "tool":
                sizes.append((fitted := chat.fit()).report.tokens_after)
    assert fitted.report.layers["system"] >= 1500
    assert fitted.report.messages[-1].tokens_before >= 3000
    assert max(sizes) <= 6400
    assert sum(message["role"] == "tool" for message in fitted.messages) == 3
    assert len(re.findall(r"^m\d+ search\(.*\) → m\d+: ", text_of(fitted.messages), re.MULTILINE)) == 3


def test_past_the_horizon_a_restart_changes_no_request_and_the_opening_stays(monkeypatch, tmp_path):
    monkeypatch.setattr(working, "LEAST_READ", 3000)
    monkeypatch.setattr(working, "STEP", 2000)
    messages = [user("We are restoring the violin with serial number V-20931."), assistant("Good.")]
    steady = ctxfold.Conversation(budget=2000, strategy="summary")
    for n in range(80):
        messages += [user(f"Log part {n}."), call(f"c{n}", "write", path=f"p{n % 3}.md", content=prose(n, 6))]
        messages += [result(f"c{n}", f"Saved as D-{7000 + n}."), assistant(prose(-n, 4))]
        with ctxfold.Conversation("long", store=tmp_path / "memory.db", budget=2000, strategy="summary") as restarted:
            sent = restarted.fit(messages[:-1]).messages
        assert sent == steady.fit(messages[:-1]).messages
    assert steady.search("D-7010")
    assert "V-20931" in text_of(sent)
