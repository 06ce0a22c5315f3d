"""Claude Code's logs: a tree of entries, one for each content block, linked by `parentUuid`."""

from __future__ import annotations

from ctxfold.formats.anthropic.build import ANSWERS, CALL, RESULT
from ctxfold.history import Json
from ctxfold.inputs.entries import Entry, last_branch, mapping, objects, string, time_of
from ctxfold.inputs.writer import Writer

_BOOKKEEPING = (
    *("agent-name", "ai-title", "attachment", "custom-title", "file-history-snapshot", "last-prompt"),
    *("permission-mode", "pr-link", "progress", "queue-operation", "result", "summary", "system", "tag"),
)
_NO_MODEL = "<synthetic>"  # on the notices that Claude Code shows in a reply's place, such as API errors


def recognizes(entry: Json) -> bool:
    return _is_message(entry) and "role" not in entry


def read(values: list[Json]) -> Writer:
    writer, first = Writer("anthropic", "claude_code"), dict[object, Entry]()
    for entry in writer.each(values):
        first.setdefault(string(entry, "uuid") or len(first), entry)  # a resumed session may write them again
        if not _is_message(entry) and string(entry, "type") not in _BOOKKEEPING:
            writer.skip(entry.get("type"))
    entries = [*first.values()]
    main = [entry for entry in entries if not (entry.get("isSidechain") or entry.get("parent_tool_use_id"))]
    if not any(map(_is_message, main)):  # a subagent's own file is all side chain, and is read as a session
        main, writer.is_subagent = entries, True
    branch = _final_branch(main)
    everything, in_main, kept = (sum(map(_is_message, some)) for some in (entries, main, branch))
    writer.side_chain, writer.abandoned = everything - in_main, in_main - kept
    replies = {_reply_id(entry) for entry in branch}
    for entry in entries:
        model, usage = string(mapping(entry, "message"), "model"), mapping(entry, "message").get("usage")
        if model != _NO_MODEL:
            writer.replied(model, usage, _reply_id(entry), is_aside=_reply_id(entry) not in replies)
    for entry in writer.each(branch):
        message, writer.at = mapping(entry, "message"), time_of(entry.get("timestamp"))
        if entry.get("isCompactSummary") and writer.messages:
            writer.compactions += 1
        elif entry.get("type") == "user":
            writer.say("user", writer.typed(message.get("content")))
        elif entry.get("type") == "assistant" and message.get("model") != _NO_MODEL:
            writer.end_reply(_reply_id(entry))
            writer.say("assistant", writer.typed(message.get("content")))
        elif (attachment := mapping(entry, "attachment")).get("type") == "queued_command":
            writer.say("user", writer.typed(attachment.get("prompt")))  # typed while the agent was working
    return writer


def _is_message(entry: Json) -> bool:
    return entry.get("type") in ("user", "assistant") and "content" in mapping(entry, "message")


def _reply_id(entry: Entry) -> str:
    return string(mapping(entry, "message"), "id") or string(entry, "uuid") or entry.place


def _final_branch(entries: list[Entry]) -> list[Entry]:
    """Parallel calls fork the tree, so a reply on the branch brings all its blocks and all their results with it."""
    leaf = max((position for position, entry in enumerate(entries) if _is_message(entry)), default=-1)
    branch = last_branch(entries, leaf, "uuid", "parentUuid", "logicalParentUuid")
    replies = {_reply_id(entries[position]) for position in branch}
    answered = {call for position in branch for call in _ids(entries[position], RESULT, ANSWERS)}
    kept, open_calls = [], set[str]()
    for position, entry in enumerate(entries):
        results = _ids(entry, RESULT, ANSWERS)
        if position in branch or _reply_id(entry) in replies or results & open_calls:
            kept.append(entry)
            open_calls |= _ids(entry, CALL, "id") - answered
            open_calls -= results
    return kept


def _ids(entry: Json, block_type: str, key: str) -> set[str]:
    blocks = objects(mapping(entry, "message").get("content"))
    return {string(block, key) for block in blocks if block.get("type") == block_type}
