"""What Converse demands of a list of messages: Anthropic's rules, and a few of its own."""

from __future__ import annotations

import re
from functools import partial
from itertools import groupby

from ctxfold.formats import blocks
from ctxfold.formats.anthropic import rules as anthropic
from ctxfold.formats.bedrock.translation import as_anthropic, as_converse
from ctxfold.formats.repair import Draft, Report, Rule

_NOT_IN_ID = re.compile(r"[^A-Za-z0-9_.:-]")
_LONGEST_ID, _CUT_ID = 64, 56  # one that is cut leaves room for a number, should it then be used twice
_BESIDE_A_DOCUMENT = "[A document is attached.]"


def _legal_id(given: str) -> str:
    return _NOT_IN_ID.sub("_", given if len(given) <= _LONGEST_ID else given[:_CUT_ID])


def _alternate(drafts: list[Draft], report: Report) -> list[Draft]:
    joined: list[Draft] = []
    for role, same in groupby(drafts, lambda draft: draft.raw["role"]):
        run = list(same)
        if len(run) > 1 and role != "system":
            report(run[1].origin, "two messages in a row have the same role")
            content = [block for draft in run for block in blocks.as_blocks(draft.raw["content"])]
            run = [Draft(run[0].origin, {**run[0].raw, "content": content})]
        joined += run
    return joined


def _introduce_documents(drafts: list[Draft], report: Report) -> list[Draft]:
    mended = list(drafts)
    for place, (origin, raw) in enumerate(drafts):
        if blocks.has_block(raw, ("document",)) and not blocks.has_block(raw, ("text",)):
            report(origin, "a document has no text beside it")
            mended[place] = Draft(origin, {**raw, "content": [*raw["content"], blocks.text_block(_BESIDE_A_DOCUMENT)]})
    return mended


_RULES: tuple[Rule, ...] = (
    *(partial(rule, legal_id=_legal_id) if rule is anthropic.pair_calls else rule for rule in anthropic.RULES),
    _alternate,
    _introduce_documents,
)


def mend(drafts: list[Draft], report: Report) -> list[Draft]:
    translated = [Draft(origin, as_anthropic(raw)) for origin, raw in drafts]
    sound = {}
    for given, (origin, raw) in zip(drafts, translated, strict=True):
        if as_converse(raw) == given.raw:
            sound[id(raw)] = given
        else:
            report(origin, "the content is not a list of whole Converse blocks, or a failed call's result is empty")
    mended = translated
    for rule in _RULES:
        mended = rule(mended, report)
    return [sound.get(id(raw)) or Draft(origin, as_converse(raw)) for origin, raw in mended]
