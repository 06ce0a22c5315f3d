"""Removing colour codes, text that a terminal would have overwritten, and progress bars."""

from __future__ import annotations

import re

from ctxfold.reducers.reduction import LINE
from ctxfold.text.chunks import chunks, line_batches

_ESCAPE = re.compile(
    r"""\x1b(?: \[ [0-?]*+ [ -/]*+ [@-~]              # colours and cursor moves
              | \] [^\x07\x1b\n]*+ (?:\x07|\x1b\\)    # titles and links
              | [()][A-Z0-9] | [78=>M] )""",
    re.VERBOSE,
)
_BAR = re.compile(r"[█▉▊▋▌▍▎▏░▒▓━]{3}|\[[=#]{2}[=#> .-]{6,100}\]|\|#{2}[#\d ]{6,100}\|")
_PROGRESS = re.compile(r"\d ?%|\d/\d|\d ?[kKMG]i?B\b|\beta\b", re.IGNORECASE)
_BAR_HINTS = ("█", "░", "▓", "━", "[==", "[##", "|##")


def without_noise(text: str) -> str:
    if "\x1b" in text:
        text = "".join(_ESCAPE.sub("", chunk) for chunk in chunks(text))
    if "\r" in text and "\n" not in text and not _PROGRESS.search(text[:LINE]):
        text = text.replace("\r", "\n")  # the line ends of an old Mac
    if (has_bars := any(hint in text for hint in _BAR_HINTS)) or "\r" in text:
        on_screen = ([line.rstrip("\r").rpartition("\r")[2] for line in lines] for lines in line_batches(text))
        kept = ([line for line in lines if not (has_bars and _is_progress(line))] for lines in on_screen)
        text = "\n".join("\n".join(lines) for lines in kept if lines)
    return text


def _is_progress(line: str) -> bool:
    return len(line) <= LINE and bool(_BAR.search(line) and _PROGRESS.search(line))
