"""Runs the real OpenClaw Gateway against a scripted model, and judges by what that model received.

    npm install --prefix .tools/openclaw --ignore-scripts openclaw@2026.9.6
    npm rebuild --prefix .tools/openclaw openclaw
    python checks/openclaw.py .tools/openclaw/node_modules/.bin/openclaw [plugin | proxy]

It takes a few minutes, and needs Node 24.16 or later. Linux only: it moves into a network namespace with nothing but
loopback, and gives OpenClaw an empty home folder.
"""

import argparse
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import pairwise
from pathlib import Path

import httpx

from ctxfold import list_conversations
from ctxfold.text.tokens import DEFAULT_VOCABULARY, tokenizer

MODEL_PORT, PROXY_PORT, GATEWAY_PORT = 8901, 8902, 8903
BUDGET, WINDOW = 26_000, 48_000
ALLOWED = 34_600  # the model's contextTokens. With a quarter kept for the reply, that is the budget.
TURNS, LOOP_ROUNDS = 20, 18
RULE = "Never deploy on a Friday."
DETAIL = "The heron nests behind the old lighthouse"  # in the middle of the first file that is read
NEW_TOPIC = "Tell me about the kingfisher."
SESSION = "agent:main:check"
OVERFLOW = object()
CTXFOLD = [sys.executable, "-m", "ctxfold"]
NOUNS = """garden harbour violin glacier bakery compass lantern meadow orchard pottery quarry saddle thimble valley
walnut anchor bridge candle desert engine feather granite hammock island jungle kettle ladder marble needle"""


def page(number):
    """About 2,400 tokens."""
    rng = random.Random(number)
    lines = ["The {} stands beside the {} near the {}.".format(*rng.sample(NOUNS.split(), 3)) for _ in range(220)]
    if number == 0:
        lines[110] = f"{DETAIL}."
    return "\n".join([f"Start of page {number}.", *lines])


def text(request):
    return json.dumps(request["messages"][1:], ensure_ascii=False)


def tokens(request):
    parts = [json.dumps(request["tools"], separators=(",", ":"))]
    for message in request["messages"]:
        content = message.get("content") or ""
        parts += [content] if isinstance(content, str) else [block["text"] for block in content]
        parts += (json.dumps(call["function"]) for call in message.get("tool_calls", ()))
    return sum(map(tokenizer(DEFAULT_VOCABULARY).count, parts)) + 4 * len(request["messages"])


def is_paired(request):
    due = set()
    for message in request["messages"]:
        if message["role"] == "tool" and message["tool_call_id"] in due:
            due.remove(message["tool_call_id"])
        elif due or message["role"] == "tool":
            return False
        else:
            due = {call["id"] for call in message.get("tool_calls", ())}
    return not due


class Model(ThreadingHTTPServer):
    """Answers each request with the next step: a text, a call as (name, arguments), or OVERFLOW."""

    def __init__(self):
        super().__init__(("127.0.0.1", MODEL_PORT), Completions)
        self.steps, self.requests = [], []


