"""The migration to format 3, which changes rows and no tables, and so is the same on both databases."""

from __future__ import annotations

from contextlib import suppress

from ctxfold.stores.base import Record
from ctxfold.stores.encoding import dump_record, load_records, unescape
from ctxfold.stores.sql import rows
from ctxfold.stores.sql.database import UNREADABLE, Transaction
from ctxfold.stores.upgrade import upgraded


def migrate(db: Transaction) -> None:
    """A user gets a new row. Their index is built again when it is first needed, with today's masks and marks."""
    table = db.conversation_table
    for (serial,) in db.run(f"SELECT serial FROM {table} WHERE owner IS NULL AND NOT is_user"):
        _upgrade(db, serial)
    for old, namespace, name, number in db.run("SELECT serial, namespace, id, number FROM conversations WHERE is_user"):
        db.run(f"UPDATE {table} SET key = '' WHERE serial = ?", old)
        user = rows.user_row(db, unescape(namespace), unescape(name))
        db.run(f"UPDATE {table} SET number = ? WHERE serial = ?", number, user.serial)
        db.run(f"UPDATE {table} SET owner = ?, shared = 0, branch = '' WHERE owner = ?", user.serial, old)
        db.run(f"DELETE FROM {table} WHERE serial = ?", old)
        chats = db.run(f"SELECT serial FROM {table} WHERE owner = ?", user.serial)
        forgotten = [record for (serial,) in chats for record in _upgrade(db, serial) if "texts" in record]
        rows.add_records(db, user, [record for record in forgotten if record["kind"] == "forgotten"])


def _upgrade(db: Transaction, serial: int) -> list[Record]:
    """Returns the journal. One that is damaged stays as it is, and is reported when it is read."""
    journal: list[Record] = []
    with suppress(*UNREADABLE):
        select = f"SELECT {db.body_bytes} FROM records WHERE conversation = ? ORDER BY position"
        journal = load_records(body.decode() for (body,) in db.run(select, serial))
    for position, (old, new) in enumerate(zip(journal, upgraded(journal), strict=True)):
        if new is not old:
            db.replace_record(serial, position, new["kind"], dump_record(new))
    return journal
