"""docs/store.md says what a store holds."""

import re
from pathlib import Path
from typing import get_args

from ctxfold import Conversation
from ctxfold.history.records import Record
from ctxfold.stores.base import FORMAT
from tests.chats import user
from tests.postgres import query
from tests.stores import make_fixture as made
from tests.stores.helpers import query_file

PAGE = (Path(__file__).parents[2] / "docs" / "store.md").read_text(encoding="utf-8")
FOR_SQLITE, FOR_POSTGRES = (block.split(";")[:-1] for block in re.findall(r"```sql\n(.*?)```", PAGE, re.DOTALL))


def test_it_names_the_format_and_every_kind_of_record():
    assert f"The current format is {FORMAT}." in PAGE
    assert [kind for record in get_args(Record) if f"`{(kind := record.__struct_config__.tag)}`" not in PAGE] == []


def test_its_sqlite_queries_find_something(path):
    made.write(path)
    for statement in FOR_SQLITE:
        assert query_file(path, statement), statement


def test_its_postgres_queries_find_something(postgres_url):
    with Conversation(store=postgres_url, embedder=made.embed) as chat:
        chat.append(user(made.CHINESE))
        assert chat.search("钥匙")
    for statement in FOR_POSTGRES:
        assert query(postgres_url, statement), statement
