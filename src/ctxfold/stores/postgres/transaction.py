"""The writes and reads that are particular to PostgreSQL. Words are found by full-text search, vectors by pgvector.

Neither ranks anything: they hand over counts and vectors, so that a request is the same on every back end.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import psycopg
from psycopg.sql import SQL, Identifier

from ctxfold.errors import StoreError
from ctxfold.stores import blocks
from ctxfold.stores.base import Passage
from ctxfold.stores.encoding import dump_counts, load_counts
from ctxfold.stores.postgres.connection import Connection
from ctxfold.stores.postgres.schema import MIGRATIONS, VECTORS
from ctxfold.stores.sql.database import Transaction

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

_BLOCK_SIZES = (4096, 1024)  # in passages; part of the format: see _blocks
_TERMS_A_QUERY = 400  # a longer tsquery risks the server's limit on nesting


class PostgresTransaction(Transaction):
    conversation_table = "conversations"
    body_bytes = "convert_to(body, 'UTF8')"
    row_lock = "FOR UPDATE"

    def __init__(self, connection: Connection, name: str) -> None:
        self._connection = connection
        self._name = name

    def run(self, statement: str, *parameters: object) -> list[Any]:
        cursor = self._connection.execute(statement.replace("?", "%s"), parameters, binary=True)
        return cursor.fetchall() if cursor.description else []

    def insert_conversation(self, key: str, namespace: str, id: str, now: str) -> None:
        self.run(
            "INSERT INTO conversations (key, namespace, id, created, updated) VALUES (?, ?, ?, ?, ?) "
            "ON CONFLICT (key) DO UPDATE SET key = excluded.key",  # unlike DO NOTHING, this locks the other's row
            *(key, namespace, id, now, now),
        )

    def insert_records(self, serial: int, first: int, records: Iterable[tuple[str, str]]) -> None:
        self._copy("records", ((serial, position, *record) for position, record in enumerate(records, first)))

    def insert_passages(self, serial: int, first: int, passages: Sequence[tuple[Passage, blocks.Counts]]) -> None:
        rows = (
            (serial, position, *passage, dump_counts(counts).decode(), " ".join(map(_lexeme, counts)))
            for position, (passage, counts) in enumerate(passages, first)
        )
        self._copy("passages", rows)
        for block in _blocks(first + len(passages)):
            if block.stop > first:
                self._write_block(serial, block)

    def select_postings(self, serial: int, terms: Sequence[str], wanted: range) -> Iterator[tuple[str, bytes]]:
        packed = _blocks(wanted.stop)
        if starts := [block.start for block in packed if block.stop > wanted.start]:
            yield from self.run(
                "SELECT term, pairs FROM postings "
                "WHERE conversation = ? AND block = ANY(?::integer[]) AND term = ANY(?::text[]) ORDER BY block",
                *(serial, starts, list(terms)),
            )
        if (first_loose := max(wanted.start, packed[-1].stop if packed else 0)) < wanted.stop:
            for start in range(0, len(terms), _TERMS_A_QUERY):
                yield from self._loose_postings(serial, first_loose, terms[start : start + _TERMS_A_QUERY]).items()

    def _copy(self, table: str, rows: Iterable[Sequence[object]]) -> None:
        with self._connection.cursor().copy(f"COPY {table} FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)

    def _write_block(self, serial: int, block: range) -> None:
        """Pack a run of passages, in place of the smaller blocks within it."""
        rows = self.run(
            "SELECT counts::text FROM passages "
            "WHERE conversation = ? AND position >= ? AND position < ? ORDER BY position",
            *(serial, block.start, block.stop),
        )
        if len(rows) != len(block):
            raise ValueError("passages are missing")
        packed = blocks.pack(block.start, [load_counts(counts) for (counts,) in rows])
        self.run(
            "DELETE FROM postings WHERE conversation = ? AND block >= ? AND block < ?", serial, block.start, block.stop
        )
        self._copy("postings", ((serial, block.start, term, packed[term]) for term in sorted(packed)))

    def _loose_postings(self, serial: int, first: int, terms: Sequence[str]) -> dict[str, bytes]:
        rows = self.run(
            """
            WITH matches AS MATERIALIZED (
                SELECT position, counts FROM passages WHERE conversation = ? AND position >= ? AND terms @@ ?::tsquery
            )
            SELECT term, array_agg(ARRAY[position, (counts -> term)::integer] ORDER BY position)
            FROM matches, unnest(?::text[]) AS term WHERE counts -> term IS NOT NULL GROUP BY term
            """,
            *(serial, first, " | ".join(map(_lexeme, terms)), list(terms)),
        )
        return {term: blocks.pack_pairs([number for pair in pairs for number in pair]) for term, pairs in rows}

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
        with self._connection.cursor().copy("COPY vectors FROM STDIN (FORMAT BINARY)") as copy:
            copy.set_types(["bigint", "text", "integer", "bytea"])
            for position, vector in enumerate(vectors.astype(">f4"), first):
                copy.write_row((serial, model, position, header + vector.tobytes()))

    def require_vectors(self) -> None:
        if not self.has_vectors():
            raise StoreError(
                f"{self._name} cannot keep vectors without pgvector. Install it on the server, run "
                "'CREATE EXTENSION vector' in this database as a superuser, and open the store again."
            )

    def replace_record(self, serial: int, position: int, kind: str, body: str) -> None:
        update = "UPDATE records SET kind = ?, body = ? WHERE conversation = ? AND position = ?"
        self.run(update, kind, body, serial, position)

    def clear_passages(self, serial: int, positions: Sequence[int]) -> None:
        rows, listed = "WHERE conversation = ? AND position = ANY(?::integer[])", list(positions)
        cleared = "start = 0, stop = 0, length = 0, counts = '{}', terms = ''"
        self.run(f"UPDATE passages SET {cleared} {rows}", serial, listed)
        for model, width in self.run("SELECT model, width FROM embedders WHERE conversation = ?", serial):
            zeros = f"[{','.join('0' * width)}]"
            self.run(f"UPDATE vectors SET embedding = '{zeros}' {rows} AND model = ?", serial, listed, model)
        [(total,)] = self.run("SELECT passages FROM conversations WHERE serial = ?", serial)
        for block in _blocks(total):
            if any(position in block for position in positions):
                self._write_block(serial, block)

    def chats_holding(self, owner: int, text: str) -> list[int]:
        rows = self.run(
            "SELECT serial FROM conversations WHERE owner = ? "
            "AND EXISTS (SELECT 1 FROM records WHERE conversation = serial AND strpos(body, ?) > 0)",
            *(owner, text),
        )
        return [serial for (serial,) in rows]

    def has_vectors(self) -> bool:
        return "vectors" in self.tables()

    def tables(self) -> list[str]:
        return [name for (name,) in self.run("SELECT tablename FROM pg_tables WHERE schemaname = 'ctxfold'")]

    def migrate(self, version: int) -> None:
        # IF NOT EXISTS would need the right to create schemas even where an administrator has made this one.
        if not self.run("SELECT 1 FROM pg_namespace WHERE nspname = 'ctxfold'"):
            self.run("CREATE SCHEMA ctxfold")
        for number, migration in enumerate(MIGRATIONS[version:], version + 1):
            if isinstance(migration, str):
                self._connection.execute(migration)
            else:
                migration(self)
            self.run("UPDATE format SET version = ?", number)

    def try_to_add_vectors(self) -> None:
        """Words work without pgvector, so its absence is an error only for whoever asks for vectors."""
        errors = psycopg.errors
        unavailable = (errors.FeatureNotSupported, errors.UndefinedFile, errors.InsufficientPrivilege)
        with suppress(*unavailable), self._connection.transaction():
            self.run("SET LOCAL search_path = public, ctxfold")  # other programs may come to use the extension
            self.run("CREATE EXTENSION IF NOT EXISTS vector")
            [(schema,)] = self.run(
                "SELECT nspname FROM pg_extension JOIN pg_namespace n ON n.oid = extnamespace WHERE extname = 'vector'"
            )
            self._connection.execute(SQL(VECTORS).format(extension_schema=Identifier(schema)))


def _blocks(passages: int) -> list[range]:
    """The blocks of so many passages: as many of the largest size as fit, then of the next. The rest is loose."""
    found = []
    start = 0
    for size in _BLOCK_SIZES:
        while start + size <= passages:
            found.append(range(start, start + size))
            start += size
    return found


def _lexeme(term: str) -> str:
    """A term, quoted so that a tsvector or a tsquery takes it as it is."""
    return "'" + term.replace("\\", "\\\\").replace("'", "''") + "'"
