"""What a summarizer answers, and what a report says of it. They stand here because the summarizer is slow to import."""

from dataclasses import dataclass
from typing import Any

from ctxfold.formats.catalog import model_facts

LEAST_OUTPUT_TOKENS = 4096  # for notes by a conversation's own model; nearly every model allows as many
LARGE_WINDOW = 200_000  # such a model may think unasked, out of the same limit, and allows twice as many


@dataclass(frozen=True, slots=True)
class Reply:
    text: str
    cut_short: bool = False  # it ran into the limit on its tokens
    refused: bool = False
    usage: Any = None  # as the provider or the framework gave it
    calls_a_tool: bool = False


def least_output(model: object) -> int:
    return LEAST_OUTPUT_TOKENS * (2 if (model_facts(str(model), None).window or 0) >= LARGE_WINDOW else 1)


def output_for_notes(limit: int | None, model: object) -> int | None:
    """A request's limit on its reply, raised if notes would not fit. That does not touch the cache."""
    return limit and max(limit, least_output(model))


def tool_choice_for_notes(choice: Any, *, has_remote_tools: bool) -> Any:
    """No call is demanded. A remote MCP tool is run by the provider itself, so with one, calls are forbidden."""
    return "none" if has_remote_tools else choice if choice in ("auto", "none") else None


@dataclass(slots=True)
class SummarizerUsage:
    """What the summarizer did since the request before, in the background too."""

    calls: int = 0
    failed: int = 0  # calls that brought no reply
    rejected: int = 0  # replies that were of no use
    trimmed: int = 0  # replies that lost sentences to the checks or the cap
    input_tokens: int = 0
    output_tokens: int = 0
    seconds: float = 0.0  # in calls
    waited: float = 0.0  # seconds by which this request was held up
