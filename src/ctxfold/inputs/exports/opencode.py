"""What `opencode export` writes. In version 1 a message has `info` and `parts`, and in version 2 a `type`."""

from __future__ import annotations

from ctxfold.history import Json
from ctxfold.inputs.entries import first, listed, mapping, objects, string, text_blocks, time_of
from ctxfold.inputs.writer import Writer

# Reasoning has no signature here, and the others are for the screen.
_NOT_SENT = ("reasoning", "step-", "snapshot", "patch", "agent", "retry", "subtask")
_BOOKKEEPING = ("agent-switched", "model-switched", "location-switched")
_SENT_AS_TEXT = ("text/plain", "application/x-directory")  # a text part beside such a file holds it


def recognizes(session: Json) -> bool:
    return "id" in mapping(session, "info") and isinstance(session.get("messages"), list)


def read(session: Json) -> Writer:
    writer, is_undoing = Writer("anthropic", "opencode", _NOT_SENT), False
    undone = string(mapping(session["info"], "revert"), "messageID")  # an undo takes effect at the next message
    for message in writer.each(session["messages"]):
        info = mapping(message, "info") or message
        kind, writer.at = first(info, "role", "type"), time_of(mapping(info, "time").get("created"))
        files = [file | {"type": "file"} for file in objects(info.get("files"))]
        parts = [*filter(_is_sent, writer.typed(first(message, "parts", "content", "text")) + files)]
        if writer.abandoned or (undone and info.get("id") == undone):
            writer.abandoned += 1
        elif kind == "compaction" or any(part["type"] == "compaction" for part in parts):
            # Its summary, which may come as a reply, is used only if the file does not hold what it stands for.
            writer.compactions += (is_undoing := bool(writer.messages))
            writer.say("user", [] if is_undoing else text_blocks(string(info, "summary")))
        elif kind == "assistant":
            _add_reply(writer, info, [] if is_undoing and info.get("summary") is True else parts)
        elif kind in ("user", "synthetic", "system", "skill"):
            writer.say("user", writer.content(parts))
        elif kind == "shell":
            output = string(mapping(info, "output") or info, "output")
            writer.say("user", text_blocks(f"<output>\n$ {string(info, 'command')}\n{output}\n</output>"))
        elif kind not in _BOOKKEEPING:
            writer.skip(kind)
    return writer


def _is_sent(part: Json) -> bool:
    return not part.get("ignored") and not ("url" in part and part.get("mime") in _SENT_AS_TEXT)


def _add_reply(writer: Writer, info: Json, parts: list[Json]) -> None:
    model = string(info, "modelID") or string(mapping(info, "model"), "id")
    writer.replied(model, info.get("tokens"), is_aside=not parts)
    writer.end_reply()
    for part in parts:
        if part["type"] == "step-start":
            writer.end_reply()
        elif part["type"] != "tool":
            writer.say("assistant", writer.content(part))
        else:
            state = mapping(part, "state")
            call_id = writer.call(string(part, "callID", "id"), string(part, "tool", "name"), state.get("input"))
            if state.get("status") in ("completed", "error"):
                ended = mapping(state, "time").get("end") or mapping(part, "time").get("completed")
                writer.at = time_of(ended) or writer.at
                error = string(state, "error") or string(mapping(state, "error"), "message")
                output = [
                    error,
                    *(one for key in ("output", "content", "attachments") for one in listed(state.get(key))),
                ]
                writer.result(call_id, writer.content(output), is_error=state["status"] == "error")
