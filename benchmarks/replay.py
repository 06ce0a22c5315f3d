"""The time that `ctxfold replay` takes for all strategies, and the size of its page.

It replays the log given as an argument, or else a generated coding session of 430 requests and about 180,000 tokens.

To take the picture in docs/replay.md again, run that page's first command, and then:

    chromium --headless --hide-scrollbars --window-size=1280,2000 --screenshot=docs/replay.png \\
        "file://$PWD/replay.html#strategy=hybrid&find=63+patrons"
"""

from __future__ import annotations

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

REQUESTS, REQUESTS_A_TURN, FILES, BUDGET = 430, 5, 38, 32_000
NOUNS = "order payment cache worker queue invoice ledger session theme cursor border token window parser route"


def coding_session() -> Iterator[dict[str, Any]]:
    """An agent that reads, edits and tests, and edits lines that it read long before."""
    chance, nouns = random.Random(0), NOUNS.split()

    def line() -> str:
        return "    {}_{} = load_{}({}, limit={})".format(*chance.sample(nouns, 4), chance.randrange(100, 9999))

    paths = [f"src/{chance.choice(nouns)}/part_{number}.py" for number in range(FILES)]
    read: dict[str, list[str]] = {}
    for number in range(REQUESTS):
        path = chance.choice(paths)
        if number % REQUESTS_A_TURN == 0:
            yield {
                "role": "user",
                "content": "The {} still breaks the {}. Look at {}.".format(*chance.sample(nouns, 2), path),
            }
        if number % REQUESTS_A_TURN == REQUESTS_A_TURN - 1:
            yield {"role": "assistant", "content": f"I changed the limits in {path}, and the tests pass."}
            continue
        if path not in read:
            read[path] = [line() for _ in range(chance.randrange(60, 240))]
            name, arguments, output = "read", {"path": path}, "\n".join(read[path])
        elif chance.random() < 0.5:
            start = chance.randrange(len(read[path]) - 5)
            old, read[path][start : start + 5] = read[path][start : start + 5], (new := [line() for _ in range(5)])
            name, arguments, output = (
                "edit",
                {"path": path, "oldText": "\n".join(old), "newText": "\n".join(new)},
                "Done.",
            )
        else:
            tests = (f"tests/test_{noun}.py::test_{chance.randrange(999)} PASSED" for noun in nouns)
            name, arguments, output = "bash", {"command": f"pytest -v -k {chance.choice(nouns)}"}, "\n".join(tests)
        call_id = f"toolu_{number}"
        yield {"role": "assistant", "content": [{"type": "tool_use", "id": call_id, "name": name, "input": arguments}]}
        yield {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call_id, "content": output}]}


def measure(log: Path, page: Path, label: str, *flags: str) -> None:
    command = [sys.executable, "-m", "ctxfold", "replay", log, f"--budget={BUDGET}", "--json", "--html", page, *flags]
    start, before = time.perf_counter(), os.times()
    run = subprocess.run(command, capture_output=True, encoding="utf-8", check=False)
    seconds, after = time.perf_counter() - start, os.times()
    if run.returncode:
        sys.exit(run.stderr)
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    figures = json.loads(run.stdout)
    requests, tokens = sum(one["requests"] for one in figures["logs"]), figures["results"][0]["peak_tokens"]
    print(f"{label:<12}{requests:>9,}{tokens:>10,}{seconds:>9.1f}{cpu:>8.1f}{page.stat().st_size / 1e6:>9.2f}")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        log, page = Path(folder, "session.json"), Path(folder, "page.html")
        if sys.argv[1:]:
            log = Path(sys.argv[1])
        else:
            log.write_text(json.dumps({"model": "claude-sonnet-4-5", "messages": [*coding_session()]}))
        print(f"{'processes':<12}{'requests':>9}{'tokens':>10}{'seconds':>9}{'CPU s':>8}{'page MB':>9}")
        measure(log, page, "default")
        measure(log, page, "one", "--jobs=1")


if __name__ == "__main__":
    main()
