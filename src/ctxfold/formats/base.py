"""What a wire format does with messages, and the part of that which most share. No method changes its arguments."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ctxfold.errors import InputError
from ctxfold.formats import blocks
from ctxfold.formats.erasing import FORGOTTEN, FRAME, bare_blocks, only
from ctxfold.formats.markers import MOST_MARKERS, CachePoints, marked_at, markers_in
from ctxfold.formats.meter import Meter
from ctxfold.formats.repair import Draft, Rule, applied
from ctxfold.formats.streams import objects_in
from ctxfold.history import Call, Json, Message, Role
from ctxfold.settings import FormatName
from ctxfold.text.json_codec import dump_json

CALL_TOKENS = 4
# Where other libraries keep a message's text. Taken for an empty message, it would be dropped.
_FOREIGN_CONTENT = ("parts", "text", "message", "value", "contents")
_LEADING_BLOCKS = ("compaction", "tool_result")
_TOOL_SEARCH = re.compile(r"(?:openrouter:)?tool_?search(?:$|_tool)", re.IGNORECASE)
_BILLING_BLOCK = "x-anthropic-billing-header:"  # Claude Code opens `system` with one, which differs between requests


class Keys(NamedTuple):
    """What is needed to copy, hash, mask or look over a message of any format. That goes by the keys of all."""

    structure: tuple[str, ...] = ()  # a provider reads these and a model does not: ids, signatures, encoded files
    data: tuple[str, ...] = ()  # any key inside these is a tool's own, and means nothing to a provider
    binary: tuple[str, ...] = ()  # its SDK has bytes under these, and takes no base64 in their place
    marker_blocks: tuple[str, ...] = ()  # a block with one of these is a cache marker and nothing else
    fields: tuple[str, ...] = ()  # those of a message that it knows
    kinds: str = ""  # a pattern for the blocks that it knows beside text and attachments, by their type or their key


class CallPiece(NamedTuple):
    """An object in a message or a stream's event that has a call's name, its arguments or both."""

    holder: Json
    key: str = ""  # of the arguments
    place: Any = None  # shared by the pieces of one call in a stream
    is_part: bool = False  # the arguments are a part of their text
    outer: Json | None = None  # what has the holder, where that has a signature of the call

    @property
    def arguments(self) -> Any:
        return self.holder.get(self.key)


def tool_key(name: Any) -> str:
    """For `Message.defines` and `Message.needs`: a tool that a message loads or calls."""
    return f"tool {name}"


def call_key(call_id: Any) -> str:
    """For the same: a call that the provider runs, which later calls and results refer to."""
    return f"call {call_id}"


def call_tokens(calls: Iterable[Call], meter: Meter, framing: int = CALL_TOKENS) -> int:
    return sum(framing + meter.text(call.name) + meter.text(call.arguments) for call in calls)


def is_deferred(tool: Json) -> bool:
    default = tool.get("default_config")  # of a set of tools
    return bool(tool.get("defer_loading") or (isinstance(default, dict) and default.get("defer_loading")))


def defers_tools(tools: Sequence[Json], names: Collection[str]) -> bool:
    """Whether the client loads tools on demand by itself. `names` are those of its functions."""
    listed = [*tools, *(inner for tool in tools for inner in objects_in(tool.get("tools")))]
    kinds = (*names, *(str(tool.get("type")) for tool in tools))
    return any(map(is_deferred, listed)) or any(map(_TOOL_SEARCH.match, kinds))


class Format(ABC):
    name: FormatName
    roles: Mapping[str, Role]
    rules: Sequence[Rule]
    keys = Keys()
    closing_roles: tuple[Role, ...] = (Role.ASSISTANT,)  # if a request ends in one, no user message may follow
    has_local_rules = False  # none of them looks back past the start of a run of replies
    text_type = "text"
    tool_preamble_tokens = 16

    @abstractmethod
    def owns(self, raw: Json) -> bool:
        """Whether the message has something that only this format has."""

    @abstractmethod
    def owns_tool(self, tool: Json) -> bool:
        """The same, for a tool definition."""

    @abstractmethod
    def read(self, raw: Json, meter: Meter) -> Message:
        """Raises InputError, naming the field, if this is no message at all. `raw` is kept, not copied."""

    @abstractmethod
    def with_results(self, raw: Json, texts: Mapping[int, str]) -> Json:
        """The message with the content of some results, by index, replaced by text."""

    @abstractmethod
    def tool(self, name: str, description: str, parameters: Json) -> Json:
        """A tool definition."""

    @abstractmethod
    def answer(self, results: Sequence[tuple[Call, str]]) -> list[Json]:
        """The messages that answer these calls, each with its text."""

    @abstractmethod
    def function_in(self, tool: Json) -> Json:
        """What has a function's name, description and parameters. Empty for any other kind of tool."""

    @abstractmethod
    def call_pieces(self, raw: Json) -> Iterator[CallPiece]:
        """One for each call of a function in the message, and for anything else that repeats its name."""

    def edit_functions(self, tools: Sequence[Json], edit: Callable[[str, Json], Json | None]) -> list[Json]:
        """The tools, with what `edit` makes of each function's name and definition. None takes it out."""
        named = ((self.function_in(tool).get("name"), tool) for tool in tools)
        edited = (edit(name, tool) if isinstance(name, str) else self._edit_group(tool, edit) for name, tool in named)
        return [tool for tool in edited if tool is not None]

    def _edit_group(self, tool: Json, edit: Callable[[str, Json], Json | None]) -> Json | None:
        """The same for a tool that is no function, and may hold some."""
        return tool

    def call_name(self, holder: Json) -> str:
        return str(holder.get("name") or "")

    def rename_call(self, piece: CallPiece, name: str) -> None:
        """In place, unlike the other methods."""
        piece.holder["name"] = name

    def loads_tools(self, model: str | None) -> bool:
        """Whether this model, or for None any, can be given a definition in mid-conversation and keep its cache."""
        return False

    def as_deferred(self, tool: Json) -> Json | None:
        """What the request's tools have of one that may be loaded later."""
        return None

    def loading(self, raw: Json, tools: Mapping[int, Sequence[Json]]) -> list[Json]:
        """The message with some results, by index, made to load these tools; then any that must follow all results."""
        return [raw]

    def read_system(self, system: Any, meter: Meter) -> Message:
        """A system prompt that is given beside the messages, for its text and its tokens."""
        prompt = blocks.read_content(system, meter, "system")
        return prompt.message({"role": "system", "content": system}, Role.SYSTEM, meter, meter.unknown(prompt.others))

    def check(self, messages: Sequence[Message], meter: Meter | None = None) -> list[str]:
        """Each reason for which a provider would refuse this request. A meter adds the rules of its model."""
        problems: list[str] = []
        self._apply_rules(messages, meter, problems)
        return list(dict.fromkeys(problems))

    def mend(self, messages: Sequence[Message], meter: Meter) -> list[Message]:
        """The request changed so that `check` finds nothing. Sound messages come back as the same objects.

        Appending to a mended history leaves the mending of its earlier rounds as it was.
        """
        drafts = self._apply_rules(messages, meter, [])
        return [messages[index] if raw is messages[index].raw else self.read(raw, meter) for index, raw, _ in drafts]

    def count_frame(self, system: Any, tools: Sequence[Json] | None, meter: Meter) -> tuple[int, int]:
        """The tokens of a top-level system prompt, and those of the tools that are not deferred."""
        system_tokens = self.read_system(system, meter).tokens if system else 0
        if not tools:
            return system_tokens, 0
        if not isinstance(tools, list | tuple):
            raise blocks.wrong("tools", "a list", tools)
        for index, tool in enumerate(tools):
            if not isinstance(tool, dict):
                raise blocks.wrong(f"tools[{index}]", "an object", tool)
        tool_tokens = sum(self._count_tool(tool, meter) for tool in self._in_prompt(tools))
        return system_tokens, self.tool_preamble_tokens + tool_tokens

    def deferred_tokens(self, tools: Sequence[Json] | None, meter: Meter) -> dict[str, int]:
        """What each deferred tool costs once loaded, by its key. Nothing, if what loads it holds its definition."""
        return {}

    def frame(self, system: Any, tools: Sequence[Json] | None) -> Json:
        """What the model reads before the messages. When its digest changes, no `signed` thinking is valid."""
        said = [block for block in blocks.as_blocks(system) if not str(block.get("text")).startswith(_BILLING_BLOCK)]
        return {"content": system if isinstance(system, dict) else said, "tools": self._in_prompt(tools)}

    def user(self, text: str) -> Json:
        return {"role": "user", "content": text}

    def join(self, first: Json, second: Json) -> Json | None:
        """Two user messages as one, both word for word, or None if they cannot be joined without loss."""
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
        """The message with its own text replaced. Calls, results, thinking and unknown blocks stay."""
        if self.roles[raw["role"]] is Role.TOOL:
            return raw  # it has no text of its own
        content = blocks.replace_text(raw.get("content"), text, self.text_type, keep_attachments=keep_attachments)
        return {**raw, "content": content}

    def without_thinking(self, raw: Json) -> Json | None:
        """The message without thinking that is signed for its prefix, or None if nothing else is in it."""
        return raw

    def is_signed(self, block: Json) -> bool:
        """Whether the block is thinking that would be refused if its text were changed."""
        return False

    def without_results(self, raw: Json, results: Collection[int]) -> Json:
        """The message with these results erased, and without any field that could hold their text."""
        kept = only(self.with_results(raw, dict.fromkeys(results, FORGOTTEN)), *FRAME, "name", "output", "content")
        if isinstance(kept.get("content"), list):  # a stored cache marker would stay when the client's has moved on
            kept["content"] = [blocks.without(block, *blocks.MARKER_KEYS) for block in kept["content"]]
        return kept

    def without_own_words(self, raw: Json) -> Json:
        """Of a message that is more than results: without its text, attachments, thinking and calls' arguments."""
        bare = {**only(raw, *FRAME), "content": bare_blocks(raw.get("content"), has_id="id" in raw)}
        return self.with_text(bare, FORGOTTEN)

    def marked(
        self, messages: list[Json], points: CachePoints, system: Any, tools: Any, automatic: Json | None = None
    ) -> list[Json]:
        """With cache markers at these points too, if the client sets markers and they would leave them uncached."""
        most = MOST_MARKERS - len(markers_in(system, tools)) - bool(automatic)
        return marked_at(messages, points, most, automatic)

    def carry_cache_markers(self, folded: Sequence[Json], raw: Json) -> Json:
        """The message with the longest-lived cache marker of the messages that it stands in for, if they had any."""
        marker = blocks.longest_marker(folded)
        content = blocks.as_blocks(raw.get("content"), self.text_type)
        if not marker or not content:
            return raw
        last = content[-1] | marker | blocks.longest_marker([content[-1], marker])
        return {**raw, "content": [*content[:-1], last]}

    def marks_compaction(self, raw: Json) -> bool:
        """Whether the message says that the provider has compacted all that came before it."""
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
        if self.name != "openai" and raw.get("tool_calls"):
            raise blocks.foreign("'tool_calls'", "openai", self.name)
        return self.roles[role]

    def _own_content(self, raw: Json, meter: Meter) -> blocks.Content:
        """Refuses Anthropic's calls and results: passed through unread, they could be folded apart."""
        content = blocks.read_content(raw.get("content"), meter)
        if kind := next((b["type"] for b in content.others if b["type"] in ("tool_use", "tool_result")), None):
            raise blocks.foreign(f"a {kind} block", "anthropic", self.name)
        return content

    def _in_prompt(self, tools: Any) -> list[Json]:
        """The definitions as the model gets them: without cache markers and deferred tools, in a namespace too."""
        shown = (tool for tool in tools or () if isinstance(tool, dict) and not is_deferred(tool))
        return [
            blocks.without(tool, *blocks.MARKER_KEYS)
            | ({"tools": self._in_prompt(tool["tools"])} if isinstance(tool.get("tools"), list) else {})
            for tool in shown
            if tool.keys().isdisjoint(self.keys.marker_blocks)
        ]

    def _count_tool(self, tool: Json, meter: Meter) -> int:
        return meter.text(dump_json(tool))

    def _rules_for(self, meter: Meter | None) -> Sequence[Rule]:
        return self.rules

    def _apply_rules(self, messages: Sequence[Message], meter: Meter | None, problems: list[str]) -> list[Draft]:
        return applied(self._rules_for(meter), [Draft(index, m.raw, problems) for index, m in enumerate(messages)])
