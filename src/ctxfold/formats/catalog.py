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
_CLAUDE = re.compile(r"claude|\b(?:opus|sonnet|haiku|fable|mythos)\b")
_VERSION = re.compile(r"(?<!\d)(\d)(?:[.-](\d{1,2}))?(?!\d)")  # 4-5 or 4.5, but no part of a date
# GPT-5 and later keep this much of their window for the reply, and refuse input that reaches into it.
_GPT_REPLY_TOKENS = 128_000


@dataclass(frozen=True, slots=True)
class ModelFacts:
    window: int | None  # the most input tokens
    vocabulary: str
    margin: float  # the model's tokens for each of ours, until its usage says better
    bound_thinking: bool  # its thinking is signed for all that came before it


@lru_cache(maxsize=256)
def model_facts(model: str | None, format: str | None) -> ModelFacts:
    name = (model or "").lower()
    window = _window(name) if name else None
    if (version := claude_version(name)) is not None:
        margin = NEWER_CLAUDE_MARGIN if version >= (4, 7) else CLAUDE_MARGIN
        return ModelFacts(window, DEFAULT_VOCABULARY, margin, bound_thinking=version >= (5, 1))
    public = next((vocabulary for pattern, vocabulary in _VOCABULARIES if re.search(pattern, name)), None)
    # In Anthropic's format, a name that says nothing may well be a gateway's alias for Claude.
    maybe_claude = format == "anthropic" and public is None and gpt_version(name) is None
    margin = CLAUDE_MARGIN if maybe_claude else 1.0
    return ModelFacts(window, public or DEFAULT_VOCABULARY, margin, bound_thinking=not name or maybe_claude)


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
    return None
