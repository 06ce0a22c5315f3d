"""Finding the user's standing instructions, preferences and constraints in their own words.

`passages` sets pasted material aside, `clauses` reads each sentence by the `grammar` of its language, `statements`
chooses the slices to keep, and `replacing` finds the earlier pins that each overrides.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

from ctxfold.folding.pins.clauses import read
from ctxfold.folding.pins.grammar import FIRM, Kind
from ctxfold.folding.pins.replacing import bears_on, replaced_by
from ctxfold.folding.pins.statements import statements_in
from ctxfold.text.sentences import sentences

__all__ = ["Instruction", "firmness", "instructions_in"]


@dataclass(frozen=True)
class Instruction:
    text: str
    replaces: tuple[int, ...] = ()


def instructions_in(text: str, standing: Mapping[int, str], *, notice: bool = False) -> list[Instruction]:
    """The slices of a user's message that should outlast it, each with the `standing` pins that it replaces.

    With `notice`, the text is a system or developer message, which counts only if it sets a rule.
    """
    statements = statements_in(text)
    if notice:
        statements = [statement for statement in statements if any(kind in FIRM for kind in statement.kinds)]
    found: dict[str, Instruction] = {}
    for statement in statements:
        said = text[statement.start : statement.end].strip()
        # "No need to hurry" and "you can go now" are instructions only where there is a pin for them to lift.
        if set(statement.kinds) <= {Kind.WAIVER, Kind.PERMISSION} and not bears_on(said, standing):
            continue
        if said not in found:
            found[said] = Instruction(said, replaced_by(said, standing))
    return list(found.values())


@lru_cache(maxsize=1 << 16)
def firmness(text: str) -> int:
    """2 for an explicit rule or a hard constraint, 1 for a preference or a set fact."""
    kinds = [kind for sentence in sentences(text) for kind in read(sentence).kinds]
    # What has no cue of its own was pinned from a list of rules.
    return 2 if not kinds or any(kind in FIRM for kind in kinds) else 1