class Completions(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        step, size = "Done.", 0
        if request.get("tools"):  # the others are OpenClaw's own errands, such as a title
            self.server.requests.append(request)
            step, size = self.server.steps.pop(0) if self.server.steps else step, tokens(request)
        if step is OVERFLOW or size > WINDOW:
            message = f"This model's maximum context length is {size - 1} tokens. Your messages resulted in {size}."
            return self.reply(400, "application/json", json.dumps({"error": {"message": message}}))
        if isinstance(step, str):
            delta, reason = {"content": step}, "stop"
        else:
            function = {"name": step[0], "arguments": json.dumps(step[1])}
            call = {"index": 0, "id": f"call_{len(self.server.requests)}", "type": "function", "function": function}
            delta, reason = {"tool_calls": [call]}, "tool_calls"
        usage = {"prompt_tokens": size, "completion_tokens": 10, "total_tokens": size + 10}
        chunks = [
            {"choices": [{"index": 0, "delta": {"role": "assistant", **delta}}]},
            {"choices": [{"index": 0, "delta": {}, "finish_reason": reason}], "usage": usage},
        ]
        events = [*map(json.dumps, chunks), "[DONE]"]
        return self.reply(200, "text/event-stream", "".join(f"data: {event}\n\n" for event in events))

    def reply(self, status, kind, body):
        self.send_response(status)
        self.send_header("content-type", kind)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


class Run:
    """One Gateway, with one session in it."""

    def __init__(self, openclaw, home, model):
        self.openclaw, self.home, self.model = openclaw, home, model
        self.environment = {"HOME": str(home), "PATH": os.environ["PATH"]}
        self.failures = 0
        self.pages = 0

    @contextmanager
    def serving(self, name, command, port):
        with (self.home / f"{name}.log").open("a") as log:
            process = subprocess.Popen(
                command, env=self.environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
            )
        try:
            deadline = time.monotonic() + 300
            while not self.is_ready(port):
                if process.poll() is not None or time.monotonic() > deadline:
                    sys.exit(f"the {name} did not start: see {log.name}")
                time.sleep(1)
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    @staticmethod
    def is_ready(port):
        with suppress(httpx.TransportError):
            path = "readyz" if port == GATEWAY_PORT else "health"
            return httpx.get(f"http://127.0.0.1:{port}/{path}", trust_env=False).is_success
        return False

    def gateway(self, model_port, printed, allowed=1_000_000):
        """`printed` is what `ctxfold openclaw install` asks to have merged."""
        plugins, defaults = printed.get("plugins", {}), printed.get("agents", {}).get("defaults", {})
        model = {"id": "m1", "name": "m1", "contextWindow": 1_000_000, "contextTokens": allowed, "maxTokens": 4096}
        provider = {"baseUrl": f"http://127.0.0.1:{model_port}/v1", "apiKey": "dummy", "api": "openai-completions"}
        provider["models"] = [model | {"compat": {"supportsPromptCacheKey": True, "supportsUsageInStreaming": True}}]
        config = {
            "update": {"checkOnStart": False},
            "telemetry": {"enabled": False},
            "discovery": {"mdns": {"mode": "off"}},
            "gateway": {
                "mode": "local",
                "bind": "loopback",
                "port": GATEWAY_PORT,
                "auth": {"mode": "token", "token": "dummy"},
                "http": {"endpoints": {"chatCompletions": {"enabled": True}}},
            },
            "agents": {"defaults": defaults | {"model": {"primary": "mock/m1"}, "heartbeat": {"every": "0m"}}},
            "models": {"catalogRefresh": {"enabled": False}, "providers": {"mock": provider}},
            "plugins": plugins | {"slots": plugins.get("slots", {}) | {"memory": "none"}},
        }
        (self.home / ".openclaw").mkdir(exist_ok=True)
        (self.home / ".openclaw" / "openclaw.json").write_text(json.dumps(config))
        return self.serving("gateway", [self.openclaw, "gateway", "run"], GATEWAY_PORT)

    def say(self, message, *steps):
        """One turn. Returns the requests that the model received in it."""
        start, self.model.steps = len(self.model.requests), list(steps)
        reply = httpx.post(
            f"http://127.0.0.1:{GATEWAY_PORT}/v1/chat/completions",
            headers={"authorization": "Bearer dummy", "x-openclaw-session-key": SESSION},
            json={"model": "openclaw", "messages": [{"role": "user", "content": message}]},
            timeout=300,
            trust_env=False,
        )
        if not reply.is_success or self.model.steps:
            sys.exit(f"the turn {message!r} did not finish: {reply.text[:300]}; see {self.home}/gateway.log")
        return self.model.requests[start:]

    def cli(self, *arguments):
        command = [self.openclaw, *arguments]
        subprocess.run(command, env=self.environment, input="", check=True, capture_output=True, timeout=300)

    def rpc(self, method, **parameters):
        self.cli("gateway", "call", method, "--params", json.dumps(parameters), "--timeout", "120000")

    def read_page(self):
        path = self.home / f"page{self.pages}.txt"
        path.write_text(page(self.pages))
        self.pages += 1
        return "exec", {"command": f"cat {path}"}

    def reading_turn(self):
        return self.say(f"Read page {self.pages}.", self.read_page(), f"I have read page {self.pages - 1}.")

    def judge(self, holds, claim):
        print("  ok  " if holds else "FAILED", claim, flush=True)
        self.failures += not holds


def long_session(run):
    requests = run.say("Hello.", "Hello.") + run.say(f"{RULE} Keep that in mind.", "Understood.")
    for _ in range(TURNS):
        requests += run.reading_turn()
    last, largest = requests[-1], max(map(tokens, requests))
    unfolded = tokens(requests[0]) + sum(tokenizer(DEFAULT_VOCABULARY).count(page(n)) for n in range(TURNS))
    run.judge(largest <= BUDGET < unfolded, f"largest request {largest:,} of {BUDGET:,} tokens; unfolded, {unfolded:,}")
    run.judge("<folded_history>" in text(last) and page(0) not in str(last).replace("\\n", "\n"), "history is folded")
    run.judge(all(RULE in text(request) for request in requests[1:]), "the rule from turn 2 is in every later request")
    breaks = sum(a["messages"][:-2] != b["messages"][: len(a["messages"]) - 2] for a, b in pairwise(requests))
    run.judge(breaks <= TURNS // 2, f"the prefix changed in {breaks} of {len(requests)} requests")


def long_tool_loop(run):
    requests = run.say("Read the remaining pages.", *(run.read_page() for _ in range(LOOP_ROUNDS)), "All read.")
    run.judge(RULE in text(requests[-1]), f"a turn of {LOOP_ROUNDS} tool rounds ends with the rule in view")
    run.judge(all("Read the remaining pages." in text(request) for request in requests), "and with its request")
    largest = max(map(tokens, requests))
    run.judge(largest <= BUDGET, f"and within the budget: at most {largest:,} tokens")


def with_the_plugin(run):
    installed = subprocess.run([*CTXFOLD, "openclaw", "install"], env=run.environment, capture_output=True, check=True)
    printed = json.loads(installed.stdout)
    printed["plugins"]["entries"]["ctxfold"]["config"] = {
        "budget": BUDGET,
        "contextCompression": {"triggerThreshold": 0.9},
    }
    with run.gateway(MODEL_PORT, printed) as gateway:
        long_session(run)

        asking, answered = run.say("Look it up.", ("recall_history", {"query": "heron nests"}), "Found.")
        run.judge(DETAIL not in text(asking) and DETAIL in text(answered), "the recall tool returns a folded result")

        run.reading_turn()
        before = run.reading_turn()[-1]
        run.rpc("chat.send", sessionKey=SESSION, message="/compact", idempotencyKey="compact")
        run.rpc("agent.wait", runId="compact")
        (after,) = run.say("Go on.", "Yes.")
        holds = tokens(after) < tokens(before) - 1000 and RULE in text(after)
        run.judge(holds, f"/compact: {tokens(before):,} to {tokens(after):,} tokens, with the rule")

        run.reading_turn()
        refused, retried = run.say("Sum it up.", OVERFLOW, "In sum.")
        holds = tokens(retried) < tokens(refused) - 1000 and RULE in text(retried) and "Sum it up." in text(retried)
        run.judge(holds, f"overflow: refused at {tokens(refused):,} tokens, retried with {tokens(retried):,}")

        children = children_of(gateway)
        for child in children:
            os.kill(child, signal.SIGKILL)
        (request,) = run.say("Still there?", "Yes.")
        run.judge(len(children) == 1 and RULE in text(request), "the one Python child is killed, and the turn is whole")

        run.rpc("sessions.reset", key=SESSION, reason="new")
        _, answered = run.say(NEW_TOPIC, ("recall_history", {"query": "heron Friday"}), "Nothing.")
        run.judge(RULE not in text(answered) and DETAIL not in text(answered), "a reset leaves nothing to recall")

    run.model.steps = [("recall_history", {"query": "kingfisher"}), "Found."]
    run.cli("agent", "--local", "--session-key", SESSION, "--message", "Look it up.")
    result = run.model.requests[-1]["messages"][-2]
    run.judge(result["role"] == "tool" and NEW_TOPIC in result["content"], "agent --local recalls it too, and ends")

    with run.gateway(MODEL_PORT, printed, ALLOWED):
        run.say(f"{RULE} Keep that in mind.", "Understood.")
        long_tool_loop(run)
        deleting(run)


def deleting(run):
    store = run.home / ".openclaw" / "ctxfold" / "conversations.db"
    run.say("Goodbye.", "Goodbye.")
    before = len(list_conversations(store=store))
    run.rpc("sessions.delete", key=SESSION)
    deadline = time.monotonic() + 30  # OpenClaw does not wait for its plugins
    while (left := list_conversations(store=store)) and time.monotonic() < deadline:
        time.sleep(1)
    run.judge(before and not left, f"deleting the session leaves {len(left)} of its {before} conversations")


def children_of(gateway):
    found = subprocess.run(
        ["pgrep", "-s", str(gateway.pid), "-f", "ctxfold.integrations.openclaw"], capture_output=True, check=False
    )
    return [int(pid) for pid in found.stdout.split()]


def through_the_proxy(run):
    upstream = f"http://127.0.0.1:{MODEL_PORT}/v1"
    serve = [*CTXFOLD, "serve", "--upstream", upstream, "--port", str(PROXY_PORT), "--budget", str(BUDGET)]
    with ExitStack() as stack:
        stack.enter_context(run.serving("proxy", serve, PROXY_PORT))
        stack.enter_context(run.gateway(PROXY_PORT, {}))
        long_session(run)
        long_tool_loop(run)


def main():
    ways = {"plugin": with_the_plugin, "proxy": through_the_proxy}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("openclaw", type=lambda name: shutil.which(name) or parser.error(f"{name} is no program"))
    parser.add_argument("way", nargs="?", choices=ways)
    parser.add_argument("--isolated", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if not arguments.isolated:
        inside = ["sh", "-c", 'ip link set lo up && exec "$@"', "sh", sys.executable, *sys.argv, "--isolated"]
        os.execvp("unshare", ["unshare", "--map-root-user", "--net", *inside])
    model, failures = Model(), 0
    threading.Thread(target=model.serve_forever, daemon=True).start()
    for name in [arguments.way] if arguments.way else ways:
        home = Path(tempfile.mkdtemp(prefix=f"ctxfold-openclaw-{name}-"))
        print(f"{name}: logs and requests are in {home}", flush=True)
        run, model.requests = Run(Path(arguments.openclaw).absolute(), home, model), []
        try:
            ways[name](run)
        finally:
            (home / "requests.json").write_text(json.dumps(model.requests))
        run.judge(all(map(is_paired, model.requests)), f"each call has its result in {len(model.requests)} requests")
        failures += run.failures
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
