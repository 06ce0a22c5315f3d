"""Measuring how much of a history's exact values and standing instructions a request still shows."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from ctxfold.history import Entry
from ctxfold.history.log import Log
from ctxfold.history.records import Pinned
from ctxfold.history.refs import pin_ref
from ctxfold.text.values import exact_values


@dataclass(frozen=True, slots=True)
class Missing:
    text: str
    ref: str
    kind: Literal["value", "pin"]


def measure_retention(
    log: Log, entries: Iterable[Entry], pins: Sequence[Pinned], shown: str
) -> tuple[float, list[Missing]]:
    """Each distinct value counts once, with the ref of its latest place. Values of a revoked pin do not count."""
    in_force = {pin.number for pin in pins}
    places: dict[str, str] = {}
    for entry in entries:
        revoked = [pin.text for pin in log.pins_of(entry.number) if pin.number not in in_force]
        for ref, text in _texts(entry):
            for sentence in revoked:
                text = text.replace(sentence, "\n")
            places.update(dict.fromkeys(exact_values(text), ref))
    in_view = set(exact_values(shown))  # spares most of the searches through the text
    missing = [Missing(pin.text, pin_ref(pin.number), "pin") for pin in pins if pin.text not in shown]
    missing += (Missing(v, ref, "value") for v, ref in places.items() if v not in in_view and v not in shown)
    total = len(places) + len(pins)
    return 1 - len(missing) / total if total else 1.0, missing


def _texts(entry: Entry) -> Iterator[tuple[str, str]]:
    message = entry.message
    yield entry.ref, message.text
    yield from ((entry.ref, call.arguments) for call in message.calls)
    yield from ((entry.result_ref(index), result.text) for index, result in enumerate(message.results))
