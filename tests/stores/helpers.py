import multiprocessing
import shutil
import sqlite3
import subprocess
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from pathlib import Path

from ctxfold.stores.base import Passage
from tests.postgres import query

FORK = multiprocessing.get_context("fork")  # far quicker than starting Python anew
FORMATS = Path(__file__).parent / "formats"


def message(text, number=1):
    return {"kind": "message", "number": number, "parent": number - 1, "role": "user", "raw": {"content": text}}


def indexed(counts, entry=1):
    return Passage(entry, 0, 0, 10, sum(counts.values())), counts


def started(store, namespace="acme", conversation="chat"):
    stored = store.conversation(namespace, conversation)
    assert stored.append(0, [message("hello")])
    return stored


def as_lists(postings):
    return {term: list(zip(*(column.tolist() for column in found), strict=True)) for term, found in postings.items()}


def at_once(work, *arguments, processes=8):
    """The results of `work(worker, *arguments)` in processes that all start at the same moment."""
    with ProcessPoolExecutor(processes, FORK, FORK.Barrier(processes).wait) as pool:
        return [job.result() for job in [pool.submit(work, worker, *arguments) for worker in range(processes)]]


def query_file(path, statement):
    with closing(sqlite3.connect(path)) as connection, connection:
        return connection.execute(statement).fetchall()


def is_postgres(location):
    return str(location).startswith("postgres")


def query_store(location, statement):
    if is_postgres(location):
        return query(f"{location}?options=-csearch_path%3Dctxfold", statement)
    return query_file(location, statement)


def format_of(location):
    return query_store(location, "SELECT version FROM format" if is_postgres(location) else "PRAGMA user_version")[0][0]


def restore(location, version):
    """Put there the store that the release of this format wrote."""
    if is_postgres(location):
        query(location, "DROP SCHEMA IF EXISTS ctxfold CASCADE")
        query(location, (FORMATS / f"{version}.sql").read_text(encoding="utf-8"))
    else:
        shutil.copy(FORMATS / f"{version}.db", location)
    assert format_of(location) == version


def on_disk(path):
    """The file and its side files. Read by another process, since closing a file here would drop our locks on it."""
    return subprocess.check_output(["cat", *path.parent.iterdir()])
