"""Reading and editing Converse messages, by way of their translation."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ctxfold.formats.anthropic.format import Anthropic
from ctxfold.formats.base import CallPiece, Format, Keys
from ctxfold.formats.bedrock import rules
from ctxfold.formats.bedrock.translation import CALL, KINDS, REASONING, as_anthropic, as_converse
from ctxfold.formats.markers import CACHE_POINT, CachePoints, markers_in
from ctxfold.formats.meter import Meter
from ctxfold.formats.streams import as_object, objects_in
from ctxfold.history import Call, Json, Message, Role

_ANTHROPIC = Anthropic()


class Converse(Format):
    name = "bedrock"
    roles = Anthropic.roles
    rules = (rules.mend,)
    keys = Keys(
        structure=("toolUseId", "bytes", "redactedContent", "qualifiers", CACHE_POINT),
        data=("json",),
        binary=("bytes", "redactedContent"),
        marker_blocks=(CACHE_POINT,),
        kinds="|".join(KINDS),
    )
    closing_roles = Anthropic.closing_roles
    tool_preamble_tokens = Anthropic.tool_preamble_tokens

    def owns(self, raw: Json) -> bool:
        untyped = (block for block in objects_in(raw.get("content")) if "type" not in block)
        return "role" in raw and any(not KINDS.isdisjoint(block) for block in untyped)

    def owns_tool(self, tool: Json) -> bool:
        return "toolSpec" in tool or "systemTool" in tool

    def read(self, raw: Json, meter: Meter) -> Message:
        self._role(raw)
        return replace(_ANTHROPIC.read(as_anthropic(raw, may_go_back=False), meter), raw=raw)

    def read_system(self, system: Any, meter: Meter) -> Message:
        return replace(self.read({"role": "system", "content": system}, meter), role=Role.SYSTEM)

    def user(self, text: str) -> Json:
        return {"role": "user", "content": [{"text": text}]}

    def join(self, first: Json, second: Json) -> Json | None:
        joined = _ANTHROPIC.join(as_anthropic(first), as_anthropic(second))
        return joined and as_converse(joined)

    def with_text(self, raw: Json, text: str, *, keep_attachments: bool = False) -> Json:
        """Text that a guardrail was to check stays under it."""
        new = as_converse(_ANTHROPIC.with_text(as_anthropic(raw), text, keep_attachments=keep_attachments))
        guards = (as_object(block.get("guardContent")).get("text") for block in objects_in(raw.get("content")))
        if guard := as_object(next(filter(None, guards), None)):
            new["content"] = [{"guardContent": {"text": guard | b}} if "text" in b else b for b in new["content"]]
        return new

    def with_results(self, raw: Json, texts: Mapping[int, str]) -> Json:
        given = as_anthropic(raw)
        new = _ANTHROPIC.with_results(given, texts)
        return raw if new is given else as_converse(new)

    def without_thinking(self, raw: Json) -> Json | None:
        given = as_anthropic(raw)
        new = _ANTHROPIC.without_thinking(given)
        return raw if new is given else new and as_converse(new)

    def is_signed(self, block: Json) -> bool:
        return bool(as_object(as_object(block.get(REASONING)).get("reasoningText")).get("signature"))

    def without_results(self, raw: Json, results: Collection[int]) -> Json:
        return as_converse(_ANTHROPIC.without_results(as_anthropic(raw), results))

    def without_own_words(self, raw: Json) -> Json:
        return as_converse(_ANTHROPIC.without_own_words(as_anthropic(raw)))

    def marked(
        self, messages: list[Json], points: CachePoints, system: Any, tools: Any, automatic: Json | None = None
    ) -> list[Json]:
        given = list(map(as_anthropic, messages))
        marked = super().marked(given, points, system, tools)
        return [raw if new is old else as_converse(new) for raw, old, new in zip(messages, given, marked, strict=True)]

    def carry_cache_markers(self, folded: Sequence[Json], raw: Json) -> Json:
        marked = [as_anthropic(message) for message in folded if markers_in([message])]
        return as_converse(_ANTHROPIC.carry_cache_markers(marked, as_anthropic(raw))) if marked else raw

    def tool(self, name: str, description: str, parameters: Json) -> Json:
        return {"toolSpec": {"name": name, "description": description, "inputSchema": {"json": parameters}}}

    def function_in(self, tool: Json) -> Json:
        return as_object(tool.get("toolSpec"))

    def call_pieces(self, raw: Json) -> Iterator[CallPiece]:
        return (CallPiece(as_object(block.get(CALL)), "input") for block in objects_in(raw.get("content")))

    def answer(self, results: Sequence[tuple[Call, str]]) -> list[Json]:
        return list(map(as_converse, _ANTHROPIC.answer(results)))
