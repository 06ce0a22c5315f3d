"""The store over a SQL database."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

from ctxfold.stores import deadline
from ctxfold.stores.base import Listing
from ctxfold.stores.encoding import digest, escape
from ctxfold.stores.sql import rows
from ctxfold.stores.sql.conversation import SqlConversation, SqlUser
from ctxfold.stores.sql.database import Database
from ctxfold.stores.sql.editor import SqlEditor


class SqlStore(Database):
    def conversation(self, namespace: str, conversation: str) -> SqlConversation:
        return SqlConversation(self, namespace, conversation)

    def user(self, namespace: str, user: str) -> SqlUser:
        return SqlUser(self, namespace, user)

    def conversations(
        self, namespace: str | None = None, user: str | None = None, before: datetime | None = None
    ) -> list[Listing]:
        conditions: dict[str, str] = {"updated < ?": rows.dump_time(before)} if before else {}
        owners = "owner IN (SELECT serial FROM conversations WHERE is_user AND {} = ?)"
        if namespace is not None and user is not None:
            conditions[owners.format("key")] = rows.user_key(namespace, user)
        elif user is not None:
            conditions[owners.format("id")] = escape(user)
        elif namespace is not None:
            conditions["namespace = ?"] = escape(namespace)
        return self._listings(" AND ".join(conditions) or "TRUE", *conditions.values())

    def listing(self, namespace: str, conversation: str) -> Listing | None:
        return next(iter(self._listings("key = ?", digest(namespace, conversation))), None)

    def forgotten(self, namespace: str, user: str | None) -> set[str]:
        with self.transaction(write=False) as db:
            return SqlEditor(self, db).forgotten(namespace, user)

    @contextmanager
    def editing(self) -> Iterator[SqlEditor]:
        with self.transaction(write=True) as db:
            yield SqlEditor(self, db)

    def ping(self) -> None:
        with deadline.shared_deadline(deadline.PING_SECONDS), self.transaction(write=True) as db:
            db.run("SELECT 1 FROM conversations LIMIT 1")

    def _listings(self, condition: str, *parameters: object) -> list[Listing]:
        with self.transaction(write=False) as db, self.decoding("its list of conversations cannot be read"):
            return rows.listings(db, condition, *parameters)
