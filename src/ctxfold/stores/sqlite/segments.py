"""Where a SQLite store keeps a conversation's text, so that deleting it leaves no copy and needs no VACUUM.

SQLite zeroes a deleted row. But it moves rows between pages as a table changes, and may leave the old bytes behind,
in a page that then belongs to other rows. The exception is the tail of a long row, which lies in overflow pages: those
belong to that row alone, never move, and are zeroed with it.

So no text stands in an ordinary row. A *segment* is a blob of one conversation that starts with padding, enough to
push all that follows into overflow pages. Other tables point into segments, and views put the two together again.
Whatever a new table must not leave behind goes through `Segments` too.
"""

from __future__ import annotations

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

# Values that are written together share a segment up to this many bytes. More wastes less space in padding, but a view
# reads a whole segment for each value in it.
_SHARED_BYTES = 16_000
_ROW_HEADER = 24  # bytes; no less than a segment's row takes beside its blob


class Place(NamedTuple):
    segment: int
    at: int  # in bytes from the segment's start
    size: int


class Segments:
    """The segments of one conversation, within one transaction."""

    def __init__(self, connection: sqlite3.Connection, serial: int) -> None:
        self._connection, self._serial = connection, serial
        [(page,)] = connection.execute("PRAGMA page_size")
        # From "The Database File Format" of SQLite, 1.6: a row of at most `_padding` bytes plus a whole number of
        # overflow pages, and not much less, keeps exactly `_padding` bytes in its table's page.
        self._padding: int = (page - 12) * 32 // 255 - 23
        self._overflow: int = page - 4

    def insert(self, table: str, rows: Iterable[Sequence[Any]]) -> None:
        """Add rows to a table. Each gets the conversation in front, and a place for the bytes that end it."""
        for batch in _batches(rows):
            segment, at, _ = self._write(b"".join(row[-1] for row in batch))
            placed = []
            for *columns, value in batch:
                placed.append((self._serial, *columns, segment, at, len(value)))
                at += len(value)
            self._connection.executemany(f"INSERT INTO {table} VALUES ({','.join('?' * len(placed[0]))})", placed)

    def write_name(self, namespace: bytes, id: bytes) -> None:
        segment, at, _ = self._write(namespace + id)
        self._connection.execute(
            "UPDATE conversation_rows SET segment = ?, at = ?, namespace_size = ?, id_size = ? WHERE serial = ?",
            (segment, at, len(namespace), len(id), self._serial),
        )

    def add(self, data: bytes) -> Place:
        """Make a segment that starts with these bytes, and return all of its room. Its id is the highest so far."""
        pages = (len(data) + _ROW_HEADER) // self._overflow + 1
        size = pages * self._overflow - _ROW_HEADER
        blob = b"".join([bytes(self._padding), data, bytes(size - len(data))])
        cursor = self._connection.execute("INSERT INTO segments VALUES (NULL, ?, ?)", (self._serial, blob))
        return Place(cursor.lastrowid or 0, self._padding, size)

    def overwrite(self, place: Place, data: bytes = b"") -> None:
        """Put these bytes, and then zeros, where a value was."""
        with self._connection.blobopen("segments", "data", place.segment) as blob:
            blob.seek(place.at)
            blob.write(data.ljust(place.size, b"\0"))

    def _write(self, data: bytes) -> Place:
        """Put the bytes in the conversation's unused room, or else in a new segment."""
        [row] = self._connection.execute(
            "SELECT room_segment, room_at, room_size FROM conversation_rows WHERE serial = ?", [self._serial]
        )
        room = Place(*row)
        if room.segment and len(data) <= room.size:
            self.overwrite(room._replace(size=len(data)), data)
            used, unused = room, []
        else:
            used, unused = self.add(data), [room]
        unused.append(Place(used.segment, used.at + len(data), used.size - len(data)))
        self._connection.execute(
            "UPDATE conversation_rows SET room_segment = ?, room_at = ?, room_size = ? WHERE serial = ?",
            (*max(unused, key=lambda place: place.size), self._serial),
        )
        return used._replace(size=len(data))


def _batches(rows: Iterable[Sequence[Any]]) -> Iterator[list[Sequence[Any]]]:
    batch: list[Sequence[Any]] = []
    size = 0
    for row in rows:
        if batch and size + len(row[-1]) > _SHARED_BYTES:
            yield batch
            batch, size = [], 0
        batch.append(row)
        size += len(row[-1])
    if batch:
        yield batch
