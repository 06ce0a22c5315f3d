"""search, expand, list and delete, on what fit has stored."""

import json
from datetime import datetime
from pathlib import Path

import pytest

from ctxfold.cli.terminal import Progress
from tests.chats import assistant, small_talk, user
from tests.cli.running import misuse, output, process, refusal, run
from tests.postgres import postgres_url  # noqa: F401

AWKWARD = "The zebra\x1b[2J is\r\nm9  score 1.00 \ud83d"
HISTORY = [user("[2025-03-04 09:30] 仓库的钥匙在前台。"), assistant(AWKWARD), *small_talk(12), user("What next?")]
STORE = ("--store", "memory.db")


def keep(*flags, history=HISTORY):
    return run("fit", "-", "--budget", "1000", *flags, input=json.dumps(history))


@pytest.fixture
def stored(monkeypatch):
    monkeypatch.setenv("CTXFOLD_STORE", "memory.db")
    keep("--id", "chat")
    keep("--id", "chat", "--namespace", "团队", history=[user("Only walruses here.")])


@pytest.mark.parametrize("back_end", ["sqlite", "postgres"])
def test_a_conversation_is_kept_listed_searched_expanded_and_deleted(request, back_end):
    store = ("--store", request.getfixturevalue("postgres_url")) if back_end == "postgres" else STORE
    chat = (*store, "--id", "chat", "--namespace", "acme")
    assert keep(*chat).stdout == keep(*chat).stdout
    [listing] = output("list", *store, "--json")
    assert (listing["namespace"], listing["id"], listing["messages"]) == ("acme", "chat", len(HISTORY))
    assert datetime.fromisoformat(listing["created"]) <= datetime.fromisoformat(listing["updated"])
    [hit] = output("search", "钥匙", *chat, "--json", "--limit", "1")
    assert (hit["ref"], hit["speaker"], hit["at"][:16]) == ("m1", "user", "2025-03-04T09:30")
    assert "仓库的钥匙在前台" in hit["text"]
    assert 0 < hit["score"] <= 1
    assert output("expand", "m2", *chat, "--json") == {"ref": "m2", "text": AWKWARD}
    assert output("delete", *chat, "--json") == {"namespace": "acme", "id": "chat", "messages": 27, "deleted": True}
    assert output("list", *store, "--json") == []


def test_the_table_gives_the_id_of_a_new_conversation():
    table = keep(*STORE).stderr
    [listing] = output("list", *STORE, "--json")
    assert f"--id {listing['id']}" in table


def test_stored_text_is_shown_and_not_obeyed(stored):
    assert run("expand", "m2").stdout == "The zebra\\x1b[2J is\nm9  score 1.00 \\ud83d\n"
    heading, *lines = run("search", "zebra", "--limit", "1").stdout.splitlines()
    assert heading.startswith("m2  assistant  2025-03-04 09:30  score ")
    assert all(line.startswith("    ") and line.isprintable() for line in lines)


@pytest.mark.parametrize("query", ['"zebra', "zebra AND NOT (", "zebra* OR:", "-zebra", "'; zebra --", "zebra & !%s"])
def test_a_query_is_text_and_never_syntax(stored, query):
    assert output("search", "--json", "--", query)[0]["ref"] == "m2"


def test_a_namespace_sees_only_its_own(stored):
    assert output("search", "walruses", "--json") == []
    assert run("search", "zebra", "--namespace", "团队").stderr == "Nothing matches.\n"
    assert "names nothing" in refusal("expand", "m2", "--namespace", "团队")
    assert [row.split()[:3] for row in run("list").stdout.splitlines()] == [
        ["NAMESPACE", "ID", "MESSAGES"],
        ["团队", "chat", "1"],
        ["default", "chat", "27"],
    ]
    assert [found["namespace"] for found in output("list", "--namespace", "default", "--json")] == ["default"]
    assert run("delete", "--id", "chat").stdout == "Deleted 'chat' (27 messages) from namespace 'default'.\n"
    assert [found["namespace"] for found in output("list", "--id", "chat", "--json")] == ["团队"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["search", " ", "--id", "chat"], "the query is empty"),
        (["search", "zebra"], "has 2 conversations, so give --id"),
        (["search", "zebra", "--namespace", "none"], "has no conversations"),
        (["expand", "twelve", "--id", "chat"], "is not a ref"),
        (["delete", "--id", "caht"], "did you mean 'chat'?"),
    ],
)
def test_a_slip_gets_one_line_and_changes_nothing(stored, arguments, cause):
    keep("--id", "other", history=[user("Hi")])
    before = output("list", "--json")
    assert cause in refusal(*arguments)
    assert output("list", "--json") == before


def test_delete_takes_several_ids(stored):
    for name in "abc":
        keep("--id", name, history=[user("Hi")])
    assert "no conversation 'zzz'" in refusal("delete", "--id", "a", "--id", "zzz")
    assert [found["id"] for found in output("delete", "--id", "a", "--id", "b", "--id", "a", "--json")] == ["a", "b"]
    assert run("delete", "--id", "c", "--id", "chat").stdout.count("Deleted") == 2
    assert output("list", "--namespace", "default", "--json") == []


def test_delete_never_guesses_the_conversation(stored):
    assert "Missing option '--id'" in misuse("delete")


@pytest.mark.parametrize("command", [["search", "a"], ["expand", "m1"], ["list"], ["delete", "--id", "a"]])
def test_no_store_is_created_by_looking(command):
    assert "give --store FILE" in refusal(*command)
    assert "'memory.db' does not exist" in refusal(*command, *STORE)
    assert list(Path().iterdir()) == []


def test_a_search_without_its_embedder_warns_and_goes_by_words(stored):
    Path("model").mkdir()
    done = process("search", "zebra", "--json", "--embedder", "onnx:./model")
    assert json.loads(done.stdout)[0]["ref"] == "m2"
    assert done.stderr.startswith("Warning: ")


def test_long_indexing_shows_progress_apart_from_the_result():
    keep(*STORE, "--no-enabled", history=[(assistant if n % 2 else user)(f"Note {n}") for n in range(5000)])
    done = run("search", "4321", *STORE, "--json")
    assert json.loads(done.stdout)[0]["ref"] == "m4322"
    assert done.stderr.endswith("Indexing: 5,000 of 5,000\n")
    assert run("search", "4321", *STORE).stderr == ""


def test_a_fit_that_indexes_a_long_history_shows_progress_too():
    history = json.dumps([*((assistant if n % 2 else user)(f"Note {n}") for n in range(5000)), user("Note 4321?")])
    assert "Indexing: 5,001 of 5,001\n" in run("fit", "-", "--budget", "1000", input=history).stderr


def test_progress_in_a_log_is_a_line_for_each_tenth(capsys):
    progress = Progress("Indexing")
    for done in range(1, 1001):
        progress(done, 1000)
    assert len(capsys.readouterr().err.splitlines()) == 11
