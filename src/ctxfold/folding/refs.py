"""Reading a ref, and returning the original that it names."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ctxfold.errors import RefError
from ctxfold.folding.pins import typed_sentence
from ctxfold.formats.erasing import FORGOTTEN
from ctxfold.history import Message
from ctxfold.history.log import Log
from ctxfold.text.json_codec import dump_json

# People and models copy a ref with its brackets or quotes.
_REF = re.compile(r"[\s\[(\"'`]*([pmt])(\d{1,12})(?:\.(\d{1,6}))?[\s\])\"'`]*", re.IGNORECASE)
_OF_A_CHAT = re.compile(r"[\s\[(\"'`]*c(\d{1,9})\.(m.*)", re.IGNORECASE | re.DOTALL)


def pin_ref(number: int) -> str:
    return f"p{number}"


def context_ref(entry: int, place: int = 0) -> str:
    """t12 is the context of the turn that m12 opens, and t12.2 its second text."""
    return f"t{entry}.{place}" if place else f"t{entry}"


def bare(ref: str) -> str:
    """The ref as we write it."""
    match = _REF.fullmatch(ref) if isinstance(ref, str) else None
    if not match:
        raise RefError(f"{str(ref)[:40]!r} is not a ref; refs look like m12, m12.2 or p3")
    return f"{match[1].lower()}{int(match[2])}{f'.{int(match[3])}' if match[3] else ''}"


def located(ref: str) -> tuple[int | None, str]:
    """The number of the chat that a ref such as c3.m12 names, and the ref that it has there."""
    match = _OF_A_CHAT.fullmatch(ref) if isinstance(ref, str) else None
    return (int(match[1]), bare(match[2])) if match else (None, bare(ref))


def expand(ref: str, log: Log, line: Sequence[int]) -> str:
    """What an edit or a retry took off the line stays gone."""
    if (text := _named_by(ref, log, line)) == FORGOTTEN:
        raise RefError(f"{ref.strip()} was forgotten")
    return text


def _named_by(ref: str, log: Log, line: Sequence[int]) -> str:
    name = bare(ref)
    whole, _, part = name[1:].partition(".")
    number = int(whole)

    def is_on_line(number: int) -> bool:
        return 0 <= log.depth(number) < len(line) and line[log.depth(number)] == number

    if name[0] == "t":
        texts = log.contexts[number].texts if number in log.contexts and is_on_line(number) else ()
        if chosen := texts[int(part) - 1 : int(part)] if part else texts:
            return "\n\n".join(chosen)
    elif name[0] == "p" and part:
        if is_on_line(number) and (sentence := typed_sentence(log, number, int(part))):
            return sentence
    elif name[0] == "p":
        pin = log.pins.get(number)
        if pin and (not pin.entry or is_on_line(pin.entry)):
            return pin.text
    elif is_on_line(number) or number in log.documents:
        message = log.entry(number).message
        if not part:
            return _original(message)
        if 1 <= int(part) <= len(message.results):
            result = message.results[int(part) - 1]
            return _original(message) if result.attachments else result.text
    raise RefError(f"{ref.strip()} names nothing in this conversation")


def readable(message: Message) -> str:
    """All of a message that is text: its own, its calls and its results."""
    calls = (f"{call.name}({call.arguments})" for call in message.calls)
    return "\n".join(filter(None, (*(result.text for result in message.results), message.text, *calls)))


def _original(message: Message) -> str:
    """Where text is not all of it, the wire form follows as a last line of JSON."""
    text = readable(message)
    attached = message.attachments or any(result.attachments for result in message.results)
    if attached or message.opaque or (message.thinking and not text):
        return f"{text}\n{dump_json(message.raw, spaced=True)}".removeprefix("\n")
    return text
