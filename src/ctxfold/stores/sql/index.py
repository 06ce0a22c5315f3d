"""The word index of a conversation or a user, within one transaction. Damage raises one of UNREADABLE.

Each passage has a row with the counts of its terms. The blocks are made from those rows, and so can be made again.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

from ctxfold.stores import blocks
from ctxfold.stores.base import CHAT, ENTRY, Passage, Postings
from ctxfold.stores.encoding import index_key, index_keys, load_counts
from ctxfold.stores.sql import rows
from ctxfold.stores.sql.database import Transaction
from ctxfold.stores.sql.rows import Head

# In passages; part of the format. More sizes leave a query fewer blocks to read, and pack each passage more often.
BLOCK_SIZES = (8192, 1024, 256)


def add_passages(db: Transaction, head: Head, passages: Sequence[tuple[Passage, Mapping[str, int]]]) -> None:
    keyed = [(passage, index_keys(counts)) for passage, counts in passages]
    first, total = head.passages, head.passages + len(passages)
    db.insert_passages(head.serial, first, keyed)
    db.run(f"UPDATE {db.conversation_table} SET passages = ? WHERE serial = ?", total, head.serial)
    for block in _blocks(total):
        if block.stop > first:
            new = (counts for _, counts in keyed[max(block.start - first, 0) : block.stop - first])
            packed = blocks.pack(block.start, [*_counts(db, head, range(block.start, first)), *new])
            db.write_block(head.serial, block, packed)


def postings(db: Transaction, head: Head, terms: Collection[str], after: int) -> dict[str, Postings]:
    by_key, packed = {index_key(term): term for term in terms}, _blocks(head.passages)
    loose = range(max(after, packed[-1].stop if packed else 0), head.passages)
    starts = [block.start for block in packed if block.stop > after]
    pieces = [*db.read_blocks(head.serial, starts, list(by_key))] if starts else []
    pieces += blocks.scan(loose.start, _counts(db, head, loose), by_key).items()
    return blocks.unpack(((by_key[key], pairs) for key, pairs in pieces), after)


def clear(db: Transaction, head: Head, positions: Sequence[int]) -> None:
    """Leave these passages in their places with no extent, no terms, and vectors of zeros."""
    db.clear_passages(head.serial, positions)
    for block in _blocks(head.passages):
        if any(position in block for position in positions):
            db.write_block(head.serial, block, blocks.pack(block.start, _counts(db, head, block)))


def shared_passages(db: Transaction, user: Head, chat: Head, entries: Collection[int] | None = None) -> list[int]:
    """Where the passages of a chat, or of some of its entries, stand in its user's index."""
    import numpy as np

    if not (found := postings(db, user, (CHAT, ENTRY), 0)):
        return []
    wanted = found[CHAT].counts == chat.number
    if entries is not None:
        wanted &= np.isin(found[ENTRY].counts, list(entries))
    return list(map(int, found[CHAT].passages[wanted]))


def _blocks(passages: int) -> list[range]:
    """The blocks of so many passages: as many of the largest size as fit, then of the next. The rest is loose."""
    found, start = [], 0
    for size in BLOCK_SIZES:
        while start + size <= passages:
            found.append(range(start, start := start + size))
    return found


def _counts(db: Transaction, head: Head, positions: range) -> list[dict[str, int]]:
    return [load_counts(counts) for (counts,) in rows.select(db, "CAST(counts AS text)", "passages", head, positions)]
