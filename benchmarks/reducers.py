"""CPU time to reduce a 20 MB result of each kind, against a tenth of it. Names given as arguments select kinds."""

from __future__ import annotations

import base64
import json
import random
import sys
import time
import uuid
from collections.abc import Callable

from ctxfold.reducers import reduce
from ctxfold.text.tokens import tokenizer

BYTES = 20_000_000
TOKENS = 2000
QUESTION = "Why did the payment for order 48213 time out in charge_card? 订单为什么超时？"
WORDS = "the order payment cache worker queue was sent to a customer after retry limit and then closed by its owner"
CHINESE = "订单 支付 缓存 队列 已经 发送 客户 重试 之后 关闭 仓库 发货"

Chance = random.Random
Generator = Callable[[int], str]


def repeated(piece: Callable[[int, Chance], str], before: str = "", after: str = "") -> Generator:
    def generate(size: int) -> str:
        chance, pieces, length = Chance(0), [], 0
        while length < size:
            pieces.append(piece(len(pieces), chance))
            length += len(pieces[-1].encode())
        return before + "".join(pieces) + after

    return generate


def words(chance: Chance, count: int) -> str:
    return " ".join(chance.choices(WORDS.split(), k=count))


def record(n: int, chance: Chance) -> str:
    return json.dumps({"id": n, "name": words(chance, 3), "price": n / 4, "tags": words(chance, 4).split()})


def log_line(n: int, chance: Chance) -> str:
    request = uuid.UUID(int=chance.getrandbits(128))
    return f"2025-03-01 10:{n % 60:02}:07 INFO [{request}] {words(chance, 2)} took {n % 900} ms\n"


def test_line(n: int, chance: Chance) -> str:
    failure = f"____ test_{n} ____\n>       assert total == {n}\nE       assert 3 == {n}\ntests/test_a.py:{n}: Error\n"
    return f"tests/test_a.py::test_{n} PASSED\n" if n % 500 else failure


KINDS: dict[str, Generator] = {
    "html": repeated(lambda n, c: f"<div><h2>Part {n}</h2><p>{words(c, 40)}.</p></div>\n", "<html><body>"),
    "html-table": repeated(lambda n, c: f"<tr><td>{n}</td><td>{words(c, 9)}</td></tr>\n", "<html><body><table>"),
    "search": repeated(lambda n, c: f"## Result {n}\nhttps://example.com/{n}\n{words(c, 20)}. {words(c, 20)}.\n\n"),
    "markdown": repeated(lambda n, c: f"## Part {n}\n\n{words(c, 30)}.\n\n```sh\nrun {n}\n```\n\n"),
    "chinese": repeated(lambda n, c: "".join(c.choices(CHINESE.split(), k=20)) + "。\n"),
    "json": repeated(lambda n, c: record(n, c) + ",", '{"orders": [', "{}]}"),
    "json-lines": repeated(lambda n, c: record(n, c) + "\n"),
    "csv": repeated(lambda n, c: f'{n},"{words(c, 5)}",{n / 4}\n', "id,name,price\n"),
    "yaml": repeated(lambda n, c: f"- name: pod-{n}\n  note: {words(c, 6)}\n  phase: Running\n"),
    "log": repeated(log_line),
    "tests": repeated(test_line, after="9 failed, 900 passed in 3.1s\n"),
    "code": repeated(lambda n, c: f"def step_{n}(order):\n    note = '{words(c, 6)}'\n    return order + {n}\n\n"),
    "diff": repeated(lambda n, c: f"diff --git a/{n}.py b/{n}.py\n@@ -1,9 +1,9 @@\n" + f"+{words(c, 8)}\n" * 9),
    "paths": repeated(lambda n, c: f"/srv/shop/src/part{n // 900}/unit{n // 30}/file_{n}.py\n"),
    "tree": repeated(lambda n, c: f"│   ├── file_{n}.py\n" if n % 30 else f"├── unit{n}\n", ".\n"),
    "grep": repeated(lambda n, c: f"src/unit{n // 9}.py:{n}:    {words(c, 7)}\n"),
    "base64": lambda size: base64.b64encode(Chance(0).randbytes(size * 3 // 4)).decode(),
    "one-letter": lambda size: "A" * size,
    "chinese-line": repeated(lambda n, c: c.choice(CHINESE.split())),
    "json-minified": repeated(lambda n, c: f'{{"id":{n},"to":"{words(c, 1)}","tags":["a","b"]}},', "[", "{}]"),
    "json-numbers": repeated(lambda n, c: f"{c.randrange(99_999)},", "[", "0]"),
    "aligned": repeated(lambda n, c: f"pod-{n:<9}{words(c, 1):<12}{n % 90}\n", "NAME         STATE       AGE\n"),
    "endless-line": repeated(lambda n, c: f"{n};"),
    "short-lines": repeated(lambda n, c: f"{n}\n"),
    "deep-json": lambda size: "[" * (size // 2) + "]" * (size // 2),
    "deep-html": lambda size: "<html>" + "<div>x" * (size // 6),
    "broken-html": repeated(lambda n, c: f"<p><b><a href='{n}>{words(c, 5)}</i></div><td <", "<html>"),
}


def seconds(text: str) -> float:
    start = time.process_time()
    reduce(text, TOKENS, ref="m1", tokenizer=tokenizer(), question=QUESTION, warn=print)
    return time.process_time() - start


def main() -> None:
    for generate in KINDS.values():
        seconds(generate(20_000))  # loads every reducer
    print(f"{'kind':14}{'30 kB, ms':>10}{'2 MB, s':>10}{'20 MB, s':>10}{'ratio':>8}")
    for name in sys.argv[1:] or KINDS:
        small, tenth, whole = (seconds(KINDS[name](size)) for size in (30_000, BYTES // 10, BYTES))
        print(f"{name:14}{small * 1000:10.1f}{tenth:10.2f}{whole:10.2f}{whole / tenth:8.1f}", flush=True)


if __name__ == "__main__":
    main()
