"""The part of `Format` that is the same for every format."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

from ctxfold.errors import InputError
from ctxfold.formats import blocks
from ctxfold.formats.base import Problem
from ctxfold.formats.meter import Meter
from ctxfold.formats.repair import Draft, Report, Rule
from ctxfold.formats.values import digest
from ctxfold.history import Json, Message, Role

MESSAGE_TOKENS = 4  # a start, the role, a separator and an end
CALL_TOKENS = 4
# Where other libraries keep a message's text. Taken for an empty message, it would be dropped.
_FOREIGN_CONTENT = ("parts", "text", "message", "value", "contents")
_LEADING_BLOCKS = ("compaction", "tool_result")
_BILLING_BLOCK = "x-anthropic-billing-header:"  # Claude Code opens `system` with one, which differs between requests


def tool_key(name: Any) -> str:
    """For `Message.defines` and `Message.needs`: a tool that a message loads or calls."""
    return f"tool {name}"


def call_key(call_id: Any) -> str:
    """For the same: a call that the provider runs, which later calls and results refer to."""
    return f"call {call_id}"


def is_deferred(tool: Json) -> bool:
    default = tool.get("default_config")  # of a set of tools
    return bool(tool.get("defer_loading") or (isinstance(default, dict) and default.get("defer_loading")))


def _in_prompt(tools: Any) -> list[Json]:
    """The definitions as the model gets them: without cache markers and deferred tools, in a namespace too."""
    shown = (tool for tool in tools or () if isinstance(tool, dict) and not is_deferred(tool))
    return [
        blocks.without(tool, *blocks.MARKER_KEYS)
        | ({"tools": _in_prompt(tool["tools"])} if isinstance(tool.get("tools"), list) else {})
        for tool in shown
    ]


class CommonFormat(ABC):
    name: str
    roles: Mapping[str, Role]
    rules: Sequence[Rule]
    history_key = "messages"
    system_keys: tuple[str, ...] = ("system",)
    closing_roles: tuple[Role, ...] = (Role.ASSISTANT,)  # a reply that the model is to continue
    has_local_rules = False
    text_type = "text"
    tool_preamble_tokens = 16

    @abstractmethod
    def read(self, raw: Json, meter: Meter) -> Message: ...

    def is_continued(self, body: Json) -> bool:
        return False

    def read_system(self, system: Any, meter: Meter) -> Message:
        prompt = blocks.read_content(system, meter, "system")
        tokens = MESSAGE_TOKENS + prompt.tokens + meter.unknown(prompt.others)
        return Message({"role": "system", "content": system}, Role.SYSTEM, tokens, prompt.text, blocks=prompt.texts)

    def check(self, messages: Sequence[Message], meter: Meter | None = None) -> list[Problem]:
        problems: list[Problem] = []
        self._apply_rules(messages, meter, lambda index, reason: problems.append(Problem(index, reason)))
        return sorted(problems, key=lambda problem: problem.index)

    def mend(self, messages: Sequence[Message], meter: Meter) -> list[Message]:
        drafts = self._apply_rules(messages, meter, lambda index, reason: None)
        return [messages[index] if raw is messages[index].raw else self.read(raw, meter) for index, raw in drafts]

    def count_frame(self, system: Any, tools: Sequence[Json] | None, meter: Meter) -> tuple[int, int]:
        system_tokens = self.read_system(system, meter).tokens if system else 0
        if not tools:
            return system_tokens, 0
        if not isinstance(tools, list | tuple):
            raise blocks.wrong("tools", "a list", tools)
        for index, tool in enumerate(tools):
            if not isinstance(tool, dict):
                raise blocks.wrong(f"tools[{index}]", "an object", tool)
        return system_tokens, self.tool_preamble_tokens + sum(
            self._count_tool(tool, meter) for tool in _in_prompt(tools)
        )

    def deferred_tokens(self, tools: Sequence[Json] | None, meter: Meter) -> dict[str, int]:
        """Nothing, where the message that loads a tool holds its definition."""
        return {}

    def frame_digest(self, system: Any, tools: Sequence[Json] | None) -> str:
        said = [block for block in blocks.as_blocks(system) if not str(block.get("text")).startswith(_BILLING_BLOCK)]
        return digest({"content": system if isinstance(system, dict) else said, "tools": _in_prompt(tools)})

    def user(self, text: str) -> Json:
        return {"role": "user", "content": text}

    def join(self, first: Json, second: Json) -> Json | None:
        if first.get("role") != "user" or second.get("role") != "user":
            return None
        if any(second.get(key, value) != value for key, value in first.items() if key != "content"):
            return None  # two speakers, say
        one, two = first.get("content"), second.get("content")
        if isinstance(one, str) and isinstance(two, str):
            return {**first, **second, "content": f"{one}\n\n{two}" if one and two else one or two}
        joined = blocks.as_blocks(one, self.text_type) + blocks.as_blocks(two, self.text_type)
        return {**first, **second, "content": sorted(joined, key=lambda block: block["type"] not in _LEADING_BLOCKS)}

    def with_text(self, raw: Json, text: str, *, keep_attachments: bool = False) -> Json:
        if self.roles[raw["role"]] is Role.TOOL:
            return raw  # it has no text of its own
        content = blocks.replace_text(raw.get("content"), text, self.text_type, keep_attachments=keep_attachments)
        return {**raw, "content": content}

    def carry_cache_markers(self, folded: Sequence[Json], raw: Json) -> Json:
        marker = blocks.longest_marker(folded)
        content = blocks.as_blocks(raw.get("content"), self.text_type)
        if not marker or not content:
            return raw
        last = content[-1] | marker | blocks.longest_marker([content[-1], marker])
        return {**raw, "content": [*content[:-1], last]}

    def marks_compaction(self, raw: Json) -> bool:
        return False

    def _role(self, raw: Any) -> Role:
        if not isinstance(raw, dict):
            raise blocks.wrong("message", "an object", raw)
        role = blocks.string(raw, "role")
        if role not in self.roles:
            raise InputError(f"'role' is {role[:40]!r}, but the {self.name} format has only {', '.join(self.roles)}")
        if "content" not in raw and (field := next(filter(raw.get, _FOREIGN_CONTENT), None)):
            raise InputError(
                f"the message has {field!r} and no 'content', which is where the {self.name} format has it"
            )
        return self.roles[role]

    def _count_tool(self, tool: Json, meter: Meter) -> int:
        return meter.text(json.dumps(tool, ensure_ascii=False, separators=(",", ":")))

    def _rules_for(self, meter: Meter | None) -> Sequence[Rule]:
        return self.rules

    def _apply_rules(self, messages: Sequence[Message], meter: Meter | None, report: Report) -> list[Draft]:
        drafts = [Draft(index, message.raw) for index, message in enumerate(messages)]
        for rule in self._rules_for(meter):
            drafts = rule(drafts, report)
        return drafts
