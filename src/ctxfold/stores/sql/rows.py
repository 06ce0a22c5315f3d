"""The rows of conversations and users: finding, locking, extending and removing them, within one transaction.

A conversation's row says how many records and passages it has. Every write locks that row and compares.

A user has a row in the same table. Its index holds the passages of all of the user's chats, its records the hashes of
what they have forgotten, and each chat's row names it as its `owner`. Whoever locks both locks the user's first. The
row of the user with no name has the hashes of a namespace, and is locked last.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from ctxfold.stores import blocks
from ctxfold.stores.base import CHAT, ENTRY, Listing, Passage, Record, count_messages, user_named_in
from ctxfold.stores.encoding import digest, dump_record, escape, index_key, index_keys, unescape
from ctxfold.stores.sql.database import Transaction


class Head(NamedTuple):
    serial: int = 0  # never used twice, so it tells a conversation from a deleted one of its name; 0 if there is none
    revision: int = 0  # counts the erasures that concerned it
    records: int = 0
    passages: int = 0
    owner: int | None = None
    number: int = 0  # of a chat among its user's; of a user, the highest that was given
    shared: int = 0  # the user's index is up to date with so many of its records


def user_key(namespace: str, user: str) -> str:
    return digest(namespace, "", user)  # no conversation's key has three parts


def head_of(db: Transaction, key: str, *, lock: bool = False) -> Head:
    columns, locking = ", ".join(Head._fields), db.row_lock if lock else ""
    rows = db.run(f"SELECT {columns} FROM {db.conversation_table} WHERE key = ? {locking}", key)
    return Head(*rows[0]) if rows else Head()


def head_with_owner_locked(db: Transaction, key: str) -> Head:
    """Locks a conversation's user, if it has one, and then the conversation."""
    owner = None
    while True:
        head = head_of(db, key)
        if head.owner not in (None, owner):
            db.run(f"SELECT 1 FROM {db.conversation_table} WHERE serial = ? {db.row_lock}", owner := head.owner)
        if (head := head_of(db, key, lock=True)).owner in (None, owner):  # or it joined a user just now
            return head


def joined_user(db: Transaction, namespace: str, records: Sequence[Record]) -> Head | None:
    """The locked row of the user whom these records make the conversation's, if they do. It is made if need be."""
    user = user_named_in(records)
    return None if user is None else user_row(db, namespace, user)


def user_row(db: Transaction, namespace: str, user: str) -> Head:
    key = user_key(namespace, user)
    if not head_of(db, key, lock=True).serial:
        db.insert_conversation(key, escape(namespace), escape(user), dump_time(datetime.now(UTC)))
        db.run(f"UPDATE {db.conversation_table} SET is_user = TRUE WHERE key = ?", key)
    return head_of(db, key)


def enrol(db: Transaction, serial: int, user: Head, number: int = 0) -> None:
    """Make a conversation one of this user's chats, under the next number unless one is given."""
    table, number = db.conversation_table, number or user.number + 1
    db.run(f"UPDATE {table} SET number = ? WHERE serial = ?", max(number, user.number), user.serial)
    db.run(f"UPDATE {table} SET owner = ?, number = ? WHERE serial = ?", user.serial, number, serial)


def add_records(db: Transaction, head: Head, records: Sequence[Record], bodies: Sequence[str] | None = None) -> None:
    kinds = [record["kind"] for record in records]
    db.insert_records(head.serial, head.records, zip(kinds, bodies or map(dump_record, records), strict=True))
    db.run(
        f"UPDATE {db.conversation_table} SET records = ?, messages = messages + ?, updated = ? WHERE serial = ?",
        *(head.records + len(records), count_messages(records), dump_time(datetime.now(UTC)), head.serial),
    )


def add_passages(db: Transaction, head: Head, passages: Sequence[tuple[Passage, Mapping[str, int]]]) -> None:
    db.insert_passages(head.serial, head.passages, [(passage, index_keys(counts)) for passage, counts in passages])
    total = head.passages + len(passages)
    db.run(f"UPDATE {db.conversation_table} SET passages = ? WHERE serial = ?", total, head.serial)


def shared_passages(db: Transaction, chat: Head, entries: Collection[int] | None = None) -> list[int]:
    """Where the passages of a chat, or of some of its entries, stand in its user's index."""
    import numpy as np

    [(total,)] = db.run(f"SELECT passages FROM {db.conversation_table} WHERE serial = ?", chat.owner)
    keys = [index_key(CHAT), index_key(ENTRY)]
    if not (found := blocks.unpack(db.select_postings(chat.owner or 0, keys, range(total)), 0)):
        return []
    (positions, chats), (_, numbers) = map(found.__getitem__, keys)
    wanted = chats == chat.number
    listed: list[int] = positions[wanted if entries is None else wanted & np.isin(numbers, list(entries))].tolist()
    return listed


def revise(db: Transaction, head: Head) -> None:
    """Lock the conversation with its user's other chats, and have all who hold them open read them again."""
    update = f"UPDATE {db.conversation_table} SET revision = revision + 1 WHERE"
    db.run(f"{update} serial = ?", head.owner or head.serial)
    if head.owner:
        db.run(f"{update} owner = ?", head.owner)


def remove(db: Transaction, head: Head) -> None:
    """Delete a conversation, and its part of its user's index. A user goes with their last chat and hash."""
    table = db.conversation_table
    db.run(f"DELETE FROM {table} WHERE serial = ?", head.serial)  # the rest goes by cascade
    holds_more = f"SELECT 1 FROM {table} WHERE owner = ? OR (serial = ? AND records > 0) LIMIT 1"
    if head.owner and db.run(holds_more, head.owner, head.owner):
        db.clear_passages(head.owner, shared_passages(db, head))
    elif head.owner:
        db.run(f"DELETE FROM {table} WHERE serial = ?", head.owner)


def listings(db: Transaction, condition: str, *parameters: object) -> list[Listing]:
    """The conversations that meet a condition, the latest updated first."""
    rows = db.run(
        "SELECT namespace, id, messages, created, updated, number, "
        "(SELECT id FROM conversations AS owners WHERE owners.serial = chat.owner) "
        f"FROM conversations AS chat WHERE NOT is_user AND {condition} ORDER BY updated DESC, serial DESC",
        *parameters,
    )
    return [
        Listing(unescape(space), unescape(id), count, _time(created), _time(updated), user and unescape(user), number)
        for space, id, count, created, updated, number, user in rows
    ]


def dump_time(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(timespec="microseconds")


def _time(stored: str | datetime) -> datetime:
    return (datetime.fromisoformat(stored) if isinstance(stored, str) else stored).astimezone(UTC)
