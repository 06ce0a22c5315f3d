"""How likely each value is to be needed again."""

from __future__ import annotations

from collections.abc import Collection

from ctxfold.text.values import Kind

# What one sighting adds to a value's weight, by where it was. A round counts once, with its best sighting.
GIVEN = 8.0  # by the user, who will not expect to say it twice
USED = 4.0  # as a call's argument
WRITTEN = 4.0  # inside code or a command that the agent wrote
SAID = 2.5  # by the assistant
OFFERED = 3.0  # by a tool, as the id of a record
FAULT = 3.0  # by a tool, as the name of an error
RETURNED = 1.0  # by a tool, anywhere else

# Factors on those.
FEW_FIGURES = 12  # an output with more, as a rule sizes or timestamps, shares this much weight among them
FIELD_FACTORS = {Kind.DATE: 2.0, Kind.ID: 2.0, Kind.NUMBER: 0.6, Kind.TIME: 0.6}  # the first two go into later calls
REPETITION = 0.4  # the power of how often a name occurs in one text

HALF_LIFE = 80  # rounds until a sighting counts half. It fades ever more slowly after that, and never to nothing.


def fading(age: int) -> float:
    return HALF_LIFE / (HALF_LIFE + age)


class Interest:
    def __init__(self) -> None:
        self._sightings: dict[str, tuple[float, int]] = {}  # weight, and the round in which it was last seen

    def __len__(self) -> int:
        return len(self._sightings)

    def add(self, sightings: dict[str, float], now: int) -> None:
        known = self._sightings
        for value, weight in sightings.items():
            earlier = known.get(value)
            known[value] = (weight + earlier[0] * fading(now - earlier[1]) if earlier else weight, now)

    def scores(self, now: int) -> dict[str, float]:
        return {value: weight * fading(now - seen) for value, (weight, seen) in self._sightings.items()}

    def keep_only(self, values: Collection[str]) -> None:
        self._sightings = {value: sighting for value, sighting in self._sightings.items() if value in values}
