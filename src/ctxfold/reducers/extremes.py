"""The records with the largest and smallest values. No word of "the cheapest" occurs in the record that it means."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from itertools import islice

from ctxfold.reducers.query import QUESTION_CHARACTERS

FEW_MATCHES = 5  # so few were asked for by name
MOST_FIELDS = 4
MOST_RECORDS = 50_000
FIELDS_READ = 60

_SUPERLATIVE = re.compile(
    r"\b(?:(?<!at )(?:most|least)|m(?:ax|in)(?:imum)?|top|best|worst|peak"
    r"|(?:high|low|larg|small|bigg|cheap|dear|long|short|fast|slow|old|new|lat|earli|few|great|heavi|busi|near)est)\b"
    r"|最[大小高低多少贵快慢长短早晚新老重轻好差]|最便宜",
    re.IGNORECASE,
)
_NUMBER = re.compile(r"[$€£¥]?(-?(?:\d{1,3}(?:,\d{3})+|\d{1,30})(?:\.\d+)?) ?(?:%|元)?")
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_IDENTIFIER = re.compile(r"(?:^|_)(?i:id)$|[a-z]I[dD]$|[编序单]号")

Record = Mapping[str, str]


def with_extremes(question: str, count: int, record: Callable[[int], Record], matches: Sequence[int]) -> list[int]:
    """The matches and, if the question asks for such a thing, the extremes among them and among all. Best first."""
    if not 2 < count <= MOST_RECORDS or not _SUPERLATIVE.search(question := question[-QUESTION_CHARACTERS:].lower()):
        return list(matches)
    sample = record(count // 2)
    fields = [f for f in islice(sample, FIELDS_READ) if _value(sample[f]) is not None and not _IDENTIFIER.search(f)]
    fields.sort(key=lambda field: field.lower() not in question)
    records = [record(index) for index in range(count)] if fields else []
    found = list(matches) if len(matches) <= FEW_MATCHES else []
    for field in fields[:MOST_FIELDS]:
        values = {i: value for i, one in enumerate(records) if (value := _value(one.get(field, ""))) is not None}
        for among in ([index for index in matches if index in values], values):
            if len({values[index] for index in among}) > 1:
                found += (pick(among, key=values.__getitem__) for pick in (max, min))
    return list(dict.fromkeys((*found, *matches)))


def _value(text: str) -> tuple[float, str] | None:
    if number := _NUMBER.fullmatch(text := text.strip()):
        return float(number[1].replace(",", "")), ""
    return (0, text) if _DATE.match(text) else None
