"""A large list of tools, and replies that call them, in every format."""

import json

from ctxfold.core import RecallTool
from ctxfold.formats import APIS, FORMATS
from ctxfold.history import Call
from tests.histories import converse

SERVERS = ("billing", "garden", "fleet", "library", "kitchen", "studio", "clinic", "harbour", "school", "museum")
THINGS = (
    "ledger",
    "permit",
    "shipment",
    "roster",
    "voucher",
    "contract",
    "sample",
    "lease",
    "badge",
    "parcel",
    "quota",
)
VERBS = ("list", "create", "archive", "approve", "export")
WANTED, ARGUMENTS = "mcp__harbour__approve_permit", {"id": "P-7", "note": 'a "quoted" 泊位'}


def functions(count=300):
    """Each one's name, description and parameters: about 130 tokens."""
    things = ((server, verb, thing) for thing in THINGS for server in SERVERS for verb in VERBS)
    for server, verb, thing in list(things)[:count]:
        fields = {
            "id": {"type": "string", "description": f"The number of the {thing}, as it is printed on the first page."},
            "note": {"type": "string", "description": "A remark that is kept with the change and shown to auditors."},
            "limit": {"type": "integer", "description": "The most rows to give back; all of them when left out."},
        }
        about = f"{verb.capitalize()} a {thing} of the {server}. It needs a signed-in member of staff, and is logged."
        yield f"mcp__{server}__{verb}_{thing}", about, {"type": "object", "properties": fields, "required": ["id"]}


def definitions(format_name, count=300, *, recall=True):
    tools = []
    for function in functions(count):
        tools = APIS[format_name].with_tool(tools, FORMATS[format_name].tool(*function))
    return APIS[format_name].with_tool(tools, RecallTool.definition(format_name)) if recall else tools


def in_view(format_name, tools):
    """The names of those whose definitions the model reads."""
    return APIS[format_name].tool_names([tool for tool in tools if not tool.get("defer_loading")])


def calling(format_name, call_id, name, arguments):
    if format_name == "gemini":
        call = {"functionCall": {"id": call_id, "name": name, "args": arguments}, "thoughtSignature": "c2lnbmVk"}
        return {"role": "model", "parts": [call]}
    if format_name == "responses":
        return {"type": "function_call", "call_id": call_id, "name": name, "arguments": json.dumps(arguments)}
    if format_name == "openai":
        function = {"name": name, "arguments": json.dumps(arguments)}
        return {"role": "assistant", "tool_calls": [{"id": call_id, "type": "function", "function": function}]}
    reply = {"role": "assistant", "content": [{"type": "tool_use", "id": call_id, "name": name, "input": arguments}]}
    return converse(reply) if format_name == "bedrock" else reply


def answered(format_name, call_id, name, text):
    return FORMATS[format_name].answer([(Call(call_id, name, ""), text)])
