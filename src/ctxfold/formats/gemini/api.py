"""Gemini's generateContent, streamGenerateContent and countTokens. Replies are always in camelCase."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

from ctxfold.formats.api import BETWEEN_ROUNDS, Api, Route, Splice, UsageFields, call_of, is_ours
from ctxfold.formats.base import CallPiece
from ctxfold.formats.blocks import without
from ctxfold.formats.fields import at, field, snake_case, spelling
from ctxfold.formats.gemini.format import Gemini
from ctxfold.formats.gemini.parts import CALL, CONFIG, SIGNATURE, is_blank, is_model, is_text
from ctxfold.formats.streams import ArrayStream, EventStream, as_object, objects_in
from ctxfold.history import Call, Json

_USAGE, _DECLARATIONS = "usageMetadata", "functionDeclarations"
_MODEL = "/(?:models/(?P<model>[^/:]+)|(?:tunedModels|endpoints)/[^/:]+)"
_ERRORS = {
    "authentication_error": (401, "UNAUTHENTICATED"),
    "permission_error": (403, "PERMISSION_DENIED"),
    "request_too_large": (413, "INVALID_ARGUMENT"),
    "api_error": (500, "INTERNAL"),
}


def _candidate(reply: Json) -> Json:
    return next(iter(objects_in(reply.get("candidates"))), {})


def _parts(reply: Json) -> list[Json]:
    return objects_in(at(reply, "candidates.content.parts"))


def _with_parts(reply: Json, candidate: Json, parts: list[Json]) -> Json:
    """The SDK's chat forgets a turn whose reply has no parts, so an empty text stands in."""
    content = {"role": "model", **as_object(candidate.get("content")), "parts": parts or [{"text": ""}]}
    return {**reply, "candidates": [{**candidate, "content": content}]}


def _call_in(part: Json) -> Call | None:
    call = as_object(field(part, CALL))
    return call_of(call.get("id") or call.get("name"), call.get("name"), call.get("args") or {}) if call else None


def _gap_after(parts: Sequence[Json]) -> list[Json]:
    """What parts a round's text from the next round's, since clients join the texts of a reply."""
    return [{"text": BETWEEN_ROUNDS}] if any(is_text(part) and part["text"] for part in parts) else []


class GeminiSplice(Splice):
    """No event marks the end of a stream. Each is a reply that holds the next parts, and the usage so far."""

    def take(self, event: Json) -> Json | None:
        candidate, parts = _candidate(event), _parts(event)
        self.usage = as_object(event.get(_USAGE)) or self.usage
        self.began = self.began or bool(parts)
        if reason := candidate.get("finishReason"):
            self.cut_short = reason != "STOP"
        if not self.hides:
            return event
        self._parts += parts
        shown = [part for part in parts if self._is_shown(_call_in(part))]
        if self.goes_on:
            shown = [part for part in shown if not is_blank(part)] + (_gap_after(self._parts) if reason else [])
            candidate = without(candidate, "finishReason", "finishMessage")
        if self.goes_on or len(shown) < len(parts):
            if not shown and not candidate.get("finishReason"):
                return None
            event = _with_parts(event, candidate, shown)
        return event

    def reply(self) -> Json:
        return {"candidates": [{"content": {"role": "model", "parts": _merged(self._parts)}}], _USAGE: self.usage}


def _merged(parts: Sequence[Json]) -> list[Json]:
    """The chunks of each text as one part. A part that bears a signature stays as it is."""
    merged: list[Json] = []
    for part in parts:
        last = merged[-1] if merged else {}
        are_texts = all(isinstance(each.get("text"), str) and SIGNATURE not in each for each in (last, part))
        if are_texts and without(last, "text") == without(part, "text"):
            merged[-1] = {**last, "text": last["text"] + part["text"]}
        else:
            merged.append(part)
    return merged


class _EarlierRound:
    """What a client was shown of one round. Clients cut its texts differently, and drop thoughts and signatures."""

    def __init__(self, parts: list[Json]) -> None:
        self._texts = {False: "", True: ""}  # by whether they are thoughts
        for part in (*parts, *_gap_after(parts)):
            if isinstance(part.get("text"), str):
                self._texts[bool(part.get("thought"))] += part["text"]
        self._others = [self._key(part) for part in parts if part.get("text") is None]
        self._signatures = {str(field(part, SIGNATURE)) for part in parts}

    def rest_of(self, part: Json) -> Json | None:
        """The next part that the client sent back, less what came from this round. None if all of it did."""
        if is_blank(part):
            return None
        text, thought = part.get("text"), bool(part.get("thought"))
        if not isinstance(text, str):
            return None if self._key(part) in self._others else part
        if not text:
            return None if str(field(part, SIGNATURE)) in self._signatures else part
        said = self._texts[thought]
        if not said.startswith(text):
            return {**part, "text": text.removeprefix(said)}
        self._texts[thought] = said.removeprefix(text)
        return None

    @staticmethod
    def _key(part: Json) -> object:
        call = field(part, CALL)
        return (field(call, "name"), field(call, "args") or {}) if call else without(part, spelling(part, SIGNATURE))


def _spellings(name: str) -> tuple[str, str]:
    return name, snake_case(name)


