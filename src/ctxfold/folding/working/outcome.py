"""Whether a call did what it was asked to. Only Anthropic's format has a flag for that, and not every agent sets it."""

from __future__ import annotations

import re

from ctxfold.folding.working.listing import unwrapped
from ctxfold.history import Output

OPENING, ENDING = 300, 1500  # characters that are looked at

_DECLINED = re.compile(
    r"[^\n]{0,100}(?:user (?:doesn't want to|denied|rejected|declined|cancel)|tool use was rejected|用户(?:拒绝|取消)"
    r"|(?:rejected|denied|declined|cancell?ed|aborted) by (?:the )?user|sibling tool call errored)",
    re.IGNORECASE,
)
_ERROR = re.compile(
    r"\s*(?:<(?:tool_use_)?error>|\w*(?:error|exception)(?::| \w)|failed\b|could not\b|cannot\b|unable to\b|ENOENT"
    r"|file (?:not found|does not exist)|错误|失败|无法|文件不存在|\{\s*\"error\": *[^n\s]"
    r"|\{[^\n]{0,100}\"(?:success|ok)\": *false"
    r"|[^\n]{0,100}(?:verification failed|: permission denied|: no such file))",
    re.IGNORECASE,
)
_NO_MATCH = re.compile(
    r"not (?:be )?found|(?:n't|not|failed to|unable to) (?:find|match|appear)|no match|\b0 (?:occurrences|replacements)"
    r"|modified since|未找到|找不到|没有找到|不匹配",
    re.IGNORECASE,
)
_NOT_DONE = re.compile(
    r"(?<![\w./-])(?:failed|invalid|denied|rejected|not (?:unique|allowed|applied|been read)|must be unique"
    r"|no (?:changes|replacement|edits?)|multiple (?:matches|occurrences)|found \d+ (?:matches|occurrences))(?![\w/-])"
    r"|失败|不唯一|拒绝",
    re.IGNORECASE,
)
_EXIT_CODE = re.compile(
    r"(?:<returncode>|\"(?:exit_?|return_?)code\": *|^\W?exit[ _]?code:? *|(?:exited|finished) with (?:exit )?"
    r"(?:code|status) |^退出码[:：] *)(-?\d+)",
    re.IGNORECASE | re.MULTILINE,
)
_FAILURE = re.compile(
    r"^(?:Traceback \(most recent|FAILED |FAIL\b|npm (?:ERR!|error)|error(?:\[\w+\])?:|\*\* \(\w*Error\)|panic:)"
    r"|\b[1-9]\d* (?:failed|failures?)\b|: error\b|\berror TS\d",
    re.MULTILINE,
)


def was_declined(output: Output) -> bool:
    """The call was never run."""
    return len(output.text) < ENDING and _DECLINED.match(output.text) is not None


def was_refused(output: Output, *, only_reads: bool) -> bool:
    """What a read returns is the file's text, which may say anything."""
    if output.is_error or _ERROR.match(output.text[:OPENING]):
        return True
    return not only_reads and (found_it_different(output) or _NOT_DONE.search(_first_line(output)) is not None)


def found_it_different(output: Output) -> bool:
    return _NO_MATCH.search(_first_line(output)) is not None


def has_failed(output: Output, *, only_looks: bool) -> bool:
    """Of a command."""
    text = output.text
    code = _EXIT_CODE.search(f"{text[:OPENING]}\n{text[-100:]}")
    if output.is_error or (code[1] != "0" if code else _ERROR.match(text[:OPENING])):
        return True
    # A pipe into tail hides the exit code of what failed.
    text = unwrapped(text)
    return not only_looks and _FAILURE.search(f"{text[:OPENING]}\n{text[-ENDING:]}") is not None


def _first_line(output: Output) -> str:
    return unwrapped(output.text)[:OPENING].strip().partition("\n")[0]
