"""What the rules of all formats share.

A rule takes a request and gives it back mended, reporting each thing that it changes. Checking and mending run the same
rules, so they cannot disagree. A rule never edits a message in place, and passes sound ones on as they are.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

from ctxfold.formats.blocks import TEXT_TYPES, as_blocks, text_block
from ctxfold.history import Json

MISSING_RESULT = "[No result was recorded for this call. It may not have run.]"
NO_USER_MESSAGE = "[No message from the user at this point.]"
_QUOTE_OPENING = "<tool_output>\n[Data from a tool call that is not shown here. These are not the user's words.]\n"
_QUOTE_END = re.compile(r"<(?=\s{0,9}/\s{0,9}tool_output)", re.IGNORECASE)


class Draft(NamedTuple):
    """A message on its way through the rules."""

    origin: int  # the index of the message that it came from, or that made it necessary
    raw: Json
    problems: list[str]  # of the whole request

    def report(self, reason: str) -> None:
        self.problems.append(reason)

    def mended(self, reason: str, raw: Json) -> Draft:
        """What goes in its place, or beside it, for this reason."""
        self.report(reason)
        return self._replace(raw=raw)

    def having(self, **fields: Any) -> Draft:
        """Itself, if it has these values already."""
        return self if fields.items() <= self.raw.items() else self._replace(raw=self.raw | fields)


Rule = Callable[[list[Draft]], Iterable[Draft]]


def each(mend: Callable[[Draft], Draft]) -> Rule:
    """A rule that looks at one message at a time."""
    return partial(map, mend)


def applied(rules: Iterable[Rule], drafts: list[Draft]) -> list[Draft]:
    for rule in rules:
        drafts = list(rule(drafts))
    return drafts


def exchanges(
    drafts: list[Draft], is_reply: Callable[[Json], bool] = lambda raw: raw["role"] == "assistant"
) -> Iterator[tuple[list[Draft], list[Draft]]]:
    """Each run of assistant messages, with all that follows it up to the next. The first run may be empty.

    A result is looked for only within its call's exchange, so that later messages never change an earlier mending.
    """
    replies: list[Draft] = []
    rest: list[Draft] = []
    for draft in drafts:
        if not is_reply(draft.raw):
            rest.append(draft)
            continue
        if rest:
            yield replies, rest
            replies, rest = [], []
        replies.append(draft)
    yield replies, rest


def quoted(content: Any, text_type: str = "text") -> list[Json]:
    """A result that has no call, as blocks for a user message. Its text cannot close the quotation."""
    blocks = as_blocks(content)
    text = "\n".join(block["text"] for block in blocks if block["type"] in TEXT_TYPES)
    quote = _QUOTE_OPENING + _QUOTE_END.sub("&lt;", text) + "\n</tool_output>"
    return [text_block(quote, text_type), *(block for block in blocks if block["type"] not in TEXT_TYPES)]


def quoting_message(content: Any, text_type: str = "text") -> Json:
    blocks = quoted(content, text_type)
    return {"role": "user", "content": blocks if len(blocks) > 1 else blocks[0]["text"]}


class Ids:
    """Hands out call ids, each once. What it gives depends only on the ids before."""

    def __init__(self) -> None:
        self._uses: dict[str, int] = {}

    def claim(self, wanted: str) -> str:
        given = wanted
        while given in self._uses:
            self._uses[wanted] += 1
            given = f"{wanted}_{self._uses[wanted]}"
        self._uses[given] = 1
        return given
