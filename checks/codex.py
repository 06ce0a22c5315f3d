"""The real Codex CLI through `ctxfold serve`, past a fold.

    npm install --prefix /tmp/codex @openai/codex@0.177.3
    python checks/codex.py /tmp/codex/node_modules/.bin/codex

Only the model is scripted: it is on loopback, and refuses what OpenAI would. Codex gets a new home and a dummy key.
Its last question can be answered only with the recall tool, which the proxy offers and Codex must never see.
"""

from __future__ import annotations

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from itertools import pairwise
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

from tests.chats import prose
from tests.proxy.provider import Provider, Say, Seen
from tests.proxy.servers import running, served

BUDGET, TURNS, STEPS = 20_000, 4, 6
RULE, FACT = "Never delete the ledger files.", "the heron nests by the old sluice"
CONFIG = """
model = "scripted"
model_provider = "ctxfold"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false

[model_providers.ctxfold]
name = "ctxfold"
base_url = "{url}/v1"
env_key = "DUMMY_KEY"
wire_api = "responses"
"""


class Model:
    """For each task it thinks aloud and runs a command several times, and then reports."""

    def __init__(self) -> None:
        self.calls = 0

    def __call__(self, seen: Seen) -> Say:
        if "One last thing" in seen.last:
            return Say(calls=[("recall_history", {"query": "heron"})], thinking="I will look it up.")
        if "Best match first" in seen.last:
            return Say(f"Found: {FACT}" if FACT in seen.last else "Not found.")
        self.calls += 1
        if self.calls % (STEPS + 1) == 0:
            return Say(f"Finished task {self.calls // (STEPS + 1)}.")
        text = prose(self.calls, 50) + f" Then {FACT}. " * (self.calls == 2) + prose(-self.calls, 50)
        return Say(text, [("exec_command", {"cmd": f"echo step {self.calls}"})], "One more step.")


def run_codex(codex: str, home: Path, prompt: str, *, resume: bool) -> str:
    command = [codex, "exec", "--skip-git-repo-check", *(["resume", "--last"] if resume else []), prompt]
    environment = {"PATH": os.environ["PATH"], "HOME": str(home), "DUMMY_KEY": "dummy"}
    done = subprocess.run(
        command, cwd=home, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=600
    )
    if done.returncode:
        sys.exit(f"FAILED: Codex ended with {done.returncode}\n{done.stderr[-2000:]}")
    return done.stdout.strip()


def main(codex: str) -> None:
    provider = Provider()
    provider.script, provider.window = Model(), BUDGET
    with tempfile.TemporaryDirectory() as folder, running(provider) as upstream:
        home = Path(folder)
        with served(upstream, "--budget", BUDGET, "--store", home / "memory.db", "--recall-tool") as proxy:
            (home / ".codex").mkdir()
            (home / ".codex" / "config.toml").write_text(CONFIG.format(url=proxy.url))
            prompts = [f"Do task 1. {RULE}", *(f"Do task {n + 1}." for n in range(1, TURNS)), "One last thing."]
            answers = [run_codex(codex, home, prompt, resume=n > 0) for n, prompt in enumerate(prompts)]
            lines = [json.loads(line) for line in re.findall(r'\{"method": "POST".*', proxy.log.read_text())]
        transcripts = "".join(path.read_text() for path in home.rglob("rollout-*.jsonl"))

    sent = [seen for seen in provider.seen if seen.format]
    folds = sum(line["action"] == "folded" for line in lines)
    breaks = sum(new.messages[: len(old.messages)] != old.messages for old, new in pairwise(sent))
    before, after = max(line.get("tokens_before", 0) for line in lines), max(seen.tokens for seen in sent)
    errors = [*provider.refused, *(line["error"] for line in lines if "error" in line)]
    names = {line.get("conversation") for line in lines}
    evidence = {
        "Codex finished every task": answers[:-1] == [f"Finished task {n + 1}." for n in range(TURNS)],
        f"{len(sent)} requests, with these errors: {errors}": not errors,
        f"a history of {before:,} tokens went in requests of at most {after:,}": before > BUDGET >= after,
        f"{folds} folds, and the prefix changed {breaks} times": 0 < breaks <= folds,
        "one conversation, named by Codex's header": names == {sent[0].headers["thread-id"]},
        "the standing instruction is in every request": all(RULE.encode() in seen.content for seen in sent),
        "the recall tool found a folded fact": answers[-1] == f"Found: {FACT}",
        "Codex never saw that call": FACT in transcripts and "recall_history" not in transcripts,
    }
    for claim, holds in evidence.items():
        print("ok    " if holds else "FAILED", claim)
    sys.exit(not all(evidence.values()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("codex", nargs="?", default="codex", help="the Codex program")
    main(parser.parse_args().codex)
