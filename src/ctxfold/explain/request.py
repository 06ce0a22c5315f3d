"""One request that was fitted, and its texts by layer."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from ctxfold.folding import refs, wording
from ctxfold.folding.layout import Layout, Request, text_in_view
from ctxfold.folding.plan import Plan, PlanInput
from ctxfold.formats.blocks import MARKER_KEYS
from ctxfold.history import Entry, Voice
from ctxfold.history.log import Log
from ctxfold.text.json_codec import scalars_in

_BLOCK = re.compile(r'^<(\w+)(?: ref="([^"]*)")?>$.*?^</\1>$', re.MULTILINE | re.DOTALL)
_BLOCK_NAMES = {
    "standing_instructions": "the pins",
    "folded_history": "the record",
    "working_set": "the working set",
    "agent_instructions": "the agent's standing text",
}
_SPEAKERS = {Voice.STANDING: "the agent's standing text", Voice.NOTICE: "the agent's notice", Voice.TOOL: "tool output"}


@dataclass(frozen=True, slots=True)
class Section:
    """One text of a request."""

    layer: str  # as in `Report.layers`
    part: str  # what it is: "user", "the record", "result of bash"
    ref: str  # of the message that it is, if it is one
    text: str


class Piece(NamedTuple):
    """One text of a stored message, as it came."""

    entry: Entry
    result: int | None
    part: str
    text: str
    is_call: bool = False  # calls are never shortened
    is_context: bool = False  # it came with the message, for its turn only

    @property
    def ref(self) -> str:
        if self.is_context:
            return refs.context_ref(self.entry.number)
        return self.entry.ref if self.result is None else self.entry.result_ref(self.result)


@dataclass(frozen=True)
class FittedRequest:
    """The log moves on after a fit, so this holds where it stood."""

    inputs: PlanInput
    plan: Plan
    request: Request
    branch: Sequence[int]  # the log's line, which may have grown since
    end: int  # its length then
    dropped: int  # messages at the start of the line that the client did not send
    count: int  # the highest number in use
    remembered: str  # the quotations from the user's other chats
    system: Any
    tools: Any
    unstored: Sequence[str] = ()  # what the request had and the store has not, if it was rebuilt from there
    knows_settings: bool = True

    @cached_property
    def line(self) -> Sequence[int]:
        return self.branch[: self.end]

    def is_on_line(self, number: int) -> bool:
        depth = self.inputs.log.depth(number)
        return 0 <= depth < len(self.line) and self.line[depth] == number

    def compaction_after(self, entry: Entry) -> Entry | None:
        """The provider's latest compaction, if it follows this message. The model sees nothing before it."""
        later = map(self.inputs.log.entry, reversed(self.line[entry.depth + 1 :])) if entry.depth >= 0 else ()
        return next((found for found in later if found.message.restarts_context), None)

    @cached_property
    def sections(self) -> list[Section]:
        """In the order of the request. They follow the plan, less any text that the request turned out not to have."""
        frame = [
            Section("system", "the system prompt", "", strings_of(self.system)),
            Section("tools", "the tool definitions", "", strings_of(self.tools)),
        ]
        messages = self.request.messages
        whole = {text for m in messages for text in (m.text, *(result.text for result in m.results))}
        whole.update(f"{call.name}({call.arguments})" for message in messages for call in message.calls)
        shown = text_in_view(messages)
        sent = (section for section in self._planned() if section.text in whole or section.text in shown)
        return [section for section in (*frame, *sent) if section.text]

    def pieces(self, entry: Entry) -> Iterator[Piece]:
        yield from pieces_of(entry, self.inputs.log)
        if supplied := self.inputs.log.contexts.get(entry.number):
            yield Piece(entry, None, "context", "\n\n".join(supplied.texts), is_context=True)

    def _planned(self) -> Iterator[Section]:
        inputs, plan, fold = self.inputs, self.plan, self.plan.fold
        yield from (Section("system", "the system prompt", "", message.text) for message in inputs.opening)
        yield from _blocks("documents", fold.standing)
        yield from (Section("documents", "document", e.ref, Layout.document_text(plan, e)) for e in inputs.documents)
        yield Section("warm", "the quotations from other chats", "", self.remembered)
        yield from _blocks("warm", fold.warm)
        yield from self._pins(0, inside=False)
        entries = [inputs.log.entry(n) for n in (*fold.kept, *self.line[fold.cut :]) if n not in fold.dropped]
        restart = max((e.depth for e in entries if e.message.restarts_context and e.depth > fold.cut), default=0)
        for entry in entries:
            yield from self._pins(entry.number, inside=True)
            if recalled := plan.recalled.get(entry.number):
                yield Section("recalled", f"the excerpts for {entry.ref}", "", recalled.text)
            if inputs.context and entry is inputs.request:
                yield Section("context", "context", refs.context_ref(entry.number), inputs.context)
            for piece in pieces_of(self._unmasked(entry), inputs.log):
                short = None if piece.is_call else plan.shortened.get(entry.number, {}).get(piece.result)
                part = piece.part + ", shortened" * bool(short)
                part += ", hidden from the model by the provider's compaction" * (entry.depth < restart)
                yield Section("hot", part, piece.ref, short.text if short else piece.text)
            yield from self._pins(entry.number, inside=False)

    def _unmasked(self, entry: Entry) -> Entry:
        """What `redact` masks in the store is sent as the caller gave it."""
        inputs = self.inputs
        if not inputs.log.record(entry.number).masked:
            return entry
        index = entry.depth - self.dropped
        raw = inputs.wire[index] if 0 <= index < len(inputs.wire) else entry.message.raw
        return replace(entry, message=inputs.format.read(raw, inputs.meter))

    def _pins(self, entry: int, *, inside: bool) -> Iterator[Section]:
        for place in self.plan.placed:
            if (place.entry, place.inside) == (entry, inside):
                text = wording.given_pin(self.inputs.log.pins[place.pin].text)
                yield Section("warm", "pin", refs.pin_ref(place.pin), text)


def pieces_of(entry: Entry, log: Log) -> Iterator[Piece]:
    message = entry.message
    for index, result in enumerate(message.results):
        name = result.name or _tool_name(log, entry, result.call_id)
        yield Piece(entry, index, f"result of {name}" if name else "tool output", result.text)
    speaker = "document" if entry.depth < 0 else _SPEAKERS.get(entry.voice, message.speaker or message.role.value)
    yield Piece(entry, None, speaker, message.text)
    for call in message.calls:
        yield Piece(entry, None, f"call of {call.name}", f"{call.name}({call.arguments})", is_call=True)


def _tool_name(log: Log, entry: Entry, call_id: str) -> str:
    while (parent := log.record(entry.number).parent) and (entry := log.entry(parent)).voice is not Voice.USER:
        if name := next((call.name for call in entry.message.calls if call.id == call_id), ""):
            return name
    return ""


def _blocks(layer: str, text: str) -> list[Section]:
    """Our tags are escaped inside a block, so a text cannot pass for another block."""
    if _BLOCK.sub("", text).strip():
        return [Section(layer, "the text of the fold", "", text)]
    found = _BLOCK.finditer(text)
    return [Section(layer, _BLOCK_NAMES.get(tag[1], "the text of the fold"), tag[2] or "", tag[0]) for tag in found]


def strings_of(value: Any) -> str:
    """Every string in a JSON value, one to a line."""
    return "\n".join(it for it in scalars_in(value, ("type", "role", *MARKER_KEYS)) if it and isinstance(it, str))
