"""The prompts: the files beside this one, or the user's in their place."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

from ctxfold.errors import ConfigError
from ctxfold.text.files import MEGABYTE, UnreadableError, read_text

# The fields of each prompt. It must use all that are not optional.
# What notes should hold is in `handover`, which stands in the prompts that ask for them.
FIELDS = {
    "summary": ("previous", "transcript", "handover", "length"),
    "same": ("refs", "handover", "length"),
    "handover": ("length",),
    "digest": ("text", "question", "origin", "length"),
    "entries": ("entries", "transcript"),
}
_OPTIONAL = ("question", "origin", "refs", "handover", "length")
# The length that is asked for, for each token of the cap. Models overshoot, and a cut loses the end.
WORDS_PER_TOKEN, CHINESE_CHARACTERS_PER_TOKEN = 0.55, 1.2

_FIELD = re.compile(r"\{([a-z_]+)\}")
_DATA_TAGS = re.compile(r"<(?=/?(?:previous_summary|transcript|question|origin|text|refs|entries)>)", re.IGNORECASE)
_OURS = Path(__file__).parent


@dataclass(frozen=True, slots=True)
class Prompt:
    template: str
    chinese: bool

    def fill(self, tokens: int, **data: str) -> str:
        """In one pass, so that data is never taken for a field. Nor can it close the tag that it stands in."""
        values = {name: _DATA_TAGS.sub("&lt;", text) for name, text in data.items()}
        characters, words = int(tokens * CHINESE_CHARACTERS_PER_TOKEN), int(tokens * WORDS_PER_TOKEN)
        values["length"] = f"{characters} 字" if self.chinese else f"{words} words"
        return _FIELD.sub(lambda field: values[field[1]], self.template)


class Prompts:
    """The user's files are read at once, so that a mistake in one is an error and not a warning much later."""

    def __init__(self, folder: str | None) -> None:
        self._own = _read_folder(Path(folder).expanduser()) if folder else {}

    def get(self, kind: str, *, chinese: bool) -> Prompt:
        return Prompt(self._text(kind, chinese).replace("{handover}", self._text("handover", chinese)), chinese)

    def _text(self, kind: str, chinese: bool) -> str:
        name = f"{kind}.zh.txt" if chinese else f"{kind}.txt"
        return (self._own.get(name) or self._own.get(f"{kind}.txt") or _read(_OURS / name)).rstrip()


def _read_folder(folder: Path) -> dict[str, str]:
    names = [f"{kind}{language}.txt" for kind in FIELDS for language in ("", ".zh")]
    if found := {name: _read(folder / name) for name in names if (folder / name).is_file()}:
        return found
    raise ConfigError(f"summarizer_prompts must be a folder with one of {', '.join(names)}; {folder} is not")


def _read(path: Path) -> str:
    try:
        with path.open("rb") as stream:
            template = read_text(stream, MEGABYTE)
    except (OSError, UnreadableError) as error:
        raise ConfigError(f"{path}: {getattr(error, 'strerror', error)}") from None
    allowed, used = FIELDS[path.name.partition(".")[0]], _FIELD.findall(template)
    if unknown := [name for name in used if name not in allowed]:
        raise ConfigError(f"{path}: {{{unknown[0]}}} is not a field; the fields are {', '.join(allowed)}")
    if missing := [name for name in allowed if name not in used and name not in _OPTIONAL]:
        raise ConfigError(f"{path}: the field {{{missing[0]}}} is missing")
    return template
