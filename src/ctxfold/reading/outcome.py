"""How a call ended. This is the one definition: it is known from a field or an exit code, or it is not known."""

from __future__ import annotations

import re
from typing import NamedTuple

from ctxfold.history import Output
from ctxfold.reading.once import once
from ctxfold.text.json_codec import json_or

MOST_FRAME_CHARACTERS = 400_000  # a longer text is not parsed to see whether it is a JSON frame
LONGEST_ENDING = 2100
OPENING = 300

# An exit code counts only in a harness's frame, at the very start or end. Inside the output it is the program's text.
_CODE = r"(?P<code>-?\d{1,4})"
_OPENING = re.compile(
    rf"\s*+(?:<(?:returncode|exit_code)>{_CODE}</\w+>\s*(?:<output>\n?)?|OBSERVATION:\n|<(?:file|content|stdout)>\n"
    r"|(?P<fields>(?:(?:Exit code|Chunk ID|Wall time|Process \w+|Original token count|Total output lines|Command:"
    r"|Directory:)[^\n]*\n)+(?:Output|Stdout):[\n ]?|(?:Exit code|退出码)[:：]? ?-?\d{1,4}(?:\n|\Z))|STDOUT:\n)",
    re.IGNORECASE,
)
_CODE_FIELD = re.compile(
    rf"^(?:Exit code|Process exited with code|退出码)[:：]? ?{_CODE}$", re.IGNORECASE | re.MULTILINE
)
_LAST_CODE = re.compile(
    rf"(?:\A|\n)\[?(?:(?:The )?Command (?:exited|finished|completed) with (?:exit )?code|Exit code:)"
    rf" {_CODE}\.?\]?\s*\Z",
    re.IGNORECASE,
)
_TRAILER = re.compile(
    r"\n{0,2}<system-reminder>(?s:.*)</system-reminder>\s*\Z"
    r"|(?:\n\[(?:The command|Command finished|Current working dir|Python interpreter|[Ee]xit code)[^\n]*\])+\s*\Z"
    rf"|\n{{0,2}}{_LAST_CODE.pattern}"
)
_CLOSING = re.compile(
    rf"\n?</(?:output|file|content|stdout)>\s*\Z|\n(?:Stderr|Error): \((?:empty|none)\)\n|{_TRAILER.pattern}"
)
# Where one of those can start, which is found many times faster.
_SEAM = re.compile(r"[\n<](?:(?<=<)[/s]|(?<=\n)(?i:[\n<\[]|the command|command|exit|stderr|error))")
_TEXT_KEYS = ("output", "stdout", "content", "text", "result")
_CODE_KEYS = ("exit_code", "exitCode", "returncode", "return_code")

_TROUBLE = re.compile(
    r"\s*(?:<(?:tool_use_)?error>|\w*(?:error|exception)(?::| \w)|failed\b|could not\b|cannot\b|unable to\b|ENOENT"
    r"|file (?:not found|does not exist)|错误|失败|无法|文件不存在|\{\s*\"error\": *[^n\s]"
    r"|\{[^\n]{0,100}\"(?:success|ok)\": *false"
    r"|[^\n]{0,100}(?:verification failed|: permission denied|: no such file))",
    re.IGNORECASE,
)
_NOT_RUN = re.compile(
    r"[^\n]{0,100}(?:user (?:doesn't want to|denied|rejected|declined|cancel)|tool use was rejected|用户(?:拒绝|取消)"
    r"|(?:rejected|denied|declined|cancell?ed|aborted) by (?:the )?user|sibling tool call errored)",
    re.IGNORECASE,
)
_NO_MATCH = re.compile(
    r"not (?:be )?found|(?:n't|not|failed to|unable to) (?:find|match|appear)|no match|\b0 (?:occurrences|replacements)"
    r"|modified since|未找到|找不到|没有找到|不匹配",
    re.IGNORECASE,
)
_NOT_APPLIED = re.compile(
    r"(?<![\w./-])(?:failed|invalid|denied|rejected|not (?:unique|allowed|applied|been read)|must be unique"
    r"|no (?:changes|replacement|edits?)|multiple (?:matches|occurrences)|found \d+ (?:matches|occurrences))(?![\w/-])"
    r"|失败|不唯一|拒绝",
    re.IGNORECASE,
)


class Outcome(NamedTuple):
    body: str  # the result without the frame that a harness put around it
    exit_code: int | None = None
    is_error: bool = False  # the result's own field

    @property
    def failed(self) -> bool:
        """False also where it is not known."""
        return self.is_error or bool(self.exit_code)


@once
def outcome_of(output: Output) -> Outcome:
    return unframed(output.text)._replace(is_error=output.is_error)


def unframed(text: str) -> Outcome:
    if text.startswith(("{", "[{")) and (outcome := _from_json_frame(text)):
        return outcome
    opening = _OPENING.match(text)
    body = text[opening.end() :] if opening else text
    seam = _SEAM.search(body, max(len(body) - LONGEST_ENDING, 0))
    tail = 0 if _LAST_CODE.match(body) else seam.start() if seam else len(body)
    stated = opening if opening and opening["code"] else opening and _CODE_FIELD.search(opening["fields"] or "")
    stated = stated or _LAST_CODE.search(body, tail)
    ending = (_CLOSING if opening else _TRAILER).search(body, tail)
    return Outcome(body[: ending.start()] if ending else body, int(stated["code"]) if stated else None)


def _from_json_frame(text: str) -> Outcome | None:
    frame = json_or(text) if len(text) <= MOST_FRAME_CHARACTERS else None
    frame = frame[0] if isinstance(frame, list) and len(frame) == 1 else frame
    # A JSON file has line feeds of its own, and a frame as a rule has none.
    if not isinstance(frame, dict) or ("\n" in text and "stdout" not in frame):
        return None
    fields = frame | frame["metadata"] if isinstance(frame.get("metadata"), dict) else frame
    code = next((fields[key] for key in _CODE_KEYS if type(fields.get(key)) is int), None)
    body = next((frame[key] for key in _TEXT_KEYS if isinstance(frame.get(key), str)), None)
    if body is None:
        return Outcome(text, code)
    errors = frame.get("stderr")
    return Outcome("\n".join(filter(None, (body, errors))) if isinstance(errors, str) else body, code)


# Where the outcome is not known, these guess whether the working set should follow a call. No guess is ever written.


def may_not_have_run(output: Output) -> bool:
    return len(output.text) < LONGEST_ENDING and _NOT_RUN.match(output.text) is not None


def may_have_failed(output: Output, *, edits: bool = False) -> bool:
    """An editor answers in its own words, and anything else may return any text."""
    outcome = outcome_of(output)
    if outcome.failed or outcome.exit_code == 0:
        return outcome.failed
    if _TROUBLE.match(output.text[:OPENING]):
        return True
    return edits and (may_have_found_other_text(output) or _NOT_APPLIED.search(_first_line(output)) is not None)


def may_have_found_other_text(output: Output) -> bool:
    return _NO_MATCH.search(_first_line(output)) is not None


def _first_line(output: Output) -> str:
    return outcome_of(output).body[:OPENING].strip().partition("\n")[0]
