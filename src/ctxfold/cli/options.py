"""Flags that commands share. Those for the settings are made from the fields of `Settings`."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import click

from ctxfold.errors import InputError
from ctxfold.settings import is_secret
from ctxfold.settings.kinds import Functions, Switch, Texts
from ctxfold.settings.schema import all_settings
from ctxfold.settings.syntax import ConfigFile

Command = Callable[..., Any]

json_option = click.option("--json", "wants_json", is_flag=True, help="Write JSON.")


def options_for(*names: str) -> Callable[[Command], Command]:
    """Adds --config and a flag for each of these settings. The command gets `settings`: those that were given."""
    # A key on a command line would show in the list of processes and stay in the shell's history.
    flagged = [name for name in names if not is_secret(name) and all_settings()[name].type != Functions]

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def with_settings(*arguments: Any, config: str | None, **keywords: Any) -> Any:
            settings: dict[str, Any] = {} if config is None else {"config": ConfigFile(config)}
            for name in flagged:
                if (given := keywords.pop(name)) not in (None, ()):
                    settings[name] = _value(name, given)
            return command(*arguments, settings=settings, **keywords)

        for name in reversed(flagged):
            _option(name)(with_settings)
        about = "A TOML, YAML or JSON5 file of settings, or the name of a bundled one. Flags win over it."
        return click.option("--config", metavar="FILE", help=about)(with_settings)

    return decorate


def check_output_file(flag: str, name: str, sources: Iterable[str | os.PathLike[str] | None]) -> None:
    """Checked first, so that a slip costs neither a file nor a run."""
    if (file := Path(name)).is_dir() or name == "-":
        raise InputError(f"{flag} needs the name of a file, not {name}")
    if not file.parent.is_dir():
        raise InputError(f"{flag}: there is no folder {file.parent}")
    for source in map(Path, filter(None, sources)):  # a store may not exist yet, and a file may have several names
        is_linked = file.is_file() and source.is_file() and file.samefile(source)
        if is_linked or os.path.realpath(file) == os.path.realpath(source):
            raise InputError(f"{flag} would overwrite {source}; name another file")


def _option(name: str) -> Callable[[Command], Command]:
    setting, flag = all_settings()[name], name.replace("_", "-")
    default = {True: "on", False: "off"}.get(setting.default) if setting.type == Switch else setting.default
    about = setting.help if default in (None, ()) else f"{setting.help}  [default: {default}]"
    if setting.type == Switch:
        return click.option(f"--{flag}/--no-{flag}", default=None, help=about)
    return click.option(f"--{flag}", metavar=setting.kind.placeholder, multiple=setting.type == Texts, help=about)


def _value(name: str, given: Any) -> Any:
    setting, label = all_settings()[name], f"--{name.replace('_', '-')}"
    if setting.type == Texts:
        return tuple(text for repeat in given for text in setting.checked(repeat, label))
    return setting.checked(given, label)