class GenerateContent(Api):
    wire = Gemini()
    usage_fields = UsageFields(
        input=_spellings("promptTokenCount"),
        other_input=_spellings("toolUsePromptTokenCount"),
        cache_read=_spellings("cachedContentTokenCount"),
        output=_spellings("candidatesTokenCount"),
        other_output=_spellings("thoughtsTokenCount"),
    )
    history_key = "contents"
    system_keys = _spellings("systemInstruction")
    usage_key = _USAGE
    choice_path, count_path = "toolConfig.functionCallingConfig", f"{CONFIG}.candidateCount"
    no_tool: ClassVar[Json] = {"mode": "NONE"}
    output_paths = (f"{CONFIG}.maxOutputTokens",)
    schema_paths = (f"{CONFIG}.responseSchema", f"{CONFIG}.responseJsonSchema")
    form_paths = (*schema_paths, f"{CONFIG}.responseMimeType", f"{CONFIG}.stopSequences", count_path)
    thinking_path = f"{CONFIG}.thinkingConfig.thinkingBudget"
    stop_path, finished = "candidates.finishReason", ("STOP", None)
    splice = GeminiSplice
    parts, call_in = staticmethod(_parts), staticmethod(_call_in)

    def routes(self) -> dict[str, Route | None]:
        return {
            _MODEL + ":generateContent": Route("generate_content", self),
            _MODEL + ":streamGenerateContent": Route("generate_content", self, streams=True),
            _MODEL + ":countTokens": Route("count_contents", CountTokens(), counts=True),
        }

    def stream(self, content_type: str, is_asked_for: bool) -> EventStream | None:
        is_array = is_asked_for and content_type == "application/json"
        return ArrayStream() if is_array else super().stream(content_type, is_asked_for)

    def is_continued(self, body: Json) -> bool:
        return bool(field(body, "cachedContent"))

    def history(self, body: Json) -> Any:
        given = super().history(body)
        return [given] if isinstance(given, dict) else given

    def output_tokens(self, body: Json) -> None:
        """A reply takes no room from the window for input."""

    def takes_recall_tool(self, body: Json) -> bool:
        """Not every model takes functions beside built-in tools, a JSON reply or media, so the client has to begin."""
        config, tools = field(body, CONFIG), objects_in(body.get("tools"))
        if not self.wants_one_reply(body) or field(self.tool_choice(body), "streamFunctionCallArguments"):
            return False
        is_plain = field(config, "responseMimeType") in (None, "text/plain") and not tools
        is_plain = is_plain and field(config, "responseModalities") in (None, [], ["TEXT"])
        return is_plain or any(field(tool, _DECLARATIONS) for tool in tools)

    def tool_names(self, tools: Sequence[Json]) -> list[Any]:
        return [function.get("name") for tool in tools for function in objects_in(field(tool, _DECLARATIONS))]

    def with_tool(self, tools: Sequence[Json], definition: Json) -> list[Json]:
        """Vertex has refused functions that are spread over several tools."""
        for index, tool in enumerate(tools):
            if declared := objects_in(field(tool, _DECLARATIONS)):
                grown = {**tool, spelling(tool, _DECLARATIONS): [*declared, *definition[_DECLARATIONS]]}
                return [*tools[:index], grown, *tools[index + 1 :]]
        return [*tools, definition]

    def demands_call(self, body: Json) -> bool:
        return str(field(self.tool_choice(body), "mode")).upper() == "ANY"

    def is_reply(self, message: Json) -> bool:
        return is_model(message)

    def error(self, kind: str, message: str) -> Json:
        code, status = _ERRORS.get(kind, (400, "INVALID_ARGUMENT"))
        return {"error": {"code": code, "message": message, "status": status}}

    def messages(self, reply: Json) -> list[Json]:
        return [{"role": "model", "parts": [part for part in _parts(reply) if not is_blank(part)]}]

    def call_pieces(self, event: Json) -> Iterator[CallPiece]:
        return self.wire.call_pieces({"parts": _parts(event)})

    def _joined(self, replies: Sequence[Json]) -> Json:
        parts = [part for earlier in map(_parts, replies[:-1]) for part in (*earlier, *_gap_after(earlier))]
        shown = [part for part in (*parts, *_parts(replies[-1])) if not is_ours(_call_in(part))]
        return _with_parts(replies[-1], _candidate(replies[-1]), shown)

    def after(self, shown: Sequence[Json], first: Sequence[Json]) -> list[Json]:
        earlier = _EarlierRound([part for content in first for part in objects_in(content.get("parts"))])
        for index, content in enumerate(shown):
            parts = objects_in(content.get("parts"))
            for place, part in enumerate(parts):
                if rest := earlier.rest_of(part):
                    return [{**content, "parts": [rest, *parts[place + 1 :]]}, *shown[index + 1 :]]
        return []


class CountTokens(GenerateContent):
    def envelope_key(self, body: Json) -> str | None:
        """The Gemini API takes a system prompt and tools only inside a whole request."""
        key = spelling(body, "generateContentRequest")
        return key if isinstance(body.get(key), dict) else None

    def takes_recall_tool(self, body: Json) -> bool:
        return bool(body.get("tools")) and super().takes_recall_tool(body)
