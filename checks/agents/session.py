"""One agent's work through `ctxfold run`, against a model that follows the task's script."""

import json
import os
import re
import subprocess
import sys
from collections import deque
from dataclasses import replace
from typing import NamedTuple

from checks.agents import task
from ctxfold.settings import RECALL_TOOL
from tests.chats import text_of
from tests.proxy.gemini_provider import tokens_of
from tests.proxy.provider import Say
from tests.proxy.servers import running

TURN_SECONDS = 900
ASKS_FOR_NOTES = "<refs>"
SUMMARY = "Most rates are raised, and the notes on them are read."
NOTES = "I have been reading the notes in order, and raising one rate after another."
PAUSE, DONE, FOUND = "One rate is left.", "Every rate is raised.", "I found where it nests."


class Request(NamedTuple):
    kind: str  # work, lookup (with the answer to one), notes, summary or other
    tokens: int
    body: dict
    headers: dict
    asked: str = ""  # what the user is waiting for
    rates: str = ""  # the file as it then stood


def history_of(body):
    return body.get("messages") or body.get("input") or body["contents"]


def prompt_of(body):
    system = body.get("system") or body.get("instructions") or body.get("systemInstruction")
    return _as_cached([body.get("tools"), system, *history_of(body)])


def _as_cached(value):
    """Without cache markers, which move, and without Claude Code's billing line, which the provider leaves out."""
    if isinstance(value, list):
        return [_as_cached(each) for each in value if not str(each).startswith("{'type': 'text', 'text': 'x-anthropic")]
    if not isinstance(value, dict):
        return value
    if isinstance(value.get("content"), str):
        value = {**value, "content": [{"type": "text", "text": value["content"]}]}
    return {key: _as_cached(each) for key, each in value.items() if key != "cache_control"}


class Model:
    def __init__(self, client, repository):
        self.requests = []
        self.provider = client.provider()
        self.provider.script = self._answer
        self._recent = deque(maxlen=4)
        self._client, self._repository = client, repository
        self._script = task.steps(client, repository, self._in_view) if client.uses_tools else task.dialogue()
        self._asked, self._has_looked, self._is_looking = task.TASK, False, False

    def _in_view(self):
        return text_of(self.provider.seen[-1].body)

    def _look_up(self, query):
        self._is_looking = True
        return Say(calls=[(RECALL_TOOL, {"query": query})], thinking=self._client.thinking)

    def _answer(self, _):
        seen = self.provider.seen[-1]
        body, said = seen.body, text_of(seen.body)
        if ASKS_FOR_NOTES in text_of(history_of(body)[-3:]):
            kind, reply = "notes", Say(f"Found:\n- {NOTES}")
        elif self._client.asks_for_summary in said:
            # It can name the task only if that is in view.
            kind, reply = "summary", self._client.summary(f"{SUMMARY} {task.TASK * (task.TASK in said)}")
        elif "responseJsonSchema" in body.get("generationConfig", ()):  # Gemini CLI asks who is next, and about loops
            speaker = "model" if PAUSE in text_of(body["contents"][-2]) else "user"
            answer = {"reasoning": "", "next_speaker": speaker, "unproductive_state_confidence": 0}
            kind, reply = "other", Say(json.dumps(answer))
        elif self._is_work(body, said):
            kind, self._is_looking = "lookup" if self._is_looking else "work", False
            reply = self._work(said)
        else:
            kind, reply = "other", Say("Raise the rates")
        tokens = tokens_of(body) if seen.format == "gemini" else seen.tokens
        rates = (self._repository / "rates.py").read_text()
        self.requests.append(Request(kind, tokens, body, seen.headers, self._asked, rates))
        return replace(reply, cached_share=self._cached_share(body))

    def _cached_share(self, body):
        """How much of a request a cache would have, by the messages that it shares with a recent one."""
        parts = [json.dumps(part, sort_keys=True) for part in prompt_of(body)]
        shared = max((n for n in range(len(parts) + 1) for old in self._recent if old[:n] == parts[:n]), default=0)
        self._recent.append(parts)
        return sum(map(len, parts[:shared])) / sum(map(len, parts))

    def _is_work(self, body, said):
        if "memory extraction subagent" in said:  # qwen-code's, which has tools too
            return False
        if not self._client.uses_tools:
            return "Act as an expert software developer" in said
        return task.HOUSE in said or f'"{self._client.read("")[0]}"' in json.dumps(body.get("tools"))

    def _work(self, said):
        if not self._client.uses_tools:
            self._asked, reply = next(self._script)
            return Say(reply)
        if step := next(self._script, None):
            if step.verb == "recall":
                return self._look_up(*step.arguments)
            reported = self._client.full_window if step.fills_window else None
            reply = self._client.call(*getattr(self._client, step.verb)(*step.arguments)) if step.verb else Say(PAUSE)
            return replace(reply, input_tokens=reported)
        if task.QUESTION not in said:
            return Say(DONE)
        self._asked = task.QUESTION
        if self._has_looked:
            return Say(f"{DONE} {FOUND}" if task.FACT in said else "I cannot find it.")
        self._has_looked = True
        return self._look_up("heron nests")


class Session:
    def __init__(self, client, program, home):
        self.client, self.home, self.repository = client, home, home / "repository"
        self.model = Model(client, self.repository)
        self.runs, self.settings = [], {}
        self._program = program

    def run(self):
        with running(self.model.provider) as upstream:
            self.settings = self.client.home_files(upstream)
            _write(self.home, self.settings)
            _write(self.repository, task.files(self.client))
            _write(self.home, {".gitconfig": "[user]\nname = check\nemail = check@example.com\n"})
            environment = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}
            environment |= {"HOME": str(self.home), "TMPDIR": str(self.home), "PWD": str(self.repository)}
            environment |= self.client.environment(upstream)
            here = {"cwd": self.repository, "env": environment, "text": True, "capture_output": True}
            subprocess.run("git init && git add . && git commit -m Start", shell=True, check=True, **here)
            for turn, (arguments, typed) in enumerate(self.client.turns()):
                flags = ["--budget", str(self.client.budget)] if self.client.budget else []
                command = [sys.executable, "-m", "ctxfold", "run", *flags, "--", self._program, *arguments]
                self.runs.append(ended := subprocess.run(command, input=typed, timeout=TURN_SECONDS, **here))
                (self.home / f"turn-{turn}.txt").write_text(f"{ended.stdout}\n{ended.stderr}")

    @property
    def log(self):
        """The proxy's lines for requests that it fitted, or could not."""
        text = "".join(file.read_text() for file in self.home.glob(".local/share/ctxfold/run.log"))
        lines = map(json.loads, re.findall(r'\{"method": "POST".*', text))
        return [line for line in lines if "tokens_after" in line or "unfitted" in line]


def _write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
