"""Records of formats 1 and 2 as format 3 has them, for a store that is migrated and for an older export."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from ctxfold.stores.base import Record

_QUOTED_REF = re.compile(r"^c\d+\.m\d+", re.MULTILINE)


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
