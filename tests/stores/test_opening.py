import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from ctxfold.errors import ConfigError, StoreError
from ctxfold.stores import open_store
from tests.stores.helpers import FORK, at_once, message, started


def test_a_store_that_must_exist_is_not_created(location):
    for _ in range(2):
        with pytest.raises(StoreError, match=r"does not exist|is empty"):
            open_store(location, create=False)
    with closing(open_store(location)) as store:
        started(store)
    with closing(open_store(location, create=False)) as store:
        assert store.conversation("acme", "chat").read(0) == [message("hello")]


def _create_and_write(worker, location):
    with closing(open_store(location)) as store:
        started(store, conversation=str(worker))
        return store.conversation("acme", "contested").append(0, [message(worker)])


def test_eight_processes_create_one_store_at_once(location):
    won = at_once(_create_and_write, location)
    assert won.count(True) == 1
    with closing(open_store(location)) as store:
        assert len(store.conversations()) == 9
        assert store.conversation("acme", "contested").read(0) == [message(won.index(True))]


def test_a_store_opened_before_a_fork_serves_both_sides(location):
    def write(name):
        for turn in range(50):
            assert store.conversation("acme", name).append(turn, [message(name)])

    with closing(open_store(location)) as store:
        started(store)
        child = FORK.Process(target=write, args=["child"])
        child.start()
        write("parent")
        child.join()
        assert {found.id: found.messages for found in store.conversations()} == {"chat": 1, "parent": 50, "child": 50}


def test_a_record_that_is_not_json_is_refused_with_its_whole_batch(location):
    with closing(open_store(location)) as store:
        stored = started(store)
        with pytest.raises(TypeError):
            stored.append(1, [message("fine"), message(object())])
        assert stored.read(1) == []


def test_a_closed_store_says_so(location):
    store = open_store(location)
    store.close()
    store.close()
    with pytest.raises(StoreError, match="closed"):
        store.conversations()


@pytest.mark.parametrize("url", ["mysql://me:hunter2@127.0.0.1/db", Path("postgresql://me:hunter2@127.0.0.1/db")])
def test_another_kind_of_url_is_not_taken_for_a_path(url):
    with pytest.raises(StoreError, match="starts with postgresql://") as caught:
        open_store(url)
    assert "hunter2" not in str(caught.value)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    monkeypatch.delitem(sys.modules, "ctxfold.stores.postgres", raising=False)
    with pytest.raises(ConfigError, match="'postgres' extra"):
        open_store("postgres://127.0.0.1/db")


def test_the_memory_store_imports_no_heavy_library():
    script = """
import sys
from ctxfold.stores import open_store
stored = open_store(None).conversation("acme", "chat")
assert stored.append(0, [{"kind": "pin"}]) and stored.read(0)
print(sorted({"numpy", "sqlite3", "psycopg"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"
