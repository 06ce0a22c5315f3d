from contextlib import ExitStack

import pytest

from ctxfold import Conversation
from tests.postgres import postgres_url  # noqa: F401
from tests.stores.conftest import location, path  # noqa: F401


@pytest.fixture
def chat(path):  # noqa: F811
    """Opens a conversation, by default one of Ann's in the SQLite file, and closes it after the test."""
    with ExitStack() as stack:

        def open(id=None, **settings):
            return stack.enter_context(Conversation(id, **{"store": path, "user": "ann", "budget": 4000} | settings))

        yield open
