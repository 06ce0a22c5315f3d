"""Which tool definitions stay, what stands in for the others, and how the model gets them back.

The list of tools changes only at a fold, or when the caller's own does. In between, a definition comes in an answer of
the recall tool. The provider loads it from there if it can, and otherwise it is called as `formats/tools.py` says.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from copy import deepcopy
from functools import partial

from ctxfold.folding import wording
from ctxfold.folding.catalogue import Catalogue
from ctxfold.folding.plan import PlanInput
from ctxfold.formats.base import Format
from ctxfold.formats.blocks import longest_marker
from ctxfold.formats.catalog import model_facts
from ctxfold.formats.tools import arguments_of, wrap_calls
from ctxfold.history import Json, Message
from ctxfold.history.records import ToolsFolded
from ctxfold.selection.picker import Picker
from ctxfold.settings import RECALL_TOOL
from ctxfold.text.tokens import Tokenizer

# Of what a budget leaves free: the most for the names with the definitions that stay, and the least for the latter.
MOST_SHARE, LEAST_SHARE = 0.5, 0.25
LEAST_SAVED_TOKENS = 300  # the recall tool's own definition grows by half of this
# Of the room for definitions, what goes to those that only match the request. More spares a lookup, at a price.
LIKELY_SHARE, MOST_LIKELY_TOKENS = 0.3, 6000
MOST_ANSWER_TOKENS, MOST_NAMES = 2300, 10  # of one answer: in definitions, and in names of further matches
PATIENCE = 3  # matches in a row that do not fit. Later ones would be taken only for being small.
FOUND = "Definitions, one on each line:"

# The layout's cache: takes a key, a message, and a function that rewrites it.
Rewritten = Callable[[Hashable, Json, Callable[[], Json]], Message | None]

_DESCRIPTION = " Give `tools` to get the definitions of further tools, which that parameter lists."
_HOW_TO_CALL = " To run one of those tools, give `call` and `arguments`."
_TOOLS = (
    "Names of tools, or what you need done, in English keywords. All these tools are available, and only their "
    "definitions are not shown. Where a line has a prefix and a colon, each full name starts with that prefix.\n"
)
_CALL: Json = {
    "call": {"type": "string", "description": "The full name of a tool to run. Get its definition first."},
    "arguments": {"type": "object", "description": "Its arguments.", "additionalProperties": True},
}


def is_large(inputs: PlanInput) -> bool:
    """Whether the definitions pass their share of the budget, or leave no room for the message to be answered."""
    budget, free = _budget_and_free(inputs)
    return inputs.tool_tokens > min(budget * inputs.settings.tools_trigger, free)


def decide(
    inputs: PlanInput, catalogue: Catalogue, required: set[str], likely: Sequence[str] | None
) -> tuple[str, ...]:
    """The names of the tools that fold, sorted. With None for `likely`, only the required ones stay."""
    kept = required if likely is None else required | _worth_keeping(inputs, catalogue, required, likely)
    folded = tuple(sorted(catalogue.tools.keys() - kept))
    saved = sum(map(catalogue.tokens, folded)) - inputs.meter.text(catalogue.listing(folded))
    return folded if saved >= LEAST_SAVED_TOKENS else ()


def _budget_and_free(inputs: PlanInput) -> tuple[float, float]:
    """The budget, and what the system prompt and the message to be answered leave of it.

    They go by the model's usual ratio of tokens. The learned one moves, and tools would fold and unfold with it.
    """
    budget = inputs.limits.stated_budget / model_facts(inputs.settings.model, inputs.format.name).margin
    return budget, budget - inputs.system_tokens - (inputs.request.message.tokens if inputs.request else 0)


def _room_for_definitions(inputs: PlanInput, catalogue: Catalogue, required: set[str]) -> int:
    budget, free = _budget_and_free(inputs)
    share = min(budget * inputs.settings.tools_trigger, free * MOST_SHARE)
    fixed = inputs.meter.text(catalogue.listing(catalogue.tools)) + sum(map(catalogue.tokens, required))
    least = min(share, (free - fixed) * LEAST_SHARE)  # for when the names alone fill that share
    return int(max(share - fixed, least))


def _worth_keeping(inputs: PlanInput, catalogue: Catalogue, required: set[str], likely: Sequence[str]) -> set[str]:
    """Room goes in this order: to the tools that were used, the agent's own, those looked up, and those likely."""
    history = [entry.message for entry in inputs.log.entries(0)]
    used = (name for message in reversed(history) for name in _called(inputs.format, message))
    found = (name for results in reversed(_lookups(history).values()) for tools in results.values() for name in tools)
    room = _room_for_definitions(inputs, catalogue, required)
    for_likely = min(room * LIKELY_SHARE, MOST_LIKELY_TOKENS)
    picker = Picker[str](room, lambda name: 0 if name in required else catalogue.tokens(name))
    picker.fill(name for name in used if name in catalogue.tools)
    picker.take(*(name for name, server in catalogue.servers.items() if not server))
    picker.fill((name for name in found if name in catalogue.tools), leave=for_likely)
    picker.fill(likely, leave=max(picker.left - for_likely, 0), patience=PATIENCE)
    return set(picker.picked)


