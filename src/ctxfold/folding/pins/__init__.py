"""Finding the user's standing instructions, preferences and constraints in their own words.

`passages` sets pasted material aside, `clauses` reads each sentence by the `grammar` of its language, `statements`
chooses the slices to keep, and `replacing` finds the earlier pins that each overrides.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

from ctxfold.folding.pins.grammar import DEPENDENT
from ctxfold.folding.pins.replacing import acts_on_a_pin, replaced_by
from ctxfold.folding.pins.statements import statements_in

__all__ = ["Instruction", "firmness", "instructions_in"]


@dataclass(frozen=True)
class Instruction:
    text: str
    replaces: tuple[int, ...] = ()


def instructions_in(text: str, standing: Mapping[int, str], *, notice: bool = False) -> list[Instruction]:
    """The slices of a user's message that should outlast it, each with the `standing` pins that it replaces.

    With `notice`, the text is a system or developer message, which counts only if it sets a rule.
    """
    found: dict[str, Instruction] = {}
    for statement in statements_in(text, notice=notice):
        said = text[statement.start : statement.end].strip()
        # "No need to hurry" and "you can go now" are instructions only where there is a pin for them to lift.
        if all(kind in DEPENDENT for kind in statement.kinds) and not acts_on_a_pin(said, standing):
            continue
        if said not in found:
            found[said] = Instruction(said, replaced_by(said, standing))
    return list(found.values())


@lru_cache(maxsize=1 << 16)
def firmness(text: str) -> int:
    """2 for an explicit rule or a hard constraint, 1 for a preference or a set fact."""
    statements = statements_in(text) or statements_in(text, notice=True)
    return 2 if any(statement.is_firm for statement in statements) else 1
