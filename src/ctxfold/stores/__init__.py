"""Where conversations are kept: in memory, in a SQLite file or in PostgreSQL."""

from __future__ import annotations

import os

from ctxfold.stores.base import Store


def open_store(location: str | os.PathLike[str] | None, *, create: bool = True) -> Store:
    """Open a `postgresql://` URL, a SQLite file, or for None a store in memory.

    With `create=False`, a store that does not exist yet is an error.
    """
    if location is None:
        from ctxfold.stores.memory import MemoryStore

        return MemoryStore()
    raise NotImplementedError
