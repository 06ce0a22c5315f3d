"""A user's data from the command line."""

import json

import pytest

from tests.chats import user
from tests.cli.running import misuse, output, refusal, run
from tests.memory.samples import stored


@pytest.fixture(autouse=True)
def store(chat, path, monkeypatch):
    chat("gym").append(user("The locker code is zebraquartz."))
    chat("food").append(user("I'm allergic to peanuts."))
    chat("bees", user="bo").append(user("The hive's locker is blue."))
    chat("plain", user=None).append(user("Nobody's locker."))
    chat("far", namespace="rival").append(user("Another Ann's locker."))
    monkeypatch.setenv("CTXFOLD_STORE", str(path))


def ids(*flags):
    return {listing["id"] for listing in output("list", "--json", *flags)}


def test_list_shows_users_and_the_numbers_of_their_chats():
    assert ids("--user", "ann") == {"gym", "food", "far"} and ids("--user", "ann", "--namespace", "rival") == {"far"}
    heading, row = run("list", "--id", "food").stdout.splitlines()
    assert heading.split()[-2:] == ["USER", "CHAT"] and row.split()[-2:] == ["ann", "c2"]


def test_search_expand_and_forget_need_only_the_user(path):
    [hit] = output("search", "locker", "--user", "ann", "--json")
    assert (hit["ref"], hit["conversation"]) == ("c1.m1", "gym")
    assert "in 'gym'" in run("search", "locker", "--user", "ann").stdout
    assert "zebraquartz" in run("expand", "c1.m1", "--user", "ann").stdout
    assert run("forget", "c1.m1", "--user", "ann").stdout == "Forgot c1.m1.\n"
    assert b"zebraquartz" not in stored(path) and len(ids()) == 5
    assert "was forgotten" in refusal("expand", "m1", "--id", "gym")


def test_no_command_takes_a_conversation_of_another_user_or_of_none():
    for command in (["search", "locker"], ["expand", "m1"], ["forget", "m1"], ["delete"], ["export"], ["mcp"]):
        for id in ("bees", "plain"):
            assert f"no conversation '{id}'" in refusal(*command, "--user", "ann", "--id", id)
    assert "give --id" in refusal("forget", "m1", "--user", "ann")
    assert ids("--user", "ann") == {"gym", "food", "far"}


def test_delete_takes_a_user_in_one_namespace(path, monkeypatch):
    done = run("delete", "--user", "ann")
    assert len(done.stdout.splitlines()) == 2 and "1 other namespace" in done.stderr
    assert ids() == {"bees", "plain", "far"} and b"peanuts" not in stored(path)
    assert "a user of that name is in 'rival'" in refusal("delete", "--user", "ann")
    monkeypatch.setenv("CTXFOLD_USER", "bo")
    assert "--user" in misuse("delete")


def test_export_pipes_into_import(tmp_path):
    lines, other = run("export", "--user", "ann").stdout, str(tmp_path / "other.db")
    assert run("import", "-", "--store", other, input=lines).stdout == "Imported 2 conversations.\n"
    assert output("import", "-", "--store", other, "--json", input=lines) == {"added": 0, "unchanged": 2}
    assert ids("--store", other) == {"gym", "food"}
    (file := tmp_path / "bad.jsonl").write_text(lines.replace('"kind":"message"', '"kind":', 1))
    assert f"{file}: line 4: not one JSON object" in refusal("import", str(file), "--store", other)


def test_fit_remembers():
    sent = run("fit", "-", "--user", "ann", "--budget", "2000", input=json.dumps([user("Hello")])).stdout
    assert "I'm allergic to peanuts." in sent
