"""The writes and reads that are particular to SQLite. Text is written through segments, and read through views.

Terms are text too. A block of postings is split into *shards* by a hash of the term, one segment each, and a query
reads only the shards of its terms.
"""

from __future__ import annotations

import sqlite3
import struct
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import TYPE_CHECKING, Any
from zlib import crc32

from ctxfold.stores.base import Passage
from ctxfold.stores.blocks import Counts
from ctxfold.stores.encoding import dump_counts
from ctxfold.stores.sql.database import Transaction
from ctxfold.stores.sqlite.segments import Place, Segments

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

_SHARD_BYTES = 10_000  # more wastes less room in padding, and leaves a query more to read
_HEADER = struct.Struct("<II")  # of a shard: how many terms it has, and how many bytes they take


class SqliteTransaction(Transaction):
    conversation_table = "conversation_rows"
    body_bytes = "CAST(body AS BLOB)"
    holds_text = "EXISTS (SELECT 1 FROM segments WHERE conversation = chat.serial AND instr(data, CAST(? AS BLOB)))"
    row_lock = ""  # a writer has the whole file

    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection

    def run(self, statement: str, *parameters: object) -> list[Any]:
        return self.connection.execute(statement, parameters).fetchall()

    def insert_conversation(self, key: str, namespace: str, id: str, now: str, is_user: bool) -> None:
        insert = "INSERT INTO conversation_rows (key, created, updated, is_user) VALUES (?, ?, ?, ?)"
        serial = self.connection.execute(insert, (key, now, now, is_user)).lastrowid or 0
        Segments(self.connection, serial).write_name(namespace.encode(), id.encode())

    def insert_records(self, serial: int, first: int, records: Iterable[tuple[str, bytes]]) -> None:
        rows = ((position, *record) for position, record in enumerate(records, first))
        Segments(self.connection, serial).insert("record_rows", rows)

    def insert_passages(self, serial: int, first: int, passages: Sequence[tuple[Passage, Counts]]) -> None:
        rows = ((position, *passage, dump_counts(counts)) for position, (passage, counts) in enumerate(passages, first))
        Segments(self.connection, serial).insert("passage_rows", rows)

    def write_block(self, serial: int, block: range, postings: Mapping[str, bytes]) -> None:
        within, limits = "FROM blocks WHERE conversation = ? AND start >= ? AND start < ?", (block.start, block.stop)
        for segment, count in self.run(f"SELECT segment, shards {within}", serial, *limits):
            self.run("DELETE FROM segments WHERE id >= ? AND id < ?", segment, segment + count)
        self.run(f"DELETE {within}", serial, *limits)
        count = (sum(map(len, postings)) + sum(map(len, postings.values()))) // _SHARD_BYTES + 1
        shards: list[dict[bytes, bytes]] = [{} for _ in range(count)]
        for key, pairs in zip(map(str.encode, postings), postings.values(), strict=True):
            shards[crc32(key) % count][key] = pairs
        first, *_ = map(Segments(self.connection, serial).add, map(_shard, shards))
        self.run("INSERT INTO blocks VALUES (?, ?, ?, ?, ?, ?)", serial, *limits, first.at, first.segment, count)

    def read_blocks(self, serial: int, starts: Sequence[int], terms: Sequence[str]) -> Iterator[tuple[str, bytes]]:
        keys = [(term, key := term.encode(), crc32(key)) for term in terms]
        select = "SELECT at, segment, shards FROM blocks WHERE conversation = ? AND start >= ? ORDER BY start"
        for _, (at, first, count) in zip(starts, self.run(select, serial, starts[0]), strict=True):
            shards: dict[int, bytes] = {}
            for term, key, hashed in keys:
                if (segment := first + hashed % count) not in shards:
                    shards[segment] = self.run("SELECT data FROM segments WHERE id = ?", segment)[0][0][at:]
                if pairs := _look_up(shards[segment], key):
                    yield term, pairs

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

    def replace_record(self, serial: int, position: int, kind: str, body: bytes) -> None:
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


def _shard(postings: dict[bytes, bytes]) -> bytes:
    """The header, the terms between NULs, the offsets at which their postings start and end, and the postings."""
    terms = b"\0".join([b"", *postings, b""])
    first = _HEADER.size + len(terms) + 4 * (len(postings) + 1)
    offsets = struct.pack(f"<{len(postings) + 1}I", *accumulate(map(len, postings.values()), initial=first))
    return b"".join([_HEADER.pack(len(postings), len(terms)), terms, offsets, *postings.values()])


def _look_up(shard: bytes, key: bytes) -> bytes:
    terms_end = _HEADER.size + _HEADER.unpack_from(shard)[1]
    if (found := shard.find(b"\0%b\0" % key, _HEADER.size, terms_end)) < 0:
        return b""
    start, end = struct.unpack_from("<II", shard, terms_end + 4 * shard.count(0, _HEADER.size, found))
    return shard[start:end]
