"""The first format of the SQLite file, which is released and must not be edited. schema.py goes on from it."""

TABLES = (
    """CREATE TABLE conversations (
        serial INTEGER PRIMARY KEY AUTOINCREMENT,
        key TEXT NOT NULL UNIQUE,  -- a digest of namespace and id
        namespace TEXT NOT NULL,
        id TEXT NOT NULL,
        created TEXT NOT NULL,
        updated TEXT NOT NULL,
        messages INTEGER NOT NULL DEFAULT 0,
        records INTEGER NOT NULL DEFAULT 0,
        passages INTEGER NOT NULL DEFAULT 0
    )""",
    """CREATE TABLE records (
        conversation INTEGER NOT NULL REFERENCES conversations ON DELETE CASCADE,
        position INTEGER NOT NULL,
        kind TEXT NOT NULL,
        body TEXT NOT NULL,  -- JSON
        PRIMARY KEY (conversation, position)
    )""",
    """CREATE TABLE passages (
        conversation INTEGER NOT NULL REFERENCES conversations ON DELETE CASCADE,
        position INTEGER NOT NULL,
        entry INTEGER NOT NULL,
        part INTEGER NOT NULL,
        start INTEGER NOT NULL,
        stop INTEGER NOT NULL,
        length INTEGER NOT NULL,
        counts TEXT NOT NULL,  -- JSON, from term to count
        PRIMARY KEY (conversation, position)
    )""",
    """CREATE TABLE postings (
        conversation INTEGER NOT NULL REFERENCES conversations ON DELETE CASCADE,
        block INTEGER NOT NULL,  -- the position of its first passage
        term TEXT NOT NULL,
        pairs BLOB NOT NULL,  -- position and count, as little-endian int32
        PRIMARY KEY (conversation, block, term)
    ) WITHOUT ROWID""",
    """CREATE TABLE embedders (
        conversation INTEGER NOT NULL REFERENCES conversations ON DELETE CASCADE,
        model TEXT NOT NULL,
        vectors INTEGER NOT NULL,
        width INTEGER NOT NULL,
        PRIMARY KEY (conversation, model)
    ) WITHOUT ROWID""",
    """CREATE TABLE vectors (
        conversation INTEGER NOT NULL REFERENCES conversations ON DELETE CASCADE,
        model TEXT NOT NULL,
        position INTEGER NOT NULL,
        embedding BLOB NOT NULL,  -- little-endian float32
        PRIMARY KEY (conversation, model, position)
    )""",
)

# For people. ctxfold itself reads none of these.
VIEWS = (
    """CREATE VIEW journal AS
    SELECT namespace, id AS conversation, position, kind,
        CASE WHEN json_valid(body) THEN body END AS body  -- one record with NaN must not fail a whole query
    FROM conversations JOIN records ON records.conversation = serial""",
    """CREATE VIEW messages AS
    SELECT namespace, conversation,
        json_extract(body, '$.number') AS number,
        json_extract(body, '$.parent') AS parent,
        json_extract(body, '$.role') AS role,
        json_extract(body, '$.at') AS at,
        (SELECT group_concat(atom, char(10)) FROM json_tree(body, '$.raw')
            WHERE type = 'text' AND key IN ('content', 'text', 'output')) AS text,
        json_extract(body, '$.raw') AS raw
    FROM journal WHERE kind = 'message'""",
    """CREATE VIEW decisions AS
    SELECT * FROM journal WHERE kind NOT IN ('message', 'document', 'system', 'head', 'compacting', 'pin', 'unpin')""",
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
)
