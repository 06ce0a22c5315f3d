"""From formats 1 and 2 to format 3: what is the same on both databases, and for an older export."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from ctxfold.stores.base import Record
from ctxfold.stores.encoding import dump_record, load_records
from ctxfold.stores.sql import rows
from ctxfold.stores.sql.database import UNREADABLE, Transaction

_QUOTED_REF = re.compile(r"^c\d+\.m\d+", re.MULTILINE)


def to_format_3(db: Transaction) -> None:
    """The back end has dropped every index, since terms and passages are made differently now. Each is built on use."""
    table = db.conversation_table
    db.run(f"UPDATE {table} SET passages = 0, shared = 0, branch = ''")
    for serial, owner in db.run(f"SELECT serial, (SELECT key FROM {table} WHERE serial = it.owner) FROM {table} AS it"):
        journal: list[Record] = []
        with suppress(*UNREADABLE):  # a damaged one stays as it is, and is reported when it is read
            select = f"SELECT {db.body_bytes} FROM records WHERE conversation = ? ORDER BY position"
            journal = load_records(body.decode() for (body,) in db.run(select, serial))
        for position, (old, new) in enumerate(zip(journal, upgraded(journal), strict=True)):
            if new is not old:
                db.replace_record(serial, position, new["kind"], dump_record(new))
        if owner and (forgotten := [it for it in journal if it["kind"] == "forgotten" and "texts" in it]):
            rows.add_records(db, rows.head_of(db, owner), forgotten)


def upgraded(journal: Iterable[Record]) -> Iterator[Record]:
    """Each record in its place. One that needs no change is the same object."""
    decided: Record = {}  # since the request before
    for record in journal:
        match record:
            case {"kind": "memory", "text": str(text)} if text:
                record = {**record, "sources": list(dict.fromkeys(_QUOTED_REF.findall(text)))}
            case {"kind": "message", "at": str(at)} if at.startswith(("0001", "9999")):  # a database's word for none
                record = {key: value for key, value in record.items() if key not in ("at", "stamped")}
            case {"kind": "fold"} if record.get("cut") or record.get("dropped") or record.get("shortened"):
                decided["folded"] = True
            case {"kind": "recall"} if record.get("text"):
                decided["recalled"] = True
            case {"kind": "request"}:  # in format 1 it had no time, and did not say whether it folded or recalled
                record, decided = record | decided if decided and "at" not in record else record, {}
        yield record
