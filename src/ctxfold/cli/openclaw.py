"""ctxfold openclaw"""

from __future__ import annotations

import json
import sys
from importlib import resources
from pathlib import Path

import click

from ctxfold.cli.terminal import as_json, note, say
from ctxfold.core import RecallTool
from ctxfold.settings import RECALL_TOOL


@click.group("openclaw")
def command() -> None:
    """Use ctxfold as OpenClaw's context engine."""


@command.command()
@click.option(
    "--state-dir",
    type=click.Path(file_okay=False, path_type=Path),
    envvar="OPENCLAW_STATE_DIR",
    default="~/.openclaw",
    show_default=True,
    show_envvar=True,
    help="OpenClaw's own folder.",
)
def install(state_dir: Path) -> None:
    """Put the plugin in place, and print the settings that turn it on. openclaw.json is not changed."""
    state_dir = state_dir.expanduser().absolute()
    folder = state_dir / "ctxfold" / "plugin"
    install_plugin(folder)
    plugins = {
        "load": {"paths": [str(folder)]},
        "slots": {"contextEngine": "ctxfold"},
        "entries": {"ctxfold": {"enabled": True, "hooks": {"allowConversationAccess": True}, "config": {}}},
    }
    note(f"The plugin is in {folder}.\nMerge this into {state_dir / 'openclaw.json'}, then restart the Gateway:\n")
    # OpenClaw shows a plugin no turn that is under way. With this it stops one that is too long, for us to fold it.
    agents = {"defaults": {"compaction": {"midTurnPrecheck": {"enabled": True}}}}
    say(as_json({"plugins": plugins, "agents": agents}))
    note(
        '\nSettings, such as "budget": 60000, go in "config". If you have plugins.allow, add "ctxfold" to it.\n'
        f'If you limit tools with tools.profile or tools.allow, allow "{RECALL_TOOL}" too.'
    )


def install_plugin(folder: Path) -> None:
    """Copies the plugin, and tells it which Python has ctxfold. An earlier copy is replaced."""
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)  # conversations are stored there
    folder.mkdir(exist_ok=True)
    installed = {"python": sys.executable, "tool": RecallTool.definition("openai")["function"]}
    (folder / "installed.js").write_text(f"export default {json.dumps(installed, indent=2)};\n", encoding="ascii")
    for source in (resources.files("ctxfold.integrations.openclaw") / "plugin").iterdir():
        (folder / source.name).write_bytes(source.read_bytes())
