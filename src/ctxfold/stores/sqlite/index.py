"""The word index of a conversation in SQLite: blocks of packed postings, and the loose passages after them.

Terms are text, so a block lies in segments. It is split into *shards* by a hash of the term, one segment each, and a
query reads only the shards of its terms. Small blocks are merged as they pile up, which keeps a query to a few dozen.
"""

from __future__ import annotations

import sqlite3
import struct
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, pairwise, takewhile
from typing import NamedTuple
from zlib import crc32

from ctxfold.stores import blocks
from ctxfold.stores.encoding import load_counts
from ctxfold.stores.sqlite.segments import Segments

# None of these is part of the format. Higher values write less often, and leave a query more to read.
_LOOSE_PASSAGES = 256  # so many become a block
_MERGED_BLOCKS = 8  # so many of a like size become one
_SHARD_BYTES = 10_000
_FINAL_PASSAGES = 8192  # a block of so many is never merged again, which bounds the time of one write

_HEADER = struct.Struct("<II")  # of a shard: how many terms it has, and how many bytes they take


class _Block(NamedTuple):
    start: int  # its first passage
    stop: int
    at: int  # where a shard starts in its segment
    segment: int  # that of its first shard; the others follow
    shards: int

    @property
    def size(self) -> int:
        return self.stop - self.start


class WordIndex:
    """One conversation's index, within one transaction. Damage raises one of UNREADABLE."""

    def __init__(self, connection: sqlite3.Connection, serial: int) -> None:
        self._connection, self._serial = connection, serial
        self._segments = Segments(connection, serial)
        rows = connection.execute(
            "SELECT start, stop, at, segment, shards FROM blocks WHERE conversation = ? ORDER BY start", [serial]
        )
        self._blocks = list(map(_Block._make, rows))

    def postings(self, terms: Sequence[str], wanted: range) -> Iterator[tuple[str, bytes]]:
        """The terms' packed postings, oldest first. They may start before the wanted passages."""
        keys = [(term, key := term.encode(), crc32(key)) for term in terms]
        for block in self._blocks:
            if block.stop > wanted.start:
                shards: dict[int, bytes] = {}
                for term, key, hashed in keys:
                    if (number := hashed % block.shards) not in shards:
                        shards[number] = self._shard(block, number)
                    if pairs := _look_up(shards[number], key):
                        yield term, pairs
        loose = range(max(wanted.start, self._packed), wanted.stop)
        yield from blocks.scan(loose.start, self._stored_counts(loose), terms).items()

    def extend(self, first: int, passages: Sequence[blocks.Counts]) -> None:
        """Take note of passages that have just been stored from `first` on, and pack them if enough are loose."""
        start, stop = self._packed, first + len(passages)
        if stop - start < _LOOSE_PASSAGES:
            return
        packed = blocks.pack(start, [*self._stored_counts(range(start, first)), *passages])
        postings = dict(zip(map(str.encode, packed), packed.values(), strict=True))
        while merged := self._due_for_merging(stop - start):
            older: defaultdict[bytes, bytes] = defaultdict(bytes)
            for part in [*map(self._remove, merged), postings.items()]:
                for key, pairs in part:
                    older[key] += pairs
            start, postings = merged[0].start, older
        self._write(start, stop, postings)

    def clear(self, positions: Sequence[int]) -> None:
        """Write the blocks that hold these passages again, without them."""
        for block in self._blocks[:]:
            if inside := [position for position in positions if block.start <= position < block.stop]:
                self._write(block.start, block.stop, dict(blocks.without(self._remove(block), inside)))
        self._blocks.sort()

    def _stored_counts(self, positions: range) -> list[dict[str, int]]:
        rows = self._connection.execute(
            "SELECT CAST(counts AS BLOB) FROM passages "
            "WHERE conversation = ? AND position >= ? AND position < ? ORDER BY position",
            (self._serial, positions.start, positions.stop),
        ).fetchall()
        if len(rows) != len(positions):
            raise ValueError("passages are missing")
        return [load_counts(counts) for (counts,) in rows]

    @property
    def _packed(self) -> int:
        return self._blocks[-1].stop if self._blocks else 0

    def _due_for_merging(self, size: int) -> list[_Block]:
        """The last blocks, if with a new one of this size they are enough. Far larger ones are not rewritten for it."""
        alike = list(takewhile(lambda block: block.size < min(2 * size, _FINAL_PASSAGES), reversed(self._blocks)))
        return alike[::-1] if len(alike) + 1 >= _MERGED_BLOCKS else []

    def _shard(self, block: _Block, number: int) -> bytes:
        return self._segments.read(block.segment + number, block.at)

    def _remove(self, block: _Block) -> list[tuple[bytes, bytes]]:
        """Delete a block, and return its postings."""
        postings = [entry for number in range(block.shards) for entry in _entries(self._shard(block, number))]
        run = self._connection.execute
        run("DELETE FROM segments WHERE id >= ? AND id < ?", (block.segment, block.segment + block.shards))
        run("DELETE FROM blocks WHERE conversation = ? AND start = ?", (self._serial, block.start))
        self._blocks.remove(block)
        return postings

    def _write(self, start: int, stop: int, postings: dict[bytes, bytes]) -> None:
        count = (sum(map(len, postings)) + sum(map(len, postings.values()))) // _SHARD_BYTES + 1
        shards: list[dict[bytes, bytes]] = [{} for _ in range(count)]
        for key, pairs in postings.items():
            shards[crc32(key) % count][key] = pairs
        first, *_ = [self._segments.add(_encode(shard)) for shard in shards]
        block = _Block(start, stop, first.at, first.segment, count)
        self._connection.execute("INSERT INTO blocks VALUES (?, ?, ?, ?, ?, ?)", (self._serial, *block))
        self._blocks.append(block)


def _encode(shard: dict[bytes, bytes]) -> bytes:
    """The header, the terms between NULs, the offsets at which their postings start and end, and the postings."""
    terms = b"\0".join([b"", *shard, b""])
    first = _HEADER.size + len(terms) + 4 * (len(shard) + 1)
    offsets = struct.pack(f"<{len(shard) + 1}I", *accumulate(map(len, shard.values()), initial=first))
    return b"".join([_HEADER.pack(len(shard), len(terms)), terms, offsets, *shard.values()])


def _look_up(shard: bytes, key: bytes) -> bytes:
    terms_end = _HEADER.size + _HEADER.unpack_from(shard)[1]
    if (found := shard.find(b"\0%b\0" % key, _HEADER.size, terms_end)) < 0:
        return b""
    start, end = struct.unpack_from("<II", shard, terms_end + 4 * shard.count(0, _HEADER.size, found))
    return shard[start:end]


def _entries(shard: bytes) -> Iterable[tuple[bytes, bytes]]:
    count, size = _HEADER.unpack_from(shard)
    offsets = struct.unpack_from(f"<{count + 1}I", shard, _HEADER.size + size)
    terms = shard[_HEADER.size : _HEADER.size + size].split(b"\0")[1:-1]
    return zip(terms, [shard[start:end] for start, end in pairwise(offsets)], strict=True)
