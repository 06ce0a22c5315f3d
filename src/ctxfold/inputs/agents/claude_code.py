"""Claude Code's logs: a tree of entries, one for each content block, linked by `parentUuid`."""

from __future__ import annotations

from ctxfold.formats.anthropic.build import (
    ANSWERS,
    CALL,
    RESULT,
)
from ctxfold.history import Json
from ctxfold.inputs.anthropic_writer import AnthropicWriter
from ctxfold.inputs.entries import Entry, blocks_of, last_branch, mapping, string, time_of
from ctxfold.inputs.notes import Notes
from ctxfold.inputs.source import Input

_BOOKKEEPING = {
    "agent-name",
    "ai-title",
    "attachment",
    "custom-title",
    "file-history-snapshot",
    "last-prompt",
    "permission-mode",
    "pr-link",
    "progress",
    "queue-operation",
    "result",
    "summary",
    "system",
    "tag",
}
_NO_MODEL = "<synthetic>"  # on the notices that Claude Code shows in a reply's place, such as API errors


def recognizes(entry: Json) -> bool:
    return _is_message(entry) and "role" not in entry


def read(entries: list[Entry], notes: Notes) -> Input:
    for entry in entries:
        if not _is_message(entry) and string(entry, "type") not in _BOOKKEEPING:
            notes.skip(entry.get("type"), entry.place)
    writer = AnthropicWriter()
    for entry in _final_branch(_main_chain(_without_repeats(entries), notes), notes):
        message, at = mapping(entry, "message"), time_of(entry.get("timestamp"))
        blocks = notes.blocks(message.get("content"), entry.place)
        if entry.get("isCompactSummary") and writer.messages:
            notes.compactions += 1
        elif entry.get("type") == "user":
            writer.add_user(blocks, at)
        elif entry.get("type") == "assistant" and message.get("model") != _NO_MODEL:
            writer.models[string(message, "model")] += 1
            writer.add_reply(blocks, at, string(message, "id"))
        elif (attachment := mapping(entry, "attachment")).get("type") == "queued_command":
            writer.add_user(blocks_of(attachment.get("prompt")), at)  # typed while the agent was working
    return writer.written(notes, "claude_code")


def _is_message(entry: Json) -> bool:
    return entry.get("type") in ("user", "assistant") and "content" in mapping(entry, "message")


def _without_repeats(entries: list[Entry]) -> list[Entry]:
    """A resumed session may write its earlier entries again."""
    first: dict[str | int, Entry] = {}
    for position, entry in enumerate(entries):
        first.setdefault(string(entry, "uuid") or position, entry)
    return list(first.values())


def _main_chain(entries: list[Entry], notes: Notes) -> list[Entry]:
    """A subagent's own file is all side chain, and is read as a session."""
    main = [entry for entry in entries if not (entry.get("isSidechain") or entry.get("parent_tool_use_id"))]
    if not any(map(_is_message, main)):
        return entries
    notes.side_chain = sum(map(_is_message, entries)) - sum(map(_is_message, main))
    return main


def _final_branch(entries: list[Entry], notes: Notes) -> list[Entry]:
    """Parallel calls fork the tree, so a reply on the branch brings all its blocks and all their results with it."""
    leaf = max(position for position, entry in enumerate(entries) if _is_message(entry))
    branch = last_branch(entries, leaf, "uuid", "parentUuid", "logicalParentUuid")
    replies = {string(mapping(entries[position], "message"), "id") for position in branch} - {""}
    answered = {call for position in branch for call in _ids(entries[position], RESULT, ANSWERS)}
    kept = []
    open_calls: set[str] = set()
    for position, entry in enumerate(entries):
        results = _ids(entry, RESULT, ANSWERS)
        if position in branch or string(mapping(entry, "message"), "id") in replies or results & open_calls:
            kept.append(entry)
            open_calls |= _ids(entry, CALL, "id") - answered
            open_calls -= results
        elif _is_message(entry):
            notes.abandoned += 1
    return kept


def _ids(entry: Json, block_type: str, key: str) -> set[str]:
    blocks = blocks_of(mapping(entry, "message").get("content"))
    return {string(block, key) for block in blocks if block["type"] == block_type}
