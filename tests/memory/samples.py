"""Made-up secrets, put together here so that no scanner takes this file for a leak."""

import base64
import hashlib
import textwrap
from pathlib import Path

from tests.stores.helpers import is_postgres, on_disk, query_store


def noise(length, seed="a"):
    """Letters of both cases and digits."""
    return ("4x" + base64.b64encode(hashlib.shake_256(seed.encode()).digest(2 * length), b"Qz").decode())[:length]


KEY = "sk-" + "ant-api03-" + noise(80)
PEM_BODY = textwrap.wrap(noise(1600, "pem"), 64)
PEM = "\n".join(["-----BEGIN RSA " + "PRIVATE KEY-----", *PEM_BODY, "-----END RSA " + "PRIVATE KEY-----"])


def stored(location):
    """Every byte of a SQLite store and its side files, or every row of a PostgreSQL one, in lower case."""
    if not is_postgres(location):
        return on_disk(Path(location)).lower()
    tables = ("conversations", "records", "passages", "postings")
    return repr([query_store(location, f"SELECT * FROM {table}") for table in tables]).lower().encode()
