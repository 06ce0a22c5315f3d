"""The writes and reads that are particular to SQLite. Text is written through segments, and read through views."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from ctxfold.stores.base import Passage
from ctxfold.stores.blocks import Counts
from ctxfold.stores.encoding import dump_counts
from ctxfold.stores.sql.database import Transaction
from ctxfold.stores.sqlite.index import WordIndex
from ctxfold.stores.sqlite.segments import Place, Segments

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


class SqliteTransaction(Transaction):
    conversation_table = "conversation_rows"
    body_bytes = "CAST(body AS BLOB)"
    row_lock = ""  # a writer has the whole file

    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection

    def run(self, statement: str, *parameters: object) -> list[Any]:
        return self.connection.execute(statement, parameters).fetchall()

    def insert_conversation(self, key: str, namespace: str, id: str, now: str) -> None:
        insert = "INSERT INTO conversation_rows (key, created, updated) VALUES (?, ?, ?)"
        serial = self.connection.execute(insert, (key, now, now)).lastrowid or 0
        Segments(self.connection, serial).write_name(namespace.encode(), id.encode())

    def insert_records(self, serial: int, first: int, records: Iterable[tuple[str, str]]) -> None:
        rows = ((position, kind, body.encode()) for position, (kind, body) in enumerate(records, first))
        Segments(self.connection, serial).insert("record_rows", rows)

    def insert_passages(self, serial: int, first: int, passages: Sequence[tuple[Passage, Counts]]) -> None:
        rows = ((position, *passage, dump_counts(counts)) for position, (passage, counts) in enumerate(passages, first))
        Segments(self.connection, serial).insert("passage_rows", rows)
        WordIndex(self.connection, serial).extend(first, [counts for _, counts in passages])

    def select_postings(self, serial: int, terms: Sequence[str], wanted: range) -> Iterable[tuple[str, bytes]]:
        return WordIndex(self.connection, serial).postings(terms, wanted)

    def select_vectors(self, serial: int, model: str, first: int) -> NDArray[np.float32]:
        import numpy as np

        numbers = bytearray()
        for (embedding,) in self.connection.execute(
            "SELECT embedding FROM vectors WHERE conversation = ? AND model = ? AND position >= ? ORDER BY position",
            (serial, model, first),
        ):
            numbers += embedding
        return np.frombuffer(numbers, "<f4").astype(np.float32, copy=False)

    def insert_vectors(self, serial: int, model: str, first: int, vectors: NDArray[np.float32]) -> None:
        rows = enumerate(vectors.astype("<f4", copy=False), first)
        Segments(self.connection, serial).insert("vector_rows", ((model, n, row.tobytes()) for n, row in rows))

    def require_vectors(self) -> None:
        """Any SQLite can keep them."""

    def replace_record(self, serial: int, position: int, kind: str, body: str) -> None:
        row = "FROM record_rows WHERE conversation = ? AND position = ?"
        [place] = self.run(f"SELECT segment, at, size {row}", serial, position)
        Segments(self.connection, serial).overwrite(Place(*place))
        self.run(f"DELETE {row}", serial, position)
        self.insert_records(serial, position, [(kind, body)])

    def clear_passages(self, serial: int, positions: Sequence[int]) -> None:
        segments, no_terms = Segments(self.connection, serial), dump_counts({})
        models = self.run("SELECT model FROM embedders WHERE conversation = ?", serial)
        row = "WHERE conversation = ? AND position = ?"
        for position in positions:
            [place] = self.run(f"SELECT segment, at, size FROM passage_rows {row}", serial, position)
            segments.overwrite(Place(*place), no_terms)
            cleared = f"start = 0, stop = 0, length = 0, size = {len(no_terms)}"
            self.run(f"UPDATE passage_rows SET {cleared} {row}", serial, position)
            for (model,) in models:
                select = f"SELECT segment, at, size FROM vector_rows {row} AND model = ?"
                for place in self.run(select, serial, position, model):
                    segments.overwrite(Place(*place))
        WordIndex(self.connection, serial).clear(positions)

    def chats_holding(self, owner: int, text: str) -> list[int]:
        rows = self.run(
            "SELECT serial FROM conversation_rows WHERE owner = ? "
            "AND EXISTS (SELECT 1 FROM segments WHERE conversation = serial AND instr(data, ?))",
            *(owner, text.encode()),
        )
        return [serial for (serial,) in rows]