def tools_to_send(tools: Sequence[Json], catalogue: Catalogue, decision: ToolsFolded) -> list[Json]:
    """The recall tool names the folded ones, and takes over any cache marker that they had."""
    wire, folded = catalogue.wire, {name: catalogue.tools[name] for name in decision.names}
    description, parameters = (
        _DESCRIPTION,
        {"tools": {"type": "string", "description": _TOOLS + catalogue.listing(folded)}},
    )
    if not decision.native:
        description, parameters = description + _HOW_TO_CALL, parameters | deepcopy(_CALL)

    def edit(name: str, tool: Json) -> Json | None:
        if name != RECALL_TOOL:
            return None if name in folded else tool
        tool = deepcopy(tool)
        function = wire.function_in(tool)
        function["description"] = function.get("description", "") + description
        _parameters_in(function).update(parameters)
        return longest_marker(folded.values()) | tool

    deferred = filter(None, map(wire.as_deferred, folded.values())) if decision.native else ()
    return [*deferred, *wire.edit_functions(tools, edit)]


def answer(catalogue: Catalogue, names: Sequence[str], room: int) -> str:
    """Whole definitions, best first. The first is given whatever its size."""
    if not names:
        return "No tool matches. Try other words, or a name from the list."
    picker = Picker[str](min(room, MOST_ANSWER_TOKENS) - catalogue.tokens(names[0]), catalogue.tokens)
    picker.fill(names[1:], patience=PATIENCE)
    others = [name for name in names[1:] if name not in picker.picked][:MOST_NAMES]
    lines = [FOUND, *map(catalogue.line, (names[0], *picker.picked))]
    return "\n".join([*lines, f"Ask by name for: {' '.join(others)}"] if others else lines)


def shorter_answer(text: str, room: int, ref: str, tokenizer: Tokenizer) -> str:
    """For a fold. A part of a definition would mislead, so each stays whole or goes."""
    note = wording.left_out("further definitions", ref)
    picker = Picker[str](room - tokenizer.count(f"{FOUND}\n{note}"), lambda line: tokenizer.count(line) + 1)
    picker.fill(text.split("\n")[1:], patience=1)
    return "\n".join([FOUND, *picker.picked, note])


def as_the_model_knows(inputs: PlanInput, messages: list[Message], rewritten: Rewritten) -> list[Message]:
    """The request with its lookups made to load their tools, or else with its calls of folded tools wrapped."""
    if inputs.tools_folded.native:
        return _with_lookups_loading(inputs, messages, rewritten)
    wire, names, shown = inputs.format, frozenset(inputs.tools_folded.names), list(messages)
    for index, message in enumerate(messages):
        if called := names.intersection(_called(wire, message)):
            wrap = partial(_wrapped, wire, message.raw, called)
            shown[index] = rewritten((index, called), message.raw, wrap) or message
    return shown


def _with_lookups_loading(inputs: PlanInput, messages: list[Message], rewritten: Rewritten) -> list[Message]:
    """Each tool is loaded by the first answer that has it."""
    lookups, unloaded = _lookups(messages), set(inputs.tools_folded.names)
    shown: list[Message] = []
    after_results: list[Message] = []  # what loads a tool may not stand among the results of one round
    for index, message in enumerate(messages):
        if not message.results:
            shown += after_results
            after_results = []
        if loads := _take_unloaded(lookups.get(index, {}), unloaded):
            names = tuple(tool["name"] for tools in loads.values() for tool in tools)
            raws = enumerate(inputs.format.loading(message.raw, loads))
            message, *following = [rewritten((index, names, n), message.raw, raw.copy) or message for n, raw in raws]
            after_results += following
        shown.append(message)
    return shown + after_results


def _wrapped(wire: Format, raw: Json, names: Collection[str]) -> Json:
    raw = deepcopy(raw)
    wrap_calls(wire, raw, names)
    return raw


def _take_unloaded(results: dict[int, dict[str, Json]], unloaded: set[str]) -> dict[int, list[Json]]:
    loads = {}
    for index, tools in results.items():
        if new := [tool for name, tool in tools.items() if name in unloaded]:
            loads[index] = new
        unloaded -= tools.keys()
    return loads


def _called(wire: Format, message: Message) -> Iterator[str]:
    if message.calls or message.results:
        yield from (wire.call_name(piece.holder) for piece in wire.call_pieces(message.raw))


def _lookups(messages: Sequence[Message]) -> dict[int, dict[int, dict[str, Json]]]:
    """The definitions that the recall tool has given, by message, result and name. No other tool can pass for it."""
    found: dict[int, dict[int, dict[str, Json]]] = {}
    callees: dict[str, str] = {}
    for index, message in enumerate(messages):
        callees.update((call.id, call.name) for call in message.calls)
        for place, result in enumerate(message.results):
            if result.text.startswith(FOUND) and callees.get(result.call_id) == RECALL_TOOL:
                tools = filter(None, map(arguments_of, result.text.split("\n")))
                found.setdefault(index, {})[place] = {str(tool.get("name")): tool for tool in tools}
    return found


def _parameters_in(function: Json) -> Json:
    """The properties of its schema, which each format keeps under keys of its own."""
    if isinstance(properties := function.get("properties"), dict):
        return properties
    inner = (_parameters_in(value) for value in function.values() if isinstance(value, dict))
    return next(filter(None, inner), {})
