"""Reading a provider's error: whether the request was too long, and what it says of the sizes."""

from __future__ import annotations

import re
from dataclasses import dataclass
from enum import StrEnum

STATUSES = frozenset({200, 400, 413, 422, 500})  # 200 for an error in a stream. 429 is a rate, whatever its words
_LONGEST_ERROR = 8000  # bytes; some servers quote the request after their message

_N = r"(\d[\d,]{0,13})"
_TOO_LONG = re.compile(
    r"context[_ ]length[_ ]exceeded|exceed_context_size|(?:prompt|input) is too long|prompt too long"
    r"|maximum (?:context|prompt) length|exceeds? (?:the |this )?(?:model'?s? )?(?:available |maximum )?context"
    r"|context window exceeds|input token count.{0,40} exceeds|exceeded model token limit"
    r"|range of input length should be|longer than the (?:model's context|maximum model) length"
    r"|input tokens exceed the configured limit|prompt exceeds max length|\"code\": ?\"?1261\b|prompt ?超长"
    r"|prompt token count of.{0,20} exceeds the limit|greater than the context length|maximum allowed input length"
    r"|`inputs` (?:tokens \+ `max_new_tokens` must be|must have less than)|input token count is.{0,20} but model only"
    r"|input too long|current length is.{0,20} while limit is"
)
_TOO_LARGE = re.compile(r"request payload size exceeds|limit on max bytes|total message size.{0,20} exceeds limit")
_WINDOW = re.compile(
    rf"tokens > {_N} maximum|context limit: [\d +]{{1,30}}> {_N}|maximum (?:context|prompt) length is {_N}"
    rf"|with {_N} maximum context length|\"n_ctx\": ?{_N}|tokens allowed \(?{_N}|model token limit:? {_N}"
    rf"|input length should be \[\d+, ?{_N}|(?:context (?:size|length)|model length) (?:\(|of ){_N}"
    rf"|configured limit of {_N}|token count of [\d,]+ exceeds the limit of {_N}|allowed input length of {_N}"
    rf"|`max_new_tokens` must be <= {_N}|`inputs` must have less than {_N}|n_ctx: {_N}|only supports up to {_N}"
    rf"|(?:tokens,|while) limit is {_N}"
)
# "At least N" is no size: vLLM stops counting at the first token too many.
_INPUT = re.compile(
    rf"too long: {_N} (?:input )?tokens|context limit: {_N} \+|\"n_prompt_tokens\": ?{_N}|resulted in {_N} tokens"
    rf"|\({_N} (?:in the messages|in your prompt|of text input(?!, \d+ of (?:tool|image)))"
    rf"|(?:contains|has) {_N} (?:input )?tokens|input token count \({_N}|(?:input|request) \({_N} tokens"
    rf"|token count (?:of|is) {_N}|input length {_N} exceeds|given: {_N}|current length is {_N}"
)
_OUTPUT = re.compile(
    rf"context limit: \d+ \+ {_N}|requested {_N} output tokens|{_N} (?:in|for) the (?:completion|output)"
    rf"|tokens'? is too large: {_N}|and {_N} `max_new_tokens`"
)


class Complaint(StrEnum):
    """Other errors that a changed request can avoid, each as a pattern."""

    STALE_THINKING = "bound to a different conversation"  # it was signed for another prefix than the one sent
    # DeepSeek and Kimi demand all of theirs back, also under another model's name.
    MISSING_THINKING = "must be passed back to the api|reasoning_content is missing"
    # The model allows none, or the way in which its server was started.
    TOOLS = r"(?:support|enable).{0,30}(?:tool|function)|(?:tool|function).{0,60}(?:support|enable|require)"
    USAGE_OPTION = "stream_options|include_usage"


@dataclass(frozen=True, slots=True)
class Overflow:
    window: int | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None  # the room asked for the reply, if that was part of the sum
    in_bytes: bool = False  # the body was too large, which says nothing of tokens


def read_overflow(status: int, error: bytes) -> Overflow | None:
    if status not in STATUSES:
        return None
    text = _text(error)
    if not _TOO_LONG.search(text):
        too_large = (status == 413 and "per minute" not in text) or _TOO_LARGE.search(text)  # Groq's 413 is a rate
        return Overflow(in_bytes=True) if too_large else None
    return Overflow(_number(_WINDOW, text), _number(_INPUT, text), _number(_OUTPUT, text))


def complaints_in(status: int, error: bytes) -> set[Complaint]:
    """OpenRouter refuses tools with a 404."""
    possible = list(Complaint) if status in STATUSES else [Complaint.TOOLS] if status == 404 else []
    return {complaint for complaint in possible if re.search(complaint, _text(error))}


def _text(error: bytes) -> str:
    """Gateways quote the provider's JSON inside their own, and Go writes > as an escape."""
    text = error[:_LONGEST_ERROR].decode(errors="replace").lower()
    return re.sub(r"\\u([0-9a-f]{4})|\\", lambda found: chr(int(found[1], 16)) if found[1] else "", text)


def _number(pattern: re.Pattern[str], text: str) -> int | None:
    found = pattern.search(text)
    return int(next(filter(None, found.groups())).replace(",", "")) or None if found else None
