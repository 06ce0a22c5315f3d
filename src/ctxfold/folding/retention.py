"""Measures how much of a history a request still shows: exact values, instructions, findings and the user's words."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from ctxfold.folding.record.facts import without_field_names
from ctxfold.history import Entry, Voice
from ctxfold.reading.actions.calls import action_of
from ctxfold.reading.filler import carries_nothing
from ctxfold.reading.rounds import rounds_of
from ctxfold.reading.typed import spoken_spans
from ctxfold.reading.voices import words_of
from ctxfold.text.sentences import FULL_STOP, is_prose, sentences
from ctxfold.text.values import exact_values

NOT_COUNTED = (
    "names of people and places, numbers in words or under 100, and prose other than the first sentence of each report "
    "that a tool returned"
)


@dataclass(frozen=True, slots=True)
class Missing:
    text: str
    ref: str
    kind: Literal["value", "pin", "finding"]


def measure_retention(
    documents: Sequence[Entry], entries: Sequence[Entry], pins: Sequence[Missing], shown: str
) -> tuple[float, list[Missing]]:
    """Each distinct value counts once, with the ref of its latest place."""
    places: dict[str, str] = {}
    for entry in (*documents, *entries):
        for ref, text in _texts(entry):
            places.update(dict.fromkeys(exact_values(without_field_names(text)), ref))
    in_view = set(exact_values(shown))  # spares most of the searches through the text
    wanted = [*pins, *_findings(entries)]
    missing = [sentence for sentence in wanted if sentence.text not in shown]
    missing += (Missing(v, ref, "value") for v, ref in places.items() if v not in in_view and v not in shown)
    total = len(places) + len(wanted)
    return 1 - len(missing) / total if total else 1.0, missing


def users_messages(entries: Sequence[Entry], shown: str) -> dict[str, bool]:
    """By ref, whether each of the user's messages is in view whole. Bare acknowledgements are not among them."""
    found = {}
    for before, entry in zip((None, *entries), entries, strict=False):
        if entry.voice is Voice.USER and not carries_nothing(words_of(entry), before.message.text if before else ""):
            lines = (line for span in spoken_spans(entry) for line in entry.message.text[slice(*span)].splitlines())
            found[entry.ref] = all(line.strip() in shown for line in lines)
    return found


def _findings(entries: Sequence[Entry]) -> Iterator[Missing]:
    for output in (output for round_ in rounds_of(entries) for output in round_.outputs):
        if is_prose(output.text) and not (action_of(output).command or action_of(output).path):
            yield from (
                Missing(first, output.ref, "finding")
                for first in sentences(output.text[:2000])[:1]
                if FULL_STOP.search(first)
            )


def _texts(entry: Entry) -> Iterator[tuple[str, str]]:
    message = entry.message
    yield entry.ref, message.text
    yield from ((entry.ref, call.arguments) for call in message.calls)
    yield from ((entry.result_ref(index), result.text) for index, result in enumerate(message.results))
