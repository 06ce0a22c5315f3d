"""Which pins the warm layer shows. Given pins always stand; detected ones share a capped room."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache

from ctxfold.folding.pins import firmness
from ctxfold.folding.scene import Scene
from ctxfold.text.tokens import Tokenizer
from ctxfold.text.words import terms

BLOCK_TOKENS = 22  # the tags and the heading


def pin_tokens(tokenizer: Tokenizer, text: str) -> int:
    return _weighed(tokenizer, text)[1]


def given_tokens(scene: Scene) -> int:
    tokens = sum(pin_tokens(scene.tokenizer, pin.text) for pin in scene.log.given.values())
    return tokens and tokens + BLOCK_TOKENS


def chosen(scene: Scene, candidates: Iterable[int], room: int) -> tuple[list[int], int]:
    """The detected pins that fit, in order, and their size. The less firm and the older give way."""
    weights = {number: _weighed(scene.tokenizer, scene.log.detected[number]) for number in candidates}
    kept, used = [], 0 if scene.log.given else BLOCK_TOKENS
    for number in sorted(weights, key=lambda number: (weights[number][0], number), reverse=True):
        if used + weights[number][1] <= room:
            kept.append(number)
            used += weights[number][1]
    return sorted(kept), used if kept else 0


@lru_cache(maxsize=20_000)
def _weighed(tokenizer: Tokenizer, text: str) -> tuple[int, int]:
    return firmness(text), tokenizer.count(f"- {text}\n")


@lru_cache(maxsize=20_000)
def pin_terms(text: str) -> frozenset[str]:
    return frozenset(terms(text))
