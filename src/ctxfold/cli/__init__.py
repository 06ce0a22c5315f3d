"""The `ctxfold` command. A subcommand is imported only when it is run, as the `command` of its module."""

from __future__ import annotations

import importlib
import logging
from collections.abc import Sequence
from typing import Any

import click

from ctxfold.cli.terminal import LoggedWarnings, one_line, use_utf8
from ctxfold.errors import CtxfoldError

_COMMANDS = {
    "run": "Run an agent with its requests fitted to a budget.",
    "fit": "Fit a history to a token budget.",
    "search": "Search a stored conversation.",
    "expand": "Print the original behind a ref.",
    "explain": "Say where a text stands in the last request, or why it is not there.",
    "stats": "Count the requests, tokens and cost in a store.",
    "list": "List the conversations in a store.",
    "memory": "List, add to or erase what is remembered of a user.",
    "forget": "Erase one stored message for good.",
    "delete": "Delete a stored conversation, or all of a user's.",
    "export": "Write stored conversations as JSON Lines.",
    "import": "Read an export into a store.",
    "replay": "Replay a history and compare what each strategy costs.",
    "serve": "Run a proxy that fits every request.",
    "mcp": "Offer search and expand as an MCP server.",
    "openclaw": "Use ctxfold with OpenClaw.",
}
_ON_CONVERSATIONS = ("list", "search", "expand", "forget", "delete", "export", "import")  # they share a module


class _Commands(click.Group):
    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in _ON_CONVERSATIONS:
            from ctxfold.cli import conversations

            return conversations.command.commands[cmd_name]
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"{__name__}.{cmd_name}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([*_COMMANDS.items()])

    def main(self, args: Sequence[str] | None = None, *rest: Any, **keywords: Any) -> Any:
        use_utf8()
        logging.lastResort = LoggedWarnings(logging.WARNING)  # unless a command sets up logging of its own
        return super().main(args, *rest, **keywords)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly
        except CtxfoldError as error:
            raise click.ClickException(one_line(str(error))) from None
        except OSError as error:
            where = f"{error.filename}: " if error.filename else ""
            raise click.ClickException(one_line(f"{where}{error.strerror or error}")) from None


@click.group(
    "ctxfold",
    cls=_Commands,
    commands=[click.Command(name) for name in _COMMANDS],  # never run: click suggests from these after a typo
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
@click.version_option(package_name="ctxfold", message="ctxfold %(version)s")
def main() -> None:
    """Fit an LLM agent's history to a token budget, and get back what was left out.

    To see it work, run: ctxfold fit --example en
    """
