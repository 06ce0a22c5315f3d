import pytest

from ctxfold.stores import open_store
from tests.postgres import postgres_url  # noqa: F401


def _location(request, tmp_path):
    if request.param == "postgres":
        return request.getfixturevalue("postgres_url")
    return str(tmp_path / "memory.db") if request.param == "sqlite" else None


@pytest.fixture(params=["memory", "sqlite", "postgres"])
def store(request, tmp_path):
    opened = open_store(_location(request, tmp_path))
    yield opened
    opened.close()


@pytest.fixture(params=["sqlite", "postgres"])
def location(request, tmp_path):
    """Where a durable store may be created."""
    return _location(request, tmp_path)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "memory.db"
