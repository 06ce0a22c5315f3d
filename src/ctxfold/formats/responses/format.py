"""Reading and editing the items of the Responses format."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence

from ctxfold.errors import InputError
from ctxfold.formats import blocks
from ctxfold.formats.base import CallPiece, Format, Keys, call_key, call_tokens, tool_key
from ctxfold.formats.blocks import MESSAGE_TOKENS
from ctxfold.formats.catalog import claude_version, gpt_version
from ctxfold.formats.erasing import FORGOTTEN
from ctxfold.formats.meter import Meter
from ctxfold.formats.responses import calls
from ctxfold.formats.responses.calls import FAMILIES, OUTPUTS, call_id_of, caller_of
from ctxfold.formats.responses.rules import ROLES, RULES, referred_type, role_of, text_type_of, type_of
from ctxfold.formats.streams import objects_in
from ctxfold.history import Call, Json, Message, Role

_OWN_BLOCKS = ("input_text", "output_text", "input_image", "input_file")
_HOSTED_TOOLS = ("web_search", "file_search", "code_interpreter", "image_generation", "mcp")
_ITEMS = {*FAMILIES, *OUTPUTS, "reasoning", "item_reference", "compaction", "mcp_list_tools"}
_ITEMS |= {f"{tool}_call" for tool in _HOSTED_TOOLS}
STORED_ITEM_TOKENS = 100  # a guess, since its size is not sent
_MESSAGE_FIELDS = frozenset({"type", "role", "content", "id", "status", "phase"})
# Any unknown type passes as an item, except these slips: a content block, or a LangChain message.
_NOT_ITEMS = (*blocks.TEXT_TYPES, "tool_use", "tool_result", "thinking", "human", "ai", "system", "tool")


def _defined_by(item: Json) -> tuple[str, ...]:
    if item.get("type") == "program":
        return (call_key(call_id_of(item)),)
    if item.get("type") != "tool_search_output":
        return ()
    found = objects_in(item.get("tools"))
    tools = (tool for entry in found for tool in objects_in(entry.get("tools")) or [entry])  # in namespaces too
    return tuple(tool_key(tool.get("name") or tool.get("server_label")) for tool in tools)


def _needed_by(item: Json) -> tuple[str, ...]:
    program = call_id_of(item) if item.get("type") == "program_output" else caller_of(item)
    server = item.get("server_label") if item.get("type") == "mcp_call" else None
    return (call_key(program),) * bool(program) + (tool_key(server),) * bool(server)


def claude_of(item: Json) -> str | None:
    """The Claude model whose thinking a reasoning item holds, as the OpenAI Agents SDK records it."""
    data = item.get("provider_data")
    if item.get("type") != "reasoning" or not isinstance(data, dict):
        return None
    model = str(data.get("model") or ("claude" if data.get("thinking_blocks") else ""))
    return model if claude_version(model.lower()) else None


def is_known_item(item: Json) -> bool:
    """Of those that are no message."""
    return str(item.get("type")) in _ITEMS


def is_surely_item(entry: Json) -> bool:
    """Many logs have entries of the type "message" or "reasoning", so those alone are no sign."""
    if entry.get("type") == "reasoning":
        return "summary" in entry or "encrypted_content" in entry
    return is_known_item(entry) or blocks.has_block(entry, ("input_text", "output_text"))


def user_item(text: str) -> Json:
    return {"type": "message", "role": "user", "content": [blocks.text_block(text, "input_text")]}


class Responses(Format):
    name = "responses"
    roles = ROLES
    rules = RULES
    keys = Keys(
        structure=("call_id", "phase", "encrypted_content"), fields=(*_MESSAGE_FIELDS, "provider_data"), kinds="refusal"
    )
    text_type = "input_text"

    def owns(self, raw: Json) -> bool:
        if "role" not in raw:
            return "type" in raw or "id" in raw
        is_item = raw.get("type") in ("message", "additional_tools") or bool(raw.get("phase"))
        return is_item or blocks.has_block(raw, _OWN_BLOCKS)

    def owns_tool(self, tool: Json) -> bool:
        return tool.get("type") in ("function", "custom", "namespace", "tool_search")

    def read(self, raw: Json, meter: Meter) -> Message:
        if not isinstance(raw, dict):
            raise blocks.wrong("item", "an object", raw)
        if blocks.string(raw, "type", optional=True) in _NOT_ITEMS:
            raise InputError(f"'type' is {raw['type']!r}, which is no message: a message has a 'role' and a 'content'")
        kind = type_of(raw)
        if kind == "message":
            role, content = self._role(raw), self._own_content(raw, meter)
            opaque = bool(content.others) or not _MESSAGE_FIELDS.issuperset(raw)
            return content.message(raw, role, meter, meter.unknown(content.others), opaque=opaque)
        if kind == "reasoning":
            shown = meter.unknown([raw.get("summary") or [], raw.get("content") or []])
            tokens = MESSAGE_TOKENS + max(shown, meter.sealed(raw.get("encrypted_content")))
            return Message(raw, Role.ASSISTANT, tokens, thinking=True, signed=self.without_thinking(raw) is None)
        if kind in FAMILIES and (field := FAMILIES[kind].arguments):
            name = blocks.string(raw, "name", optional=kind != "function_call") or kind.removesuffix("_call")
            program = caller_of(raw)
            arguments = blocks.as_text(raw.get(field, raw.get("actions", "")))
            call = Call(blocks.string(raw, "call_id"), name, arguments, from_code=bool(program))
            needs = (tool_key(name), call_key(program)) if program else (tool_key(name),)
            return Message(raw, Role.ASSISTANT, MESSAGE_TOKENS + call_tokens([call], meter), calls=(call,), needs=needs)
        if kind in OUTPUTS and OUTPUTS[kind].arguments:
            output = calls.output_content(raw)
            result = blocks.read_result(call_id_of(raw), output, meter, "output", is_error=calls.has_failed(raw))
            return Message(raw, Role.TOOL, MESSAGE_TOKENS + result.tokens, results=(result,))
        if kind == "item_reference":
            thinking = referred_type(raw) == "reasoning"
            return Message(raw, role_of(raw), STORED_ITEM_TOKENS, thinking=thinking, opaque=True)
        tokens = MESSAGE_TOKENS + meter.unknown(blocks.without(raw, "id"))
        return Message(raw, role_of(raw), tokens, opaque=True, defines=_defined_by(raw), needs=_needed_by(raw))

    def with_text(self, raw: Json, text: str, *, keep_attachments: bool = False) -> Json:
        if type_of(raw) != "message":
            return raw
        content = blocks.replace_text(raw.get("content"), text, text_type_of(raw), keep_attachments=keep_attachments)
        return {**raw, "content": content}

    def with_results(self, raw: Json, texts: Mapping[int, str]) -> Json:
        family = OUTPUTS.get(type_of(raw))
        return calls.with_output(raw, texts[0]) if 0 in texts and family and family.arguments else raw

    def without_thinking(self, raw: Json) -> Json | None:
        """OpenAI's reasoning is bound to the item after it, not to its prefix, and must stay as long as that does."""
        return None if claude_of(raw) else raw

    def without_own_words(self, raw: Json) -> Json:
        kind, role = type_of(raw), role_of(raw)
        if kind == "message":
            return super().without_own_words(raw)
        if role is Role.TOOL:
            return calls.bare_output(raw)
        if kind in FAMILIES and FAMILIES[kind].arguments:
            return calls.bare_call(raw)
        return {"role": "assistant" if role is Role.ASSISTANT else "user", "content": FORGOTTEN}

    def marks_compaction(self, raw: Json) -> bool:
        return raw.get("type") == "compaction"

    def tool(self, name: str, description: str, parameters: Json) -> Json:
        return {"type": "function", "name": name, "description": description, "parameters": parameters, "strict": False}

    def function_in(self, tool: Json) -> Json:
        return tool if tool.get("type") == "function" and not tool.get("allowed_callers") else {}

    def call_pieces(self, raw: Json) -> Iterator[CallPiece]:
        if raw.get("type") == "function_call":
            yield CallPiece(raw, "arguments")

    def _edit_group(self, tool: Json, edit: Callable[[str, Json], Json | None]) -> Json | None:
        """A function in a namespace is named NAMESPACE.NAME. No other name may have a dot."""
        if tool.get("type") != "namespace" or not (listed := objects_in(tool.get("tools"))):
            return tool
        edited = self.edit_functions(listed, lambda name, inner: edit(f"{tool.get('name')}.{name}", inner))
        return {**tool, "tools": edited} if edited else None

    def call_name(self, holder: Json) -> str:
        return ".".join(str(holder[key]) for key in ("namespace", "name") if holder.get(key))

    def rename_call(self, piece: CallPiece, name: str) -> None:
        namespace, _, piece.holder["name"] = name.rpartition(".")
        piece.holder.pop("namespace", None)
        piece.holder.update({"namespace": namespace} if namespace else {})

    def loads_tools(self, model: str | None) -> bool:
        return model is None or ((gpt_version(model) or (0, 0)) >= (5, 4) and "nano" not in model)

    def loading(self, raw: Json, tools: Mapping[int, Sequence[Json]]) -> list[Json]:
        said = "Loaded: " + ", ".join(tool["name"] for tool in tools[0])
        return [self.with_results(raw, {0: said}), {"type": "additional_tools", "role": "developer", "tools": tools[0]}]

    def answer(self, results: Sequence[tuple[Call, str]]) -> list[Json]:
        return [{"type": "function_call_output", "call_id": call.id, "output": text} for call, text in results]
