"""Finds a configuration file and parses it. Errors name the place and never quote the line, which may hold a key."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

from ctxfold.text.files import MEGABYTE, UnreadableError, place, read_file

SIZE_LIMIT = MEGABYTE
EXAMPLES = Path(__file__).parent.parent / "examples"
_DEEPEST = 64  # levels of nesting
_FENCED = re.compile(r"(\s*)```[^\n`]*(\n.*\n)```\s*", re.DOTALL)  # copied from Markdown, fence and all
_COMMENT_OR_STRING = r"""(?s)//[^\n\u2028\u2029]*|/\*.*?(?:\*/|\Z)|"(?:[^"\\]|\\.)*+"?|'(?:[^'\\]|\\.)*+'?"""
_JSON5_TOKEN = _COMMENT_OR_STRING + r"|[{}:]|[^\s\ufeff{}:,\[\]/]+"
_HASH_COMMENT = _COMMENT_OR_STRING + r"|#[^\n]*"
# What web pages, word processors and Chinese keyboards put in place of a plain character.
_LOOKALIKES = {
    "[\u00a0\u202f\u3000]": "a no-break or full-width space",
    "[“”‘’]": "curly quotes",
    "[：，＝｛｝［］]": "full-width punctuation",
}


class ConfigFile:
    """A file that is read once however often settings are loaded from it, since it may be a pipe."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __fspath__(self) -> str:
        return self.name

    @cached_property
    def tree(self) -> dict[Any, Any]:
        path, text = _read(self.name)
        if fenced := _FENCED.fullmatch(text):
            text = fenced[1] + fenced[2]
        try:
            tree = _PARSERS.get(path.suffix.lower(), _any_syntax)(text) if text.strip() else None
        except RecursionError:
            raise UnreadableError("nested too deeply") from None
        except UnreadableError as error:
            number = re.search(r"line (\d+), column", str(error))
            line = "".join(text.split("\n")[int(number[1]) - 1 : int(number[1])]) if number else ""
            raise UnreadableError(f"{error}{_lookalike(line)}") from None
        if not isinstance(tree, dict | None):
            raise UnreadableError(f"must hold keys and values, such as budget: 8000{_lookalike(text)}")
        return tree or {}


def bundled() -> list[Path]:
    """The plain .json files beside these are histories."""
    return sorted(path for path in EXAMPLES.glob("*") if path.suffix in _PARSERS and path.suffix != ".json")


def _read(name: str) -> tuple[Path, str]:
    try:
        path = _find(name)
        return path, read_file(path, SIZE_LIMIT)
    except OSError as error:
        raise UnreadableError(error.strerror or "cannot be read") from None
    except ValueError:
        raise UnreadableError("not a valid file name") from None


def _lookalike(text: str) -> str:
    found = next((words for pattern, words in _LOOKALIKES.items() if re.search(pattern, text)), None)
    return f"; it has {found}, where plain ASCII may be meant" if found else ""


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

    text = _without_hash_comments(text)
    try:
        tree = pyjson5.decode(text, maxdepth=_DEEPEST)
    except pyjson5.Json5NestingTooDeep:
        raise UnreadableError("nested too deeply") from None
    except pyjson5.Json5Exception as error:
        message = str(error.message)
        offset = re.search(r"near (\d+)", message)
        where = f"{place(text, max(int(offset[1]) - 1, 0))}: " if offset else ""
        cause = re.sub(r"(?: starting)? near \d+", "", message)
        cause = re.sub(r"b'(?:JSON5)?(\w+)'", lambda name: name[1].lower(), cause)  # the grammar's names, as bytes
        cause = re.sub(r"U\+([0-9a-fA-F]{4,6})", lambda code: repr(chr(int(code[1], 16))), cause)
        raise UnreadableError(f"{where}not valid JSON5: {cause}") from None
    except (ValueError, OverflowError):  # pyjson5 fails to word this error
        raise UnreadableError("not valid JSON5: an escape names no character") from None
    _refuse_repeated_keys(text, pyjson5.decode)
    return tree


def _without_hash_comments(text: str) -> str:
    """People write them in JSON as they do in YAML and TOML. Spaces take their place, so errors keep their columns."""
    return re.sub(_HASH_COMMENT, lambda found: " " * len(found[0]) if found[0][0] == "#" else found[0], text)


def _refuse_repeated_keys(text: str, decode: Callable[[str], Any]) -> None:
    """In valid JSON5. Its parser would silently take the last value."""
    objects: list[set[str]] = []
    tokens = (token for token in re.finditer(_JSON5_TOKEN, text) if not token[0].startswith("/"))
    for token, following in pairwise(tokens):
        if token[0] == "{":
            objects.append(set())
        elif token[0] == "}":
            objects.pop()
        elif following[0] == ":":
            (key,) = decode(f"{{{token[0]}:0}}")
            if key in objects[-1]:
                raise UnreadableError(f"{place(text, token.start())}: this key is given twice")
            objects[-1].add(key)


def _yaml(text: str) -> Any:
    from ctxfold.settings.yaml_syntax import parse_yaml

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
