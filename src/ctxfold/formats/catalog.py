"""What is known about a model by its name."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

from ctxfold.text.tokens import DEFAULT_VOCABULARY

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider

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
_OTHER_MAKERS = re.compile(r"minimax|^k\d|doubao|ernie|hunyuan|\bhy\d|mimo|\bstep-|\bnova\b|grok")
_CLAUDES_FORMATS = ("anthropic", "bedrock")  # in these, a model that is not known is taken for Claude
_WITH_CLAUDES_THINKING = (*_CLAUDES_FORMATS, "openai", None)  # the formats in which gateways relay it
_CLAUDE = re.compile(r"claude|\b(?:opus|sonnet|haiku|fable|mythos)\b")
_ON_BEDROCK = re.compile(
    r"^arn:aws|(?:^|/)(?:[a-z-]+\.)?(?:anthropic|amazon|meta|mistral|qwen|deepseek|moonshotai|openai)\."
)
_NAMED_WINDOW = re.compile(r"-(\d{1,4})k(?:-|$)")  # doubao-1-5-pro-32k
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
    (r"qwq-plus", 98_304),
    (r"qwen-?2|qwq|qwen-vl", 32_768),
    (r"^(?:kimi-)?k3|kimi-k2\.8", 1_000_000),
    (r"kimi-(?:k2[.p][5-7]|for-coding)", 262_144),
    (r"kimi|moonshot", 131_072),
    (r"doubao-seed", 256_000),
    (r"ernie-5", 119_000),
    (r"ernie-4\.5-(?:turbo|\d\d+b)", 120_000),
    (r"\bhy4", 960_000),
    (r"\bhy3", 192_000),
    (r"hunyuan-(?:2|a13b)", 128_000),
    (r"hunyuan-(?:t1|turbo|large|standard|pro)(?!.*vision)|ernie-x1", 28_000),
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
        images=CLAUDE_IMAGES if claude or (is_unknown and format in _CLAUDES_FORMATS) else None,
    )


@lru_cache(maxsize=256)
def margin_of(name: str, format: str | None) -> float:
    if version := claude_version(name):
        return NEWER_CLAUDE_MARGIN if version >= (4, 7) else CLAUDE_MARGIN
    return CLAUDE_MARGIN if format in _CLAUDES_FORMATS and _is_unknown(name) else 1.0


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
    return not (claude_version(name) or gpt_version(name) or _public_vocabulary(name) or _OTHER_MAKERS.search(name))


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


def _version(text: str) -> tuple[int, int] | None:
    match = _VERSION.search(text)
    return (int(match[1]), int(match[2] or 0)) if match else None


@lru_cache(maxsize=256)
def listings(model: str) -> tuple[tuple[Provider, ModelInfo], ...]:
    """What `genai-prices` lists under this name, the likeliest first."""
    from genai_prices.data_snapshot import get_snapshot  # its tables take half a second to load

    name, found = model.lower(), []
    # Gateways put the maker in front: openai/gpt-5, openai:gpt-5, us.anthropic.claude-opus-5.
    bare = re.sub(r"^(?:.*/|[a-z-]+:)?(?:(?:[a-z]+\.)?anthropic\.)?", "", name)
    on_bedrock = [(name.rpartition("/")[2], "aws")] if _ON_BEDROCK.search(name) else []
    for candidate, provider in (*on_bedrock, (name, None), (bare, None), (name, "openrouter")):
        with suppress(LookupError):
            found.append(get_snapshot().find_provider_model(candidate, None, provider, None))
    return tuple(found)


def _window(name: str) -> int | None:
    if window := next((listed.context_window for _, listed in listings(name) if listed.context_window), None):
        reserves = (gpt_version(name) or (0, 0)) >= (5, 0) and window > 2 * _GPT_REPLY_TOKENS
        return window - _GPT_REPLY_TOKENS if reserves else window
    if named := _NAMED_WINDOW.search(name):
        return int(named[1]) * 1000
    return next((window for pattern, window in _WINDOWS if re.search(pattern, name)), None) or _hosted_window(name)


def _hosted_window(name: str) -> int | None:
    """The smallest that any host gives to an open model of this name."""
    from genai_prices.data_snapshot import get_snapshot

    hosted = (listed for provider in get_snapshot().providers for listed in provider.models)
    same = (listed for listed in hosted if listed.id.lower().rpartition("/")[2] == name.rpartition("/")[2])
    return min((listed.context_window for listed in same if listed.context_window), default=None)
