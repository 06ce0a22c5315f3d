"""OpenClaw's messages, and the order and budgets of its calls as seen in version 2026.9.6."""

import json
import subprocess
from itertools import count
from pathlib import Path

from ctxfold.text.tokens import DEFAULT_VOCABULARY, tokenizer
from tests.chats import prose, text_of

RULE = "Never deploy on a Friday."
DETAIL = "The heron nests behind the old lighthouse."
SYSTEM = prose("system", 300)
TOOLS = [{"name": name, "description": prose(name, 50), "parameters": {}} for name in ("exec", "read", "hidden")]
RESERVE = 4000

_clock = count(1_800_000_000_000, 1000)


def tokens(value):
    return tokenizer(DEFAULT_VOCABULARY).count(value)


FRAME = tokens(SYSTEM) + tokens(json.dumps(TOOLS[:2]))


def message(role, content, **fields):
    return {"role": role, "content": content, "timestamp": next(_clock), "__openclaw": {"runId": "r"}, **fields}


def text(words):
    return {"type": "text", "text": words}


def user(words):
    return message("user", words)


def reply(*blocks, **fields):
    content = [text(block) if isinstance(block, str) else block for block in blocks]
    return message("assistant", content, api="openai-completions", model="m1", stopReason="stop", **fields)


def call(call_id, **arguments):
    return {"type": "toolCall", "id": call_id, "name": "exec", "arguments": arguments}


def result(call_id, output):
    return message("toolResult", [text(output)], toolCallId=call_id, toolName="exec", isError=False)


def tool_round(number, sentences=60):
    output = prose(number, sentences) + (f" {DETAIL} {prose('more', 30)}" if number == 0 else "")
    return [reply(call(f"call_{number}", page=number)), result(f"call_{number}", output)]


def reading(turns, start=0):
    """About 700 tokens a turn."""
    pages = range(start, start + turns)
    return [m for n in pages for m in (user(f"Read page {n}."), *tool_round(n), reply(f"I have read page {n}."))]


def long_history(turns=20):
    return [user("Hello."), reply("Hello."), user(RULE), reply("Understood."), *reading(turns)]


def words(messages):
    return text_of([message.get("content", message.get("summary")) for message in messages])


def size(messages):
    return tokens(words(messages))


def is_paired(messages):
    calls = [b["id"] for m in messages if m["role"] == "assistant" for b in m["content"] if b["type"] == "toolCall"]
    return calls == [message["toolCallId"] for message in messages if message["role"] == "toolResult"]


class Host:
    """The plugin's JavaScript in a real `node`, with its real Python child."""

    def __init__(self, state_dir, config):
        command = ["node", Path(__file__).with_name("host.mjs"), state_dir, json.dumps(config)]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8")
        self.state_dir = state_dir

    def call(self, name, **params):
        print(json.dumps([name, params]), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def children(self):
        found = subprocess.run(["pgrep", "-P", str(self.process.pid)], capture_output=True, check=False)
        return [int(pid) for pid in found.stdout.split()]

    def close(self):
        try:
            self.process.stdin.close()
            self.process.wait(timeout=60)
        finally:
            self.process.kill()
            self.process.stdout.close()


class Session:
    def __init__(self, host, name, *, window=100_000, model="gpt-4o", shows_frame=True, key=None):
        self.host, self.window, self.model, self.shows_frame = host, window, model, shows_frame
        self.names = {"sessionId": name, "sessionKey": key or f"agent:main:{name}"}
        self.revision = None

    def turn(self, history, prompt="Go on."):
        """The history in the turn's first request."""
        self.host.call("begin", revision=self.revision)
        return self.attempt(history, prompt)

    def attempt(self, history, prompt):
        self.prompt = prompt
        budget = self.window - RESERVE - int((len(SYSTEM) + len(prompt)) / 4 * 1.2)
        names = [tool["name"] for tool in TOOLS]
        self.host.call("start", messages=history, prompt=prompt, **self._call(budget, budget, RESERVE, names))
        if self.shows_frame:
            self.host.call("llmInput", systemPrompt=SYSTEM, tools=TOOLS, **self.names)
        return self.step([])

    def step(self, rounds, *, shown=False):
        """The history in a later request. OpenClaw mostly appends the rounds itself, and only says their size."""
        unseen = 0 if shown else size(rounds) + tokens(self.prompt)
        fields = self._call(self.window - unseen, self.window, None, ["exec", "read"])
        answer = self.host.call("again", **fields, **({"pending": rounds} if shown else {"prompt": self.prompt}))
        self.own = answer["own"]
        return answer["messages"]

    def commit(self, messages):
        return self.host.call("commit", messages=messages, **self.names)

    def compact(self, trigger):
        settings = {"model": {"resolved": self.model}}
        fields = {"tokenBudget": self.window, "runtimeContext": {"trigger": trigger}, "runtimeSettings": settings}
        return self.host.call("compact", **fields, **self.names)

    def recall(self, **arguments):
        return self.host.call("recall", input=arguments, **self.names)

    def _call(self, budget, limit, reserve, tools):
        limits = {"promptTokenBudget": limit, "maxOutputTokens": reserve}
        settings = {"executionHost": {"id": "openclaw-embedded"}, "limits": limits}
        fields = {"tokenBudget": budget, "model": self.model, "availableTools": tools, "runtimeSettings": settings}
        return fields | self.names
