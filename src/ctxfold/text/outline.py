"""Text that is set out as items under headings, as a model's notes are."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from ctxfold.text.sentences import sentence_spans, whole_sentences
from ctxfold.text.tokens import Tokenizer

# A block of code, or a line with the indented lines that go on with it.
_ITEM = re.compile(r"^[ \t]*```(?s:.*?)(?:```|\Z).*|^.*\S.*(?:\n[ \t]+(?![-*•\s]|\d+[.)] |```).+)*", re.MULTILINE)
_HEADING = re.compile(r"#+ +(?P<marked>[^:：\n]+)[:：]?|(?P<plain>[^\W\d_]{2,12}(?: [a-z]{2,8})?)(?::(?!\S)|：)")


class Item(NamedTuple):
    heading: str  # the one that it stands under, in lower case
    text: str
    is_heading: bool = False  # and nothing else

    @property
    def is_code(self) -> bool:
        return self.text.lstrip().startswith("```")


def items_of(text: str) -> list[Item]:
    items, heading = [], ""
    for item in _ITEM.findall(text):
        if found := _HEADING.match(item):
            heading = (found["marked"] or found["plain"]).strip().lower()
        items.append(Item(heading, item.rstrip(), found is not None and not item[found.end() :].strip()))
    return items


def joined(items: Sequence[Item]) -> str:
    """Without the headings that have nothing under them."""
    filled = {item.heading for item in items if item.text and not item.is_heading}
    return "\n".join(item.text for item in items if item.text and item.heading in filled)


def shortened_outline(text: str, tokens: int, tokenizer: Tokenizer) -> str:
    """Within the tokens. The longest section loses its end first, since a cut at the end would take the last whole."""
    if tokenizer.fits(text, tokens):
        return text
    items = items_of(text)
    sizes = [tokenizer.count(item.text) + 1 for item in items]
    while items and sum(sizes) - 1 > tokens:
        sections = Counter[str]()
        for item, size in zip(items, sizes, strict=True):
            sections[item.heading] += size
        longest = max(sections, key=sections.__getitem__)
        index = max(index for index, item in enumerate(items) if item.heading == longest)
        item = items[index]
        rest = "" if item.is_code else item.text[: max(start for start, _ in sentence_spans(item.text))].rstrip()
        if rest:
            items[index], sizes[index] = item._replace(text=rest), tokenizer.count(rest) + 1
        else:
            del items[index], sizes[index]
    return whole_sentences(joined(items), tokens, tokenizer)
