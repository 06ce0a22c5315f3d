"""Short runs beside the long task: an MCP server of 300 tools, and a program on the Claude Agent SDK."""

import json
import os
import re
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

from checks.agents import task
from checks.agents.clients import ClaudeCode, Opencode
from checks.agents.session import TURN_SECONDS, prompt_of
from ctxfold.settings import RECALL_TOOL
from tests.chats import text_of
from tests.proxy.provider import Say
from tests.proxy.servers import running

ROOT = Path(__file__).parents[2]


class Errand:
    """For a `Client`. `replies` scripts the model, and `evidence` judges the requests that had tools."""

    flags = ()

    def run(self, program, home):
        """Each claim, and whether it holds."""
        provider, requests = self.provider(), []
        replies = self.replies(home, requests)

        def answer(seen):
            if not seen.body.get("tools"):
                return Say("A title")
            requests.append(seen)
            return next(replies, Say("Done."))

        provider.script = answer
        with running(provider) as upstream:
            for name, text in self.files(upstream, home).items():
                (home / name).parent.mkdir(parents=True, exist_ok=True)
                (home / name).write_text(text)
            environment = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}
            environment |= {"HOME": str(home), "TMPDIR": str(home), "PWD": str(home), **self.environment(upstream)}
            command = [sys.executable, "-m", "ctxfold", "run", *self.flags, "--", program, *self.command_line()]
            here = {"cwd": home, "env": environment, "text": True, "capture_output": True}
            ended = subprocess.run(command, input="", timeout=TURN_SECONDS, **here)
        (home / "output.txt").write_text(f"{ended.stdout}\n{ended.stderr}")
        (home / "requests.json").write_text(json.dumps([seen.body for seen in requests]))
        yield "it ends well, and the provider refused nothing", not ended.returncode and not provider.refused
        yield from self.evidence(home, requests, ended.stdout + ended.stderr)


class OpencodeWithManyTools(Errand, Opencode):
    def files(self, upstream, home):
        ((name, text),) = self.home_files(upstream).items()
        command = [sys.executable, "-m", "checks.agents.mcp_server", str(home / "calls.jsonl")]
        server = {"type": "local", "command": command, "environment": {"PYTHONPATH": str(ROOT)}, "timeout": 120_000}
        return {name: json.dumps(json.loads(text) | {"mcp": {"port": server}})}

    def command_line(self):
        return self.arguments("Let boat P-7 moor.", resume=False)

    def replies(self, home, requests):
        yield Say(calls=[(RECALL_TOOL, {"tools": "approve a harbour permit"})])
        found = re.search(r'"name":"(.+?)"', requests[-1].messages[-1]["content"])
        yield Say(calls=[(RECALL_TOOL, {"call": found and found[1], "arguments": {"id": "P-7", "note": "泊位"}})])

    def evidence(self, home, requests, printed):
        first, last = requests[0], requests[-1]
        offered, calls = first.body["tools"], "".join(file.read_text() for file in home.glob("calls.jsonl"))
        names = set(re.findall(r"[a-z]+_(?:list|create|archive|approve|export)_[a-z]+", json.dumps(offered)))
        yield f"{len(offered)} definitions are sent, in a request of {first.tokens:,} tokens", len(offered) < 60
        yield f"{len(names)} of the server's 300 names are in view", len(names) == 300
        made = [["harbour_approve_permit", {"id": "P-7", "note": "泊位"}]]
        yield "the server ran the tool that the model found, once", list(map(json.loads, calls.splitlines())) == made
        yield "the model read its result", "seal 4471" in text_of(last.messages[-1])
        yield "the agent showed an ordinary call", "harbour_approve_permit" in printed and RECALL_TOOL not in printed
        prompts = [prompt_of(seen.body) for seen in requests]
        yield "each request starts with the one before", all(b[: len(a)] == a for a, b in pairwise(prompts))


class ClaudeAgentSdk(Errand, ClaudeCode):
    registry, name, package, version, program = "pip", "claude-sdk", "claude-agent-sdk", "0.2.205", "python"
    budget, pages = 40_000, 24
    flags = ("--budget", str(budget))

    def files(self, upstream, home):
        return {f"notes/{number}.txt": task.page(number) for number in range(self.pages)}

    def environment(self, upstream):
        return super().environment(upstream) | {"ANTHROPIC_BASE_URL": upstream}

    def command_line(self):
        return [ROOT / "examples" / "claude_agent_sdk_agent.py", task.QUESTION]

    def replies(self, home, requests):
        for number in range(self.pages):
            yield self.call(*self.read(f"{home}/notes/{number}.txt"))
        yield self.call(RECALL_TOOL, {"query": "heron nests"})
        yield Say(task.FACT if task.FACT in text_of(requests[-1].messages[-1]) else "I cannot find it.")

    def evidence(self, home, requests, printed):
        largest = max(seen.tokens for seen in requests)
        yield f"the largest of {len(requests)} requests has {largest:,} tokens", largest <= self.budget
        yield "its history was folded", "<folded_history>" in text_of(requests[-1].messages)
        yield "the program printed what the model looked up", task.FACT in printed
