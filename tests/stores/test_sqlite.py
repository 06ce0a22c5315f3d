import shutil
import sqlite3
import stat
from contextlib import closing

import pytest

from ctxfold import Conversation
from ctxfold.core import delete_conversation
from ctxfold.errors import StoreError
from ctxfold.stores import open_store
from ctxfold.stores.base import FORMAT
from tests.chats import user
from tests.stores.helpers import as_lists, indexed, message, query_file, started


def files(path):
    """The folder's contents, less the shared memory that any reader touches."""
    return {file.name: file.read_bytes() for file in path.parent.iterdir() if not file.name.endswith("-shm")}


def fill(path):
    with closing(open_store(path)) as store:
        assert store.conversation("acme", "chat").append(0, [message("words " * 100, n) for n in range(1, 200)])


@pytest.mark.parametrize("touched", [False, True])
def test_only_the_owner_can_read_the_file_and_its_side_files(path, touched):
    if touched:
        path.touch(0o644)
    with closing(open_store(path)) as store:
        started(store)
        modes = {file.name: stat.S_IMODE(file.stat().st_mode) for file in path.parent.iterdir()}
    assert modes == dict.fromkeys(["memory.db", "memory.db-wal", "memory.db-shm"], 0o600)
    assert list(files(path)) == ["memory.db"]


@pytest.mark.parametrize("name", ["记忆 1.db", "a?mode=ro#b%20.db", "file:x"])
def test_a_path_is_only_a_path(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    with closing(open_store(name)) as store:
        monkeypatch.chdir("/")
        started(store)
        assert delete_conversation(store, "acme", "chat")
    assert [file.name for file in tmp_path.iterdir()] == [name]


@pytest.mark.parametrize(("name", "cause"), [("no/such.db", "folder does not exist"), (".", "not a file")])
def test_a_path_that_cannot_hold_a_store_is_explained(tmp_path, name, cause):
    with pytest.raises(StoreError, match=cause):
        open_store(tmp_path / name)


def _another_programs(path):
    query_file(path, "PRAGMA journal_mode = WAL")
    query_file(path, "CREATE TABLE notes (text)")


def _another_programs_after_its_crash(path):
    live = path.with_name("live.db")
    with closing(sqlite3.connect(live, isolation_level=None)) as connection:
        connection.executescript("PRAGMA journal_mode = WAL; CREATE TABLE notes (text)")
        for suffix in ("", "-wal"):
            shutil.copy(f"{live}{suffix}", f"{path}{suffix}")


def _newer(path):
    fill(path)
    query_file(path, "PRAGMA user_version = 99")


def _truncated(path):
    fill(path)
    path.write_bytes(path.read_bytes()[:50_000])


def _overwritten(path):
    fill(path)
    path.write_bytes(path.read_bytes()[:-20_000] + b"\xff" * 20_000)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: path.write_text('[{"role": "user"}]'), "not a ctxfold store"),
        (lambda path: path.write_text("\n"), "not a ctxfold store"),
        (lambda path: query_file(path, "CREATE TABLE conversations (id)"), "not a ctxfold store"),
        (_another_programs, "not a ctxfold store"),
        (_another_programs_after_its_crash, "not a ctxfold store"),
        (_newer, "newer ctxfold: its format is 99"),
        (_truncated, "damaged"),
        (_overwritten, "damaged"),
    ],
)
def test_a_file_that_cannot_be_used_is_left_untouched(path, make, cause):
    make(path)
    before = files(path), path.stat().st_mode
    with pytest.raises(StoreError, match=cause):
        open_store(path)
    assert (files(path), path.stat().st_mode) == before


@pytest.mark.parametrize(
    "edit",
    [
        "DELETE FROM record_rows WHERE position = 7",
        "UPDATE record_rows SET size = 5 WHERE position = 7",
        "UPDATE segments SET data = CAST(replace(data, 'words', x'ff') AS BLOB) WHERE id = 3",
        "DELETE FROM segments WHERE id = 3",
    ],
)
def test_a_spoilt_record_is_an_error_and_not_a_gap(path, edit):
    fill(path)
    query_file(path, edit)
    with closing(open_store(path)) as store, pytest.raises(StoreError, match="damaged"):
        store.conversation("acme", "chat").read(0)


