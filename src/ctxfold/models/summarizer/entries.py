"""Asking a model for the entries of a user's memory, and reading its reply."""

from __future__ import annotations

import re
from typing import NamedTuple

from ctxfold.models.summarizer.checks import RejectedError, unwrapped
from ctxfold.models.summarizer.clients import Client
from ctxfold.models.summarizer.grounding import Source
from ctxfold.models.summarizer.prompts import Prompts
from ctxfold.settings import Settings
from ctxfold.text.secrets import mask_secrets
from ctxfold.text.tokens import encodable
from ctxfold.text.words import is_chinese, search_terms
from ctxfold.tracing import span

REPLY_SHARE = 0.25  # of the summarizer's window
LONGEST_ENTRY = 300  # characters

_REF = re.compile(r"c\d{1,9}\.m\d{1,9}")


class Draft(NamedTuple):
    """An entry as the model wrote it."""

    cites: list[str]
    text: str  # empty if it only takes other entries back
    replaces: list[str]

    def rests_on(self, said: str, known: str) -> bool:
        """Whether it has a word of what was said, and no exact value that is neither there nor known."""
        has_a_word = not set(search_terms(said)).isdisjoint(search_terms(self.text))
        return len(self.text) <= LONGEST_ENTRY and has_a_word and Source(f"{said}\n{known}").has_values_of(self.text)


async def drafts_of(client: Client, settings: Settings, entries: str, transcript: str) -> list[Draft]:
    """A reply that is cut short is rejected, since the messages that it did not reach would count as read."""
    prompt = Prompts(settings.summarizer_prompts).get("entries", chinese=is_chinese(_REF.sub("", transcript)))
    with span("ctxfold.summarize", {"gen_ai.operation.name": "chat"}):
        filled = encodable(prompt.fill(0, entries=entries, transcript=transcript))
        reply = await client.ask(filled, int(settings.summarizer_window * REPLY_SHARE))
    if reply.cut_short:
        raise RejectedError("it was cut short")
    text = unwrapped(reply)
    rows = ([*re.split("[|｜]", line.lstrip("| ")), "", ""] for line in text.splitlines())
    drafts = [
        Draft(_REF.findall(cites), mask_secrets(entry.strip(" -–—")), _REF.findall(replaces))
        for cites, entry, replaces, *_ in rows
        if _REF.search(cites) and entry.strip()
    ]
    if not drafts and text.strip("`*.。").upper() != "NONE":
        raise RejectedError("no line of it is an entry")
    return drafts
