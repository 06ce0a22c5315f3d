"""What a reply took from the history, and whether a request shows it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from ctxfold.replay.pieces import Piece
from ctxfold.text.json_codec import dump_json
from ctxfold.text.values import exact_values

# A shorter line, such as `return None`, is as likely written afresh as copied. In bytes, as Chinese is denser.
SHORTEST_LINE_BYTES = 24
# What tools put in front of a line of a file: its number, grep's `path:12:`, or the sign of a diff.
_LINE_PREFIX = re.compile(r"\s*+(?:[\w./-]{1,200}+:(?=\d))?+(?:\d++[\t→|:-])?+[+-]?+\s*+")
_PATCH_HEADER = "*** "  # "*** Update File: a.py" is the tool's syntax; the path in it is a value
_LETTER = re.compile(r"[^\W\d_]")
_WORD_CHARACTER = re.compile(r"[A-Za-z0-9_]")

Kind = Literal["value", "line", "user"]  # the last is a line of a message of the user's


@dataclass(frozen=True, slots=True)
class Need:
    text: str
    kind: Kind
    source: int  # the index of the latest earlier message that held it


class Seen:
    """Where each value and line of a history last stood."""

    def __init__(self, pieces: Sequence[Piece]) -> None:
        self._pieces = pieces
        self._read = 0
        self._sources: dict[str, int] = {}

    def needs(self, start: int, end: int) -> tuple[Need, ...]:
        """What the reply from `start` to `end` repeats of all before it. Call it for each reply in order."""
        for index in range(self._read, start):
            self._sources.update((text, index) for text, _ in _quotable(self._pieces[index].words))
        self._read = start
        used = {text: kind for piece in self._pieces[start:end] for text, kind in _quotable(piece.words)}
        return tuple(Need(text, kind, self._sources[text]) for text, kind in used.items() if text in self._sources)


def _quotable(text: str) -> Iterator[tuple[str, Kind]]:
    for line in text.split("\n"):
        line = _LINE_PREFIX.sub("", line, count=1).rstrip()
        if line.startswith(_PATCH_HEADER):
            continue
        if len(line.encode(errors="replace")) >= SHORTEST_LINE_BYTES and _LETTER.search(line):
            yield line, "line"
    for value in exact_values(text):
        yield value, "value"


def out_of_view(needs: Sequence[Need], history: Sequence[Piece], sent: Sequence[Piece]) -> tuple[Need, ...]:
    whole = set(sent)
    if not (doubtful := [need for need in needs if history[need.source] not in whole]):
        return ()
    view = "\n".join(text for piece in sent for text in (piece.text, piece.words))
    return tuple(need for need in doubtful if not _shows(view, need.text))


def _shows(view: str, text: str) -> bool:
    """A reduced result may no longer be JSON, and still have its escapes."""
    escaped = dump_json(text)[1:-1]
    return _stands_in(view, text) or (escaped != text and _stands_in(view, escaped))


def _stands_in(view: str, text: str) -> bool:
    """Not as part of a longer word: 4420 does not show 442."""
    start = view.find(text)
    while start >= 0:
        after_escape = view[max(start - 2, 0) : start] in ("\\n", "\\t")
        if (after_escape or not _inside_word(view, start)) and not _inside_word(view, start + len(text)):
            return True
        start = view.find(text, start + len(text))
    return False


def _inside_word(text: str, index: int) -> bool:
    return index > 0 and bool(_WORD_CHARACTER.match(text, index - 1) and _WORD_CHARACTER.match(text, index))
