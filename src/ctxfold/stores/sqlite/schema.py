"""The SQLite file's format. Its version is the number of migrations applied: add new ones, never edit released ones.

Format 2 moves all text into segments; segments.py says why. The tables of format 1 live on as views.
"""

from __future__ import annotations

import sqlite3
from collections.abc import Callable
from contextlib import suppress

from ctxfold.stores.sql import format_3
from ctxfold.stores.sql.database import UNREADABLE
from ctxfold.stores.sqlite import format_1
from ctxfold.stores.sqlite.index import WordIndex
from ctxfold.stores.sqlite.segments import Segments
from ctxfold.stores.sqlite.transaction import SqliteTransaction

APPLICATION_ID = int.from_bytes(b"ctxf")
_PASSAGES_AT_ONCE = 8192  # indexed in one go by the migration; more takes more memory

_OWNER = "conversation INTEGER NOT NULL REFERENCES conversation_rows ON DELETE CASCADE"
_PLACE = "segment INTEGER NOT NULL, at INTEGER NOT NULL, size INTEGER NOT NULL"

_TABLES = (
    """CREATE TABLE conversation_rows (
        serial INTEGER PRIMARY KEY AUTOINCREMENT,
        key TEXT NOT NULL UNIQUE,  -- a digest of namespace and id
        created TEXT NOT NULL,
        updated TEXT NOT NULL,
        messages INTEGER NOT NULL DEFAULT 0,
        records INTEGER NOT NULL DEFAULT 0,
        passages INTEGER NOT NULL DEFAULT 0,
        segment INTEGER, at INTEGER, namespace_size INTEGER, id_size INTEGER,  -- its namespace, then its id
        room_segment INTEGER NOT NULL DEFAULT 0,  -- unused bytes, where the next value goes if it fits
        room_at INTEGER NOT NULL DEFAULT 0,
        room_size INTEGER NOT NULL DEFAULT 0,
        revision INTEGER NOT NULL DEFAULT 0,  -- this and what follows are explained in sql/rows.py
        is_user INTEGER NOT NULL DEFAULT 0,
        owner INTEGER REFERENCES conversation_rows ON DELETE CASCADE,
        number INTEGER NOT NULL DEFAULT 0,
        shared INTEGER NOT NULL DEFAULT 0,
        branch TEXT NOT NULL DEFAULT ''  -- numbers of messages, and no text
    )""",
    "CREATE UNIQUE INDEX chats_by_owner ON conversation_rows (owner, number) WHERE owner IS NOT NULL",
    f"CREATE TABLE segments (id INTEGER PRIMARY KEY, {_OWNER}, data BLOB NOT NULL)",
    "CREATE INDEX segments_by_conversation ON segments (conversation)",
    f"""CREATE TABLE record_rows (
        {_OWNER},
        position INTEGER NOT NULL,
        kind TEXT NOT NULL,
        {_PLACE},  -- JSON
        PRIMARY KEY (conversation, position)
    ) WITHOUT ROWID""",
    f"""CREATE TABLE passage_rows (
        {_OWNER},
        position INTEGER NOT NULL,
        entry INTEGER NOT NULL,
        part INTEGER NOT NULL,
        start INTEGER NOT NULL,
        stop INTEGER NOT NULL,
        length INTEGER NOT NULL,
        {_PLACE},  -- JSON, from term to count
        PRIMARY KEY (conversation, position)
    ) WITHOUT ROWID""",
    f"""CREATE TABLE blocks (
        {_OWNER},
        start INTEGER NOT NULL,  -- the position of its first passage
        stop INTEGER NOT NULL,
        at INTEGER NOT NULL,
        segment INTEGER NOT NULL,  -- that of its first shard; the others follow
        shards INTEGER NOT NULL,
        PRIMARY KEY (conversation, start)
    ) WITHOUT ROWID""",
    f"""CREATE TABLE vector_rows (
        {_OWNER},
        model TEXT NOT NULL,
        position INTEGER NOT NULL,
        {_PLACE},  -- little-endian float32
        PRIMARY KEY (conversation, model, position)
    ) WITHOUT ROWID""",
)
_EMBEDDERS = f"""CREATE TABLE embedders (
        {_OWNER},
        model TEXT NOT NULL,
        vectors INTEGER NOT NULL,
        width INTEGER NOT NULL,
        PRIMARY KEY (conversation, model)
    ) WITHOUT ROWID"""


def _value(at: str = "at", size: str = "size") -> str:
    """The bytes that a row points to. As a subquery, they are read only by a query that names their column."""
    return f"(SELECT substr(data, {at} + 1, {size}) FROM segments WHERE segments.id = segment)"


