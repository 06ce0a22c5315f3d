"""Finding a text as a person would type it: in any case, with any white space, and also where JSON has escaped it."""

from __future__ import annotations

import re
import unicodedata

from ctxfold.errors import InputError
from ctxfold.text.json_codec import dump_json

MOST_CHARACTERS = 10_000
QUOTE_MARGIN = 60  # characters on each side of a match
# What continues a word, in the scripts that put spaces between words.
_LETTER = "[0-9A-Za-z\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u052f]"
_STARTS_WORD = rf"(?:(?<!{_LETTER})|(?<=\\[nrt])|(?<=\\u[0-9a-f]{{4}}))"
_SPACE = r"(?:\s|\\[nrt])+"


def patterns_for(text: str) -> tuple[re.Pattern[str], re.Pattern[str]]:
    """One that finds the text as whole words, and one that finds it inside longer words too."""
    if not isinstance(text, str) or not text.strip():
        raise InputError("give the text to look for, such as a name or a few words")
    if len(text) > MOST_CHARACTERS:
        raise InputError(f"the text to look for may have up to {MOST_CHARACTERS:,} characters; give a part of it")
    forms = (unicodedata.normalize(form, text).split() for form in ("NFC", "NFD"))
    spellings = (_SPACE.join(re.escape(spell(word)) for word in words) for words in forms for spell in _SPELLINGS)
    anywhere = f"(?:{'|'.join(dict.fromkeys(spellings))})"
    bare = text.strip()
    before = _STARTS_WORD if re.match(_LETTER, bare[0]) else ""
    after = f"(?!{_LETTER})" if re.match(_LETTER, bare[-1]) else ""
    return re.compile(before + anywhere + after, re.IGNORECASE), re.compile(anywhere, re.IGNORECASE)


def quote(match: re.Match[str]) -> str:
    """The match with the words around it on its line."""
    text = match.string
    line_start, line_end = text.rfind("\n", 0, match.start()) + 1, text.find("\n", match.end())
    line_end = len(text) if line_end < 0 else line_end
    start, end = max(line_start, match.start() - QUOTE_MARGIN), min(line_end, match.end() + QUOTE_MARGIN)
    return "…" * (start > line_start) + " ".join(text[start:end].split()) + "…" * (end < line_end)


_SPELLINGS = (
    lambda word: word,
    lambda word: dump_json(word)[1:-1],
    lambda word: dump_json(word, ascii=True)[1:-1],
)
