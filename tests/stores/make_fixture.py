"""Writes a store in the current format to formats/, for later releases to open: python -m tests.stores.make_fixture

Run it once for each new format. The file of a format that has been released is never made again.
"""

import zlib
from datetime import UTC, datetime
from pathlib import Path

from ctxfold import Conversation
from ctxfold.stores.sqlite_schema import MIGRATIONS
from tests.chats import assistant, call, prose, result, system, user
from tests.stores.helpers import query_file

FOLDER = Path(__file__).parent / "formats"

# The stored files hold all of what follows, so leave it as it is.
SETTINGS = {"namespace": "acme", "budget": 3000}
RULE = "Always answer in British English."
GIVEN_PIN = "Never touch the production database."
DOCUMENT = "The ferry timetable changes in October."
REPORT = f"{prose(1, 150)} Invoice INV-20417 is overdue. {prose(2, 150)}"
SAID_AT = datetime(2025, 3, 4, 9, 30, tzinfo=UTC)
CHINESE = "仓库的钥匙放在前台，预算是 5000 元。"
AWKWARD = "NUL \0, half a pair \ud83d, and 😀"
HISTORY = [
    system(),
    user(RULE),
    assistant("Understood."),
    user("My neighbour is breeding axolotls. Read the report."),
    call("c1", path="report.txt"),
    result("c1", REPORT),
    *[(user if n % 2 else assistant)(f"Step {n}. {prose(n, 1)}") for n in range(280)],  # fills a block of the index
    assistant("The puffins have left."),
    user("What is my neighbour breeding?"),
]


def embed(texts):
    """Stands in for a model: it knows that a salamander is an axolotl."""
    texts = ("axolotl" if "axolotl" in text or "salamander" in text else text for text in texts)
    return [[1.0 if zlib.crc32(text.encode()) >> bit & 1 else -1.0 for bit in range(32)] for text in texts]


def write(path):
    with Conversation("long", store=path, embedder=embed, **SETTINGS) as chat:
        chat.pin(GIVEN_PIN)
        chat.unpin(chat.pin("Reply in verse.").ref)
        tokens = chat.fit(HISTORY[:6]).report.tokens_after
        chat.fit([*HISTORY[:-1], user("The password is swordfish.")], usage={"input_tokens": int(tokens * 1.1)})
        chat.fit(HISTORY)  # an edit, which abandons the password
        chat.search("axolotls")
    with Conversation("dated", store=path, **SETTINGS) as chat:
        chat.append(user(CHINESE), at=SAID_AT)
        chat.append(assistant(AWKWARD))
        chat.fit(documents=[DOCUMENT])
        chat.search("钥匙")
    query_file(path, "VACUUM")


if __name__ == "__main__":
    fixture = FOLDER / f"{len(MIGRATIONS)}.db"
    fixture.unlink(missing_ok=True)
    write(fixture)
    print(f"Wrote {fixture}")
