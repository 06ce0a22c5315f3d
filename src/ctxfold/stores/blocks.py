"""Packed postings: for one term, its pairs of passage and count, as little-endian 32-bit integers.

Every store keeps its newest passages *loose*, each with the counts of its own terms, and scans them for a query.
Older ones are packed in *blocks*, runs of passages turned round so that each term is one lookup. Packing costs several
times as much as one scan, so it is done seldom and in bulk.
"""

from __future__ import annotations

import struct
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import chain, count, pairwise

from ctxfold.stores.base import Postings

Counts = Mapping[str, int]  # how often each term occurs in one passage
_PAIR_BYTES = 8


def pack(first: int, passages: Sequence[Counts]) -> dict[str, bytes]:
    """The packed postings of every term in the passages, which are numbered from `first`."""
    import numpy as np

    sizes = list(map(len, passages))
    total = sum(sizes)
    numbers: defaultdict[str, int] = defaultdict(count().__next__)  # gives each new term the next number
    terms = np.fromiter(map(numbers.__getitem__, chain.from_iterable(passages)), np.int32, total)
    pairs = np.empty((total, 2), "<i4")
    pairs[:, 0] = np.repeat(np.arange(first, first + len(passages)), sizes)
    pairs[:, 1] = np.fromiter(chain.from_iterable([counts.values() for counts in passages]), np.int32, total)
    order = np.argsort(terms.astype(np.min_scalar_type(len(numbers))), kind="stable")  # narrow integers sort faster
    data = pairs.take(order, axis=0).tobytes()
    ends = (np.cumsum(np.bincount(terms)) * _PAIR_BYTES).tolist()
    return {term: data[start:end] for term, (start, end) in zip(numbers, pairwise([0, *ends]), strict=True)}


def scan(first: int, passages: Iterable[Counts], terms: Collection[str]) -> dict[str, bytes]:
    """Like `pack`, for some terms only."""
    wanted = set(terms)
    pairs: defaultdict[str, list[int]] = defaultdict(list)
    for position, counts in enumerate(passages, first):
        for term in counts.keys() & wanted:
            pairs[term] += (position, counts[term])
    return {term: struct.pack(f"<{len(numbers)}i", *numbers) for term, numbers in pairs.items()}


def unpack(pieces: Iterable[tuple[str, bytes]], after: int, erased: Sequence[int] = ()) -> dict[str, Postings]:
    """Join each term's pieces, which come oldest first, and leave out the first `after` passages and the erased."""
    import numpy as np

    by_term: defaultdict[str, list[bytes]] = defaultdict(list)
    for term, piece in pieces:
        by_term[term].append(piece)
    found = {}
    for term in sorted(by_term):
        pairs = np.frombuffer(b"".join(by_term[term]), "<i4").reshape(-1, 2)
        pairs = pairs[np.searchsorted(pairs[:, 0], after) :] if after else pairs
        if len(pairs := pairs[~np.isin(pairs[:, 0], erased)] if erased else pairs):
            found[term] = Postings(pairs[:, 0].astype(np.int32), pairs[:, 1].astype(np.int32))
    return found
