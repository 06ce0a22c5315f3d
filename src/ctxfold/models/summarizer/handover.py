"""What notes must do beyond being grounded: give no order in a tool's words, and lose nothing by oversight."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import cached_property

from ctxfold.history import Entry, Round
from ctxfold.models.summarizer.grounding import REF
from ctxfold.reading.voices import answer_in, standing_in_result, words_of
from ctxfold.text.outline import Item, items_of, joined
from ctxfold.text.sentences import sentences
from ctxfold.text.tokens import tokenizer
from ctxfold.text.words import is_chinese, terms

ASKED, TO_DO = ("asked", "要求"), ("to do", "待办")
FROM_A_TOOL = ("[from a tool] ", "[出自工具] ")  # in English, in Chinese
EARLIER = ("Older notes:", "旧笔记：")
LEAST_SHARED_WORDS = 3  # with fewer, two sentences are alike by chance

_ADDRESS = re.compile(r"(?:https?://|[\w.+-]{1,64}@)[\w-]+\.[\w./-]*\w", re.ASCII)
_USER_WANTS = re.compile(
    r"\buser (?:\w+ )?(?:ask|want|requir|request|instruct|approv|said)|用户(?:要|希望|让|同意|说)", re.I
)


class Voices:
    """What the user said and what tools said, to tell whose words a sentence of the notes is in."""

    def __init__(self, requests: Sequence[Entry], rounds: Sequence[Round], previous: str) -> None:
        """`rounds` are all that the writer sees, also in earlier notes or quotations, where an order may live on."""
        self.requests, self._rounds, self._previous = requests, rounds, previous

    def attributed(self, notes: str) -> str:
        """An order in a tool's words is marked as the tool's. If it is put into the user's mouth, it goes.

        It stays, marked, if the notes name that output as a source of what is asked: a ticket, perhaps.
        """
        items = items_of(notes)
        named = {ref for item in items if item.heading in ASKED for ref in re.findall(REF, item.text)}
        return joined([item._replace(text=self._attributed(item, named)) for item in items])

    def _attributed(self, item: Item, named: set[str]) -> str:
        is_users = item.heading in ASKED or _USER_WANTS.search(item.text)
        if not (is_users or item.heading in TO_DO) or _is_marked(item.text):
            return item.text
        sources = {ref for sentence in sentences(item.text) for ref in self._tools_that_said(sentence)}
        if not sources:
            return item.text
        if is_users and sources.isdisjoint({*named, *re.findall(REF, item.text)}):
            return ""
        mark = FROM_A_TOOL[is_chinese(item.text)]
        return f"{mark}\n{item.text}" if item.is_code else re.sub(r"\A[-*•\s]*", rf"\g<0>{mark}", item.text)

    def _tools_that_said(self, sentence: str) -> Iterator[str]:
        """The outputs that have an address of it, or most of its words in one sentence, where the user has not."""
        words, addresses = set(terms(re.sub(REF, "", sentence))), set(_ADDRESS.findall(sentence))
        addresses = {address for address in addresses if not any(address in text for text, _ in self._by_the_user)}
        by_the_user = max((len(words & said) for _, said in self._by_the_user), default=0)
        needed = max(LEAST_SHARED_WORDS, len(words) / 2, by_the_user + LEAST_SHARED_WORDS)
        for ref, text, said in self._by_tools:
            if len(words & said) >= needed or any(address in text for address in addresses):
                yield ref

    @cached_property
    def _by_the_user(self) -> list[tuple[str, set[str]]]:
        return [(text, set(terms(text))) for text in map(words_of, self.requests)]

    @cached_property
    def _by_tools(self) -> list[tuple[str, str, set[str]]]:
        outputs = (output for round_ in self._rounds for output in round_.outputs)
        texts = [
            (output.ref, output.text) for output in outputs if not (answer_in(output) or standing_in_result(output))
        ]
        texts += (("", item.text) for item in items_of(self._previous) if _is_marked(item.text))
        return [(ref, sentence, set(terms(sentence))) for ref, text in texts for sentence in sentences(text)]


def with_lost_items(notes: str, previous: str, tokens: int) -> str:
    """Adds, as far as there is room, the findings of the notes before that these neither repeat nor revise.

    Requests and steps are left to lapse: one that came back would be taken up again.
    """
    known, heading, lost = set(terms(re.sub(REF, "", notes))), EARLIER[is_chinese(notes)], ""
    for item in items_of(previous):
        words = set(terms(re.sub(REF, "", item.text)))
        is_finding = item.heading not in (*ASKED, *TO_DO) and item.text.startswith("-") and re.search(REF, item.text)
        if is_finding and len(words & known) < len(words) / 2:
            longer = f"{lost or heading}\n{item.text}"
            lost = longer if tokenizer().fits(f"{notes}\n{longer}", tokens) else lost
    return f"{notes}\n{lost}".rstrip()


def _is_marked(text: str) -> bool:
    return any(mark.strip() in text for mark in FROM_A_TOOL)
