"""Every setting, with its type, its default, its range and its line of help.

The checks, the CTXFOLD_* variables and the flags are all made from these fields.
"""

# ruff: noqa: RUF009  (_setting returns a dataclass field, not a shared default)

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Literal

Strategy = Literal["full", "window", "summary", "retrieval", "hybrid"]
FormatName = Literal["openai", "anthropic", "responses", "gemini", "bedrock"]

SAME_MODEL = "same"  # as the summarizer: the model that the conversation is with
RECALL_TOOL = "recall_history"  # its answers are bounded, so they are never reduced on arrival
MEMORY_TOOL = "remember_or_forget"
OWN_TOOLS = (RECALL_TOOL, MEMORY_TOOL)

_DAY = 86_400  # in seconds; no wait is longer


@dataclass(frozen=True, slots=True)
class About:
    """What a setting is for, and what it allows beyond its type."""

    help: str
    least: float | None = None
    above: float | None = None
    most: float | None = None
    prefixes: tuple[str, ...] = ()  # a text must start with one of them, and go on
    word: str = ""  # or be this
    path: bool = False  # takes a path object too
    secret: bool = False  # is never shown, and has no flag


def _setting(default: Any, help: str, **allows: Any) -> Any:
    return field(default=default, metadata={"about": About(help, **allows)})


_HTTP = ("http://", "https://")


@dataclass(frozen=True, kw_only=True, repr=False)
class Settings:
    """None means that the value is worked out from the others."""

    enabled: bool = _setting(True, "Fold the history; when off, everything passes through.")
    budget: int | None = _setting(None, "Most input tokens in a request.", least=1)
    model: str | None = _setting(None, "The model that gets the request; gives the tokenizer and a default budget.")
    format: FormatName | None = _setting(None, "The wire format of the messages; detected when left out.")
    bound_thinking: bool | None = _setting(None, "Whether the model rejects thinking whose prefix has changed.")

    strategy: Strategy = _setting("hybrid", "Which layers are sent.")
    trigger: float = _setting(0.98, "The share of the budget past which a fold starts.", above=0, most=1)
    target: float | None = _setting(None, "How small a fold makes the request, as a share of it.", above=0, most=1)
    fold_on: Literal["trigger", "cost", "message"] = _setting(
        "trigger", "Fold past the trigger, also whenever that lowers the bill, or on every new message."
    )
    cache_ttl: float | None = _setting(None, "Seconds for which the provider keeps an unused prefix.", least=0)
    keep_recent: int | None = _setting(None, "Turns that a fold leaves word for word, where they fit.", least=0)
    max_hot_messages: int | None = _setting(None, "Most messages that a fold leaves word for word.", least=1)
    summary_only: bool = _setting(False, "Keep only what was said in folded turns: no calls, results or files.")
    long_message_tokens: int = _setting(400, "The length from which a fold may reduce a message.", least=1)
    acknowledgements: Sequence[str] | None = _setting(None, "Replies that carry nothing; replaces the built-in list.")

    warm_tokens: int | None = _setting(None, "Cap on the pins, the record and the working set together.", least=1)
    summary_tokens: int | None = _setting(
        None, "Cap on a model's summary, and on quotations of the assistant.", least=0
    )

    fresh_result_tokens: int | None = _setting(None, "Cap on a new tool result, before it is first sent.", least=1)
    max_tool_results: int | None = _setting(None, "Most folded tool results that the record quotes.", least=0)
    tool_result_tokens: int | None = _setting(None, "Cap on what a fold keeps of each older tool result.", least=1)
    exempt_tools: Sequence[str] = _setting((), "Names of tools whose results are not reduced.")
    reducers: Sequence[Callable[..., str | None]] = _setting((), "Your own reducers, tried before the built-in ones.")

    fold_tools: bool = _setting(True, "Fold tool definitions, if the model has the recall tool.")
    tools_trigger: float = _setting(0.5, "The share of the budget past which tool definitions fold.", least=0, most=1)
    keep_tools: Sequence[str] = _setting((), "Names of tools whose definitions always stay; * matches any text.")
    defer_tools: bool | None = _setting(None, "Whether the provider itself loads the tools that are looked up.")

    top_k: int | None = _setting(None, "Most excerpts recalled for one message.", least=0)
    relevance_threshold: float | None = _setting(None, "Least relevance of a recalled excerpt.", least=0, most=1)
    embedder: str | Callable[[list[str]], Any] | None = _setting(
        None, "Recall by meaning too, with onnx:REPO_OR_FOLDER or openai:MODEL.", prefixes=("onnx:", "openai:")
    )
    embedder_base_url: str | None = _setting(None, "The address of the embedder's API.", prefixes=_HTTP)
    embedder_api_key: str | None = _setting(None, "The key of the embedder's API.", secret=True)
    embedder_timeout: float = _setting(30.0, "Seconds after which a call to the embedder fails.", above=0, most=_DAY)

    summarizer: str | Callable[[str], Any] | None = _setting(
        None,
        "Who writes notes: same (the conversation's own model), openai:MODEL or anthropic:MODEL.",
        prefixes=("openai:", "anthropic:"),
        word=SAME_MODEL,
    )
    summarizer_base_url: str | None = _setting(None, "The address of the summarizer's API.", prefixes=_HTTP)
    summarizer_api_key: str | None = _setting(None, "The key of the summarizer's API.", secret=True)
    summarizer_timeout: float = _setting(
        120.0, "Seconds after which a call to the summarizer fails.", above=0, most=_DAY
    )
    summarizer_wait: float = _setting(10.0, "Seconds that a request waits for a summary.", least=0, most=_DAY)
    summarizer_window: int = _setting(32_000, "The summarizer's context window, in tokens.", least=1)
    summarizer_extra_body: dict[str, Any] | None = _setting(None, "More fields for each request to the summarizer.")
    summarizer_digests: bool = _setting(False, "Let the summarizer shorten older results and long messages too.")
    summarizer_prompts: str | None = _setting(None, "A folder with your own prompts for the summarizer.", path=True)

    store: str | None = _setting(None, "A SQLite file or a postgresql:// URL that keeps conversations.", path=True)
    namespace: str = _setting("default", "Keeps the conversations of one tenant apart from the others in a store.")
    user: str | None = _setting(None, "Whose conversation this is. A user's conversations remember one another.")
    remember: bool = _setting(True, "Add to the user's memory. When off, the conversation only reads it, for good.")
    redact: Literal["secrets"] | Callable[[str], str] | None = _setting(None, "Mask secrets before anything is stored.")

    warnings: tuple[str, ...] = ()  # not a setting: what loading the settings found worth saying
    is_budget_guessed: bool = False  # not a setting: nobody gave the budget, so it may not cut the request
    most_budget: int | None = None  # not a setting: how far such a budget may grow, to make room for tools

    def __repr__(self) -> str:
        """Only what differs from the defaults, and nothing that may hold a key or a password."""
        shown = (
            f"{setting.name}={_without_secrets(getattr(self, setting.name), setting.metadata['about'])}"
            for setting in fields(self)
            if "about" in setting.metadata and getattr(self, setting.name) != setting.default
        )
        return f"Settings({', '.join(shown)})"


def _without_secrets(value: object, about: About) -> str:
    if about.secret or callable(value) or isinstance(value, dict):
        return "..."
    if isinstance(value, str) and ("@" in value or "=" in value):  # user:password@host, or password=...
        scheme, separator, _ = value.partition("://")
        return repr(f"{scheme}://...") if separator and scheme.isalnum() else "..."
    if isinstance(value, tuple | list) and any(map(callable, value)):
        return "..."
    return repr(value)
