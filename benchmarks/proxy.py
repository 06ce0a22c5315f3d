"""What `ctxfold serve` costs: time to first byte, many streams at once, and a large fold beside small requests.

    python benchmarks/proxy.py [--store postgresql://…]

The proxy is a process of its own, with a SQLite store unless another is named. Its CPU time and memory are read from
its metrics, which have them on Linux. On a busy machine, trust the CPU time.
"""

from __future__ import annotations

import argparse
import asyncio
import json
import re
import sys
import tempfile
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median, quantiles

import httpx

sys.path.insert(0, str(Path(__file__).parent.parent))

from tests.chats import assistant, call, prose, result, system, user
from tests.proxy.servers import running, served

BUDGET, TURNS = 150_000, 60
STREAMS, WAVES, EVENTS = 200, 6, 20
PATH, JSON = "/v1/chat/completions", {"content-type": "application/json"}
EVENT = b'data: {"choices":[{"index":0,"delta":{"content":"word "}}]}\n\n'


class Upstream:
    """Answers at once, and reads nothing. In a wave, no stream goes on until all of them are open."""

    def __init__(self) -> None:
        self.wave = asyncio.Barrier(STREAMS)

    async def __call__(self, scope, receive, send) -> None:
        while (await receive()).get("more_body"):
            pass
        await send({"type": "http.response.start", "status": 200, "headers": [(b"content-type", b"text/event-stream")]})
        await send({"type": "http.response.body", "body": EVENT, "more_body": True})
        if scope["query_string"] == b"wave":
            await self.wave.wait()
            for _ in range(EVENTS - 1):
                await asyncio.sleep(0.02)
                await send({"type": "http.response.body", "body": EVENT, "more_body": True})
        await send({"type": "http.response.body", "body": b"data: [DONE]\n\n"})


def turns(count: int, seed: str) -> list[dict]:
    """About a thousand tokens each, in four messages."""
    messages = []
    for n in range(count):
        key = f"{seed}-{n}"
        messages += [user(f"Look at page {key}."), call(f"c{key}", page=n), result(f"c{key}", prose(key, 75))]
        messages.append(assistant(prose(f"-{key}", 15)))
    return messages


def body(messages: list[dict]) -> bytes:
    return json.dumps({"model": "gpt-4.1", "stream": True, "messages": messages}).encode()


def first_byte(client: httpx.Client, url: str, content: bytes, name: str | None) -> tuple[float, httpx.Headers]:
    """In milliseconds."""
    headers, start = JSON | ({"x-ctxfold-id": name} if name else {}), time.perf_counter()
    with client.stream("POST", url + PATH, content=content, headers=headers) as response:
        chunks = response.raise_for_status().iter_raw()
        next(chunks)
        elapsed = time.perf_counter() - start
        list(chunks)
    return elapsed * 1000, response.headers


def metric(client: httpx.Client, url: str, name: str) -> float:
    found = re.search(rf"^{name} (\S+)", client.get(f"{url}/metrics").text, re.MULTILINE)
    return float(found[1]) if found else float("nan")


def ordinary_turns(client: httpx.Client, proxy: str, upstream: str, size: int, *, named: bool) -> None:
    seed = uuid.uuid4().hex[:6]
    name, history = seed if named else None, [system(), *turns(size, seed), user("Go on.")]
    first_byte(client, proxy, body(history), name)
    added, cpu = [], metric(client, proxy, "process_cpu_seconds_total")
    for n in range(TURNS):
        history += [call(f"d{n}", page=n), result(f"d{n}", prose(n, 10))]
        through, headers = first_byte(client, proxy, content := body(history), name)
        added.append(through - first_byte(client, upstream, content, name)[0])
    cpu = (metric(client, proxy, "process_cpu_seconds_total") - cpu) * 1000 / TURNS
    before, after = (int(headers[f"x-ctxfold-tokens-{when}"]) for when in ("before", "after"))
    print(
        f"{before:>7,} -> {after:>7,} tokens, {'by id' if named else 'by prefix':<9}  "
        f"median {median(added):5.1f} ms  p90 {quantiles(added, n=10)[-1]:5.1f} ms  CPU {cpu:4.1f} ms"
    )


async def wave(proxy: str, histories: list[list[dict]]) -> int:
    """The number of streams that went wrong."""

    async def one(client: httpx.AsyncClient, history: list[dict]) -> bool:
        history += [assistant("word " * EVENTS), user("Go on.")]
        response = await client.post(f"{proxy}{PATH}?wave", content=body(history), headers=JSON)
        return "x-ctxfold-tokens-after" in response.headers and response.content.count(EVENT) == EVENTS

    async with httpx.AsyncClient(limits=httpx.Limits(max_connections=None), timeout=300, trust_env=False) as client:
        outcomes = await asyncio.gather(*(one(client, history) for history in histories), return_exceptions=True)
    return sum(outcome is not True for outcome in outcomes)


def many_streams(client: httpx.Client, proxy: str) -> None:
    histories = [turns(2, uuid.uuid4().hex[:6])[:-1] for _ in range(STREAMS)]
    errors, sizes = 0, []
    for _ in range(WAVES):
        errors += asyncio.run(wave(proxy, histories))
        sizes.append(metric(client, proxy, "process_resident_memory_bytes") / 2**20)
    print(f"{WAVES} waves, {errors} errors; memory after each, in MB: {' '.join(f'{size:.0f}' for size in sizes)}")


def beside_a_fold(client: httpx.Client, proxy: str) -> None:
    seed = uuid.uuid4().hex[:6]
    large, history = body([*turns(1500, seed), user("Go on.")]), [user("Hello.")]

    def small() -> float:
        history.extend((assistant("Yes."), user(f"Step {len(history)}.")))
        time.sleep(0.02)
        return first_byte(client, proxy, body(history), f"small-{seed}")[0]

    alone, beside = [small() for _ in range(30)], []
    with ThreadPoolExecutor(1) as pool:
        fold = pool.submit(first_byte, client, proxy, large, f"large-{seed}")
        while not fold.done():
            beside.append(small())
    elapsed, headers = fold.result()
    print(f"a fold of {int(headers['x-ctxfold-tokens-before']):,} tokens took {elapsed:,.0f} ms")
    print(f"small requests alone: median {median(alone):.1f} ms, longest {max(alone):.0f} ms")
    print(f"{len(beside)} beside the fold: median {median(beside):.1f} ms, longest {max(beside):.0f} ms")


def main(store: str | None = None) -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        running(Upstream()) as upstream,
        served(upstream, "--budget", BUDGET, "--store", store or f"{folder}/memory.db") as proxy,
        httpx.Client(timeout=300, trust_env=False) as client,
    ):
        url = proxy.url
        print("Added time to first byte for an ordinary turn")
        for size, named in ((105, True), (105, False), (200, True), (200, False)):
            ordinary_turns(client, url, upstream, size, named=named)
        print(f"\n{STREAMS} streams at once")
        many_streams(client, url)
        print("\nTime to first byte beside a large fold")
        beside_a_fold(client, url)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--store")
    main(parser.parse_args().store)
