"""docs/explain.md shows what the code prints."""

import re
import shlex
from pathlib import Path

from ctxfold.cli import main
from tests.cli.running import run

PAGE = (Path(__file__).parents[2] / "docs" / "explain.md").read_text(encoding="utf-8")


def without_figures(text):
    return re.sub(r"\d[\d,]*", "N", text)


def test_its_example_prints_what_it_shows_and_its_commands_run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1], {})
    assert without_figures(capsys.readouterr().out) == without_figures(
        re.search(r"```text\n(.*?)```", PAGE, re.DOTALL)[1]
    )
    commands = re.findall(r"^ctxfold (.+)", PAGE, re.MULTILINE)
    assert len(commands) > 3
    for command in commands:
        assert run(*shlex.split(command)).stdout


def test_it_names_every_flag_of_stats():
    flags = {flag for parameter in main.get_command(None, "stats").params for flag in parameter.opts}
    assert [flag for flag in flags - {"--store", "--config"} if f"`{flag}`" not in PAGE] == []
