import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest

from ctxfold.errors import StoreError
from ctxfold.stores import open_store
from tests.postgres import PASSWORD, query, shared_server
from tests.stores.helpers import indexed, message, started


def test_terms_and_vectors_can_be_queried_with_postgres_own_operators(postgres_url):
    with closing(open_store(postgres_url)) as store:
        stored = started(store)
        assert stored.add_passages(0, [indexed({"budget": 1}), indexed({"预算": 2, "src/app.py": 1})])
        assert stored.add_vectors("m", 0, np.array([[1, 0], [0, 0.5]], np.float32))
    assert query(postgres_url, "SELECT position FROM ctxfold.passages WHERE terms @@ '预算 & src/app.py'") == [(1,)]
    nearest = "SELECT embedding::text FROM ctxfold.vectors ORDER BY embedding <=> '[0,1]' LIMIT 1"
    assert query(postgres_url, nearest) == [("[0,0.5]",)]
    assert query(postgres_url, "SELECT body::json #>> '{raw,content}' FROM ctxfold.journal") == [("hello",)]


def test_it_carries_on_after_the_server_restarts(postgres_url):
    server = shared_server()
    with closing(open_store(postgres_url)) as store:
        stored = started(store)
        with ThreadPoolExecutor(4) as pool:  # so that several connections lie idle
            list(pool.map(lambda _: store.conversations(), range(40)))
        server.restart()
        assert stored.append(1, [message("after a restart")])
        server.stop()
        try:
            with pytest.raises(StoreError, match="refused"):
                stored.append(2, [message("while it is down")])
        finally:
            server.restart()
        assert stored.read(1) == [message("after a restart")]


def test_words_work_without_pgvector_and_vectors_once_it_is_there(postgres_url):
    """The user owns a schema and has no other right, so cannot create the extension."""
    query(postgres_url, f"CREATE USER modest PASSWORD '{PASSWORD}'; CREATE SCHEMA ctxfold AUTHORIZATION modest")
    url = postgres_url.replace("//postgres:", "//modest:")
    vector = np.ones((1, 2), np.float32)
    with closing(open_store(url)) as store:
        stored = started(store)
        assert stored.add_passages(0, [indexed({"hello": 1})])
        assert list(stored.postings(["hello"], 0)) == ["hello"]
        with pytest.raises(StoreError, match="CREATE EXTENSION vector"):
            stored.add_vectors("m", 0, vector)
        query(postgres_url, "CREATE EXTENSION vector")
        open_store(url).close()
        assert stored.add_vectors("m", 0, vector)


def test_a_newer_store_is_refused(postgres_url):
    open_store(postgres_url).close()
    query(postgres_url, "UPDATE ctxfold.format SET version = 99")
    with pytest.raises(StoreError, match="newer ctxfold"):
        open_store(postgres_url)


def test_another_programs_schema_is_left_alone(postgres_url):
    query(postgres_url, "CREATE SCHEMA ctxfold; CREATE TABLE ctxfold.notes (text text)")
    with pytest.raises(StoreError, match="not a ctxfold store"):
        open_store(postgres_url)
    assert query(postgres_url, "SELECT tablename FROM pg_tables WHERE schemaname = 'ctxfold'") == [("notes",)]


def test_a_database_that_cannot_hold_chinese_is_refused():
    database = shared_server().database("ENCODING LATIN1 TEMPLATE template0")
    with database as url, pytest.raises(StoreError, match="UTF8"):
        open_store(url)


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("postgresql://postgres:hunter2@{address}/postgres", "authentication failed"),
        ("postgres://postgres@{address}/postgres?password=hunter2", "authentication failed"),
        ("postgresql://postgres:x@hunter2@{address}/postgres", "percent-encoded"),
        ("postgresql://postgres:1/hunter2@{address}/postgres", "percent-encoded"),
        ("postgresql://postgres:hunter2%zz@{address}/postgres", "percent-encoded"),
        ("postgresql://postgres:hunter2/postgres", "cannot be read"),
        ("postgresql://postgres:hunter2@{address}/postgres?colour=red", "cannot be read"),
    ],
)
def test_no_error_shows_the_password(url, cause, caplog):
    caplog.set_level("DEBUG")
    with pytest.raises(StoreError, match=cause) as caught:
        open_store(url.format(address=f"127.0.0.1:{shared_server().port}"))
    assert "hunter2" not in "".join(traceback.format_exception(caught.value)) + caplog.text
