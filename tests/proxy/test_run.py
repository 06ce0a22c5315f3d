"""`ctxfold run` as a process, around a small program that stands in for an agent."""

import json
import os
import pty
import signal
import subprocess
import sys
from contextlib import closing
from functools import partial
from unittest.mock import ANY

import pytest
from click.testing import CliRunner

from ctxfold.cli import main
from ctxfold.stores import open_store
from tests.chats import small_talk
from tests.proxy.provider import Provider
from tests.proxy.servers import PATIENCE, eventually, running

POST = """
import json, os, sys, urllib.request
def post(url, key, messages, **headers):
    body = json.dumps({"model": "m", "max_tokens": 99, "messages": messages}).encode()
    headers |= {"content-type": "application/json", "x-api-key": key}
    urllib.request.urlopen(urllib.request.Request(url, body, headers)).read()
"""
WAITS = """
import os, signal, sys
got = []
for number in signal.SIGINT, signal.SIGUSR1:
    signal.signal(number, lambda number, _: (got.append(number), os.write(1, b"got %d\\n" % len(got))))
print("ready", os.getpid(), sys.stdin.isatty(), flush=True)
print("read", input(), len(got), flush=True)
signal.pause()
"""
posix = pytest.mark.skipif(sys.platform != "linux", reason="needs a terminal, signals and /proc")


def ctxfold_run(home, program, *flags, **variables):
    """The arguments for a subprocess."""
    environment = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}
    command = [sys.executable, "-m", "ctxfold", "run", *map(str, flags), "--", sys.executable, "-c", program]
    return {"args": command, "env": environment | {"HOME": str(home)} | variables, "cwd": home, "text": True}


def test_an_agent_is_fitted_and_has_the_screen_to_itself_until_the_summary(provider, tmp_path):
    program = f"""{POST}
history = json.load(sys.stdin)
for key, end in ("old", 1), ("old", 39), ("refreshed", 41):
    post(os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", key, history[:end], **{{"user-agent": "claude-cli/2"}})
print("out"); print("err", file=sys.stderr); sys.exit(7)"""
    run = ctxfold_run(tmp_path, program, "--budget", 2000, ANTHROPIC_BASE_URL=provider.url)
    ended = subprocess.run(**run, input=json.dumps(small_talk(21)), capture_output=True, timeout=PATIENCE)

    own, *summary = ended.stderr.splitlines()
    tokens = sum(seen.tokens for seen in provider.seen)
    assert (ended.returncode, ended.stdout, own) == (7, "out\n", "err")
    assert summary[0] == "ctxfold: 3 requests, 1 fold" and summary[1].endswith("% less)")
    assert summary[2:] == [
        f"ctxfold: the provider reported {tokens:,} input tokens ({tokens - 15:,} of them cache reads) "
        "and 21 output tokens",
        ANY,
    ]
    assert summary[3].startswith("ctxfold: estimated for models with no listed price")
    [log] = tmp_path.rglob("run.log")
    assert log.read_text().count('"status": 200') == 3
    with closing(open_store(log.with_name("memory.db"))) as store:
        assert [listing.messages for listing in store.conversations("default")] == [41]


def test_each_key_goes_only_to_its_own_provider(provider, tmp_path):
    program = f"""{POST}
hello = [{{"role": "user", "content": "Hello."}}]
post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", "openai", hello)
post(os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", "anthropic", hello)"""
    with running(other := Provider()) as url:
        bases = {"OPENAI_BASE_URL": f"{provider.url}/team/v4/", "ANTHROPIC_BASE_URL": url}
        subprocess.run(**ctxfold_run(tmp_path, program, **bases), check=True, capture_output=True, timeout=PATIENCE)
    arrived = [[(seen.target, seen.headers["x-api-key"]) for seen in each.seen] for each in (provider, other)]
    assert arrived == [[("/team/v4/chat/completions", "openai")], [("/v1/messages", "anthropic")]]


