"""Where conversations are kept: in memory, in a SQLite file or in PostgreSQL."""

from __future__ import annotations

import os
import re

from ctxfold.errors import StoreError, missing_extra
from ctxfold.stores.base import Store
from ctxfold.stores.memory import MemoryStore

_SCHEME = re.compile(r"([A-Za-z][\w+]+):/")  # a drive has one letter; a URL that went through pathlib has one slash


def open_store(location: str | os.PathLike[str] | None, *, create: bool = True) -> Store:
    """Open a `postgresql://` URL, a SQLite file, or for None a store in memory.

    Stores of one location share their connections, and the last to be closed releases them.
    With `create=False`, a store that does not exist yet is an error.
    """
    if location is None or location == ":memory:":
        return MemoryStore()
    text = os.fspath(location)
    if text.strip().startswith(("postgresql://", "postgres://")):
        try:
            from ctxfold.stores.postgres import PostgresStore
        except ImportError as error:
            raise missing_extra("postgres", "A PostgreSQL store") from error
        return PostgresStore(text.strip(), create=create)
    if url := _SCHEME.match(text.strip()):  # the rest may hold a password, and is not shown
        raise StoreError(f"A store is a file's path or a string that starts with postgresql://, not '{url[1]}:/…'.")
    from ctxfold.stores.sqlite import SqliteStore

    return SqliteStore(text, create=create)
