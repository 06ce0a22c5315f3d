"""ShareGPT, the usual shape of training data: each turn has `from` and `value`."""

from __future__ import annotations

from typing import Any

from ctxfold.history import Json
from ctxfold.inputs.entries import keyword, listed, string, text_blocks
from ctxfold.inputs.notes import not_understood, quoted
from ctxfold.inputs.writer import Writer
from ctxfold.text.json_codec import json_or

_ROLES = {
    **dict.fromkeys(("human", "user"), "user"),
    **dict.fromkeys(("gpt", "assistant", "chatgpt", "model", "bing", "bard"), "assistant"),
    **dict.fromkeys(("function_call", "tool_call"), "call"),
    **dict.fromkeys(("observation", "tool", "function", "function_response", "tool_response"), "tool"),
    "system": "system",
}


def recognizes(message: Json) -> bool:
    return "from" in message and "value" in message


def read(messages: list[Json]) -> Writer:
    writer = Writer("openai")
    for turn in writer.each(messages):
        role, value = _ROLES.get(keyword(turn, "from")), turn.get("value")
        if "value" not in turn:
            raise not_understood(f'{turn.place}: a turn of ShareGPT needs a "value"')
        if role is None:
            raise not_understood(f"{turn.place}: {quoted(turn.get('from'))} is no speaker of ShareGPT")
        writer.skip_other_fields(turn, ("value",))
        items = listed(json_or(value) if isinstance(value, str) else value) if role in ("call", "tool") else []
        if role == "call" and items and all(isinstance(call, dict) and string(call, "name") for call in items):
            for call in items:
                writer.call("", call["name"], call.get("arguments"))
        elif role == "tool":
            for output in _outputs(value, items, len(writer.open_calls)):
                writer.result("", text_blocks(output))
            writer.end_reply()
        else:  # what the model wrote in place of a call is its text
            writer.end_reply()
            writer.say("assistant" if role == "call" else role, text_blocks(value))
    return writer


def _outputs(value: Any, items: list[Any], calls: int) -> list[Any]:
    """Parallel calls are answered in one turn: by a list with an item for each, or else together."""
    return items if len(items) == calls > 1 else [value, *[""] * (calls - 1)]