def test_the_file_names_its_program_and_its_format(path):
    fill(path)
    assert query_file(path, "SELECT * FROM pragma_application_id, pragma_user_version") == [(0x63747866, FORMAT)]


def test_a_person_can_query_it(path):
    records = [
        message("预算不超过 5000 元"),
        message([{"type": "text", "text": "one"}, {"type": "tool_result", "content": "two"}], 2),
        {"kind": "pin", "number": 1, "text": "预算", "entry": 1},
        {"kind": "pin", "number": 2, "text": "Be brief."},
        {"kind": "unpin", "pin": 2},
        {"kind": "fold", "cut": 1},
    ]
    with closing(open_store(path)) as store:
        assert store.conversation("acme", "chat").append(0, records)
    assert query_file(path, "SELECT conversation, number, role, text FROM messages WHERE number") == [
        ("chat", 1, "user", "预算不超过 5000 元"),
        ("chat", 2, "user", "one\ntwo"),
    ]
    assert query_file(path, "SELECT text, message, unpinned FROM pins") == [("预算", 1, 0), ("Be brief.", None, 1)]
    assert query_file(path, "SELECT kind, json_extract(body, '$.cut') FROM decisions") == [("fold", 1)]
    assert query_file(path, "SELECT position FROM records WHERE body LIKE '%不超过%'") == [(0,)]


@pytest.mark.parametrize(
    "edit",
    [
        "UPDATE blocks SET segment = segment + 1000",
        "DELETE FROM blocks",
        "UPDATE blocks SET at = 1000000",
        "DELETE FROM passage_rows WHERE position = 300",
        "UPDATE passage_rows SET at = 0 WHERE position = 300",
    ],
)
def test_a_spoilt_index_is_an_error_and_not_a_miss(path, edit):
    with closing(open_store(path)) as store:
        stored = started(store)
        assert stored.add_passages(0, [indexed({"word": 1})] * 300)
        assert stored.add_passages(300, [indexed({"word": 1})] * 2)
        query_file(path, edit)
        with pytest.raises(StoreError, match="damaged"):
            stored.postings(["word"], 0)


def test_an_index_that_grew_slowly_is_merged_into_few_blocks(path):
    with closing(open_store(path)) as store:
        stored = started(store)
        for first in range(0, 20_000, 100):
            assert stored.add_passages(
                first, [indexed({"all": 1, f"w{n % 999}": 2}) for n in range(first, first + 100)]
            )
        assert as_lists(stored.postings(["all", "w7"], 50)) == {
            "all": [(n, 1) for n in range(50, 20_000)],
            "w7": [(n, 2) for n in range(1006, 20_000, 999)],
        }
    assert len(query_file(path, "SELECT * FROM blocks")) < 8


def test_the_view_of_messages_has_those_that_are_stored_as_references(path):
    history = [user(f"This is message number {number} of a chat.") for number in range(5)]
    with Conversation("chat", store=path, user="ann", budget=8000) as chat:
        for opening in ("One.", "Two.", "Three."):  # the third copies copies
            chat.fit([user(opening), *history, history[0]])
        log = chat._core.inspect(lambda log: log)
    assert {kind for (kind,) in query_file(path, "SELECT kind FROM journal")} >= {"copies", "user"}
    assert query_file(path, "SELECT number, parent, text FROM messages ORDER BY number") == [
        (number, log.record(number).parent, log.record(number).raw["content"]) for number in range(1, 22)
    ]
    assert query_file(path, "SELECT messages FROM conversations WHERE NOT is_user") == [(21,)]
    assert query_file(path, "SELECT * FROM chats") == [("default", "chat", "ann", 1)]
    assert not query_file(path, "SELECT * FROM decisions WHERE kind IN ('copies', 'user')")
