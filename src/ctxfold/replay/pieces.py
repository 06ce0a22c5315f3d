"""Wire messages as the text that the model reads."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ctxfold.formats import FORMATS, digest
from ctxfold.formats.catalog import model_facts
from ctxfold.formats.meter import Meter
from ctxfold.history import Json, Message, Role
from ctxfold.text.tokens import tokenizer


@dataclass(frozen=True, slots=True, eq=False)
class Piece:
    """One message. Equal messages are one Piece, so that requests can be compared by identity."""

    role: Role
    tokens: int
    text: str  # as it is shown
    words: str  # as it is searched: JSON is reduced to its values, without their escapes
    call: str  # the id of the first call that it answers


class Pieces:
    """Reads each distinct message once, however many requests hold it."""

    def __init__(self, format: str, model: str | None) -> None:
        facts = model_facts(model, format)
        self._format = FORMATS[format]
        self._meter = Meter(tokenizer(facts.vocabulary), model)
        self._margin = facts.margin
        self._known: dict[str, Piece] = {}

    def of(self, raw: Json) -> Piece:
        if (key := digest(raw)) not in self._known:
            message = self._format.read(raw, self._meter)
            call = message.results[0].call_id if message.results else ""
            tokens = round(message.tokens * self._margin)
            self._known[key] = Piece(message.role, tokens, _shown(message), _words(message), call)
        return self._known[key]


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
