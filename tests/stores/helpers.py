import multiprocessing
import sqlite3
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing

from ctxfold.stores.base import Passage

FORK = multiprocessing.get_context("fork")  # far quicker than starting Python anew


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
