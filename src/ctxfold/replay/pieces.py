"""Wire messages as the text that the model reads."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ctxfold.formats import FORMATS, digest
from ctxfold.formats.catalog import model_facts
from ctxfold.formats.reader import reader_for
from ctxfold.history import Entry, Json, Message, Role, Voice
from ctxfold.reading.typed import spoken_spans


@dataclass(frozen=True, slots=True, eq=False)
class Piece:
    """One message. Equal messages are one Piece, so that requests can be compared by identity."""

    key: str
    role: Role
    tokens: float  # not rounded, so that they add up to the tokens of a request
    text: str  # as it is shown
    words: str  # as it is searched: JSON is reduced to its values, without their escapes
    call: str  # the id of the first call that it answers


class Frame(NamedTuple):
    """What every request holds beside its messages."""

    system: Piece
    tools: Piece


class Pieces:
    """Reads each distinct message once, however many requests hold it."""

    def __init__(self, format: str, model: str | None, known: Iterable[Piece] = ()) -> None:
        self._format = FORMATS[format]
        self._meter = reader_for(model).meter
        self._margin = model_facts(model, format).margin
        self._known = {piece.key: piece for piece in known}

    def of(self, raw: Json) -> Piece:
        if (key := digest(raw)) not in self._known:
            message = self._format.read(raw, self._meter)
            call = message.results[0].call_id if message.results else ""
            tokens = message.tokens * self._margin
            self._known[key] = Piece(key, message.role, tokens, _shown(message), _words(message), call)
        return self._known[key]

    def frame(self, system: Any, tools: Sequence[Json] | None) -> Frame:
        system_tokens, tool_tokens = self._format.count_frame(system, tools, self._meter)
        prompt = self._format.read_system(system, self._meter).text if system else ""
        definitions = "\n\n".join(map(_written, tools or ()))
        return Frame(
            Piece("", Role.SYSTEM, system_tokens * self._margin, prompt, prompt, ""),
            Piece("", Role.SYSTEM, tool_tokens * self._margin, definitions, "\n".join(values_in(tools)), ""),
        )

    def said(self, raw: Json) -> list[str]:
        """The lines of a user's message that are the person's, and not an agent's."""
        message = self._format.read(raw, self._meter)
        spans = spoken_spans(Entry(0, 0, message, Voice.USER))
        lines = (line.strip() for span in spans for line in message.text[slice(*span)].splitlines())
        return [line for line in lines if line] or [message.text]

    def faults(self, raws: Iterable[Json]) -> list[str]:
        """Why the provider would refuse these messages."""
        problems = self._format.check([self._format.read(raw, self._meter) for raw in raws], self._meter)
        return list(dict.fromkeys(problem.reason for problem in problems))


def values_in(value: Any) -> Iterator[str]:
    pending = [value]
    while pending:
        item = pending.pop()
        if isinstance(item, dict | list):
            pending += reversed(item.values() if isinstance(item, dict) else item)
        elif item is not None:
            yield str(item)


def _words(message: Message) -> str:
    payloads = [*(result.text for result in message.results), *(call.arguments for call in message.calls)]
    parsed = [_parsed(text, parse_float=str) for text in payloads]  # 19.90 must not become 19.9
    return "\n".join([message.text, *values_in(parsed)])


def _shown(message: Message) -> str:
    parts = [result.text for result in message.results] + [message.text]
    for call in message.calls:
        arguments = _parsed(call.arguments)
        named = [f"{key}: {_written(value)}" for key, value in arguments.items()] if isinstance(arguments, dict) else []
        parts.append("\n".join([f"→ {call.name}", *(named or [call.arguments])]))
    attachments = [*message.attachments, *(line for result in message.results for line in result.attachments)]
    return "\n\n".join(filter(None, [*parts, *(f"[{line}]" for line in attachments)]))


def _written(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _parsed(text: str, **options: Any) -> Any:
    try:
        return json.loads(text, **options) if text.lstrip()[:1] in ("{", "[") else text
    except (ValueError, RecursionError):
        return text
