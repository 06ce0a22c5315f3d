"""How long a user with a long past waits for a new chat's first request, and how much memory the process takes.

    python benchmarks/memory.py [CHATS] [STORE]

The user has CHATS chats (1,000 by default) of 100 generated messages. They are measured alone in the store, and again
among 999 other users, each with two chats. STORE is an empty PostgreSQL database; without it, a SQLite file is used.

Each figure is from a new process that has already fitted one history in memory, as a running service has. The times are
medians over new chats, each opened and asked about the past. `first` is the first chat of the process, and `before` its
peak memory until then, most of which is the tokenizer and the Chinese dictionary.
"""

from __future__ import annotations

import multiprocessing
import re
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from search import ASKINGS, Corpus

import ctxfold

MESSAGES, OTHER_USERS, QUESTIONS = 100, 999, 15
ABOUT_SELF = ("I am allergic to {}.", "I always prefer {} in your answers.", "My daughter is called {}.")


def write_chat(corpus: Corpus, store: str, user: str, messages: int) -> None:
    history = corpus.history(messages)
    history[2]["content"] = corpus.random.choice(ABOUT_SELF).format(corpus.random.choice(corpus.words))
    with ctxfold.Conversation(store=store, user=user, budget=100_000, strategy="summary") as chat:
        chat.fit(history)


def new_chats(store: str, questions: list[str]) -> str:
    with ctxfold.Conversation(budget=300) as chat:  # loads the tokenizer, the segmenter and the scorer
        chat.fit([{"role": role, "content": question} for question in questions * 4 for role in ("assistant", "user")])
    clock, processor, recalled, before = [], [], [], peak_mebibytes()
    for question in questions:
        started, used = time.perf_counter(), time.process_time()
        with ctxfold.Conversation(store=store, user="ann", budget=8000) as chat:
            layers = chat.fit([{"role": "user", "content": question}]).report.layers
        clock.append(1000 * (time.perf_counter() - started))
        processor.append(1000 * (time.process_time() - used))
        if not (layers["warm"] and layers["recalled"]):
            raise SystemExit(f"nothing was remembered for {question!r}")
        recalled.append(layers["recalled"])
    times = (statistics.median(clock), statistics.median(processor), processor[0])
    return "".join(f"{figure:>12,.0f}" for figure in (*times, statistics.median(recalled), before, peak_mebibytes()))


def peak_mebibytes() -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def measure(corpus: Corpus, store: str, label: str) -> None:
    questions = [ASKINGS[1 + number % 3].format(corpus.text(4)) for number in range(QUESTIONS)]
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        print(f"{label:20}{pool.submit(new_chats, store, questions).result()}", flush=True)


def main() -> None:
    chats, corpus = int(sys.argv[1]) if sys.argv[1:] else 1000, Corpus()
    with tempfile.TemporaryDirectory() as folder:
        store = sys.argv[2] if sys.argv[2:] else f"{folder}/memory.db"
        with ctxfold.Conversation(store=store):  # keeps the connections open
            started = time.process_time()
            for _ in range(chats):
                write_chat(corpus, store, "ann", MESSAGES)
            each = 1000 * (time.process_time() - started) / (chats * MESSAGES)
            print(f"{chats * MESSAGES:,} messages in {chats:,} chats, stored and indexed in {each:.2f} ms each")
            print(
                " " * 20
                + "".join(
                    f"{name:>12}"
                    for name in ("clock, ms", "CPU, ms", "first, ms", "tokens", "before, MiB", "peak, MiB")
                )
            )
            measure(corpus, store, "alone")
            for number in range(2 * OTHER_USERS):
                write_chat(corpus, store, f"user{number // 2}", MESSAGES // 2)
            measure(corpus, store, "among 1,000 users")
        started = time.process_time()
        with ctxfold.Conversation(store=store, user="ann") as chat:
            chat.forget("c1.m3")
        print(f"forgetting one message: {time.process_time() - started:.2f} s of CPU")


if __name__ == "__main__":
    main()
