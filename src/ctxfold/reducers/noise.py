"""What a terminal would not have left on the screen: colour codes and progress bars."""

from __future__ import annotations

import re

_ESCAPE = re.compile(
    r"""\x1b(?: \[ [0-?]*+ [ -/]*+ [@-~]              # colours and cursor moves
              | \] [^\x07\x1b\n]*+ (?:\x07|\x1b\\)    # titles and links
              | [()][A-Z0-9] | [78=>M] )""",
    re.VERBOSE,
)
_BAR = re.compile(r"[█▉▊▋▌▍▎▏░▒▓━]{3}|\[[=#]{2}[=#> .-]{6,100}\]|\|#{2}[#\d ]{6,100}\|")
_PROGRESS = re.compile(r"\d ?%|\d/\d|\d ?[kKMG]i?B\b|\beta\b", re.IGNORECASE)
_BAR_HINTS = ("█", "░", "▓", "━", "[==", "[##", "|##")
_LONGEST_BAR_LINE = 250


def without_noise(text: str) -> str:
    if "\x1b" in text:
        text = _ESCAPE.sub("", text)
    if "\r" in text:
        text = text.replace("\r\n", "\n")
        if "\n" not in text and not _PROGRESS.search(text[:_LONGEST_BAR_LINE]):
            text = text.replace("\r", "\n")  # the line ends of an old Mac
        elif "\r" in text:
            text = "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in text.split("\n"))
    if any(hint in text for hint in _BAR_HINTS):
        text = "\n".join(line for line in text.split("\n") if not _is_progress(line))
    return text


def _is_progress(line: str) -> bool:
    return len(line) <= _LONGEST_BAR_LINE and bool(_BAR.search(line) and _PROGRESS.search(line))
