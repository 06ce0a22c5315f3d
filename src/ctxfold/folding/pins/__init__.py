"""Finding the user's standing instructions in their own words."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass

from ctxfold.text.sentences import sentences

_RULE = re.compile(r"(?i)^(?:please )?(?:always|never|don't|do not)\b|from now on|以后|不超过|必须|不要")
_PREFERENCE = re.compile(r"(?i)\bI (?:\w+ly )?(?:prefer|dislike|hate|avoid)\b|\bis called\b|我不?喜欢")


@dataclass(frozen=True)
class Instruction:
    text: str
    replaces: tuple[int, ...] = ()


def instructions_in(text: str, standing: Mapping[int, str], *, notice: bool = False) -> list[Instruction]:
    return [Instruction(s) for s in sentences(text[:4000]) if _RULE.search(s) or _PREFERENCE.search(s)]


def firmness(text: str) -> int:
    return 2 if _RULE.search(text) else 1
