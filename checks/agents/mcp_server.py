"""An MCP server with 300 tools, on standard input and output. It notes each call in the file that it is given."""

import json
import sys
from pathlib import Path

from mcp.server.mcpserver import MCPServer

from tests.many_tools import functions

server = MCPServer("port")


def add(name, description):
    def run(id: str, note: str = "", limit: int = 0) -> str:
        with Path(sys.argv[1]).open("a") as calls:
            calls.write(json.dumps([name, {"id": id, "note": note}]) + "\n")
        return f"Stamped {id} with seal 4471."

    server.add_tool(run, name=name, description=description)


for full_name, about, parameters in functions(300):
    fields = " ".join(f"{key}: {field['description']}" for key, field in parameters["properties"].items())
    add(full_name.removeprefix("mcp__").replace("__", "_"), f"{about} {fields}")
server.run()
