"""Runs real coding agents through `ctxfold run`, and judges by what the model received.

    python -m checks.agents [claude] [claude-sonnet] [claude-bedrock] [codex] [codex-gpt]
                            [opencode] [aider] [gemini] [qwen] [opencode-mcp] [claude-sdk]

It installs a pinned version of each into --tools. Only the model is scripted, and it refuses what its provider would.
Linux only: the agents run in a network namespace with nothing but loopback, in an empty home folder with a dummy key.
It needs Node 22 or later, git and ripgrep.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from checks.agents.clients import CLIENTS as AT_WORK
from checks.agents.errands import ClaudeAgentSdk, Errand, OpencodeWithManyTools
from checks.agents.evidence import evidence_of
from checks.agents.session import Session

ROOT = Path(__file__).parents[2]
CLIENTS = AT_WORK | {"opencode-mcp": OpencodeWithManyTools(), "claude-sdk": ClaudeAgentSdk()}


def install(client, tools):
    """The agent's program."""
    folder = tools / f"{client.name}-{client.version}"
    program = folder / ("bin" if client.registry == "pip" else "node_modules/.bin") / (client.program or client.name)
    if client.registry == "pip":
        pip = [folder / "bin" / "pip", "install", "--quiet", f"{client.package}=={client.version}"]
        commands = [[sys.executable, "-m", "venv", folder], pip]
    else:  # only the agent's own package may run a script
        npm = ["npm", "--prefix", folder, "--no-audit", "--no-fund", "--loglevel=error"]
        pinned = f"{client.package}@{client.version}"
        commands = [[*npm, "install", "--ignore-scripts", pinned], [*npm, "rebuild", client.package]]
    if not (installed := folder / "installed").exists():
        for command in commands:
            subprocess.run(command, check=True)
        installed.touch()
    return program


def long_task(client, program, home):
    session = Session(client, program, home)
    try:
        session.run()
    finally:
        (home / "requests.json").write_text(json.dumps([request._asdict() for request in session.model.requests]))
    return evidence_of(session)


def check(client, program):
    """Whether all holds."""
    home = Path(tempfile.mkdtemp(prefix=f"ctxfold-{client.name}-"))
    print(f"{client.name} {client.version}: its output and requests are in {home}", flush=True)
    evidence = dict(client.run(program, home) if isinstance(client, Errand) else long_task(client, program, home))
    for claim, holds in evidence.items():
        print("  ok  " if holds else "FAILED", claim, flush=True)
    return all(evidence.values())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("agents", nargs="*", type=lambda name: CLIENTS.get(name) or parser.error(f"no agent {name}"))
    parser.add_argument("--tools", type=Path, default=ROOT / ".tools", help="where the agents are installed")
    parser.add_argument("--isolated", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    programs = {client: install(client, arguments.tools.absolute()) for client in arguments.agents or CLIENTS.values()}
    if not arguments.isolated:
        again = [sys.executable, "-m", "checks.agents", *sys.argv[1:], "--isolated"]
        inside = ["sh", "-c", 'ip link set lo up && exec "$@"', "sh", *again]
        os.execvp("unshare", ["unshare", "--map-root-user", "--net", *inside])
    sys.exit(not all([check(client, program) for client, program in programs.items()]))  # noqa: C419


main()
