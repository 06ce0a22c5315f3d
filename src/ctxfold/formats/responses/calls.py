"""The kinds of call in the Responses format, and the item that answers each."""

from __future__ import annotations

from typing import Any, NamedTuple

from ctxfold.formats import blocks
from ctxfold.formats.erasing import FORGOTTEN, FRAME, only
from ctxfold.formats.streams import objects_in
from ctxfold.history import Json

# One white pixel. A computer call can be answered only by a screenshot.
_BLANK_SCREEN = (
    "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGP4DwABAQEAsTj2FAAAAABJRU5ErkJggg=="
)
_CHOICES = ("type", "button")  # in a built-in tool's action, these take only certain words
_SUCCESS = {"type": "exit", "exit_code": 0}


class Family(NamedTuple):
    output: str  # the type of the item that answers
    arguments: str | None = None  # the field that holds them. None if the provider may answer, so no output is owed.


FAMILIES = {
    "function_call": Family("function_call_output", "arguments"),
    "custom_tool_call": Family("custom_tool_call_output", "input"),
    "computer_call": Family("computer_call_output", "action"),
    "shell_call": Family("shell_call_output", "action"),
    "local_shell_call": Family("local_shell_call_output", "action"),
    "apply_patch_call": Family("apply_patch_call_output", "operation"),
    "tool_search_call": Family("tool_search_output"),
    "mcp_approval_request": Family("mcp_approval_response"),
    "program": Family("program_output"),
    "clock_call": Family("clock_call_output"),
    "video_metadata_call": Family("video_metadata_call_output"),
    "video_read_call": Family("video_read_call_output"),
}
OUTPUTS = {family.output: family for family in FAMILIES.values()}


def call_id_of(item: Json) -> str:
    """The id on which a call and its output pair; empty if it has none."""
    if item["type"] in ("mcp_approval_request", "local_shell_call_output"):
        return str(item.get("call_id") or item.get("id") or "")
    return str(item.get("call_id") or item.get("approval_request_id") or "")


def is_for_client(item: Json) -> bool:
    """Whether it is a call that the client has to answer."""
    family = FAMILIES.get(str(item.get("type")))
    asks = item.get("type") == "mcp_approval_request" or item.get("execution") == "client"
    return asks or bool(family and family.arguments)


def caller_of(item: Json) -> str:
    """The call id of the program that made this call; empty if the model made it."""
    caller = item.get("caller")
    return str(caller.get("caller_id") or "") if isinstance(caller, dict) else ""


def output_content(item: Json) -> Any:
    """What an output holds, as a string or as blocks."""
    output = item.get("output")
    if not OUTPUTS[item["type"]].arguments:
        return blocks.as_text(blocks.without(item, "type", "id", "call_id"))
    if item["type"] == "computer_call_output" and isinstance(output, dict):
        return [{**output, "type": "input_image", "detail": output.get("detail") or "auto"}]
    if item["type"] == "shell_call_output" and isinstance(output, list):
        streams = (run.get(stream) for run in objects_in(output) for stream in ("stdout", "stderr"))
        return "\n".join(blocks.as_text(text) for text in streams if text)
    return output


def has_failed(item: Json) -> bool:
    if item["type"] == "shell_call_output":
        return bool(_shell_outcome(item) != _SUCCESS)
    return item.get("status") == "failed"


def with_output(item: Json, text: str) -> Json:
    if item["type"] == "computer_call_output":
        return {**item, "output": {"type": "computer_screenshot", "image_url": _BLANK_SCREEN}}
    if item["type"] == "shell_call_output":
        return {**item, "output": [{"stdout": text, "stderr": "", "outcome": _shell_outcome(item)}]}
    return {**item, "output": blocks.replace_output(item.get("output"), text, "input_text")}


def stub_for(call: Json, text: str) -> Json:
    kind = FAMILIES[call["type"]].output
    stub: Json = {"type": kind, "id" if kind == "local_shell_call_output" else "call_id": call["call_id"]}
    if kind == "apply_patch_call_output":
        stub["status"] = "failed"
    elif kind == "shell_call_output":
        stub["output"] = [{"outcome": {"type": "timeout"}}]
    elif kind == "tool_search_output":
        return {**stub, "execution": "client", "tools": []}
    if call.get("caller"):
        stub["caller"] = call["caller"]
    return with_output(stub, text)


def _shell_outcome(item: Json) -> Any:
    """That of the first command that failed."""
    outcomes = (run.get("outcome") for run in objects_in(item.get("output")))
    return next((outcome for outcome in outcomes if outcome and outcome != _SUCCESS), dict(_SUCCESS))


def bare_call(item: Json) -> Json:
    bare = only(item, *FRAME, "name", "namespace")
    for field in ("input", "action", "actions", "operation", "pending_safety_checks"):
        if field in item:
            bare[field] = _blank(item[field])
    return {**bare, "arguments": "{}"} if "arguments" in item else bare


def bare_output(item: Json) -> Json:
    """An output that is read as a whole, such as a program's or a tool search's."""
    blank: Json = {key: [] if isinstance(value, list) else _blank(value) for key, value in item.items()}
    return blank | only(item, *FRAME, "approval_request_id", "execution")


def _blank(value: Any) -> Any:
    """The same shape, with no text of its own."""
    if isinstance(value, dict):
        kept = {key: inner if key in _CHOICES else _blank(inner) for key, inner in value.items()}
        return {**kept, "env": {}} if "env" in kept else kept
    if isinstance(value, list):
        return list(map(_blank, value))
    return FORGOTTEN if isinstance(value, str) else value
