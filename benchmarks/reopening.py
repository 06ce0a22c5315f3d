"""A turn that opens and closes its conversation, beside one that holds it open, in CPU time.

`python benchmarks/reopening.py [postgresql://URL]` uses that database in place of a SQLite file.
"""

from __future__ import annotations

import statistics
import sys
import tempfile
import time
import uuid
from contextlib import nullcontext
from functools import partial
from itertools import islice

from turns import agent_history

import ctxfold

TURNS = 60


def milliseconds(store: str, size: int, user: str | None, *, reopens: bool) -> float:
    """The mean of a turn, folds included."""
    history = list(islice(agent_history(), size + 2 * TURNS + 1))
    opened = partial(ctxfold.Conversation, uuid.uuid4().hex, store=store, budget=32_000, user=user)
    times = []
    with nullcontext() if reopens else opened() as held:
        for end in range(size + 1, len(history), 2):
            began = time.process_time()
            with nullcontext(held) if held else opened() as chat:
                chat.fit(history[:end])
            times.append(time.process_time() - began)
    return statistics.mean(times[1:]) * 1000


if __name__ == "__main__":
    print(f"{'messages':>8} {'user':>5} {'held ms':>8} {'reopened':>9} {'ratio':>6}")
    for size in (40, 400, 2000):
        for has_user in (False, True):
            figures = []
            for reopens in (False, True):
                with tempfile.TemporaryDirectory() as folder:
                    store = sys.argv[1] if sys.argv[1:] else f"{folder}/memory.db"
                    figures.append(milliseconds(store, size, uuid.uuid4().hex if has_user else None, reopens=reopens))
            held, reopened = figures
            print(f"{size:8} {'yes' if has_user else 'no':>5} {held:8.1f} {reopened:9.1f} {reopened / held:6.1f}")
