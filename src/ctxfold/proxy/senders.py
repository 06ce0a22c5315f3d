"""Which agent sent a request, and whether it is a side request: one whose reply is no part of the conversation.

This reads only the ends of a history, before any message is counted or stored.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import partial
from itertools import takewhile

from ctxfold.formats import Route, is_system
from ctxfold.formats.blocks import texts_in, without_texts
from ctxfold.formats.responses.rules import asks_for_compaction
from ctxfold.formats.streams import objects_in
from ctxfold.history import Json
from ctxfold.reading.profiles import Profile, agent_by_headers, agent_by_text, has_header, is_marked, profile_of


class Side(StrEnum):
    APART = "apart"  # it has a history of its own, like a request for a title
    FORK = "fork"  # it is the conversation's history with one more prompt
    COMPACTION = "compaction"  # a fork whose reply will replace the history


@dataclass(frozen=True, slots=True)
class Sender:
    agent: str = ""  # the name of its profile
    side: Side | None = None
    is_subagent: bool = False

    @property
    def profile(self) -> Profile:
        return profile_of(self.agent)


def sender_of(headers: Mapping[str, str], route: Route, body: Json) -> Sender:
    api = route.api
    history = objects_in(api.history(body))
    opening = list(takewhile(is_system, history))
    prompts = [*texts_in(api.system(body)), *texts_in(opening)]
    said = history[len(opening) :]
    agent = agent_by_headers(headers) or agent_by_text([*prompts, *texts_in(said[:1])])
    profile = profile_of(agent)
    if route.compacts or has_header(headers, profile.compaction_headers):
        return Sender(agent, Side.COMPACTION)
    last = next((message for message in reversed(said) if not is_system(message)), None)
    is_first = not any(map(api.is_reply, said))
    for kind, side in ("compaction_messages", Side.COMPACTION), ("side_messages", Side.FORK):
        if any(is_marked(text, kind, agent) for text in texts_in(last)):
            return Sender(agent, Side.APART if is_first else side)
    # A side request has none of the text by which its agent is known. But anyone's chat may open with such a prompt.
    if any(is_marked(text, "side_prompts", agent if agent or not is_first else None) for text in prompts):
        return Sender(agent, Side.APART)
    if is_first and (api.output_tokens(body) == 1 or (profile.side_requests_have_no_tools and not api.tools(body))):
        return Sender(agent, Side.APART)
    return Sender(agent, is_subagent=has_header(headers, profile.subagent_headers))


def without_compaction_prompt(history: Sequence[Json], agent: str) -> list[Json]:
    """The history to be summarized. The prompt is its last message, or a block beside a result."""
    end = next((index for index in reversed(range(len(history))) if not is_system(history[index])), 0)
    last = history[end]
    is_prompt = partial(is_marked, field="compaction_messages", agent=agent)
    if any(map(is_prompt, texts_in(last))):
        rest = without_texts(last, is_prompt)
        return [*history[:end], rest] if rest else list(history[:end])
    # The user has set a prompt of their own, or the provider has one.
    return list(history[:end] if last.get("role") == "user" or asks_for_compaction(last) else history)
