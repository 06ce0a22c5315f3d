"""Wire messages as the text that the model reads."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ctxfold.formats import FORMATS, digest
from ctxfold.formats.blocks import as_text
from ctxfold.formats.catalog import model_facts
from ctxfold.formats.reader import PLAIN_FORMAT, reader_for
from ctxfold.history import Entry, Json, Message, Role, Voice
from ctxfold.reading.typed import spoken_spans
from ctxfold.text.json_codec import json_or, scalars_in


@dataclass(frozen=True, slots=True, eq=False)
class Piece:
    """One message. Equal messages are one Piece, so that requests can be compared by identity."""

    key: str
    role: Role
    tokens: float  # not rounded, so that they add up to the tokens of a request
    text: str  # as it is shown
    words: str  # what a reply may repeat of it: its text and results, and the values in its JSON without their escapes
    calls: tuple[str, ...] = ()  # the ids of those that it answers or makes


class Frame(NamedTuple):
    """What every request holds beside its messages."""

    system: Piece
    tools: Piece


class Pieces:
    """Reads each distinct message once, however many requests hold it."""

    def __init__(self, format: str | None, model: str | None, known: Iterable[Piece] = ()) -> None:
        self._format = FORMATS[format or PLAIN_FORMAT]
        self._meter = reader_for(model).meter
        self._margin = model_facts(model, format).margin
        self._known = {piece.key: piece for piece in known}

    def of(self, raw: Json) -> Piece:
        if (key := digest(raw)) not in self._known:
            message = self._format.read(raw, self._meter)
            calls = (*(result.call_id for result in message.results), *(call.id for call in message.calls))
            tokens = message.tokens * self._margin
            self._known[key] = Piece(key, message.role, tokens, _shown(message), _words(message), calls)
        return self._known[key]

    def frame(self, system: Any, tools: Sequence[Json] | None) -> Frame:
        system_tokens, tool_tokens = self._format.count_frame(system, tools, self._meter)
        prompt = self._format.read_system(system, self._meter).text if system else ""
        definitions = "\n\n".join(map(as_text, tools or ()))
        return Frame(
            Piece("", Role.SYSTEM, system_tokens * self._margin, prompt, prompt),
            Piece("", Role.SYSTEM, tool_tokens * self._margin, definitions, "\n".join(map(str, scalars_in(tools)))),
        )

    def said(self, raw: Json) -> list[str]:
        """The lines of a user's message that are the person's, and not an agent's."""
        message = self._format.read(raw, self._meter)
        spans = spoken_spans(Entry(0, 0, message, Voice.USER))
        lines = (line.strip() for span in spans for line in message.text[slice(*span)].splitlines())
        return [line for line in lines if line] or [message.text]

    def faults(self, raws: Iterable[Json]) -> list[str]:
        """Why the provider would refuse these messages."""
        return self._format.check([self._format.read(raw, self._meter) for raw in raws], self._meter)


def _words(message: Message) -> str:
    results = [result.text for result in message.results]
    values = [json_or(text, parse_float=str) for text in results]  # 19.90 must not become 19.9
    values += [json_or(call.arguments, call.arguments, parse_float=str) for call in message.calls]
    return "\n".join([message.text, *results, *map(str, scalars_in(values))])


def _shown(message: Message) -> str:
    parts = [result.text for result in message.results] + [message.text]
    for call in message.calls:
        arguments = json_or(call.arguments)
        named = [f"{key}: {as_text(value)}" for key, value in arguments.items()] if isinstance(arguments, dict) else []
        parts.append("\n".join([f"→ {call.name}", *(named or [call.arguments])]))
    attachments = [*message.attachments, *(line for result in message.results for line in result.attachments)]
    return "\n\n".join(filter(None, [*parts, *(f"[{line}]" for line in attachments)]))