def test_the_port_serves_nobody_who_lacks_the_agents_url(provider, tmp_path):
    program = f"""{POST}
post(os.environ["ANTHROPIC_BASE_URL"].partition("/token")[0] + "/v1/messages", "k", [])"""
    ended = subprocess.run(**ctxfold_run(tmp_path, program, "--upstream", provider.url), capture_output=True)
    assert "HTTP Error 401" in ended.stderr and provider.seen == []


@pytest.mark.skipif(sys.platform != "linux" or os.geteuid() != 0, reason="only root can act as another user")
def test_a_url_on_the_command_line_is_of_no_use_to_another_user(provider, tmp_path):
    program = f"""{POST}
import encodings.idna
url, hello = sys.argv[-1].partition("=")[2] + "/chat/completions", [{{"role": "user", "content": "Hello."}}]
post(url, "mine", hello)
os.setuid(65534)
post(url, "theirs", hello)"""
    (codex := tmp_path / "codex").write_text(f"#!{sys.executable}{program}")
    codex.chmod(0o700)
    run = ctxfold_run(tmp_path, "", "--upstream", provider.url)
    run["args"][-3:] = [codex]
    assert "HTTP Error 403" in subprocess.run(**run, capture_output=True, timeout=PATIENCE).stderr
    assert [seen.headers["x-api-key"] for seen in provider.seen] == ["mine"]


@posix
def test_signals_reach_the_agent_and_its_end_is_ours(provider, tmp_path):
    run = ctxfold_run(tmp_path, WAITS, "--upstream", provider.url)
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    hears_ctrl_c = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a background job would ignore it
    with subprocess.Popen(**run, **pipes, start_new_session=True, preexec_fn=hears_ctrl_c) as process:
        assert process.stdout.readline().startswith("ready")
        for count, number in enumerate((signal.SIGINT, signal.SIGUSR1), 1):
            process.send_signal(number)
            assert process.stdout.readline() == f"got {count}\n"
        process.terminate()
        assert process.wait(PATIENCE) == -signal.SIGTERM
        assert process.stderr.read() == "ctxfold: no request for a model came through the proxy\n"


@posix
def test_on_a_terminal_ctrl_c_comes_once_and_a_stopped_agent_stops_the_job(provider, tmp_path):
    def state(pid):
        with open(f"/proc/{pid}/stat") as stat:  # noqa: PTH123
            return stat.read().rpartition(")")[2].split()[0]

    run, (keyboard, terminal) = ctxfold_run(tmp_path, WAITS, "--upstream", provider.url), pty.openpty()
    run["args"] = ["setsid", "--ctty", *run["args"]]
    with subprocess.Popen(**run, stdin=terminal, stdout=subprocess.PIPE, stderr=terminal) as process:
        try:
            _, agent, is_terminal = process.stdout.readline().split()
            os.write(keyboard, b"\x03")
            assert (is_terminal, process.stdout.readline()) == ("True", "got 1\n")
            os.kill(int(agent), signal.SIGSTOP)  # as an agent that reads Ctrl-Z itself does
            eventually(lambda: state(process.pid) == "T")
            process.send_signal(signal.SIGCONT)
            os.write(keyboard, b"on\n")
            assert process.stdout.readline() == "read on 1\n"
        finally:
            os.killpg(process.pid, signal.SIGKILL)
            os.close(keyboard)
            os.close(terminal)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--", "no-such-agent"], "no-such-agent: no such program"),
        (["--", sys.executable], "give its base URL with --upstream"),
        (["--upstream", "localhost:1", sys.executable], "--upstream must be a URL"),
    ],
)
def test_what_is_missing_gets_one_line(arguments, said, tmp_path):
    cleared = dict.fromkeys(name for name in os.environ if name.startswith(("OPENAI", "ANTHROPIC", "GOOGLE", "GEMINI")))
    result = CliRunner().invoke(main, ["run", *arguments], env=cleared | {"HOME": str(tmp_path), "XDG_DATA_HOME": None})
    assert (result.exit_code, result.stderr.count("\n")) == (1, 1) and said in result.stderr


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "ctxfold.proxy.run", None)
    assert "pip install '.[proxy]'" in CliRunner().invoke(main, ["run", "claude"]).stderr
