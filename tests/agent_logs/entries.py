"""Entries as each agent writes them."""

import json
import tempfile
from dataclasses import replace
from pathlib import Path

from ctxfold import InputError
from ctxfold.inputs import read_input

AT = "2026-03-01T09:00:00.000Z"


def read_agent_log(lines):
    """The history, without the file's name. None if the lines are refused, or read as something else."""
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "log")).write_text("\n".join(lines), encoding="utf-8", errors="backslashreplace")
        try:
            log = read_input(path)
        except InputError:
            return None
    warnings = tuple(warning.removeprefix(f"{path}: ") for warning in log.warnings)
    return replace(log, name="", warnings=warnings) if log.agent else None


def read(*entries):
    return read_agent_log([entry if isinstance(entry, str) else json.dumps(entry) for entry in entries])


def text(words):
    return {"type": "text", "text": words}


def outline(log):
    """Each message as its role and what its blocks say."""

    def said(block):
        return block.get("text") or block.get("id") or block.get("tool_use_id") or block["type"]

    return [(m.get("role", m.get("type")), *map(said, m.get("content", []))) for m in log.messages]


def claude(uuid, parent, role, content, reply=None, **fields):
    message = {"role": role, "content": content}
    if role == "assistant":
        message |= {"id": reply or f"msg_{uuid}", "model": "claude-sonnet-4-5"}
    return {"type": role, "uuid": uuid, "parentUuid": parent, "timestamp": AT, "message": message, **fields}


def tool_use(call_id):
    return {"type": "tool_use", "id": call_id, "name": "Read", "input": {"file_path": "a.py"}}


def tool_result(call_id):
    return {"type": "tool_result", "tool_use_id": call_id, "content": "print(1)"}


def codex(kind, **payload):
    return {"timestamp": AT, "type": kind, "payload": payload}


def codex_says(role, words):
    kind = "output_text" if role == "assistant" else "input_text"
    return codex("response_item", type="message", role=role, content=[{"type": kind, "text": words}])


PI_HEADER = {"type": "session", "version": 3, "id": "s1", "timestamp": AT}


def pi(role, content, link=None, **fields):
    entry = {"type": "message", "timestamp": AT, "message": {"role": role, "content": content, **fields}}
    return {**entry, "id": link[0], "parentId": link[1]} if link else entry


GEMINI_HEADER = {"sessionId": "s1", "projectHash": "9f2c", "startTime": AT, "kind": "main"}


def gemini(id, kind, content, **fields):
    return {"id": id, "timestamp": AT, "type": kind, "content": content, **fields}


def gemini_response(call_id, output="print(1)"):
    return {"functionResponse": {"id": call_id, "name": "read_file", "response": {"output": output}}}


def gemini_call(call_id):
    return {"id": call_id, "name": "read_file", "args": {"file_path": "a.py"}, "result": [gemini_response(call_id)]}


def pi_call(call_id):
    return {"type": "toolCall", "id": call_id, "name": "read", "arguments": {"path": "a.py"}}
