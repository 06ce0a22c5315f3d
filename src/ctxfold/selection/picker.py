"""Picks units of text under a budget."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from typing import Generic, TypeVar

Unit = TypeVar("Unit", bound=Hashable)

# After so many units in a row that do not fit, the room counts as used. More fills it tighter, and measures more text.
PATIENCE = 12


class Picker(Generic[Unit]):
    """The units that are picked so far, and the tokens that are left.

    A unit is any hashable value, such as the index of a line. Nothing is asked about one before its turn comes, so the
    work grows with the room and not with what is on offer.

    `needs` gives the units that one cannot be understood without: its heading, its field names, its date. They are
    picked with it and paid for once. `cost` gives the tokens that a unit adds. It may look at `picked`, which by then
    holds all that comes with the unit and before it.
    """

    def __init__(
        self, room: int, cost: Callable[[Unit], int], needs: Callable[[Unit], Iterable[Unit]] = lambda _: ()
    ) -> None:
        self.left = room
        self.picked: dict[Unit, int] = {}  # with what each cost, in the order of picking
        self._cost, self._needs = cost, needs
        self._starts: list[int] = []  # where each `take` began in `picked`

    def take(self, *units: Unit, leave: float = 0) -> bool:
        """Picks all of these with what they need, or none. At least `leave` tokens stay free."""
        start = len(self.picked)
        for unit in self._missing(units):
            cost = self.picked[unit] = self._cost(unit)
            self.left -= cost
            if self.left < leave:
                self._drop_from(start)
                return False
        if len(self.picked) > start:
            self._starts.append(start)
        return True

    def fill(self, units: Iterable[Unit], *, leave: float = 0, patience: int = PATIENCE) -> None:
        """Picks those that fit, in the order given, which is read lazily."""
        misses = 0
        for unit in units:
            if unit not in self.picked:
                misses = 0 if self.take(unit, leave=leave) else misses + 1
                if misses >= patience:
                    return

    def written(self, write: Callable[[], str], count: Callable[[str], int], room: int) -> str:
        """What `write` makes of `picked`, in at most `room` tokens, or nothing.

        Costs are estimates, since texts that are joined count differently. This is the exact check.
        """
        while self.picked:
            text = write()
            if (excess := count(text) - room) <= 0:
                return text
            wanted = self.left + excess
            while self._starts and self.left < wanted:  # what was taken together goes together
                self._drop_from(self._starts.pop())
        return ""

    def _missing(self, units: Iterable[Unit]) -> Iterable[Unit]:
        """Those not yet picked, each after what it needs. Needs may form long chains, and circles."""
        seen: set[Unit] = set()
        path: list[Unit] = []
        pending = [iter(units)]
        while pending:
            for unit in pending[-1]:
                if unit not in self.picked and unit not in seen:
                    seen.add(unit)
                    path.append(unit)
                    pending.append(iter(self._needs(unit)))
                    break
            else:
                pending.pop()
                if path:
                    yield path.pop()

    def _drop_from(self, start: int) -> None:
        while len(self.picked) > start:
            self.left += self.picked.popitem()[1]
