"""What Converse demands of a list of messages: Anthropic's rules, and a few of its own."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial
from itertools import groupby

from ctxfold.formats import blocks
from ctxfold.formats.anthropic import rules as anthropic
from ctxfold.formats.bedrock.translation import as_anthropic, as_converse
from ctxfold.formats.repair import Draft, Rule, applied, each

_NOT_IN_ID = re.compile(r"[^A-Za-z0-9_.:-]")
_LONGEST_ID, _CUT_ID = 64, 56  # one that is cut leaves room for a number, should it then be used twice
_BESIDE_A_DOCUMENT = "[A document is attached.]"


def _legal_id(given: str) -> str:
    return _NOT_IN_ID.sub("_", given if len(given) <= _LONGEST_ID else given[:_CUT_ID])


def _alternate(drafts: list[Draft]) -> Iterator[Draft]:
    for role, same in groupby(drafts, lambda draft: draft.raw["role"]):
        run = list(same)
        if len(run) > 1 and role != "system":
            run[1].report("two messages in a row have the same role")
            run = [run[0].having(content=[block for draft in run for block in blocks.as_blocks(draft.raw["content"])])]
        yield from run


def _introduce_documents(draft: Draft) -> Draft:
    if not blocks.blocks_of(draft.raw, "document") or blocks.blocks_of(draft.raw, "text"):
        return draft
    draft.report("a document has no text beside it")
    return draft.having(content=[*draft.raw["content"], blocks.text_block(_BESIDE_A_DOCUMENT)])


_RULES: tuple[Rule, ...] = (
    *(partial(anthropic.pair_calls, legal_id=_legal_id) if r is anthropic.pair_calls else r for r in anthropic.RULES),
    _alternate,
    each(_introduce_documents),
)


def mend(drafts: list[Draft]) -> Iterator[Draft]:
    translated, sound = [draft._replace(raw=as_anthropic(draft.raw)) for draft in drafts], {}
    for given, draft in zip(drafts, translated, strict=True):
        if as_converse(draft.raw) == given.raw:
            sound[id(draft.raw)] = given
        else:
            draft.report("the content is not a list of whole Converse blocks, or a failed call's result is empty")
    for draft in applied(_RULES, translated):
        yield sound.get(id(draft.raw)) or draft._replace(raw=as_converse(draft.raw))
