"""What is known about a model by its name, and what a provider reports that it read."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from ctxfold.text.tokens import DEFAULT_VOCABULARY

CLAUDE_MARGIN = 1.25  # Claude counts 15 to 20% above o200k, and more on code
NEWER_CLAUDE_MARGIN = 1.6  # its tokenizer from 4.7 on adds about 30% to that

# By a pattern in the model's name. The first match wins.
_VOCABULARIES = (
    (r"gpt-3\.?5|gpt-4(?![o.])", "cl100k_base"),
    (r"qwen|qwq", "qwen3"),
    (r"llama-?3", "llama3"),
    (r"deepseek", "deepseek_v3"),
    (r"\bglm", "glm4"),
    (r"kimi-k3", "kimi_k3"),
    (r"kimi|moonshot", "kimi_k2"),
    (r"gemma-?4", "gemma4"),
    (r"gemma|gemini", "gemma3"),
    (r"(?:mi|code|dev|magi|mini)stral|pixtral", "mistral_v3"),
    (r"phi-?4", "phi4"),
)
_WITH_CLAUDES_THINKING = ("anthropic", "openai", None)  # the formats in which gateways relay it
_CLAUDE = re.compile(r"claude|\b(?:opus|sonnet|haiku|fable|mythos)\b")
_VERSION = re.compile(r"(?<!\d)(\d)(?:[.-](\d{1,2}))?(?!\d)")  # 4-5 or 4.5, but no part of a date
# GPT-5 and later keep this much of their window for the reply, and refuse input that reaches into it.
_GPT_REPLY_TOKENS = 128_000
# The input tokens of families whose models `genai-prices` lists late, or without a window. The first match wins.
_WINDOWS = (
    (r"gemini.*(?:image|tts|audio|live|embedding|omni|robotics|banana|gemma)", None),
    (r"gemini-(?:[2-9]|pro-latest|flash)", 1_048_576),
    (r"claude-(?:fable|mythos|(?:opus|sonnet|haiku)-[5-9])", 1_000_000),
    (r"claude-", 200_000),
    (r"qwen(?:3-coder-(?:plus|flash)|-flash)", 997_952),
    (r"qwen(?:3\.[5-9]|4)-(?:plus|max|flash)", 991_808),
    (r"qwen3-(?:max|vl-plus)", 258_048),
    (r"qwen-(?:plus|turbo)", 129_024),
    (r"qwen-max", 30_720),
    (r"glm-(?:4\.[67](?!v)|5)", 200_000),
    (r"glm-4\.5", 128_000),
    (r"(?:mistral-(?:large|medium|small)|devstral(?:-\w+)?)-latest", 256_000),
)


@dataclass(frozen=True, slots=True)
class ImageLimit:
    most: int  # in one request
    most_if_large: int  # if any of them is large
    large_side: int  # an image is large if a side has more pixels than this


CLAUDE_IMAGES = ImageLimit(most=100, most_if_large=20, large_side=2000)


@dataclass(frozen=True, slots=True)
class ModelFacts:
    window: int | None  # the most input tokens
    vocabulary: str
    margin: float  # the model's tokens for each of ours, until its usage says better
    bound_thinking: bool  # it refuses `signed` thinking whose prefix has changed, or for all we know it may
    images: ImageLimit | None = None


@lru_cache(maxsize=256)
def model_facts(model: str | None, format: str | None) -> ModelFacts:
    name = (model or "").lower()
    claude, is_unknown = claude_version(name), _is_unknown(name)
    return ModelFacts(
        window=_window(name) if name else None,
        vocabulary=(None if claude else _public_vocabulary(name)) or DEFAULT_VOCABULARY,
        margin=margin_of(name, format),
        bound_thinking=claude >= (5, 1) if claude else is_unknown and format in _WITH_CLAUDES_THINKING,
        images=CLAUDE_IMAGES if claude or (is_unknown and format == "anthropic") else None,
    )


@lru_cache(maxsize=256)
def margin_of(name: str, format: str | None) -> float:
    if version := claude_version(name):
        return NEWER_CLAUDE_MARGIN if version >= (4, 7) else CLAUDE_MARGIN
    return CLAUDE_MARGIN if format == "anthropic" and _is_unknown(name) else 1.0


def budget_warning(model: str | None, budget: int | None) -> str | None:
    """What to tell a caller whose budget is more than the model takes. None if it is not, or that is not known."""
    window = model_facts(model, None).window
    if not (budget and window and budget > window):
        return None
    return f"the budget of {budget:,} tokens is above the window of {model}, which takes {window:,}"


def _public_vocabulary(name: str) -> str | None:
    return next((vocabulary for pattern, vocabulary in _VOCABULARIES if re.search(pattern, name)), None)


def _is_unknown(name: str) -> bool:
    """A name that says nothing may well be a gateway's alias for Claude."""
    return not (claude_version(name) or gpt_version(name) or _public_vocabulary(name))


def claude_version(name: str) -> tuple[int, int] | None:
    """None for other models. An alias without a number stands for the newest."""
    if not (family := _CLAUDE.search(name)):
        return None
    return _version(name[family.end() :]) or (99, 0)


def gpt_version(name: str) -> tuple[int, int] | None:
    return _version(name.partition("gpt-")[2].partition("-")[0])


def gemini_version(name: str) -> tuple[int, int] | None:
    """None for other models. An alias without a number stands for the newest."""
    _, family, rest = name.partition("gemini")
    return (_version(rest) or (99, 0)) if family else None


def input_tokens(usage: Any) -> int | None:
    """All the input tokens of a request, cached ones too. None if the usage does not say."""
    if type(usage) is int:
        return usage if usage > 0 else None
    if _count(usage, "requests") > 1:  # a framework's sum over a run, which may list its requests too
        listed = _field(usage, "request_usage_entries")
        return input_tokens(listed[-1]) if isinstance(listed, list) and listed else None
    # OpenAI's and Gemini's totals include cached tokens. Anthropic counts them apart.
    apart = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
    # With server tools or compaction the total sums several passes, of which the first read the request as sent.
    passes = _field(usage, "iterations")
    first = passes[0] if isinstance(passes, list) and passes else usage
    totals = (_count(usage, name) for name in ("prompt_tokens", "promptTokenCount", "prompt_token_count"))
    return max(totals) or sum(_count(first, name) for name in apart) or None


def _field(usage: Any, name: str) -> Any:
    return usage.get(name) if isinstance(usage, Mapping) else getattr(usage, name, None)


def _count(usage: Any, name: str) -> int:
    value = _field(usage, name)
    return value if type(value) is int and value > 0 else 0


def _version(text: str) -> tuple[int, int] | None:
    match = _VERSION.search(text)
    return (int(match[1]), int(match[2] or 0)) if match else None


def _window(name: str) -> int | None:
    from genai_prices.data_snapshot import get_snapshot  # its tables take half a second to load

    # Gateways put the maker in front: openai/gpt-5, openai:gpt-5, us.anthropic.claude-opus-5.
    bare = re.sub(r"^(?:.*/|[a-z-]+:|(?:[a-z]+\.)?anthropic\.)", "", name)
    for candidate, provider in ((name, None), (bare, None), (name, "openrouter")):
        try:
            window = get_snapshot().find_provider_model(candidate, None, provider, None)[1].context_window
        except LookupError:
            continue
        if window:
            reserves = (gpt_version(name) or (0, 0)) >= (5, 0) and window > 2 * _GPT_REPLY_TOKENS
            return window - _GPT_REPLY_TOKENS if reserves else window
    return next((window for pattern, window in _WINDOWS if re.search(pattern, name)), None)
