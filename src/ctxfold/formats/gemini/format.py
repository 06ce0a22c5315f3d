"""Reading and editing Gemini's contents."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

from ctxfold.errors import InputError
from ctxfold.formats import blocks
from ctxfold.formats.base import CALL_TOKENS, CallPiece, Format, Keys, call_tokens
from ctxfold.formats.erasing import FORGOTTEN, only
from ctxfold.formats.fields import field, spelling
from ctxfold.formats.gemini import parts as gemini
from ctxfold.formats.gemini.parts import CALL, RESPONSE, SIGNATURE, is_media, is_text, parts_of
from ctxfold.formats.gemini.rules import RULES, sign_current_turn
from ctxfold.formats.meter import Meter
from ctxfold.formats.repair import Rule
from ctxfold.formats.streams import as_object, objects_in
from ctxfold.history import Call, Json, Message, Result, Role

# Google's own examples have sent responses under the roles "tool" and "function". "assistant" is mended.
_ROLES = {"user": Role.USER, "model": Role.ASSISTANT, "tool": Role.USER, "function": Role.USER}
_CHAT_FIELDS = ("tool_calls", "tool_call_id", "function_call")
_BUILT_IN_TOOLS = ("googleSearch", "codeExecution", "urlContext", "computerUse", "fileSearch")


class Gemini(Format):
    name = "gemini"
    roles = _ROLES
    rules = RULES
    keys = Keys(
        structure=("mimeType", "mime_type", "inlineData", "inline_data", SIGNATURE, "thought_signature"),
        data=("args", "response"),
        fields=("parts",),
        kinds=r"thought.*|function.*|(?:inline|file)_?data|executable.*|code.*",
    )

    def owns(self, raw: Json) -> bool:
        """Other libraries have `parts` too, and give each a type."""
        given = raw.get("parts")
        typed = any(key in part for part in objects_in(given) for key in ("type", "kind", "part_kind"))
        return given is not None and "content" not in raw and not typed

    def owns_tool(self, tool: Json) -> bool:
        return "type" not in tool and any(
            field(tool, key) is not None for key in ("functionDeclarations", *_BUILT_IN_TOOLS)
        )

    def read(self, raw: Json, meter: Meter) -> Message:
        role = self._role(raw)
        parts = parts_of(raw)
        calls = tuple(map(gemini.read_call, gemini.fields_in(parts, CALL)))
        owners = gemini.media_owners(parts)
        results = tuple(
            _read_result(answer, [parts[place] for place, owner in owners.items() if owner == index], meter)
            for index, answer in enumerate(gemini.fields_in(parts, RESPONSE))
        )
        if results if role is Role.ASSISTANT else calls:
            kind, owner = (RESPONSE, "user") if role is Role.ASSISTANT else (CALL, "model")
            raise InputError(f"a {kind} part needs the role {owner!r}")
        own = [part for place, part in enumerate(parts) if place not in owners and not _is_call_or_response(part)]
        texts = [blocks.string(part, "text", "parts") for part in own if is_text(part)]
        attached = [gemini.attachment(part, meter) for part in own if is_media(part)]
        unread = [blocks.without(part, SIGNATURE, "thought_signature") for part in own if not _is_read(part)]
        signatures = [signature for part in parts if (signature := field(part, SIGNATURE))]
        tokens = meter.unknown(unread) + call_tokens(calls, meter) + sum(map(meter.sealed, signatures))
        tokens += sum(CALL_TOKENS + meter.text(result.name) + result.tokens for result in results)
        thinking = bool(signatures) or any(part.get("thought") for part in unread)
        opaque = any(not part.get("thought") and any(part.values()) for part in unread)
        role, content = Role.TOOL if results and not own else role, blocks.Content(texts, attached)
        return content.message(raw, role, meter, tokens, calls=calls, results=results, thinking=thinking, opaque=opaque)

    def read_system(self, system: Any, meter: Meter) -> Message:
        """The SDK takes a content, a part, a string, or a list of parts and strings."""
        parts = system["parts"] if isinstance(system, dict) and "parts" in system else system
        try:
            return self.read({"parts": parts}, meter)
        except InputError as error:
            raise InputError(f"system: {error}") from None

    def user(self, text: str) -> Json:
        return {"role": "user", "parts": [{"text": text}]}

    def join(self, first: Json, second: Json) -> Json | None:
        if gemini.is_model(first) or gemini.is_model(second):
            return None
        return gemini.with_parts({**first, **second}, parts_of(first) + parts_of(second))

    def with_text(self, raw: Json, text: str, *, keep_attachments: bool = False) -> Json:
        """The new text stands where the first text stood, or else in front of the calls, or else last."""
        parts = parts_of(raw)
        owned = gemini.media_owners(parts)
        kept: list[Json] = []
        new = [{"text": text}] if text else []
        for place, part in enumerate(parts):
            if is_text(part) or field(part, CALL) is not None:
                kept, new = kept + new, []
            is_replaced = is_text(part) or (is_media(part) and not keep_attachments and place not in owned)
            if not is_replaced or _is_call_or_response(part):
                kept.append(part)
            elif signature := field(part, SIGNATURE):
                kept.append({"text": "", spelling(part, SIGNATURE): signature})
        return gemini.with_parts(raw, kept + new)

    def with_results(self, raw: Json, texts: Mapping[int, str]) -> Json:
        parts = parts_of(raw)
        places = [place for place, part in enumerate(parts) if field(part, RESPONSE) is not None]
        if not places:
            return raw
        owners = gemini.media_owners(parts)
        for index, place in enumerate(places):
            if index in texts:
                parts[place] = gemini.with_response_text(parts[place], texts[index])
        return gemini.with_parts(raw, [part for place, part in enumerate(parts) if owners.get(place) not in texts])

    def without_results(self, raw: Json, results: Collection[int]) -> Json:
        return self.with_results(raw, dict.fromkeys(results, FORGOTTEN))

    def without_own_words(self, raw: Json) -> Json:
        parts = [bare for part in parts_of(raw) if (bare := _bare_part(part))]
        return self.with_text({**only(raw, "role"), "parts": parts}, FORGOTTEN)

    def tool(self, name: str, description: str, parameters: Json) -> Json:
        return {
            "functionDeclarations": [{"name": name, "description": description, "parametersJsonSchema": parameters}]
        }

    def function_in(self, tool: Json) -> Json:
        return tool if "name" in tool else {}

    def call_pieces(self, raw: Json) -> Iterator[CallPiece]:
        parts = parts_of(raw)
        yield from (CallPiece(call, "args", outer=part) for part in parts if (call := as_object(field(part, CALL))))
        yield from map(CallPiece, objects_in(gemini.fields_in(parts, RESPONSE)))

    def rename_call(self, piece: CallPiece, name: str) -> None:
        """A signature may go back only with the call that it came with."""
        super().rename_call(piece, name)
        if piece.outer and field(piece.outer, SIGNATURE):
            piece.outer[spelling(piece.outer, SIGNATURE)] = gemini.STAND_IN_SIGNATURE

    def _edit_group(self, tool: Json, edit: Callable[[str, Json], Json | None]) -> Json | None:
        if not (declared := objects_in(tool.get(key := spelling(tool, "functionDeclarations")))):
            return tool
        edited = self.edit_functions(declared, edit)
        return {**tool, key: edited} if edited else blocks.without(tool, key) or None

    def answer(self, results: Sequence[tuple[Call, str]]) -> list[Json]:
        parts = [gemini.response_part(call, {"output": text}) for call, text in results]
        return [{"role": "user", "parts": parts}] if parts else []

    def _role(self, raw: Any) -> Role:
        """A content without a role is the user's."""
        if not isinstance(raw, dict):
            raise blocks.wrong("message", "an object", raw)
        role = blocks.string(raw, "role", optional=True) or "user"
        if key := next(filter(raw.get, _CHAT_FIELDS), None):
            raise blocks.foreign(repr(key), "openai", self.name)
        if role not in self.roles and not gemini.is_model(raw):
            hint = "; pass the system prompt as system=" if role in ("system", "developer") else ""
            raise InputError(f"'role' is {role[:40]!r}, but the gemini format has only user and model{hint}")
        if raw.get("parts") is None and "content" not in raw and any(blocks.without(raw, "role").values()):
            raise InputError("the message has no 'parts', which is where the gemini format has its content")
        if raw.get("parts") is not None and raw.get("content"):
            raise InputError("the message has both 'parts' and 'content', and the gemini format has only 'parts'")
        return Role.ASSISTANT if gemini.is_model(raw) else Role.USER

    def _rules_for(self, meter: Meter | None) -> Sequence[Rule]:
        return (*self.rules, sign_current_turn) if meter and meter.checks_signatures else self.rules


def _is_call_or_response(part: Json) -> bool:
    return field(part, CALL) is not None or field(part, RESPONSE) is not None


def _bare_part(part: Json) -> Json | None:
    if call := field(part, CALL):
        return {spelling(part, CALL): {**only(call, "id", "name"), "args": {}}}
    return part if field(part, RESPONSE) else None


def _is_read(part: Json) -> bool:
    return is_text(part) or is_media(part)


def _read_result(answer: Any, beside: list[Json], meter: Meter) -> Result:
    name, call_id = gemini.name_and_id(answer, RESPONSE)
    response = answer.get("response")
    attached = [gemini.attachment(part, meter) for part in (*parts_of(answer), *beside) if is_media(part)]
    content = blocks.Content([gemini.response_text(response)], attached)
    return content.result(call_id, meter, is_error=gemini.has_failed(response), name=name)
