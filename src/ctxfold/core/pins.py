"""Adding, listing and removing a conversation's pins. Each function takes a journal that is up to date."""

from __future__ import annotations

from dataclasses import dataclass

from ctxfold.core.journal import Journal
from ctxfold.errors import InputError, RefError
from ctxfold.history import refs
from ctxfold.history.records import Pinned, Unpinned


@dataclass(frozen=True, slots=True)
class Pin:
    ref: str
    text: str
    given: bool  # with `pin()`; otherwise it was detected in a message


def add_pin(journal: Journal, text: str) -> Pin:
    if not isinstance(text, str) or not text.strip():
        raise InputError("a pin must be text that is not empty")
    pin = next((pin for pin in journal.log.given.values() if pin.text == text), None)
    if pin is None:
        journal.write([pin := Pinned(number=len(journal.log.pins) + 1, text=text)])
    return Pin(refs.pin_ref(pin.number), text, given=True)


def list_pins(journal: Journal) -> list[Pin]:
    log = journal.log
    numbers = sorted((*log.given, *log.detected))
    return [Pin(refs.pin_ref(number), log.pins[number].text, number in log.given) for number in numbers]


def remove_pin(journal: Journal, ref: str) -> None:
    log, number = journal.log, refs.pin_number(ref)
    if number is None or (number not in log.given and number not in log.detected):
        raise RefError(f"{str(ref)[:40]!r} names no pin in force; `pins` lists them")
    journal.write([Unpinned(pin=number)])
