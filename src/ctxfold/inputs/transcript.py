"""A conversation as a person types or pastes it: each message starts with its speaker, as in `User:` or `助手：`."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ctxfold.history import Json
from ctxfold.inputs.source import Input

_USUAL_NAMES = {
    **dict.fromkeys(("user", "用户", "用戶"), "user"),
    **dict.fromkeys(("assistant", "agent", "助手"), "assistant"),
    **dict.fromkeys(("system", "系统", "系統"), "system"),
}
# These also start ordinary lines ("Customer: Acme Ltd"), so they count only where a role has no usual name.
_OTHER_NAMES = {
    **dict.fromkeys(("human", "customer", "you", "me", "使用者", "客户", "我"), "user"),
    **dict.fromkeys(("ai", "bot", "chatgpt", "claude", "助理", "客服", "智能体"), "assistant"),
}
# As copied from ChatGPT's page, where they stand on a line of their own.
_COPIED_NAMES = {
    **dict.fromkeys(("you said", "你说", "您说"), "user"),
    **dict.fromkeys(("chatgpt said", "chatgpt 说"), "assistant"),
}
_ROLES = _USUAL_NAMES | _OTHER_NAMES | _COPIED_NAMES

_COLOUR = r"(?:\x1b\[[\d;]{0,20}m){0,4}"  # in text saved from a terminal
_LABEL = re.compile(
    rf"""
    (?P<indent>[^\S\n]{{0,16}}){_COLOUR}
    (?P<bullet>(?:\#{{1,6}}|[>*-]|\d{{1,6}}[.)])[ ])?      # a Markdown heading, quote or list item
    (?:\[(?P<time>\d[^\]\n]{{3,40}})\][ ]?)?               # [2025-03-01 10:00] User:
    {_COLOUR}(?P<bold>\*\*)?[\[【]?
    (?P<name>{"|".join(map(re.escape, _ROLES))})
    [\]】]?(?P<closed>\*\*)?{_COLOUR}
    (?:[ ]?[(（](?P<later_time>\d[^)）\n]{{3,40}})[)）])?    # User (10:00):
    [^\S\n]{{0,4}}
    (?:(?P<colon>[:：])|$){_COLOUR}
    (?(bold)(?(closed)|(?:\*\*)?))                         # **User:**
    """,
    re.VERBOSE | re.IGNORECASE,
)
_FENCE = "```"
_RULES = ("---", "***", "___")  # lines that people draw between messages


@dataclass(frozen=True, slots=True)
class _Label:
    line: int
    name: str
    indent: int
    bullet: str  # its first character, with 0 for any number
    text: str  # the rest of the line

    @property
    def role(self) -> str:
        return _ROLES[self.name]


def starts_a_message(line: str) -> bool:
    return _label(0, line) is not None


def read_transcript(text: str, first_line: int) -> Input:
    """The text starts with a speaker, and `first_line` is the number of that line in the file."""
    lines = text.split("\n")
    found = [label for number, line in enumerate(lines) if (label := _label(number, line))]
    # `  user: root` in a pasted file is not set like the speakers, and so is text.
    alike = [label for label in found if label.bullet == found[0].bullet and label.indent <= found[0].indent + 1]
    in_code = _lines_in_code(lines, {label.line: label.text for label in alike})
    labels = list(_speakers([label for label in alike if label.line not in in_code]))
    warnings = []
    if quoted := [label for label in alike if label.line in in_code]:
        warnings.append(f"line {first_line + quoted[0].line}: a speaker inside a {_FENCE} block was read as text")
    if len({label.role for label in labels} - {"system"}) == 1 and len(labels) > 2:
        warnings.append("only one side speaks; a message starts with User: or Assistant: at the start of a line")
    ends = [label.line for label in labels[1:]] + [len(lines)]
    messages = [_message(label, lines[label.line + 1 : end]) for label, end in zip(labels, ends, strict=True)]
    return Input(messages=[message for message in messages if message["content"]], warnings=tuple(warnings))


def _label(number: int, line: str) -> _Label | None:
    match = _LABEL.match(line)
    if match is None or match["name"].lower() not in _ROLES:  # to a regex, a Turkish İ is an i
        return None
    bullet = re.sub(r"\d", "0", (match["bullet"] or "")[:1])
    if not match["colon"] and bullet != "#":
        return None
    text = line[match.end() :].lstrip()
    if text and match["name"].lower() in _COPIED_NAMES:
        return None
    if time := match["time"] or match["later_time"]:
        text = f"[{time}] {text}"  # a time that leads a message dates it
    return _Label(number, match["name"].lower(), len(match["indent"].expandtabs()), bullet, text)


def _lines_in_code(lines: Sequence[str], after_label: dict[int, str]) -> set[int]:
    """A block that is never closed hides nothing."""
    inside: set[int] = set()
    opened = None
    for number, line in enumerate(lines):
        text = after_label.get(number, line).strip()
        if not text.startswith(_FENCE) or "`" in text.lstrip("`"):
            continue
        if opened is not None and not line.strip().strip("`"):
            inside.update(range(opened + 1, number))
            opened = None
        else:
            opened = number
    return inside


def _speakers(labels: Sequence[_Label]) -> Iterator[_Label]:
    usually_named = {label.role for label in labels if label.name in _USUAL_NAMES}
    begun = False
    for label in labels:
        if label.role == "system":
            if not begun:  # later on, "System: Ubuntu 24.04" is part of what someone says
                yield label
        elif label.name in _USUAL_NAMES or label.role not in usually_named or label is labels[0]:
            begun = True
            yield label


def _message(label: _Label, rest: Sequence[str]) -> Json:
    margin = " " * label.indent
    lines = [line.removeprefix(margin) for line in rest]
    if label.bullet == ">":
        lines = [line.removeprefix(">").removeprefix(" ") if line.startswith(">") else line for line in lines]
    while lines and lines[-1].strip() in ("", *_RULES):
        lines.pop()
    return {"role": label.role, "content": "\n".join([label.text, *lines]).strip()}
