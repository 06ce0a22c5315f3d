"""The PostgreSQL format, and the way to it from older ones. Add steps, and never edit released ones.

Everything stands in the schema `ctxfold`. The tables have the names and columns of the SQLite file's views.
"""

from contextlib import suppress

from psycopg import errors
from psycopg.sql import SQL, Identifier

from ctxfold.stores.base import FORMAT
from ctxfold.stores.postgres.transaction import PostgresTransaction
from ctxfold.stores.sql.migration import to_format_3

MIGRATION_LOCK = int.from_bytes(b"ctxfold")  # an advisory lock

_FORMAT_1 = """
    CREATE TABLE ctxfold.format (version integer NOT NULL);
    INSERT INTO format VALUES (0);
    CREATE TABLE conversations (
        serial bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        key text COLLATE "C" NOT NULL UNIQUE,
        namespace text NOT NULL,
        id text NOT NULL,
        created timestamptz NOT NULL,
        updated timestamptz NOT NULL,
        messages integer NOT NULL DEFAULT 0,
        records integer NOT NULL DEFAULT 0,
        passages integer NOT NULL DEFAULT 0
    );
    CREATE INDEX ON conversations USING hash (namespace);
    CREATE TABLE records (
        conversation bigint NOT NULL REFERENCES conversations ON DELETE CASCADE,
        position integer NOT NULL,
        kind text NOT NULL,
        body text NOT NULL,  -- JSON; jsonb would sort the keys, and refuse NUL
        PRIMARY KEY (conversation, position)
    );
    CREATE TABLE passages (
        conversation bigint NOT NULL REFERENCES conversations ON DELETE CASCADE,
        position integer NOT NULL,
        entry integer NOT NULL,
        part integer NOT NULL,
        start integer NOT NULL,
        stop integer NOT NULL,
        length integer NOT NULL,
        counts jsonb NOT NULL,  -- a tsvector counts no further than 256
        terms tsvector NOT NULL,
        PRIMARY KEY (conversation, position)
    );
    CREATE INDEX ON passages USING gin (terms);
    CREATE TABLE postings (
        conversation bigint NOT NULL REFERENCES conversations ON DELETE CASCADE,
        block integer NOT NULL,
        term text COLLATE "C" NOT NULL,
        pairs bytea NOT NULL,
        PRIMARY KEY (conversation, block, term)
    );
    CREATE TABLE embedders (
        conversation bigint NOT NULL REFERENCES conversations ON DELETE CASCADE,
        model text NOT NULL,
        vectors integer NOT NULL,
        width integer NOT NULL,
        PRIMARY KEY (conversation, model)
    );
    CREATE VIEW journal AS
        SELECT namespace, id AS conversation, position, kind, body
        FROM conversations JOIN records ON records.conversation = serial;
"""
_FORMAT_2 = """
    ALTER TABLE conversations  -- sql/rows.py explains these
        ADD revision integer NOT NULL DEFAULT 0,
        ADD is_user boolean NOT NULL DEFAULT false,
        ADD owner bigint REFERENCES conversations ON DELETE CASCADE,
        ADD number integer NOT NULL DEFAULT 0,
        ADD shared integer NOT NULL DEFAULT 0,
        ADD branch text NOT NULL DEFAULT '';
    CREATE UNIQUE INDEX ON conversations (owner, number) WHERE owner IS NOT NULL;
    CREATE VIEW chats AS
        SELECT chat.namespace, chat.id AS conversation, owners.id AS "user", chat.number
        FROM conversations AS chat JOIN conversations AS owners ON owners.serial = chat.owner;
"""

# Apart from the migrations, since it is made whenever pgvector first turns out to be there.
_VECTORS = """
    CREATE TABLE ctxfold.vectors (
        conversation bigint NOT NULL REFERENCES ctxfold.conversations ON DELETE CASCADE,
        model text NOT NULL,
        position integer NOT NULL,
        embedding {extension_schema}.vector NOT NULL,
        PRIMARY KEY (conversation, model, position)
    )
"""


def migrate(db: PostgresTransaction, version: int) -> None:
    # IF NOT EXISTS would need the right to create schemas even where an administrator has made this one.
    if not db.run("SELECT 1 FROM pg_namespace WHERE nspname = 'ctxfold'"):
        db.run("CREATE SCHEMA ctxfold")
    for step in (_FORMAT_1, _FORMAT_2)[version:]:
        db.connection.execute(step)
    if version < 3:
        db.run(f"TRUNCATE passages, postings, embedders{', vectors' if db.has_vectors() else ''}")
        to_format_3(db)
    db.run("UPDATE format SET version = ?", FORMAT)


def try_to_add_vectors(db: PostgresTransaction) -> None:
    """Words work without pgvector, so its absence is an error only for whoever asks for vectors."""
    unavailable = (errors.FeatureNotSupported, errors.UndefinedFile, errors.InsufficientPrivilege)
    with suppress(*unavailable), db.connection.transaction():
        db.run("SET LOCAL search_path = public, ctxfold")  # other programs may come to use the extension
        db.run("CREATE EXTENSION IF NOT EXISTS vector")
        [(schema,)] = db.run(
            "SELECT nspname FROM pg_extension JOIN pg_namespace n ON n.oid = extnamespace WHERE extname = 'vector'"
        )
        db.connection.execute(SQL(_VECTORS).format(extension_schema=Identifier(schema)))
