"""What a fit costs as the history grows: the first fit, later turns, memory, and starting up.

`python benchmarks/turns.py LOG...` times the first fit of your own histories instead.
"""

from __future__ import annotations

import json
import random
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from importlib.resources import files
from itertools import count, islice
from typing import Any

import ctxfold
from ctxfold.inputs import read_input
from ctxfold.text.tokens import tokenizer

Message = dict[str, Any]

BUDGET = 32_000
TURNS = 200
WORDS = """order payment cache worker queue customer retry limit invoice schema index report deploy branch review test
failure timeout account region budget ticket summary export import window session token the a of to and is was for"""


def sentences(rng: random.Random, number: int) -> str:
    words = WORDS.split()
    return " ".join(" ".join(rng.choices(words, k=11)).capitalize() + "." for _ in range(number))


def agent_history() -> Iterator[Message]:
    """Without end: a request, three rounds that read a file, query a service and run tests, and a reply."""
    rng = random.Random(0)
    for turn in count():
        yield {"role": "user", "content": f"Look into ticket T-{turn}. {sentences(rng, 2)}"}
        code = (f"def step_{turn}_{n}(order):\n    return order.total * {rng.random():.3f}\n" for n in range(40))
        orders = [{"id": f"A-{rng.randrange(10**6)}", "total": n * 3.5, "note": sentences(rng, 1)} for n in range(12)]
        for name, arguments, output in (
            ("read", {"path": f"shop/part_{turn % 50}.py"}, "\n".join(code)),
            ("orders", {"ticket": f"T-{turn}"}, json.dumps(orders)),
            ("shell", {"command": f"pytest tests/test_{turn % 50}.py"}, f"{sentences(rng, 12)}\n12 passed in 0.4s"),
        ):
            call = {"id": f"{name}{turn}", "type": "function"}
            call["function"] = {"name": name, "arguments": json.dumps(arguments)}
            yield {"role": "assistant", "content": None, "tool_calls": [call]}
            yield {"role": "tool", "tool_call_id": call["id"], "content": output}
        yield {"role": "assistant", "content": sentences(rng, 6)}


def chat_history() -> Iterator[Message]:
    rng = random.Random(0)
    while True:
        yield {"role": "user", "content": sentences(rng, 1)}
        yield {"role": "assistant", "content": sentences(rng, 3)}


def seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def history_of(tokens: int) -> list[Message]:
    messages = []
    for message in agent_history():
        messages.append(message)
        tokens -= tokenizer().count(message["content"] or "")
        if tokens <= 0 and message["role"] == "tool":
            break
    return messages


def first_fit(tokens: int) -> None:
    """In a process of its own, so that its peak memory is its own. Libraries are loaded by a small fit before."""
    ctxfold.fit(history_of(40_000), budget=BUDGET)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    messages = history_of(tokens)
    counting = min(seconds(lambda: [tokenizer().count(m["content"] or "") for m in messages]) for _ in range(3))
    chat = ctxfold.Conversation(budget=BUDGET)
    fitting = seconds(lambda: chat.fit(messages))
    indexing = seconds(lambda: chat.search("payment timeout"))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    unit = 2**20 if sys.platform == "darwin" else 2**10
    print(
        f"{tokens:>12,}{counting:>12.3f}{fitting:>9.2f}{fitting / counting:>7.1f}{indexing:>10.2f}"
        f"{peak / unit:>10.0f}{(peak - before) / unit:>10.0f}"
    )


def strings_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from strings_in(inner)


def first_fit_of_logs(paths: list[str]) -> None:
    """Libraries are loaded by small fits before."""
    for example in ("en", "zh"):
        ctxfold.fit(read_input(str(files("ctxfold") / "examples" / f"{example}.json")).messages, budget=4000)
    print("      tokens  tokenize s    fit s  ratio  recalled  log")
    for path in paths:
        messages = read_input(path).messages
        start = time.perf_counter()
        report = ctxfold.Conversation(budget=BUDGET).fit(messages).report
        fitting = time.perf_counter() - start
        texts = list(strings_in(messages))
        counting = min(seconds(lambda texts=texts: [*map(tokenizer().count, texts)]) for _ in range(3))
        print(
            f"{report.tokens_before:>12,}{counting:>12.3f}{fitting:>9.2f}{fitting / counting:>7.1f}"
            f"{report.layers['recalled']:>10,}  {path}"
        )


def turns(length: int) -> tuple[float, float]:
    """The median turn of a chat of so many messages, with `append` and with the whole history passed."""
    source, chat = chat_history(), ctxfold.Conversation(budget=8000)
    messages = list(islice(source, length - 1))
    chat.fit(messages)
    appended, passed = [], []
    for _ in range(TURNS):
        messages += (new := list(islice(source, 2)))
        appended.append(seconds(lambda new=new: ([*map(chat.append, new)], chat.fit())))
    chat.fit(messages)
    for _ in range(TURNS):
        messages += islice(source, 2)
        passed.append(seconds(partial(chat.fit, messages)))
    return statistics.median(appended), statistics.median(passed)


def starting(*arguments: str) -> float:
    command = [sys.executable, *arguments]
    return min(seconds(lambda: subprocess.run(command, check=True, capture_output=True)) for _ in range(7))


def main() -> None:
    print("first fit of  tokenize s    fit s  ratio   index s   peak MB  grown MB", flush=True)
    for tokens in (100_000, 1_000_000):
        subprocess.run([sys.executable, __file__, str(tokens)], check=True)
    print("\n    messages   append ms   whole history ms")
    for length in (1000, 100_000):
        appended, passed = turns(length)
        print(f"{length:>12,}{appended * 1000:>12.2f}{passed * 1000:>19.2f}")
    print("\nstarting, Python included")
    for name, arguments in {
        "python alone": ("-c", "pass"),
        "import ctxfold": ("-c", "import ctxfold"),
        "import and a first small fit": ("-c", "import ctxfold; ctxfold.fit([dict(role='user', content='Hi')])"),
        "ctxfold --help": ("-m", "ctxfold", "--help"),
    }.items():
        print(f"{name:>30}{starting(*arguments) * 1000:>6.0f} ms")


if __name__ == "__main__":
    match sys.argv[1:]:
        case []:
            main()
        case [tokens] if tokens.isdigit():
            first_fit(int(tokens))
        case paths:
            first_fit_of_logs(paths)
