"""The SQLite file's format, and the way to it from older ones.

All text lies in segments; segments.py says why. Views put the tables together again.
"""

from __future__ import annotations

from ctxfold.stores.base import FORMAT
from ctxfold.stores.sql.migration import to_format_3
from ctxfold.stores.sqlite.segments import Segments
from ctxfold.stores.sqlite.transaction import SqliteTransaction

APPLICATION_ID = int.from_bytes(b"ctxf")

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
    f"""CREATE TABLE embedders (
        {_OWNER},
        model TEXT NOT NULL,
        vectors INTEGER NOT NULL,
        width INTEGER NOT NULL,
        PRIMARY KEY (conversation, model)
    ) WITHOUT ROWID""",
)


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
    # The rest are for people.
    """CREATE VIEW journal AS
    SELECT namespace, id AS conversation, position, kind,
        CASE WHEN json_valid(body) THEN body END AS body  -- one damaged record must not fail a whole query
    FROM conversations JOIN records ON records.conversation = serial""",
    """CREATE VIEW pins AS
    SELECT namespace, conversation,
        json_extract(body, '$.number') AS number,
        json_extract(body, '$.text') AS text,
        nullif(json_extract(body, '$.entry'), 0) AS message,
        json_extract(body, '$.replaces') AS replaces,
        EXISTS (SELECT 1 FROM journal AS later
            WHERE later.namespace = pin.namespace AND later.conversation = pin.conversation AND later.kind = 'unpin'
            AND json_extract(later.body, '$.pin') = json_extract(pin.body, '$.number')) AS unpinned
    FROM journal AS pin WHERE kind = 'pin'""",
    """CREATE VIEW chats AS
    SELECT chat.namespace, chat.id AS conversation, owners.id AS user, chat.number
    FROM conversations AS chat JOIN conversations AS owners ON owners.serial = chat.owner""",
    # A message that came again is stored as a reference to the first, alone (`same_as`) or in a run (`copies`).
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
    """CREATE VIEW decisions AS
    SELECT * FROM journal WHERE kind NOT IN (
        'message', 'copies', 'document', 'system', 'head', 'compacting', 'pin', 'unpin', 'user', 'forgotten', 'erased'
    )""",
)


def migrate(db: SqliteTransaction, version: int) -> None:
    if version == 0:
        _run(db, f"PRAGMA application_id = {APPLICATION_ID}", *_TABLES, *_VIEWS)
    elif version == 1:
        _move_out_of_plain_tables(db)
    elif version == 2:
        for (serial,) in db.run("SELECT serial FROM conversation_rows WHERE passages > 0"):
            _write_anew(db, serial)
    if version < 3:
        to_format_3(db)
    db.run(f"PRAGMA user_version = {FORMAT}")


def _move_out_of_plain_tables(db: SqliteTransaction) -> None:
    """Dropping the tables of format 1 zeroes all of their pages, and with them any copies that moved rows had left."""
    _run(
        db,
        *(f"DROP VIEW {view}" for view in ("messages", "decisions", "pins", "journal")),
        *(f"DROP TABLE {table}" for table in ("passages", "postings", "embedders", "vectors")),
        *_TABLES,
        "UPDATE sqlite_sequence SET name = 'conversation_rows' WHERE name = 'conversations'",  # no serial comes twice
        """INSERT INTO conversation_rows (serial, key, created, updated, messages, records)
        SELECT serial, key, created, updated, messages, records FROM conversations""",
    )
    for (serial,) in db.run("SELECT serial FROM conversations"):
        _write_anew(db, serial)
        db.run("DELETE FROM conversations WHERE serial = ?", serial)  # the next can reuse its pages
    _run(db, "DROP TABLE records", "DROP TABLE conversations", *_VIEWS)


def _write_anew(db: SqliteTransaction, serial: int) -> None:
    """Puts a conversation in new segments, without its index. Bytes are copied, so damage stops nothing."""
    [name] = db.run("SELECT CAST(namespace AS BLOB), CAST(id AS BLOB) FROM conversations WHERE serial = ?", serial)
    records = db.run(
        "SELECT position, kind, CAST(ifnull(body, '') AS BLOB) FROM records WHERE conversation = ?", serial
    )
    for table in ("segments", "record_rows", "passage_rows", "blocks", "vector_rows", "embedders"):
        db.run(f"DELETE FROM {table} WHERE conversation = ?", serial)
    db.run("UPDATE conversation_rows SET room_segment = 0, room_at = 0, room_size = 0 WHERE serial = ?", serial)
    segments = Segments(db.connection, serial)
    segments.write_name(*name)
    segments.insert("record_rows", records)


def _run(db: SqliteTransaction, *statements: str) -> None:
    for statement in statements:  # not executescript, which would commit
        db.run(statement)
