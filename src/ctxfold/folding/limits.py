"""The strategies as presets, and the sizes that follow from the settings."""

from __future__ import annotations

from dataclasses import dataclass

from ctxfold.formats.catalog import ImageLimit, ModelFacts, model_facts
from ctxfold.prices import prices_of
from ctxfold.settings import Settings

DEFAULT_BUDGET = 8000
# A model's window must hold the reply too.
REPLY_SHARE, MOST_REPLY_TOKENS = 0.25, 32_000
# A new result may fill most of a small budget, and a quarter of a large one. In between, a file read is spared.
FRESH_MOST_SHARE, FRESH_LEAST_SHARE, FILE_READ_TOKENS = 0.78, 0.25, 8000
# Of what can be folded: a large system prompt would leave no room under a share of the whole. An agent with a working
# set gains more from what is kept than a chat does.
DEFAULT_TARGET, WORKING_TARGET = 0.38, 0.52
# An agent compacts by itself near its window. Its budget stays well below that, and below any size from which its
# provider charges more, but has room for its prompt and tools. A smaller window shows itself by an overflow.
AGENT_WINDOW_SHARE, LEAST_AGENT_BUDGET, MOST_AGENT_BUDGET, UNKNOWN_AGENT_WINDOW = 0.6, 48_000, 160_000, 128_000


@dataclass(frozen=True, slots=True)
class Preset:
    folds: bool = True
    slides: bool = False  # folds on every turn, whatever the trigger says
    keeps_record: bool = True
    recalls: bool = False
    keep_recent: int = 3


PRESETS = {
    "full": Preset(folds=False, keeps_record=False),
    "window": Preset(slides=True, keeps_record=False, keep_recent=6),
    "summary": Preset(),
    "retrieval": Preset(slides=True, keeps_record=False, recalls=True, keep_recent=1),
    "hybrid": Preset(recalls=True),
}


@dataclass(frozen=True, slots=True)
class Limits:
    """Sizes are in our tokenizer's tokens, except for `stated_budget`, which is in the model's."""

    preset: Preset
    stated_budget: int
    ratio: float  # the model's tokens for each of ours
    budget: int
    trigger: int
    slides: bool
    keep_recent: int
    fresh_result: int
    whole_result: int  # the most that a result over that cap may have and still be spared
    bound_thinking: bool
    images: ImageLimit | None


def stated_budget(settings: Settings, facts: ModelFacts) -> int | None:
    if settings.budget or not facts.window:
        return settings.budget
    return facts.window - min(int(facts.window * REPLY_SHARE), MOST_REPLY_TOKENS)


def agent_budget(model: str | None, window: int | None = None) -> int:
    """For an agent whose user has set none."""
    window = window or model_facts(model, None).window or UNKNOWN_AGENT_WINDOW
    dearer = (tier.above for tier in prices_of(model).tiers if tier.above >= LEAST_AGENT_BUDGET)
    return min(max(int(window * AGENT_WINDOW_SHARE), LEAST_AGENT_BUDGET), MOST_AGENT_BUDGET, *dearer)


def limits_of(settings: Settings, facts: ModelFacts, learned_ratio: float | None) -> Limits:
    preset = PRESETS[settings.strategy]
    stated = stated_budget(settings, facts) or DEFAULT_BUDGET
    ratio = learned_ratio or facts.margin
    budget = int(stated / ratio)
    # Not from the learned ratio: as that moved, a result that was sent whole would come to count as too large.
    steady = stated / facts.margin
    fresh = int(min(steady * FRESH_MOST_SHARE, max(FILE_READ_TOKENS, steady * FRESH_LEAST_SHARE)))
    chosen_turns = None if settings.strategy == "retrieval" else settings.keep_recent
    return Limits(
        preset=preset,
        stated_budget=stated,
        ratio=ratio,
        budget=budget,
        trigger=int(budget * settings.trigger),
        slides=preset.slides or (preset.folds and settings.fold_on == "message"),
        keep_recent=preset.keep_recent if chosen_turns is None else chosen_turns,
        fresh_result=settings.fresh_result_tokens or fresh,
        whole_result=settings.fresh_result_tokens or int(steady * FRESH_MOST_SHARE),
        bound_thinking=facts.bound_thinking if settings.bound_thinking is None else settings.bound_thinking,
        images=facts.images,
    )
