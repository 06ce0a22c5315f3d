"""Postings packed in blocks, so that a common term is a few dozen rows to read, not one for each passage.

A block covers a run of passages, and has one row for each term in it. Which blocks exist follows from the number of
passages alone: as many of the largest size as fit, then of the next size. The passages left over are *loose*, and are
searched by their own counts. Adding a passage thus writes one row, and now and then a block.
"""

from __future__ import annotations

import struct
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from ctxfold.stores.base import Postings


def layout(passages: int, sizes: Sequence[int]) -> list[range]:
    """The blocks, in order. Each size must be a multiple of the next."""
    blocks = []
    start = 0
    for size in sizes:
        while start + size <= passages:
            blocks.append(range(start, start + size))
            start += size
    return blocks


def pack(passages: Iterable[tuple[int, Mapping[str, int]]]) -> dict[str, bytes]:
    """For each term, its pairs of position and count as little-endian 32-bit integers."""
    pairs: defaultdict[str, list[int]] = defaultdict(list)
    for position, counts in passages:
        for term, count in counts.items():
            pairs[term] += (position, count)
    return {term: pack_pairs(pairs[term]) for term in sorted(pairs)}


def pack_pairs(numbers: Sequence[int]) -> bytes:
    return struct.pack(f"<{len(numbers)}i", *numbers)


def unpack(pieces: Iterable[bytes], after: int) -> Postings:
    import numpy as np

    pairs = np.frombuffer(b"".join(pieces), "<i4").reshape(-1, 2)
    pairs = pairs[np.searchsorted(pairs[:, 0], after) :]
    return Postings(pairs[:, 0].astype(np.int32), pairs[:, 1].astype(np.int32))
