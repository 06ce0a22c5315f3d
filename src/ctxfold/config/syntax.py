"""Finds a configuration file and parses it. Errors name the place and never quote the line, which may hold a key."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ctxfold.files import MEGABYTE, UnreadableError, place, read_text

SIZE_LIMIT = MEGABYTE
EXAMPLES = Path(__file__).parent.parent / "examples"
_DEEPEST = 64  # levels of nesting


def bundled() -> list[Path]:
    """The plain .json files beside these are histories."""
    return sorted(path for path in EXAMPLES.glob("*") if path.suffix in _PARSERS and path.suffix != ".json")


def parse_file(name: str) -> Any:
    try:
        path = _find(name)
        with path.open("rb") as stream:
            text = read_text(stream, SIZE_LIMIT)
    except OSError as error:
        raise UnreadableError(error.strerror or "cannot be read") from None
    except ValueError:
        raise UnreadableError("not a valid file name") from None
    try:
        return _PARSERS.get(path.suffix.lower(), _any_syntax)(text) if text.strip() else None
    except RecursionError:
        raise UnreadableError("nested too deeply") from None


def _find(name: str) -> Path:
    path = Path(name)
    with contextlib.suppress(RuntimeError):  # ~ names no home
        path = path.expanduser()
    if not path.exists() or path.is_dir():
        for example in bundled():
            if name in (example.name, example.stem):
                return example
    if not path.exists():
        names = ", ".join(example.stem for example in bundled())
        raise UnreadableError(f"no such file, and not the name of a bundled configuration ({names})")
    return path


def _toml(text: str) -> Any:
    import tomllib

    try:
        return tomllib.loads(text)
    except ValueError as error:
        raise UnreadableError(f"not valid TOML: {error}") from None


def _json5(text: str) -> Any:
    import pyjson5

    try:
        return pyjson5.decode(text, maxdepth=_DEEPEST)
    except pyjson5.Json5NestingTooDeep:
        raise UnreadableError("nested too deeply") from None
    except pyjson5.Json5Exception as error:
        message = str(error.message)
        offset = re.search(r"near (\d+)", message)
        where = f"{place(text, max(int(offset[1]) - 1, 0))}: " if offset else ""
        cause = re.sub(r"(?: starting)? near \d+", "", message)
        cause = re.sub(r"U\+([0-9a-fA-F]{4,6})", lambda code: repr(chr(int(code[1], 16))), cause)
        raise UnreadableError(f"{where}not valid JSON5: {cause}") from None


def _yaml(text: str) -> Any:
    from ctxfold.config.yaml_syntax import parse_yaml

    return parse_yaml(text)


def _any_syntax(text: str) -> Any:
    """For a name that does not tell, such as a pipe's."""
    for parse in (_json5, _toml, _yaml):
        with contextlib.suppress(UnreadableError):
            if isinstance(tree := parse(text), dict):
                return tree
    raise UnreadableError("not valid TOML, YAML or JSON5; end its name in .toml, .yaml or .json5 to see the place")


_PARSERS: dict[str, Callable[[str], Any]] = {
    ".toml": _toml,
    ".yaml": _yaml,
    ".yml": _yaml,
    ".json": _json5,
    ".json5": _json5,
    ".jsonc": _json5,
}
