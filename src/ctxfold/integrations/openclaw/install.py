"""Putting the plugin where OpenClaw can load it."""

from __future__ import annotations

import json
import sys
from importlib import resources
from pathlib import Path

from ctxfold.core import RecallTool


def install(folder: Path) -> None:
    """Copies the plugin, and tells it which Python has ctxfold. An earlier copy is replaced."""
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)  # conversations are stored there
    folder.mkdir(exist_ok=True)
    installed = {"python": sys.executable, "tool": RecallTool.definition("openai")["function"]}
    (folder / "installed.js").write_text(f"export default {json.dumps(installed, indent=2)};\n", encoding="ascii")
    for source in (resources.files(__package__) / "plugin").iterdir():
        (folder / source.name).write_bytes(source.read_bytes())
