"""What hundreds of tools add to a turn, against five. CPU time, in one run."""

from __future__ import annotations

import json
import random
import statistics
import time
from itertools import islice
from typing import Any

from turns import agent_history, sentences

import ctxfold
from ctxfold.formats import FORMATS

BUDGET, MESSAGES = 64_000, 400


def tools(count: int, format: str) -> list[dict[str, Any]]:
    """About 170 tokens each, ten to a server."""
    rng = random.Random(0)

    def tool(number: int) -> dict[str, Any]:
        fields = {f"field_{n}": {"type": "string", "description": sentences(rng, 2)} for n in range(3)}
        name = f"mcp__server{number // 10}__action_{number}"
        return FORMATS[format].tool(name, sentences(rng, 3), {"type": "object", "properties": fields})

    return list(map(tool, range(count)))


def measure(model: str | None, format: str) -> None:
    chats = {count: ctxfold.Conversation(budget=BUDGET, model=model) for count in (5, 527)}
    offered = {count: [*tools(count, format), chat.recall_tool.definition(format)] for count, chat in chats.items()}
    turns: dict[int, list[float]] = {count: [] for count in chats}
    history = [
        in_format(message, format) for message in islice(agent_history(), MESSAGES) if message["role"] != "system"
    ]
    ctxfold.fit(history[:1], budget=BUDGET, model=model)
    for end in range(1, len(history)):
        for count, chat in chats.items() if history[end]["role"] == "assistant" else ():
            start = time.process_time()
            chat.fit(history[:end], tools=offered[count])
            turns[count].append((time.process_time() - start) * 1000)
    for count, (first, *later) in turns.items():
        usual = statistics.median(later)
        print(f"{format:<10}{count:>5}{first:>14.1f}{usual:>18.2f}{usual / statistics.median(turns[5][1:]):>7.2f}")


def in_format(message: dict[str, Any], format: str) -> dict[str, Any]:
    if format == "openai" or not (message.get("tool_calls") or message["role"] == "tool"):
        return message
    if message["role"] == "tool":
        result = {"type": "tool_result", "tool_use_id": message["tool_call_id"], "content": message["content"]}
        return {"role": "user", "content": [result]}
    calls = ((call["id"], call["function"]) for call in message["tool_calls"])
    uses = [
        {"type": "tool_use", "id": id, "name": it["name"], "input": json.loads(it["arguments"])} for id, it in calls
    ]
    return {"role": "assistant", "content": uses}


def main() -> None:
    print("format    tools  first fit ms  ordinary turn ms  ratio")
    measure(None, "openai")  # calls are wrapped
    measure("claude-sonnet-4-5", "anthropic")  # every definition is sent, deferred


if __name__ == "__main__":
    main()
