"""What hundreds of tools add to a turn, against five. CPU time, in one run."""

from __future__ import annotations

import random
import statistics
import time
from itertools import islice
from typing import Any

from turns import agent_history, sentences

import ctxfold
from ctxfold.formats import FORMATS

BUDGET, MESSAGES = 64_000, 400


def tools(count: int) -> list[dict[str, Any]]:
    """About 170 tokens each, ten to a server."""
    rng = random.Random(0)

    def tool(number: int) -> dict[str, Any]:
        fields = {f"field_{n}": {"type": "string", "description": sentences(rng, 2)} for n in range(3)}
        name = f"mcp__server{number // 10}__action_{number}"
        return FORMATS["openai"].tool(name, sentences(rng, 3), {"type": "object", "properties": fields})

    return list(map(tool, range(count)))


def main() -> None:
    chats = {count: ctxfold.Conversation(budget=BUDGET) for count in (5, 527)}
    offered = {count: [*tools(count), chat.recall_tool.definition("openai")] for count, chat in chats.items()}
    turns: dict[int, list[float]] = {count: [] for count in chats}
    history = list(islice(agent_history(), MESSAGES))
    ctxfold.fit(history[:1], budget=BUDGET)
    for end in range(1, MESSAGES):
        for count, chat in chats.items() if history[end]["role"] == "assistant" else ():
            start = time.process_time()
            chat.fit(history[:end], tools=offered[count])
            turns[count].append((time.process_time() - start) * 1000)
    print("tools  first fit ms  ordinary turn ms  ratio")
    for count, (first, *later) in turns.items():
        usual = statistics.median(later)
        print(f"{count:>5}{first:>14.1f}{usual:>18.2f}{usual / statistics.median(turns[5][1:]):>7.2f}")
    start = time.process_time()
    chats[527].recall_tool({"tools": "export an invoice report"})
    print(f"a lookup: {(time.process_time() - start) * 1000:.1f} ms")


if __name__ == "__main__":
    main()
