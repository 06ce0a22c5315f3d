"""Telling a summary by its form: it is prose, and it reports in the third person.

A tool call, an error page and a transcript are markup. A refusal and the next turn of a chat speak as "I" to "you".
"""

from __future__ import annotations

import re
from collections.abc import Sequence

LEAST_PROSE = 0.6  # of a reply's characters; the rest may be code or data that it quotes
MOST_IN_PERSON = 0.2  # of its sentences; with fewer, only those sentences are removed

# A tag, or a model's control token in any kind of bracket: </call>, <|im_start|>, <｜tool▁sep｜>, [TOOL_CALLS].
_TAG = re.compile(r"</?[^\s<>\d=-][^<>\n]{0,200}>|\[/?[A-Z]+_[A-Z_]+\]")
_NAME = re.compile(r"[^\s<>/\[\]]+")
_CODE = re.compile(
    r"""```.*?(?:```|\Z)              # a fenced block
      | ^[^\n{]{0,40}\{\s*["'].*\}    # JSON, with the name that may lead it
      | [\w.]++\(\w++=.*\)            # a call with named arguments""",
    re.VERBOSE | re.DOTALL | re.MULTILINE,
)
_TURN = re.compile(
    r"^\[?(?:user|human|assistant|ai|用户|助手)(?:\]|[:：])|</?(?:user|assistant|notice|call|result|transcript)>",
    re.IGNORECASE | re.MULTILINE,
)
_QUOTED = re.compile(r"`[^`\n]*`|\"[^\"\n]*\"|“[^”\n]*”|「[^」\n]*」|《[^》\n]*》|(?<!\w)['‘][^\n]*?['’](?!\w)")
_I_OR_YOU = re.compile(
    r"(?<![\w./-])(?:I(?=['’]| [a-z])|(?i:me|my|our|let['’]s|you|your))(?![\w/-]|\.\w)"
    r"|(?<![自忘])我(?![国市省校司])|(?<!迷)你|您"
)


def is_markup(reply: str, source: str, template: str) -> bool:
    """A summary may mention a tag that its source has, and a user's own prompt may ask for tags or for JSON."""
    if _TURN.search(reply):
        return True
    unquoted = re.sub(r"(?<!`)`[^`\n]+`(?!`)", "", reply)
    for tag in _TAG.finditer(unquoted):
        opening = tag[0][: name.end()] if (name := _NAME.search(tag[0])) else tag[0]
        starts_a_line = not unquoted[: tag.start()].rpartition("\n")[2].strip()
        is_closing_or_control = "/" in opening or not opening.lstrip("<").replace("_", "").isalnum()
        if opening not in template and (starts_a_line or (is_closing_or_control and opening not in source)):
            return True
    is_mostly_code = len(_CODE.sub("", reply).strip()) < LEAST_PROSE * len(reply)
    return "json" not in template.lower() and (is_mostly_code or reply.endswith("```"))


def is_a_turn(sentences: Sequence[str]) -> bool:
    """Whether the reply opens in person, or is often so. Its last sentence may be a mere offer of more help."""
    body = sentences[:-1] or sentences
    return speaks_in_person(body[0]) or sum(map(speaks_in_person, body)) > MOST_IN_PERSON * len(body)


def speaks_in_person(sentence: str) -> bool:
    """Whether it says "I" or "you" outside quotation marks."""
    return bool(_I_OR_YOU.search(_QUOTED.sub("", sentence)))
