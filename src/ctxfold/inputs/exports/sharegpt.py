"""ShareGPT, the usual shape of training data: each turn has `from` and `value`."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

from ctxfold.history import Json
from ctxfold.inputs.chat_writer import ChatWriter, text_blocks
from ctxfold.inputs.entries import keyword, listed, string
from ctxfold.inputs.notes import not_understood, quoted
from ctxfold.inputs.source import Input

_ROLES = {
    **dict.fromkeys(("human", "user"), "user"),
    **dict.fromkeys(("gpt", "assistant", "chatgpt", "model", "bing", "bard"), "assistant"),
    **dict.fromkeys(("function_call", "tool_call"), "call"),
    **dict.fromkeys(("observation", "tool", "function", "function_response", "tool_response"), "tool"),
    "system": "system",
}


def recognizes(message: Json) -> bool:
    return "from" in message and "value" in message


def read(messages: Sequence[Any]) -> Input:
    writer = ChatWriter()
    calls = 0  # in the turn before
    for turn in writer.notes.numbered(messages):
        role, value = _ROLES.get(keyword(turn, "from")), turn.get("value")
        if "value" not in turn:
            raise not_understood(f'{turn.place}: a turn of ShareGPT needs a "value"')
        if role is None:
            raise not_understood(f"{turn.place}: {quoted(turn.get('from'))} is no speaker of ShareGPT")
        writer.notes.fields(turn, ("value",), turn.place)
        made = _calls(value) if role == "call" else []
        for call in made:
            writer.call("", call["name"], call.get("arguments"))
        if role == "tool":
            for output in _outputs(value, calls):
                writer.result("", text_blocks(output))
            writer.end_reply()
        elif not made:
            writer.end_reply()
            writer.say("assistant" if role == "call" else role, text_blocks(value))
        calls = len(made)
    return writer.written()


def _calls(value: Any) -> list[Json]:
    """No calls if the model wrote something else, which is then its text."""
    calls = listed(_parsed(value))
    return calls if all(isinstance(call, dict) and string(call, "name") for call in calls) else []


def _outputs(value: Any, calls: int) -> list[Any]:
    """Parallel calls are answered in one turn: by a list with an item for each, or else together."""
    outputs = _parsed(value) if calls > 1 else None
    return outputs if isinstance(outputs, list) and len(outputs) == calls else [value, *[""] * (calls - 1)]


def _parsed(value: Any) -> Any:
    try:
        return json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        return value
