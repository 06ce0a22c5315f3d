"""docs/cli.md says what the commands do."""

import re
import shlex
from pathlib import Path

from ctxfold.cli import main
from tests.cli.running import output, run

PAGE = (Path(__file__).parents[2] / "docs" / "cli.md").read_text(encoding="utf-8")


def test_its_commands_run():
    commands = re.findall(r"^ctxfold ([^>\n]+)", PAGE, re.MULTILINE)
    assert len(commands) > 5
    for command in commands:
        assert run(*shlex.split(command)).stdout


def test_its_transcript_is_read():
    [transcript] = re.findall(r"```text\n(.*?)```", PAGE, re.DOTALL)
    roles = [message["role"] for message in output("fit", "-", input=transcript)]
    assert roles == ["system", "user", "assistant", "user", "assistant"]


def test_it_names_every_command():
    assert [name for name in main.list_commands(None) if not re.search(rf"`(?:ctxfold )?{name}\b", PAGE)] == []


def test_its_table_is_what_its_first_command_prints():
    def without_figures(text):
        return [
            re.sub(r"\d[\d,.]*", "N", line) for line in text.splitlines() if line.startswith(("Tokens", "Retention"))
        ]

    printed = run("fit", "--example", "en", "--budget", "8000").stderr
    assert without_figures(printed) == without_figures(PAGE) != []
