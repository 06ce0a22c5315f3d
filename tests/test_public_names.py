"""What programs may rely on: the names that the manual shows. One that goes needs a step in the changelog."""

import dataclasses
import inspect
import os
import re
from pathlib import Path

import click

import ctxfold
from ctxfold.cli import main
from ctxfold.core import MemoryTool, RecallTool
from ctxfold.formats import route_of
from ctxfold.integrations import langchain, openai_agents, pydantic_ai
from ctxfold.settings import Settings

SNAPSHOT = Path(__file__).with_name("public_names.txt")
ROOT = SNAPSHOT.parent.parent
MANUAL = [
    ROOT / "README.md",
    *(page for page in ROOT.glob("docs/*.md") if page.stem not in ("architecture", "figures")),
]
PATHS = (
    *(f"/v1/{end}" for end in ("chat/completions", "messages", "messages/count_tokens", "responses")),
    "/v1/responses/input_tokens",
    *(f"/model/MODEL/{verb}" for verb in ("converse", "converse-stream", "invoke")),
    *(f"/v1beta/models/MODEL:{verb}" for verb in ("generateContent", "streamGenerateContent", "countTokens")),
)


def arguments(name, function):
    """One line each, so that adding an argument changes no line."""
    yield f"{name}()"
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.name not in ("self", "cls", "_"):
            position = f" at {place}" if parameter.kind is parameter.POSITIONAL_OR_KEYWORD else ""
            optional = parameter.default is not parameter.empty or "VAR" in parameter.kind.name
            yield f"{name}({parameter.name}{'=' * optional}){position}"


def members(name, value, *, constructed=False):
    if inspect.isfunction(value):
        yield from arguments(name, value)
        return
    yield from arguments(name, value) if constructed else [name]
    for cls in (cls for cls in value.__mro__ if cls.__module__.startswith("ctxfold")):
        for member in {*vars(cls), *vars(cls).get("__annotations__", ())}:
            if not member.startswith("_"):
                found = getattr(value, member, None)
                yield from arguments(f"{name}.{member}", found) if callable(found) else [f"{name}.{member}"]


def flags(name, command):
    yield name
    yield from (f"{name} {flag}" for option in command.params for flag in (*option.opts, *option.secondary_opts))
    if isinstance(command, click.Group):
        context = click.Context(command)
        for child in command.list_commands(context):
            yield from flags(f"{name} {child}", command.get_command(context, child))


def public_names():
    for name in ctxfold.__all__:
        yield from members(f"ctxfold.{name}", getattr(ctxfold, name), constructed=name in ("Conversation", "Memory"))
    yield from members("Conversation.recall_tool", RecallTool)
    yield from members("Conversation.memory_tool", MemoryTool)
    for module in (langchain, openai_agents, pydantic_ai):
        for name in module.__all__:
            yield from members(f"{module.__name__}.{name}", getattr(module, name), constructed=True)
    report = ctxfold.fit([{"role": "user", "content": "Hello."}], budget=1000).report.to_dict()
    yield from (f"report {key}" for key in (*report, *(f"messages.{key}" for key in report["messages"][0])))
    yield from (f"setting {field.name}" for field in dataclasses.fields(Settings) if field.metadata)
    yield from flags("command ctxfold", main)
    yield from (f"route POST {path}" for path in PATHS if route_of(path))  # tests/proxy calls /health and the like


def shown_in_the_manual(names):
    """The routes, and those whose own last part stands in its code."""
    code = " ".join(re.findall(r"```.*?```|`[^`]+`", "\n".join(page.read_text("utf-8") for page in MANUAL), re.DOTALL))
    words = set(re.findall(r"-*\w[\w-]*", code))
    last_parts = {name: re.findall(r"-*\w[\w-]*", re.sub(r" at \d+$", "", name))[-1] for name in names}
    return {name for name, last in last_parts.items() if last in words or name.startswith("route")}


def test_no_public_name_has_gone_and_none_has_come_unnoticed():
    now, released = set(public_names()), set(SNAPSHOT.read_text().splitlines())
    assert sorted(released - now) == []
    shown = shown_in_the_manual(now)
    if os.environ.get("ADD_PUBLIC_NAMES"):
        SNAPSHOT.write_text("".join(f"{line}\n" for line in sorted(shown)))
    else:
        assert sorted(shown - released) == [], "if these are to stay, run this test with ADD_PUBLIC_NAMES=1"
