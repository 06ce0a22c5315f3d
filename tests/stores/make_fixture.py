"""Writes stores in the current format to formats/, for later releases to open: python -m tests.stores.make_fixture

Run it when a new format is released, and never again for that format. N.db is a SQLite file, N.sql a PostgreSQL dump,
and N.json what that release sends for the conversation "long", before its excerpts and its last message.
"""

import json
import re
import subprocess
import zlib
from datetime import UTC, datetime

from ctxfold import Conversation
from ctxfold.stores.base import FORMAT
from tests.chats import assistant, call, prose, result, system, user
from tests.postgres import find_programs, shared_server
from tests.stores.helpers import FORMATS, query_file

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
# From format 2 on.
OF_ANN = {"namespace": "users", "budget": 3000, "user": "ann"}
TOLD = [
    user("Hello."),
    assistant("Hello, how can I help?"),
    user("I'm allergic to peanuts."),
    assistant("I will keep that in mind."),
    user("The diagnosis was zebraquartz."),
    assistant("I will keep that in mind."),  # stored as a repeat
    user("The locker code at the gym is 4417."),
]
EDITED = [user("Good morning."), *TOLD[1:]]  # stored as copies
ASKED = [user("What was the locker code at the gym?")]


def embed(texts):
    """Stands in for a model: it knows that a salamander is an axolotl."""
    texts = ("axolotl" if "axolotl" in text or "salamander" in text else text for text in texts)
    return [[1.0 if zlib.crc32(text.encode()) >> bit & 1 else -1.0 for bit in range(32)] for text in texts]


def write(location):
    """Fill a store, and return what it sends."""
    with Conversation("long", store=location, embedder=embed, **SETTINGS) as chat:
        chat.pin(GIVEN_PIN)
        chat.unpin(chat.pin("Reply in verse.").ref)
        tokens = chat.fit(HISTORY[:6]).report.tokens_after
        chat.fit([*HISTORY[:-1], user("The password is swordfish.")], usage={"input_tokens": int(tokens * 1.1)})
        sent = chat.fit(HISTORY).messages  # an edit, which abandons the password
        chat.search("axolotls")
    with Conversation("dated", store=location, **SETTINGS) as chat:
        chat.append(user(CHINESE), at=SAID_AT)
        chat.append(assistant(AWKWARD))
        chat.fit(documents=[DOCUMENT])
        chat.search("钥匙")
    with Conversation("told", store=location, **OF_ANN) as chat:
        chat.fit(TOLD)
        chat.fit(EDITED)
        chat.forget("m5")
    with Conversation("asked", store=location, **OF_ANN) as chat:
        chat.fit(ASKED)
    return sent[: sent.index(HISTORY[-2]) + 1]


def dump(url):
    """A database as plain SQL, without the comments and settings that tie it to one version of PostgreSQL."""
    options = ["--inserts", "--rows-per-insert=1000", "--no-owner", "--no-privileges", "--no-comments"]
    text = subprocess.check_output([find_programs() / "pg_dump", *options, url], encoding="utf-8")
    text = re.sub(r"(?m)^(\\(un)?restrict .*|--.*|SET (?!client_encoding|standard_conf).*)\n", "", text)
    return re.sub(r"\n{3,}", "\n\n", text).strip() + "\n"


if __name__ == "__main__":
    file = FORMATS / f"{FORMAT}.db"
    file.unlink(missing_ok=True)
    request = json.dumps(write(file), indent=2, ensure_ascii=False)
    query_file(file, "VACUUM")
    file.with_suffix(".json").write_text(request + "\n", encoding="utf-8")
    with shared_server().database() as url:
        write(url)
        file.with_suffix(".sql").write_text(dump(url), encoding="utf-8")
    print(f"Wrote {file.with_suffix('.*')}")
