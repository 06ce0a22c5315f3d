"""A turn that opens and closes its conversation, beside one that holds it open, in CPU time.

`python benchmarks/reopening.py [postgresql://URL]` uses that database in place of a SQLite file. Reopening costs
most when it is *alone*, since closing the last conversation closes the file. In a service, others are open *beside* it.
"""

from __future__ import annotations

import random
import statistics
import sys
import tempfile
import time
import uuid
from contextlib import nullcontext
from functools import partial
from itertools import islice, product

from turns import agent_history

import ctxfold

TURNS = 60


def milliseconds(stores: list[str], size: int, user: str | None) -> list[float]:
    """The mean of a turn, folds included: held, reopened beside another, and reopened alone. They take turns."""
    history = list(islice(agent_history(), size + 2 * TURNS + 1))
    settings = ({"store": store, "user": user and uuid.uuid4().hex} for store in stores)
    openers = [partial(ctxfold.Conversation, uuid.uuid4().hex, budget=32_000, **each) for each in settings]
    times: list[list[float]] = [[], [], []]
    with openers[0]() as held, ctxfold.Conversation(store=stores[1]):
        ways = list(zip([partial(nullcontext, held), *openers[1:]], times, strict=True))
        for end in range(size + 1, len(history), 2):
            for open_it, taken in random.sample(ways, 3):  # the first pays for what the process caches
                began = time.process_time()
                with open_it() as chat:
                    chat.fit(history[:end])
                taken.append(time.process_time() - began)
    return [statistics.mean(taken[1:]) * 1000 for taken in times]


if __name__ == "__main__":
    random.seed(0)
    print(f"{'messages':>8} {'user':>5} {'held ms':>8} {'beside':>7} {'alone':>7}")
    for size, user in product((40, 400, 2000), (None, "yes")):
        with tempfile.TemporaryDirectory() as folder:
            held, beside, alone = milliseconds(sys.argv[1:2] * 3 or [f"{folder}/{n}.db" for n in range(3)], size, user)
        print(f"{size:8} {user or 'no':>5} {held:8.1f} {beside / held:6.1f}x {alone / held:6.1f}x")
