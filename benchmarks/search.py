"""How long a search, and a turn that recalls, take as a stored conversation grows.

    python benchmarks/search.py [MESSAGES]

The messages are generated: words by Zipf's law, one message in five Chinese, twenty a day. The embedder is a table of
random word vectors, so the times are those of ctxfold and leave out the model's.
"""

from __future__ import annotations

import itertools
import random
import statistics
import sys
import tempfile
import time
import zlib
from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np

import ctxfold

WIDTH = 384  # of the usual small sentence encoders
VOCABULARY = 30_000
QUERIES = 40
CHINESE = [
    "预算",
    "会议",
    "项目",
    "合同",
    "机票",
    "酒店",
    "发票",
    "客户",
    "方案",
    "测试",
    "部署",
    "周报",
    "体检",
    "房租",
    "快递",
    "课程",
    "咖啡",
    "跑步",
    "账单",
    "生日",
]
ASKINGS = ("{}", "What did I say about {}?", "When did we discuss {} in March?", "我之前说过的{}是什么？")


class Corpus:
    def __init__(self) -> None:
        self.random = random.Random(0)
        syllables = [consonant + vowel for consonant in "bdfgklmnprtvz" for vowel in "aiou"]
        self.words = self.random.sample(
            ["".join(parts) for parts in itertools.product(syllables, repeat=3)], VOCABULARY
        )
        self.weights = list(itertools.accumulate(1 / rank for rank in range(1, VOCABULARY + 1)))
        self.vectors = np.random.default_rng(0).standard_normal((4096, WIDTH), np.float32)

    def text(self, words: int) -> str:
        if self.random.random() < 0.2:
            return "".join(self.random.choices(CHINESE, k=words))
        return " ".join(self.random.choices(self.words, cum_weights=self.weights, k=words))

    def history(self, messages: int) -> list[dict[str, str]]:
        history = []
        for number in range(messages):
            day = datetime(2012, 1, 1, 9) + timedelta(number // 20)
            stamp = "" if number % 20 else f"[{day:%Y-%m-%d %H:%M}] "
            history.append({"role": ("user", "assistant")[number % 2], "content": f"{stamp}{self.text(20)}."})
        return history

    def embed(self, texts: list[str]) -> list[np.ndarray]:
        rows = ([zlib.crc32(word.encode()) % len(self.vectors) for word in text.split()] for text in texts)
        return [self.vectors[row].sum(axis=0) for row in rows]


def milliseconds(work: Callable[[str], object], texts: Iterable[str]) -> float:
    """The median, in processor time."""
    times = []
    for text in texts:
        start = time.process_time()
        work(text)
        times.append(1000 * (time.process_time() - start))
    return statistics.median(times)


def measure(corpus: Corpus, store: Path, with_vectors: bool) -> str:
    settings = {"store": store, "budget": 8000, "embedder": corpus.embed if with_vectors else None}
    queries = [ASKINGS[number % len(ASKINGS)].format(corpus.text(4)) for number in range(QUERIES)]
    with ctxfold.Conversation("chat", **settings) as chat:
        indexing = milliseconds(chat.search, queries[:1])
    with ctxfold.Conversation("chat", **settings) as chat:

        def search(query: str) -> None:
            if not chat.search(query):
                raise SystemExit(f"nothing was found for {query!r}")

        def turn(query: str) -> None:
            chat.append({"role": "user", "content": query})
            chat.fit()
            chat.append({"role": "assistant", "content": corpus.text(20)})

        reopening = milliseconds(search, queries[:1])
        searching, turning = milliseconds(search, queries), milliseconds(turn, queries[1 :: len(ASKINGS)])
    return f"{indexing / 1000:>10.1f}{reopening / 1000:>10.2f}{searching:>11.1f}{turning:>9.1f}"


def main() -> None:
    largest = int(sys.argv[1]) if len(sys.argv) > 1 else 100_000
    corpus = Corpus()
    print(f"{'messages':>9}  {'by':8}{'index, s':>10}{'reopen, s':>10}{'search, ms':>11}{'turn, ms':>9}")
    for messages in (largest // 100, largest):
        with tempfile.TemporaryDirectory() as folder:
            store = Path(folder, "memory.db")
            with ctxfold.Conversation("chat", store=store, budget=8000, strategy="summary") as chat:
                chat.fit(corpus.history(messages))
            for with_vectors in (False, True):
                name = "vectors" if with_vectors else "words"
                print(f"{messages:>9,}  {name:8}{measure(corpus, store, with_vectors)}", flush=True)


if __name__ == "__main__":
    main()
