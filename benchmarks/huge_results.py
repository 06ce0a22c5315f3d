"""One tool result of 10 MB: the peak memory of a fit, and how long it holds up the proxy's other requests.

Names given as arguments select kinds. Memory is that of a whole new process, and is read from /proc, so on Linux only.
A busy machine inflates the delay on the clock, so it is also given as the CPU time that the proxy used meanwhile.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx

sys.path.insert(0, str(Path(__file__).parent.parent))

from benchmarks.proxy import Upstream, body, first_byte
from benchmarks.reducers import KINDS, QUESTION
from tests.chats import assistant, call, result, user
from tests.proxy.servers import Served, running, served

BYTES, BUDGET = 10_000_000, 8000
FIT = f"""
import ctxfold, json, re, sys, time
history, began = json.load(sys.stdin), time.process_time()
ctxfold.fit(history, budget={BUDGET})
print(time.process_time() - began, re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def alone(history: list[dict]) -> tuple[float, float]:
    """CPU seconds and megabytes."""
    command = [sys.executable, "-c", FIT]
    run = subprocess.run(command, input=json.dumps(history), capture_output=True, text=True, check=True)
    seconds, kilobytes = map(float, run.stdout.split())
    return seconds, kilobytes / 1024


def cpu_milliseconds(proxy: Served) -> float:
    user_ticks, system_ticks = Path(f"/proc/{proxy.process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user_ticks) + int(system_ticks)) * 1000 / os.sysconf("SC_CLK_TCK")


def beside(client: httpx.Client, proxy: Served, name: str, history: list[dict]) -> tuple[float, float]:
    """The longest turn of a small conversation while the history is fitted: on the clock, and in the proxy's CPU."""
    url, content, clock, cpu = proxy.url, body(history), [], []
    with ThreadPoolExecutor(1) as pool:
        huge = pool.submit(first_byte, client, url, content, name)
        while not huge.done():
            small, before = [user("Hello."), assistant("Yes?"), user(f"Step {len(clock)}.")], cpu_milliseconds(proxy)
            clock.append(first_byte(client, url, body(small), f"beside-{name}")[0])
            cpu.append(cpu_milliseconds(proxy) - before)
            time.sleep(0.01)
    assert int(huge.result()[1]["x-ctxfold-tokens-after"]) <= BUDGET
    return max(clock), max(cpu)


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        running(Upstream()) as upstream,
        served(upstream, "--budget", BUDGET, "--store", f"{folder}/memory.db") as proxy,
        httpx.Client(timeout=300, trust_env=False) as client,
    ):
        first_byte(client, proxy.url, body([user("Hello.")]), "first")
        print(f"{'kind':14}{'CPU, s':>8}{'peak, MB':>10}{'longest delay, ms':>20}{'in CPU':>9}")
        for name in sys.argv[1:] or KINDS:
            history = [user(QUESTION), call("c", "read"), result("c", KINDS[name](BYTES))]
            (seconds, megabytes), (clock, cpu) = alone(history), beside(client, proxy, name, history)
            print(f"{name:14}{seconds:8.1f}{megabytes:10.0f}{clock:20.0f}{cpu:9.0f}", flush=True)


if __name__ == "__main__":
    main()
