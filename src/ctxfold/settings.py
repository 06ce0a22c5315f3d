"""Every setting, with its range and its default."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

Strategy = Literal["full", "window", "summary", "retrieval", "hybrid"]
FormatName = Literal["openai", "anthropic", "responses"]


@dataclass(frozen=True, kw_only=True)
class Settings:
    """None means that the value is worked out from the others."""

    enabled: bool = True
    budget: int | None = None
    model: str | None = None
    format: FormatName | None = None
    bound_thinking: bool | None = None

    strategy: Strategy = "hybrid"
    trigger: float = 0.85
    target: float = 0.4
    fold_on: Literal["trigger", "message"] = "trigger"
    keep_recent: int | None = None
    max_hot_messages: int | None = None
    summary_only: bool = False
    long_message_tokens: int = 400
    acknowledgements: Sequence[str] | None = None

    warm_tokens: int | None = None
    summary_tokens: int | None = None

    fresh_result_tokens: int | None = None
    max_tool_results: int = 3
    tool_result_tokens: int = 200
    exempt_tools: Sequence[str] = ()
    reducers: Sequence[Callable[..., str | None]] = ()

    top_k: int | None = None
    relevance_threshold: float | None = None
    embedder: str | Callable[[list[str]], Any] | None = None
    embedder_base_url: str | None = None
    embedder_api_key: str | None = field(default=None, repr=False)
    embedder_timeout: float = 30.0

    summarizer: str | Callable[[str], Any] | None = None
    summarizer_base_url: str | None = None
    summarizer_api_key: str | None = field(default=None, repr=False)
    summarizer_timeout: float = 60.0
    summarizer_wait: float = 10.0
    summarizer_window: int = 32_000
    summarizer_extra_body: dict[str, Any] | None = None
    summarizer_digests: bool = False
    summarizer_prompts: str | None = None

    store: str | None = None
    namespace: str = "default"
