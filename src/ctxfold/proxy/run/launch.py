"""An agent's command line and environment, while they are being pointed at the proxy."""

from __future__ import annotations

import io
import os
import secrets
import shutil
import socket
import tomllib
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from itertools import pairwise, takewhile
from pathlib import Path
from typing import Any, Literal, NamedTuple

import pyjson5
import yaml
from dotenv import dotenv_values

from ctxfold.errors import ConfigError
from ctxfold.formats.streams import as_object
from ctxfold.history import Json
from ctxfold.proxy.guard import is_loopback
from ctxfold.proxy.server import bound
from ctxfold.proxy.signing import Signer
from ctxfold.proxy.upstream import parse_upstream
from ctxfold.text.files import MEGABYTE, UnreadableError, read_file
from ctxfold.text.json_codec import dump_json

LARGEST_FILE = 200 * MEGABYTE  # Claude Code's holds its history too
LOOPBACK = "127.0.0.1"

Credential = Literal["key", "login"]  # an API key is billed by the token; a login is that of a subscription


class BaseUrl(NamedTuple):
    url: str
    source: str = "the default"  # where it is set, for an error
    is_projects: bool = False  # by a file that came with the folder, which the agent obeys only if that is trusted


class Launch:
    def __init__(self, command: Sequence[str], upstream: str, scratch: Path, stack: ExitStack) -> None:
        self.name, self.arguments = Path(command[0]).stem.lower(), list(command[1:])
        self.program = shutil.which(command[0]) or command[0]
        self.environment = dict(os.environ)
        self.credential: Credential | None = None  # what the agent will send, where that is known
        self.keys: set[str] = set()  # where it is not, the API keys that it has been given
        self.upstream = upstream  # as the user gave it, which wins over the agent's settings
        self.listeners: dict[str, socket.socket] = {}  # by upstream; each has its own, so no key reaches another
        self.signers: dict[str, Signer] = {}  # likewise
        self.token = secrets.token_hex(16)  # in each URL, since every user of the machine can reach the ports
        self._scratch, self._stack = scratch, stack

    def through_proxy(self, base: BaseUrl, version: str = "", signing: Mapping[str, str] | None = None) -> str:
        """The URL that takes the place of this one. `version` is what the agent needs at the end of a base URL.

        With `signing`, the proxy signs for AWS with the credentials that these variables lead to.
        """
        upstream, path = self.upstream, version
        if not upstream:
            url = parse_upstream(base.url, base.source)
            if base.is_projects and not is_loopback(url.host):
                raise ConfigError(
                    f"{base.source} would send your key to {url.host}; if you trust that, give --upstream"
                )
            upstream, path = str(url.copy_with(path="/")), url.raw_path.decode().partition("?")[0].rstrip("/")
        if upstream not in self.listeners:
            self.listeners[upstream] = self._stack.enter_context(bound(LOOPBACK, 0))
        if signing is not None:
            self.signers[upstream] = Signer(parse_upstream(upstream), signing)
        return f"http://{LOOPBACK}:{self.listeners[upstream].getsockname()[1]}/token/{self.token}{path}"

    def variable(self, *names: str) -> BaseUrl | None:
        return next((BaseUrl(self.environment[name], name) for name in names if self.environment.get(name)), None)

    def folder(self, variable: str, default: str) -> Path:
        """The folder that a variable names, or else this one in the user's home."""
        return Path(self.environment.get(variable) or Path.home() / default).expanduser()

    def values_of(self, *flags: str) -> list[str]:
        """What the command line gives for an option."""
        pairs = pairwise((*self._options(), ""))
        return [after if one in flags else one.partition("=")[2] for one, after in pairs if _is_flag(one, flags)]

    def has_subcommand(self, *names: str) -> bool:
        """Whether the command line surely has one of these: a word after an option may be that option's value."""
        pairs = pairwise(("", *self._options()))
        return any(one in names and (not before.startswith("-") or "=" in before) for before, one in pairs)

    def add_option(self, flag: str, value: str, *aliases: str) -> None:
        """Puts it after the user's last such option, where it wins over them, or else first, before any subcommand."""
        options = self._options()
        ends = [i + 1 + ("=" not in one) for i, one in enumerate(options) if _is_flag(one, (flag, *aliases))]
        place = max(ends, default=0)
        self.arguments[place:place] = [flag, value]

    def scratch_file(self, settings: Json) -> str:
        """Settings may hold a key, which must not show in the list of processes. Only the user can read this file."""
        file = self._scratch / "settings.json"
        file.write_text(dump_json(settings, ascii=True), "utf-8")
        return str(file)

    def _options(self) -> list[str]:
        return list(takewhile("--".__ne__, self.arguments))


def _is_flag(argument: str, flags: Sequence[str]) -> bool:
    return argument.partition("=")[0] in flags


def project_folders() -> list[Path]:
    """From the root of the repository, or of the disk, down to the working folder."""
    upward = [Path.cwd(), *Path.cwd().parents]
    root = next((index for index, folder in enumerate(upward) if (folder / ".git").exists()), len(upward))
    return upward[: root + 1][::-1]


def _dotenv(text: str) -> Any:
    return dict(dotenv_values(stream=io.StringIO(text)))


_PARSERS: dict[str, Callable[[str], Any]] = {
    ".toml": tomllib.loads,
    ".yml": yaml.safe_load,
    ".yaml": yaml.safe_load,
    ".env": _dotenv,
}


def settings_in(file: Path) -> Json:
    """Empty if there is no such file. One that cannot be read is an error: it may name the upstream."""
    if not file.is_file():
        return {}
    try:
        return parsed(read_file(file, LARGEST_FILE), str(file), file.suffix or file.name)
    except UnreadableError as error:
        raise ConfigError(f"{file}: {error}") from None


def parsed(text: str, source: str, kind: str = ".json") -> Json:
    try:
        return as_object(_PARSERS.get(kind, pyjson5.loads)(text)) if text.strip() else {}
    except (ValueError, yaml.YAMLError, pyjson5.Json5Exception):  # their messages may quote a key
        raise ConfigError(f"{source} is not valid {kind[1:].upper()}, so the agent's provider is not known") from None


def merged(layers: Iterable[Json]) -> Json:
    """Later layers win, key by key."""
    total: Json = {}
    for layer in layers:
        for key, value in layer.items():
            total[key] = merged((as_object(total.get(key)), value)) if isinstance(value, dict) else value
    return total


def text_at(settings: Any, *keys: str) -> str:
    """The text under these keys, or "" if there is none."""
    for key in keys:
        settings = as_object(settings).get(key)
    return settings if isinstance(settings, str) else ""
