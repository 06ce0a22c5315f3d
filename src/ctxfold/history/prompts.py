"""Storing a system prompt as the changes to an earlier one."""

from __future__ import annotations

import re
from difflib import SequenceMatcher
from itertools import accumulate

from ctxfold.history import Json
from ctxfold.history.records import Opened
from ctxfold.text.json_codec import dump_json, load_json

_SENTENCE_START = re.compile(r"(?<=\\n)|(?<=[.!?] )|(?<=。)")


def opening_record(messages: list[Json], base: list[Json]) -> Opened:
    """`base` is the last prompt that was stored whole."""
    old, new = (_SENTENCE_START.split(dump_json(each)) for each in (base, messages))
    offsets = [0, *accumulate(map(len, old))]
    changes = (change for kind, *change in SequenceMatcher(None, old, new).get_opcodes() if kind != "equal")
    edits = tuple((offsets[start], offsets[end], "".join(new[first:last])) for start, end, first, last in changes)
    is_smaller = 2 * len(dump_json(edits)) < sum(map(len, new))
    return Opened(edits=edits or ((0, 0, ""),)) if is_smaller else Opened(messages=messages)


def edited(base: list[Json], record: Opened) -> list[Json]:
    text = dump_json(base)
    for start, end, new in reversed(record.edits):
        text = text[:start] + new + text[end:]
    return list(load_json(text, frame=2))
