"""The writes and reads that are particular to PostgreSQL.

Its full-text search and pgvector are there for people's queries. Ranking is ours, and the same on every back end.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ctxfold.errors import StoreError
from ctxfold.stores import blocks
from ctxfold.stores.base import Passage
from ctxfold.stores.encoding import dump_counts
from ctxfold.stores.postgres.connection import Connection
from ctxfold.stores.sql.database import Transaction

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


class PostgresTransaction(Transaction):
    conversation_table = "conversations"
    body_bytes = "convert_to(body, 'UTF8')"
    holds_text = "EXISTS (SELECT 1 FROM records WHERE conversation = chat.serial AND strpos(body, ?) > 0)"
    row_lock = "FOR UPDATE"

    def __init__(self, connection: Connection, name: str) -> None:
        self.connection, self._name = connection, name

    def run(self, statement: str, *parameters: object) -> list[Any]:
        cursor = self.connection.execute(statement.replace("?", "%s"), parameters, binary=True)
        return cursor.fetchall() if cursor.description else []

    def insert_conversation(self, key: str, namespace: str, id: str, now: str, is_user: bool) -> None:
        self.run(
            "INSERT INTO conversations (key, namespace, id, created, updated, is_user) VALUES (?, ?, ?, ?, ?, ?) "
            "ON CONFLICT (key) DO UPDATE SET key = excluded.key",  # unlike DO NOTHING, this locks the other's row
            *(key, namespace, id, now, now, is_user),
        )

    def insert_records(self, serial: int, first: int, records: Iterable[tuple[str, bytes]]) -> None:
        self._copy("records", ((serial, at, kind, body.decode()) for at, (kind, body) in enumerate(records, first)))

    def insert_passages(self, serial: int, first: int, passages: Sequence[tuple[Passage, blocks.Counts]]) -> None:
        rows = (
            (serial, position, *passage, dump_counts(counts).decode(), " ".join(map(_lexeme, counts)))
            for position, (passage, counts) in enumerate(passages, first)
        )
        self._copy("passages", rows)

    def write_block(self, serial: int, block: range, postings: Mapping[str, bytes]) -> None:
        delete = "DELETE FROM postings WHERE conversation = ? AND block >= ? AND block < ?"
        self.run(delete, serial, block.start, block.stop)
        self._copy("postings", ((serial, block.start, term, postings[term]) for term in sorted(postings)))

    def read_blocks(self, serial: int, starts: Sequence[int], terms: Sequence[str]) -> list[tuple[str, bytes]]:
        among = "conversation = ? AND block = ANY(?::integer[]) AND term = ANY(?::text[])"
        return self.run(f"SELECT term, pairs FROM postings WHERE {among} ORDER BY block", serial, starts, terms)

    def _copy(self, table: str, rows: Iterable[Sequence[object]]) -> None:
        with self.connection.cursor().copy(f"COPY {table} FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)

    def select_vectors(self, serial: int, model: str, first: int) -> NDArray[np.float32]:
        import numpy as np

        rows = self.run(
            "SELECT embedding FROM vectors WHERE conversation = ? AND model = ? AND position >= ? ORDER BY position",
            *(serial, model, first),
        )
        numbers = np.frombuffer(b"".join(embedding for (embedding,) in rows), ">f4").reshape(len(rows), -1)
        return numbers[:, 1:].astype(np.float32)

    def insert_vectors(self, serial: int, model: str, first: int, vectors: NDArray[np.float32]) -> None:
        # On the wire a vector is its width in two bytes, two zero bytes, and its big-endian floats.
        header = vectors.shape[1].to_bytes(2) + bytes(2)
        with self.connection.cursor().copy("COPY vectors FROM STDIN (FORMAT BINARY)") as copy:
            copy.set_types(["bigint", "text", "integer", "bytea"])
            for position, vector in enumerate(vectors.astype(">f4"), first):
                copy.write_row((serial, model, position, header + vector.tobytes()))

    def require_vectors(self) -> None:
        if not self.has_vectors():
            raise StoreError(
                f"{self._name} cannot keep vectors without pgvector. Install it on the server, run "
                "'CREATE EXTENSION vector' in this database as a superuser, and open the store again."
            )

    def replace_record(self, serial: int, position: int, kind: str, body: bytes) -> None:
        update = "UPDATE records SET kind = ?, body = ? WHERE conversation = ? AND position = ?"
        self.run(update, kind, body.decode(), serial, position)

    def clear_passages(self, serial: int, positions: Sequence[int]) -> None:
        rows, listed = "WHERE conversation = ? AND position = ANY(?::integer[])", list(positions)
        cleared = "start = 0, stop = 0, length = 0, counts = '{}', terms = ''"
        self.run(f"UPDATE passages SET {cleared} {rows}", serial, listed)
        for model, width in self.run("SELECT model, width FROM embedders WHERE conversation = ?", serial):
            zeros = f"[{','.join('0' * width)}]"
            self.run(f"UPDATE vectors SET embedding = '{zeros}' {rows} AND model = ?", serial, listed, model)

    def has_vectors(self) -> bool:
        return "vectors" in self.tables()

    def tables(self) -> list[str]:
        return [name for (name,) in self.run("SELECT tablename FROM pg_tables WHERE schemaname = 'ctxfold'")]


def _lexeme(term: str) -> str:
    """A term, quoted so that a tsvector takes it as it is."""
    return "'" + term.replace("\\", "\\\\").replace("'", "''") + "'"
