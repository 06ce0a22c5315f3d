from tests.stores.conftest import location, path, postgres_url  # noqa: F401
