"""Every setting, with its type, its default, its range and its line of help.

The checks, the CTXFOLD_* variables and the flags are all made from these fields.
"""

# ruff: noqa: RUF009  (_setting returns a dataclass field, not a shared default)

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any, Literal

from ctxfold.settings import kinds
from ctxfold.settings.kinds import Count, Location, Share, Size, Switch, Text, Texts, Threshold, Timeout, Url

Strategy = Literal["full", "window", "summary", "retrieval", "hybrid"]
FormatName = Literal["openai", "anthropic", "responses", "gemini", "bedrock"]

SAME_MODEL = "same"  # as the summarizer: the model that the conversation is with
RECALL_TOOL = "recall_history"  # its answers are bounded, so they are never reduced on arrival
MEMORY_TOOL = "remember_or_forget"
OWN_TOOLS = (RECALL_TOOL, MEMORY_TOOL)


def _setting(default: Any, help: str) -> Any:
    return field(default=default, metadata={"help": help})


@dataclass(frozen=True, kw_only=True, repr=False)
class Settings:
    """None means that the value is worked out from the others."""

    enabled: Switch = _setting(True, "Fold the history; when off, everything passes through.")
    budget: Size | None = _setting(None, "Most input tokens in a request.")
    model: Text | None = _setting(None, "The model that gets the request; gives the tokenizer and a default budget.")
    format: FormatName | None = _setting(None, "The wire format of the messages; detected when left out.")
    bound_thinking: Switch | None = _setting(None, "Whether the model rejects thinking whose prefix has changed.")

    strategy: Strategy = _setting("hybrid", "Which layers are sent.")
    trigger: Share = _setting(0.98, "The share of the budget past which a fold starts.")
    target: Share | None = _setting(None, "How small a fold makes the request, as a share of it.")
    fold_on: Literal["trigger", "cost", "message"] = _setting(
        "trigger", "Fold past the trigger, also whenever that lowers the bill, or on every new message."
    )
    cache_ttl: kinds.Seconds | None = _setting(None, "Seconds for which the provider keeps an unused prefix.")
    keep_recent: Count | None = _setting(None, "Turns that a fold leaves word for word, where they fit.")
    max_hot_messages: Size | None = _setting(None, "Most messages that a fold leaves word for word.")
    summary_only: Switch = _setting(False, "Keep only what was said in folded turns: no calls, results or files.")
    long_message_tokens: Size = _setting(400, "The length from which a fold may reduce a message.")
    acknowledgements: Texts | None = _setting(None, "Replies that carry nothing; replaces the built-in list.")

    warm_tokens: Size | None = _setting(None, "Cap on the pins, the record and the working set together.")
    summary_tokens: Count | None = _setting(None, "Cap on a model's summary, and on quotations of the assistant.")

    fresh_result_tokens: Size | None = _setting(None, "Cap on a new tool result, before it is first sent.")
    max_tool_results: Count | None = _setting(None, "Most folded tool results that the record quotes.")
    tool_result_tokens: Size | None = _setting(None, "Cap on what a fold keeps of each older tool result.")
    exempt_tools: Texts = _setting((), "Names of tools whose results are not reduced.")
    reducers: kinds.Functions = _setting((), "Your own reducers, tried before the built-in ones.")

    fold_tools: Switch = _setting(True, "Fold tool definitions, if the model has the recall tool.")
    tools_trigger: Threshold = _setting(0.5, "The share of the budget past which tool definitions fold.")
    keep_tools: Texts = _setting((), "Names of tools whose definitions always stay; * matches any text.")
    defer_tools: Switch | None = _setting(None, "Whether the provider itself loads the tools that are looked up.")

    top_k: Count | None = _setting(None, "Most excerpts recalled for one message.")
    relevance_threshold: Threshold | None = _setting(None, "Least relevance of a recalled excerpt.")
    embedder: kinds.EmbedderName | Callable[[list[str]], Any] | None = _setting(
        None, "Recall by meaning too, with onnx:REPO_OR_FOLDER or openai:MODEL."
    )
    embedder_base_url: Url | None = _setting(None, "The address of the embedder's API.")
    embedder_api_key: Text | None = _setting(None, "The key of the embedder's API.")
    embedder_timeout: Timeout = _setting(30.0, "Seconds after which a call to the embedder fails.")

    summarizer: kinds.SummarizerName | Callable[[str], Any] | None = _setting(
        None, "Who writes notes: same (the conversation's own model), openai:MODEL or anthropic:MODEL."
    )
    summarizer_base_url: Url | None = _setting(None, "The address of the summarizer's API.")
    summarizer_api_key: Text | None = _setting(None, "The key of the summarizer's API.")
    summarizer_timeout: Timeout = _setting(120.0, "Seconds after which a call to the summarizer fails.")
    summarizer_wait: kinds.Wait = _setting(10.0, "Seconds that a request waits for a summary.")
    summarizer_window: Size = _setting(32_000, "The summarizer's context window, in tokens.")
    summarizer_extra_body: kinds.Table | None = _setting(None, "More fields for each request to the summarizer.")
    summarizer_digests: Switch = _setting(False, "Let the summarizer shorten older results and long messages too.")
    summarizer_prompts: Location | None = _setting(None, "A folder with your own prompts for the summarizer.")

    store: Location | None = _setting(None, "A SQLite file or a postgresql:// URL that keeps conversations.")
    namespace: Text = _setting("default", "Keeps the conversations of one tenant apart from the others in a store.")
    user: Text | None = _setting(None, "Whose conversation this is. A user's conversations remember one another.")
    remember: Switch = _setting(True, "Add to the user's memory. When off, the conversation only reads it, for good.")
    redact: Literal["secrets"] | Callable[[str], str] | None = _setting(None, "Mask secrets before anything is stored.")

    warnings: tuple[str, ...] = ()  # not a setting: what loading the settings found worth saying
    is_budget_guessed: bool = False  # not a setting: nobody gave the budget, so it may not cut the request
    most_budget: int | None = None  # not a setting: how far such a budget may grow, to make room for tools

    def __repr__(self) -> str:
        """Only what differs from the defaults, and nothing that may hold a key or a password."""
        changed = (s.name for s in fields(self) if s.metadata and getattr(self, s.name) != s.default)
        return f"Settings({', '.join(f'{name}={_without_secrets(name, getattr(self, name))}' for name in changed)})"


def is_secret(name: str) -> bool:
    """Such a setting is never shown, and has no flag."""
    return name.endswith("_api_key")


def _without_secrets(name: str, value: object) -> str:
    if isinstance(value, str) and ("@" in value or "=" in value) and not is_secret(name):  # a password, in a URL
        scheme, separator, _ = value.partition("://")
        return repr(f"{scheme}://...") if separator and scheme.isalnum() else "..."
    held = value if isinstance(value, tuple | list) else [value]
    return "..." if is_secret(name) or isinstance(value, dict) or any(map(callable, held)) else repr(value)