_VIEWS = (
    f"""CREATE VIEW conversations AS
    SELECT serial, key,
        CAST({_value(size="namespace_size")} AS TEXT) AS namespace,
        CAST({_value("at + namespace_size", "id_size")} AS TEXT) AS id,
        created, updated, messages, records, passages, is_user, owner, number
    FROM conversation_rows""",
    f"""CREATE VIEW records AS
    SELECT conversation, position, kind, CAST({_value()} AS TEXT) AS body FROM record_rows""",
    f"""CREATE VIEW passages AS
    SELECT conversation, position, entry, part, start, stop, length, CAST({_value()} AS TEXT) AS counts
    FROM passage_rows""",
    f"""CREATE VIEW vectors AS
    SELECT conversation, model, position, {_value()} AS embedding FROM vector_rows""",
    """CREATE VIEW chats AS
    SELECT chat.namespace, chat.id AS conversation, owners.id AS user, chat.number
    FROM conversations AS chat JOIN conversations AS owners ON owners.serial = chat.owner""",
    # A message that came again is stored as a reference to the first, alone (`same_as`) or in a run (`copies`).
    "DROP VIEW messages",
    """CREATE VIEW messages AS
    WITH RECURSIVE
    logged AS (
        SELECT namespace, conversation, body,
            json_extract(body, '$.number') AS number, json_extract(body, '$.parent') AS parent
        FROM journal WHERE kind = 'message'),
    runs AS (
        SELECT namespace, conversation, json_extract(body, '$.number') AS first,
            json_extract(body, '$.number') + json_extract(body, '$.count') - 1 AS number,
            json_extract(body, '$.parent') AS parent, json_extract(body, '$.last') AS source
        FROM journal WHERE kind = 'copies'),
    numbered (namespace, conversation, first, number, parent) AS (
        SELECT namespace, conversation, first, number, parent FROM runs
        UNION ALL SELECT namespace, conversation, first, number - 1, parent FROM numbered WHERE number > first),
    tree AS (
        SELECT namespace, conversation, number, parent FROM logged
        UNION ALL SELECT namespace, conversation, number, iif(number = first, parent, number - 1) FROM numbered),
    copies (namespace, conversation, first, number, source) AS (
        SELECT namespace, conversation, first, number, source FROM runs
        UNION ALL SELECT copies.namespace, copies.conversation, first, copies.number - 1, tree.parent
        FROM copies JOIN tree USING (namespace, conversation) WHERE copies.number > first AND tree.number = source),
    origins (namespace, conversation, number, origin) AS (
        SELECT namespace, conversation, number, number FROM logged
        UNION ALL SELECT namespace, conversation, copies.number, origin
        FROM origins JOIN copies USING (namespace, conversation) WHERE source = origins.number)
    SELECT namespace, conversation, tree.number, tree.parent,
        json_extract(own.body, '$.role') AS role,
        json_extract(own.body, '$.at') AS at,
        (SELECT group_concat(atom, char(10)) FROM json_tree(holder.body, '$.raw')
            WHERE type = 'text' AND key IN ('content', 'text', 'output')) AS text,
        json_extract(holder.body, '$.raw') AS raw
    FROM tree JOIN origins USING (namespace, conversation, number)
    JOIN logged AS own USING (namespace, conversation) JOIN logged AS holder USING (namespace, conversation)
    WHERE own.number = origin AND holder.number = coalesce(json_extract(own.body, '$.same_as'), origin)""",
    "DROP VIEW decisions",
    """CREATE VIEW decisions AS
    SELECT * FROM journal WHERE kind NOT IN (
        'message', 'copies', 'document', 'system', 'head', 'compacting', 'pin', 'unpin', 'user', 'forgotten', 'erased'
    )""",
)


def _to_format_1(connection: sqlite3.Connection) -> None:
    _run(connection, f"PRAGMA application_id = {APPLICATION_ID}", *format_1.TABLES, *format_1.VIEWS)


def _to_format_2(connection: sqlite3.Connection) -> None:
    """Dropping the old tables zeroes all of their pages, and with them any copies that moved rows had left."""
    _run(
        connection,
        *_TABLES,
        "UPDATE sqlite_sequence SET name = 'conversation_rows' WHERE name = 'conversations'",  # no serial comes twice
        """INSERT INTO conversation_rows (serial, key, created, updated, messages, records, passages)
        SELECT serial, key, created, updated, messages, records, passages FROM conversations""",
        "DELETE FROM postings",
    )
    embedders = connection.execute("SELECT * FROM embedders").fetchall()
    for serial, passages in connection.execute("SELECT serial, passages FROM conversation_rows").fetchall():
        _move_into_segments(connection, serial)
        _index(connection, serial, passages)
        connection.execute("DELETE FROM conversations WHERE serial = ?", [serial])  # the next can reuse its pages
    old = ("records", "passages", "postings", "embedders", "vectors", "conversations")
    _run(connection, *(f"DROP TABLE {table}" for table in old), _EMBEDDERS, *_VIEWS)
    connection.executemany("INSERT INTO embedders VALUES (?, ?, ?, ?)", embedders)


def _to_format_3(connection: sqlite3.Connection) -> None:
    format_3.migrate(SqliteTransaction(connection))


def _move_into_segments(connection: sqlite3.Connection, serial: int) -> None:
    """Text is copied as bytes, so that one damaged record does not keep the whole store from opening."""
    segments = Segments(connection, serial)
    name = "SELECT CAST(namespace AS BLOB), CAST(id AS BLOB) FROM conversations WHERE serial = ?"
    segments.write_name(*connection.execute(name, [serial]).fetchone())
    for new, old, columns in (
        ("record_rows", "records", "position, kind, CAST(body AS BLOB)"),
        ("passage_rows", "passages", "position, entry, part, start, stop, length, CAST(counts AS BLOB)"),
        ("vector_rows", "vectors", "model, position, embedding"),
    ):
        segments.insert(new, connection.execute(f"SELECT {columns} FROM {old} WHERE conversation = ?", [serial]))


def _index(connection: sqlite3.Connection, serial: int, passages: int) -> None:
    index = WordIndex(connection, serial)
    with suppress(*UNREADABLE):  # the rest stays loose, and a search of this conversation reports the damage
        for stop in (*range(_PASSAGES_AT_ONCE, passages, _PASSAGES_AT_ONCE), passages):
            index.extend(stop, [])


def _run(connection: sqlite3.Connection, *statements: str) -> None:
    for statement in statements:  # not executescript, which would commit
        connection.execute(statement)


MIGRATIONS: list[Callable[[sqlite3.Connection], None]] = [_to_format_1, _to_format_2, _to_format_3]
