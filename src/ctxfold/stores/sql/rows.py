"""The rows of conversations and users: finding, locking, reading and extending them, within one transaction.

A conversation's row says how many records and passages it has. Every write locks that row and compares.

A user has a row in the same table. Its index holds the passages of all of the user's chats, its records the hashes of
what they have forgotten, and each chat's row names it as its `owner`. Whoever locks both locks the user's first. The
row of the user with no name has the hashes of a namespace, and is locked last.
"""

from __future__ import annotations

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

from ctxfold.stores.base import Listing, Record, count_messages, user_named_in
from ctxfold.stores.encoding import digest, dump_record, escape, load_records, unescape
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
    return made_head(db, user_key(namespace, user), namespace, user, is_user=True)


def made_head(
    db: Transaction, key: str, namespace: str, id: str, created: datetime | None = None, *, is_user: bool = False
) -> Head:
    """The locked row, which is made if need be. Another writer may make it at the same time."""
    if (head := head_of(db, key, lock=True)).serial:
        return head
    db.insert_conversation(key, escape(namespace), escape(id), dump_time(created), is_user)
    return head_of(db, key, lock=True)


def enrol(db: Transaction, serial: int, user: Head, number: int = 0) -> None:
    """Make a conversation one of this user's chats, under the next number unless one is given."""
    table, number = db.conversation_table, number or user.number + 1
    db.run(f"UPDATE {table} SET number = ? WHERE serial = ?", max(number, user.number), user.serial)
    db.run(f"UPDATE {table} SET owner = ?, number = ? WHERE serial = ?", user.serial, number, serial)


def add_records(db: Transaction, head: Head, records: Sequence[Record], updated: datetime | None = None) -> None:
    db.insert_records(head.serial, head.records, ((record["kind"], dump_record(record)) for record in records))
    db.run(
        f"UPDATE {db.conversation_table} SET records = ?, messages = messages + ?, updated = ? WHERE serial = ?",
        *(head.records + len(records), count_messages(records), dump_time(updated), head.serial),
    )


def records(db: Transaction, head: Head, after: int = 0) -> list[Record]:
    return load_records(body for (body,) in select(db, "body", "records", head, range(after, head.records)))


def select(db: Transaction, columns: str, table: str, head: Head, positions: range) -> list[Any]:
    among = "conversation = ? AND position >= ? AND position < ? ORDER BY position"
    limits = (head.serial, positions.start, positions.stop)
    found = db.run(f"SELECT {columns} FROM {table} WHERE {among}", *limits) if positions else []
    if len(found) != len(positions):
        raise ValueError(f"{table} are missing")
    return found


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


def dump_time(moment: datetime | None) -> str:
    """None stands for now."""
    return (moment or datetime.now(UTC)).astimezone(UTC).isoformat(timespec="microseconds")


def _time(stored: str | datetime) -> datetime:
    return (datetime.fromisoformat(stored) if isinstance(stored, str) else stored).astimezone(UTC)
