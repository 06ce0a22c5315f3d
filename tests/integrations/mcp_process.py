import sys


def mcp_command(store, *flags):
    return {"command": sys.executable, "args": ["-m", "ctxfold", "mcp", "--store", str(store), *flags]}
