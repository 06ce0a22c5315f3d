"""docs/cli.md says what the commands do."""

import re
import shlex
from pathlib import Path

from ctxfold.cli import main
from ctxfold.settings.schema import all_settings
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


def test_it_names_every_flag_that_is_no_setting():
    for name in ("fit", "search", "expand", "list", "delete", "forget", "export", "import"):
        for parameter in main.get_command(None, name).params:
            if parameter.param_type_name == "option" and parameter.name not in all_settings():
                assert all(f"`{flag}`" in PAGE for flag in parameter.opts), parameter.opts
