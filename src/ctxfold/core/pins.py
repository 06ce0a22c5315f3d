"""Adding, listing and removing a conversation's pins. Each function takes a journal that is up to date."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from ctxfold.core.journal import Journal
from ctxfold.errors import InputError, RefError
from ctxfold.folding import refs
from ctxfold.folding.pins import detected_pins
from ctxfold.history.records import Pinned, Unpinned


@dataclass(frozen=True, slots=True)
class Pin:
    ref: str
    text: str
    given: bool  # with `pin()`; otherwise it was detected in a message


def add_pin(journal: Journal, text: str, redact: Callable[[str], str]) -> Pin:
    if not isinstance(text, str) or not text.strip():
        raise InputError("a pin must be text that is not empty")
    text = redact(text)
    pin = next((pin for pin in journal.log.given.values() if pin.text == text), None)
    if pin is None:
        journal.write([pin := Pinned(number=len(journal.log.pins) + 1, text=text)])
    return Pin(refs.pin_ref(pin.number), text, given=True)


def list_pins(journal: Journal) -> list[Pin]:
    log = journal.log
    given = [Pin(refs.pin_ref(pin.number), pin.text, given=True) for pin in log.given.values()]
    return given + [Pin(pin.ref, pin.text, given=False) for pin in detected_pins(log, log.line)]


def remove_pin(journal: Journal, ref: str) -> None:
    log, name = journal.log, refs.bare(ref)
    stored = (number for number in log.pins if refs.pin_ref(number) == name and number not in log.unpinned)
    if number := next(stored, 0):
        journal.write([Unpinned(pin=number)])
    elif pin := next((pin for pin in detected_pins(log, log.line) if pin.ref == name), None):
        number = len(log.pins) + 1
        journal.write([Pinned(number=number, text=pin.text, entry=pin.entry), Unpinned(pin=number)])
    else:
        raise RefError(f"{str(ref)[:40]!r} names no pin in force; `pins` lists them")
