"""How often a fold waits for a summarizer that takes 500 ms, with turns one second apart.

Run: python benchmarks/summarizer.py [TURNS]
The conversations are generated, and run side by side. Nearly all of the time is spent asleep.
"""

import asyncio
import random
import statistics
import sys
import time

import ctxfold

SUMMARY_SECONDS, TURN_SECONDS = 0.5, 1.0
SUMMARY = "Goal: the user wants the stock reviewed. Finished: the first shelves."
WORDS = "crate pallet ledger invoice shelf barcode courier depot manifest carton forklift dock parcel label tariff"


def prose(rng, sentences):
    return " ".join(
        "The {} is beside the {} by the {}.".format(*rng.sample(WORDS.split(), 3)) for _ in range(sentences)
    )


def chat_turn(rng, turn):
    reply = {"role": "assistant", "content": prose(rng, rng.randint(8, 40))}
    return [reply, {"role": "user", "content": f"Now review row {turn}. {prose(rng, rng.randint(1, 4))}"}]


def tool_turn(rng, turn):
    """Most results are small, and a few are many times larger."""
    call = {"id": f"c{turn}", "type": "function", "function": {"name": "read", "arguments": f'{{"row": {turn}}}'}}
    output = prose(rng, min(int(rng.lognormvariate(3.7, 0.8)) + 1, 250))
    return [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": f"c{turn}", "content": output},
    ]


async def summarize(prompt):
    await asyncio.sleep(SUMMARY_SECONDS)
    return SUMMARY


async def converse(next_turn, budget, turns, seed):
    """For each request: its report, its seconds, and whether it shows the written summary."""
    rng, requests = random.Random(seed), []
    messages = [{"role": "user", "content": "Review the stock, row by row."}]
    await asyncio.sleep(rng.random())
    with ctxfold.Conversation(budget=budget, summarizer=summarize) as chat:
        for turn in range(turns):
            began = time.perf_counter()
            fitted = await chat.afit(messages)
            requests.append((fitted.report, time.perf_counter() - began, SUMMARY in str(fitted.messages)))
            messages += next_turn(rng, turn)
            await asyncio.sleep(TURN_SECONDS)
    return requests


async def row(name, next_turn, budget, turns):
    runs = await asyncio.gather(*(converse(next_turn, budget, turns, seed) for seed in range(3)))
    requests = [request for run in runs for request in run]
    folds = [request for request in requests if request[0].folded]
    prompt = sum(not report.summarizer.waited for report, _, _ in folds) / len(folds)
    written = sum(shown for _, _, shown in folds) / len(folds)
    calls = sum(report.summarizer.calls for report, _, _ in requests) / len(folds)
    median = statistics.median(seconds for _, seconds, _ in folds) * 1000
    return f"{name:<10}{budget:>8,}{len(folds):>7}{prompt:>10.0%}{written:>14.0%}{calls:>12.2f}{median:>11.0f}"


async def table(turns):
    kinds = {"chat": chat_turn, "tool loop": tool_turn}
    cases = [(name, next_turn, budget) for name, next_turn in kinds.items() for budget in (4000, 8000)]
    rows = await asyncio.gather(*(row(*case, turns) for case in cases))
    print(f"{'':<10}{'budget':>8}{'folds':>7}{'no wait':>10}{'with summary':>14}{'calls/fold':>12}{'median ms':>11}")
    print("\n".join(rows))


def main(turns=90):
    asyncio.run(table(turns))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:2]))
