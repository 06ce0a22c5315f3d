"""Flags for the settings, made from the fields of `Settings`."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import click

from ctxfold.settings.kinds import Functions, Switch, Texts
from ctxfold.settings.schema import Setting, all_settings, checked
from ctxfold.settings.syntax import ConfigFile

Command = Callable[..., Any]

json_option = click.option("--json", "wants_json", is_flag=True, help="Write JSON.")


def settings_options(command: Command) -> Command:
    """Adds --config and a flag for each setting. The command gets `settings`: the keywords that were given."""
    return options_for(*all_settings())(command)


def options_for(*names: str) -> Callable[[Command], Command]:
    """Like `settings_options`, for some of the settings."""
    # A key on a command line would show in the list of processes and stay in the shell's history.
    chosen = [all_settings()[name] for name in names]
    flagged = [setting for setting in chosen if not (setting.about.secret or isinstance(setting.kind, Functions))]

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def with_settings(*arguments: Any, config: str | None, **keywords: Any) -> Any:
            settings: dict[str, Any] = {} if config is None else {"config": ConfigFile(config)}
            for setting in flagged:
                given = keywords.pop(setting.name)
                if given is not None and given != ():
                    settings[setting.name] = _value(setting, given)
            return command(*arguments, settings=settings, **keywords)

        for setting in reversed(flagged):
            _option(setting)(with_settings)
        about = "A TOML, YAML or JSON5 file of settings, or the name of a bundled one. Flags win over it."
        return click.option("--config", metavar="FILE", help=about)(with_settings)

    return decorate


def _flag(setting: Setting) -> str:
    return setting.name.replace("_", "-")


def _option(setting: Setting) -> Callable[[Command], Command]:
    flag, about = _flag(setting), setting.about.help
    if isinstance(setting.kind, Switch):
        if setting.default is not None:
            about += f"  [default: {'on' if setting.default else 'off'}]"
        return click.option(f"--{flag}/--no-{flag}", default=None, help=about)
    if setting.default not in (None, ()):
        about += f"  [default: {setting.default}]"
    repeats = isinstance(setting.kind, Texts)
    return click.option(f"--{flag}", metavar=setting.kind.placeholder, multiple=repeats, help=about)


def _value(setting: Setting, given: Any) -> Any:
    label = f"--{_flag(setting)}"
    if isinstance(setting.kind, Texts):
        return tuple(text for repeat in given for text in checked(setting.kind, repeat, label))
    return checked(setting.kind, given, label)
