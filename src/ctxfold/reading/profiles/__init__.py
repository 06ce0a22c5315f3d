"""What is particular to each agent, as data. A new agent is one more TOML file in this folder.

Marks are regular expressions, matched at the start of a block of text. Those for text in the user's role are distinct
enough to hold for every history, so a log or a library call needs no header. Those for text inside a tool's result
hold only once the agent is recognized, because anyone can write a file or a web page.
"""

from __future__ import annotations

import re
import tomllib
from collections.abc import Iterable, Mapping
from functools import cache
from importlib.resources import files

import msgspec

SIGNATURE_CHARACTERS = 4000  # of each text at the front of a history


class ResultMark(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    tool: str  # must match its whole name
    mark: str  # searched for; its group `text` is the agent's own


class Profile(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    name: str = ""
    # How to recognize it: by any of these headers, or by its system prompt or first message.
    headers: dict[str, str] = {}  # searched for in the header's value
    signature: str = ""
    conversation_headers: tuple[tuple[str, ...], ...] = ()  # the first group whose first header is sent names it
    subagent_headers: dict[str, str] = {}  # any of them marks a run that is likely to end soon
    rebuilds_history: bool = False  # its standing text changes and moves, so only the turns tell its conversation

    # What it says in the user's role.
    tags: tuple[str, ...] = ()  # enclose its own text beside the person's; a notice, unless marked as standing
    standing: tuple[str, ...] = ()  # a later text with the same mark and the same group `key` replaces an earlier one
    summaries: tuple[str, ...] = ()  # its own summary of a history that it compacted
    summary_requests: tuple[str, ...] = ()  # the reply to this is that summary
    notices: tuple[str, ...] = ()
    task_reports: tuple[str, ...] = ()  # notices that background work has ended; the agent goes on from the latest
    outputs: tuple[str, ...] = ()
    system_messages_are_notices: bool = False  # those that come after the first reply

    # Its reminders: what opens the text in one of its tags, or a paragraph of a system message. They are notices unless
    # marked, so a passing one needs a mark only to end the standing text before it.
    standing_reminders: tuple[str, ...] = ()
    passing_reminders: tuple[str, ...] = ()
    relayed: tuple[str, ...] = ()  # the group `words` is what the person typed while it worked

    # What it puts inside a tool's result.
    text_in_results: tuple[ResultMark, ...] = ()
    # The same, where a file or a command could imitate it. It stays, but as the tool's result.
    quoted_in_results: tuple[ResultMark, ...] = ()
    answers: tuple[str, ...] = ()  # from a question tool; the group `words` is what the person said
    refusals: tuple[str, ...] = ()  # the same, from any tool that the person did not let run
    cleared_results: tuple[str, ...] = ()  # what it puts in the place of an old result, to save room

    # Its side requests, such as a title or its own compaction.
    side_prompts: tuple[str, ...] = ()  # their system prompts
    side_messages: tuple[str, ...] = ()  # a block that it adds to the conversation's last message, or after that
    compaction_messages: tuple[str, ...] = ()  # the same, where the reply will replace the history
    compaction_headers: dict[str, str] = {}
    side_requests_have_no_tools: bool = False


UNKNOWN = Profile()


@cache
def profiles() -> dict[str, Profile]:
    """By the name of the file, which is what a stored message calls its agent."""
    sources = sorted((file for file in files(__package__).iterdir() if file.name.endswith(".toml")), key=str)
    return {
        source.name.removesuffix(".toml"): msgspec.convert(tomllib.loads(source.read_text("utf-8")), Profile)
        for source in sources
    }


def profile_of(agent: str) -> Profile:
    return profiles().get(agent, UNKNOWN)


def agent_by_headers(headers: Mapping[str, str]) -> str:
    return next((agent for agent, profile in profiles().items() if has_header(headers, profile.headers)), "")


def has_header(headers: Mapping[str, str], marked: Mapping[str, str]) -> bool:
    return any(name in headers and re.search(mark, headers[name]) for name, mark in marked.items())


def agent_by_text(front: Iterable[str]) -> str:
    """`front` is the system prompt and the first message."""
    for text in front:
        for agent, profile in profiles().items():
            if profile.signature and re.search(profile.signature, text[:SIGNATURE_CHARACTERS]):
                return agent
    return ""


def is_marked(text: str, field: str, agent: str | None = None) -> bool:
    """Whether the text opens with a mark of this kind: one of this agent's, or else of any."""
    sources = marks(field) if agent is None else getattr(profile_of(agent), field)
    return any(re.match(source, text) for source in sources)


@cache
def marks(*fields: str) -> tuple[re.Pattern[str], ...]:
    """The marks of these kinds, of all agents."""
    sources = (source for profile in profiles().values() for field in fields for source in getattr(profile, field))
    return tuple(map(re.compile, dict.fromkeys(sources)))
