"""Keeping pins out of the ledger and the summary, where they would outlive being revoked."""

from __future__ import annotations

from collections.abc import Collection

from ctxfold.text.values import Kind, find_values

MOST_VALUES = 200


class Unpinned:
    def __init__(self) -> None:
        # Figures that pins have stated, which the assistant tends to repeat. A path or a name has other uses too.
        self.values: dict[str, None] = {}

    def text(self, text: str, pinned: Collection[str]) -> str:
        """A user's text without its pins."""
        for pin in sorted(pinned, key=lambda pin: (-len(pin), pin)):
            if pin and pin in text:
                text = text.replace(pin, "\n")
                self.values |= {
                    value.text: None for value in find_values(pin) if value.kind not in (Kind.PATH, Kind.NAME)
                }
        if len(self.values) > MOST_VALUES:
            self.values = dict.fromkeys(list(self.values)[-MOST_VALUES:])
        return text
