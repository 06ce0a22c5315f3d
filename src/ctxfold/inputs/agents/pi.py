"""The session files of pi and OpenClaw: a list or, since entries have a `parentId`, a tree.

Their messages are in a form of their own, whichever provider answered. They are read as Anthropic messages.
Factory's Droid has the same entries, with Anthropic's own blocks in them.
"""

from __future__ import annotations

from ctxfold.formats.anthropic.build import CALL, RESULT, thinking_block
from ctxfold.history import Json
from ctxfold.inputs.entries import last_branch, mapping, objects, string, text_blocks, time_of
from ctxfold.inputs.writer import Writer

_BOOKKEEPING = ("session", "session_start", "session_info", "model_change", "thinking_level_change", "custom", "label")
_ROLES_OF_ENTRIES = {"compaction": "compactionSummary", "branch_summary": "branchSummary", "custom_message": "custom"}
_UNFINISHED = ("aborted", "error")  # pi does not send such a reply again, nor the results of its calls


def recognizes(entry: Json) -> bool:
    if entry.get("type") == "session":
        return "id" in entry and "timestamp" in entry
    return entry.get("type") == "message" and "role" in mapping(entry, "message")


def read(values: list[Json]) -> Writer:
    writer, unsent_calls = Writer("anthropic", "pi", unsent=("thinking",)), set[str]()
    entries = [*writer.each(values)]
    leaf = max((position for position, entry in enumerate(entries) if "parentId" in entry), default=len(entries) - 1)
    branch = last_branch(entries, leaf, "id", "parentId")
    for position, entry in enumerate(writer.each(entries)):
        kind, message, writer.at = string(entry, "type"), mapping(entry, "message"), time_of(entry.get("timestamp"))
        is_abandoned = position not in branch and "parentId" in entry
        is_unfinished = message.get("stopReason") in _UNFINISHED
        writer.replied(string(message, "model"), message.get("usage"), is_aside=is_abandoned or is_unfinished)
        if is_abandoned:
            writer.abandoned += kind == "message"
        elif is_unfinished:
            unsent_calls = {string(block, "id") for block in objects(message.get("content"))} - {""}
        elif kind in _ROLES_OF_ENTRIES:
            _add(writer, _ROLES_OF_ENTRIES[kind], entry)
        elif kind == "message":
            if string(message, "toolCallId") not in unsent_calls - writer.open_calls.keys():
                _add(writer, string(message, "role"), message)
        elif kind not in _BOOKKEEPING:
            writer.skip(kind)
    return writer


def _add(writer: Writer, role: str, message: Json) -> None:
    if role == "compactionSummary" and writer.messages:
        writer.compactions += 1
    elif role in ("compactionSummary", "branchSummary"):
        writer.say("user", text_blocks(string(message, "summary")))
    elif role == "bashExecution":
        shell = f"<bash-stdout>\n$ {string(message, 'command')}\n{string(message, 'output')}\n</bash-stdout>"
        writer.say("user", [] if message.get("excludeFromContext") else text_blocks(shell))
    elif role not in ("assistant", "toolResult", "user", "custom", "hookMessage") or "content" not in message:
        writer.skip(role)
    elif role == "toolResult":
        output = writer.content(message["content"])
        writer.result(string(message, "toolCallId"), output, is_error=bool(message.get("isError")))
    elif role == "assistant":
        writer.skip_other_fields(message, ("content", "errorMessage", "diagnostics"))
        writer.end_reply(object())  # with an id, its results stay together though the user speaks between them
        for part in writer.typed(message["content"]):
            if part["type"] == "toolCall":
                writer.call(string(part, "id"), string(part, "name"), part.get("arguments"))
            else:
                writer.say(role, _blocks(writer, part, from_claude=message.get("api") == "anthropic-messages"))
    else:
        writer.say("user", [block for part in writer.typed(message["content"]) for block in _blocks(writer, part)])


def _blocks(writer: Writer, part: Json, *, from_claude: bool = False) -> list[Json]:
    """Anthropic accepts only its own thinking."""
    if from_claude and (signature := string(part, "thinkingSignature")):
        return [thinking_block(string(part, "thinking"), signature, is_redacted=bool(part.get("redacted")))]
    return [part] if part["type"] in (CALL, RESULT) or "source" in part else writer.content(part)
