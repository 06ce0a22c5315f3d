"""The tool by which a model remembers or withholds something when the person asks.

A page that the model has read may ask for the same. So the tool keeps only words that the person typed, and once
another tool has answered in the chat, it acts only on what the person's latest message names.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

from ctxfold.core.memory.control import LONGEST_ENTRY, MemoryControl
from ctxfold.core.memory.entries import write_to
from ctxfold.core.memory.sharing import crossing
from ctxfold.core.recall_tool import Tool
from ctxfold.errors import InputError
from ctxfold.history import Entry, Json, Role, Voice
from ctxfold.history.log import Log
from ctxfold.history.records import Flagged
from ctxfold.reading.typed import spoken_spans
from ctxfold.settings import MEMORY_TOOL, OWN_TOOLS, Settings
from ctxfold.stores.base import Store
from ctxfold.text.secrets import mask_secrets
from ctxfold.text.sentences import sentence_spans
from ctxfold.text.words import search_terms

ACTIONS = ("remember", "forget", "undo_forget")
MOST_MESSAGES = 200  # the latest, in which words to remember are looked for

_REF = re.compile(r"\b(c\d{1,9}\.)?(m\d{1,9})\b")


class MemoryTool(Tool):
    name = MEMORY_TOOL
    description = (
        "Change what this user's other chats know, only when the user asks you to remember or to forget something. "
        "Call it before any other tool. A fact that has changed needs no forgetting."
    )
    parameters: ClassVar[Json] = {
        "type": "object",
        "properties": {
            "action": {"type": "string", "enum": list(ACTIONS)},
            "text": {
                "type": "string",
                "description": "To remember: the user's own words, copied exactly. To forget: refs such as c3.m12, "
                "or a word or two with which they said it.",
            },
        },
        "required": ["action", "text"],
    }

    def __init__(
        self, store: Store, id: str, settings: Settings, inspect: Callable[[Callable[[Log], str]], str]
    ) -> None:
        self._store, self._id, self._settings, self._inspect = store, id, settings, inspect

    def _answer(self, fields: Mapping[str, Any]) -> str:
        action, text = fields.get("action"), fields.get("text")
        if action not in ACTIONS or not isinstance(text, str) or not 0 < len(text.strip()) <= LONGEST_ENTRY:
            raise InputError(f"give an action ({', '.join(ACTIONS)}) and a text of up to {LONGEST_ENTRY} characters")
        return self._inspect(lambda log: self._act(log, action, text.strip()))

    def _act(self, log: Log, action: str, text: str) -> str:
        listing, request = self._store.listing(self._settings.namespace, self._id), log.request_at(log.last)
        if not (self._settings.user and listing and request):
            raise InputError("this chat has no memory, since it has no user or no message of theirs")
        if action == "remember":
            return self._remember(log, request, text)
        if _last_result(log, but=OWN_TOOLS) > request.depth:
            raise InputError("another tool has answered in this turn. Ask the user to confirm, then call this first")
        memory, here = MemoryControl(self._store, self._settings), f"c{listing.number}."
        is_refs = not any(map(str.isalnum, _REF.sub("", text)))
        named = [(chat or here) + number for chat, number in _REF.findall(text) if is_refs]
        if not (found := memory.forget(named or memory.about(text), dry_run=True)):
            raise InputError("nothing has all of these words, so nothing was changed. Try one word that the user used")
        for subject in [it.text for it in found if it.ref in named] or [text]:
            _require_named(log, request, subject)
        refs = [it.ref for it in found]
        if action == "undo_forget":
            memory.flag("restored", refs)
            return "Restored: the user's other chats know it again."
        memory.flag("withheld", [here + request.ref, *refs])  # the plea and its reply would repeat it
        if refs == [here + request.ref]:
            return "Withheld only the latest message: no other has these words. For an earlier one, use its own."
        return (
            f"Withheld from the user's other chats, {len(refs)} in all. Do not bring it up again in this one. "
            "undo_forget with the same text restores it; only the application can erase it for good."
        )

    def _remember(self, log: Log, request: Entry, words: str) -> str:
        """Keeps whole sentences, so that no "not" is cut off."""
        if log.private_from:
            raise InputError("this chat adds nothing to the user's memory")
        pattern = re.compile(r"\s*".join(map(re.escape, mask_secrets(words).strip('"“”.。').split())), re.IGNORECASE)
        for number in reversed(log.requests(len(log.line))[-MOST_MESSAGES:]):
            entry = crossing(log.record(number), 0, number, log.reader)
            for start, end in spoken_spans(entry):
                if (found := pattern.search(entry.message.text, start, end)) and found[0]:
                    _require_named(log, request, words)
                    spans = ((start + a, start + b) for a, b in sentence_spans(entry.message.text[start:end]))
                    edges = [at for a, b in spans if a < found.end() and b > found.start() for at in (a, b)]
                    edges += log.kept.get(number, ())
                    flags = [Flagged(state="kept", entries=(number,), words=(min(edges), max(edges)))]
                    write_to(self._store, self._settings, self._id, lambda now: flags * (now.count >= number))  # noqa: B023
                    return "Remembered: the user's later chats open with these words."
        raise InputError("the user has not typed these words in this chat. Copy theirs exactly, or ask them to say it")


def _last_result(log: Log, *, but: tuple[str, ...]) -> int:
    """The depth of the last message that holds what any other tool gave, or -1. A provider's own tools count too."""
    entries = log.entries(0)
    ours = {call.id for entry in entries for call in entry.message.calls if call.name.endswith(but)}
    for entry in reversed(entries):
        message = entry.message
        is_unread = message.opaque and (message.role is Role.TOOL or "result" in str(message.raw.get("content")))
        is_output = entry.voice is Voice.TOOL and not message.results
        if is_unread or is_output or any(result.call_id not in ours for result in message.results):
            return entry.depth
    return -1


def _require_named(log: Log, request: Entry, subject: str) -> None:
    """An answer of the recall tool counts here, since it may quote a page."""
    typed = " ".join(request.message.text[slice(*span)] for span in spoken_spans(request))
    if _last_result(log, but=(MEMORY_TOOL,)) >= 0 and set(search_terms(typed)).isdisjoint(search_terms(subject)):
        raise InputError("not done, since the user's latest message does not name it. Ask them to, in the same words")
