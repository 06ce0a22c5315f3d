"""What a fit is given, what it gives back, and what the provider's count of that teaches."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from math import ceil
from typing import TYPE_CHECKING, Any

from ctxfold.formats.context import unsized_in
from ctxfold.formats.markers import CachePoints
from ctxfold.history import Message
from ctxfold.history.records import Calibrated, Sent
from ctxfold.report import Result
from ctxfold.settings import Settings

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

# A smaller request is mostly the provider's framing, and says little about its tokenizer.
LEAST_TOKENS = 50
# Outside these bounds, the usage is of another request, or leaves out what the server had cached.
LEAST_RATIO, MOST_RATIO = 0.6, 4.0
# Added to the measured ratio, since the next request has other text. More wastes budget; less risks an overflow.
SAFETY = 1.02


@dataclass(frozen=True, slots=True)
class FitRequest:
    """One request to a model as the caller would send it, and how to fit it."""

    messages: Sequence[Any] | None = None  # None for the history as it is stored
    system: Any = None
    tools: Sequence[Any] | None = None
    documents: Sequence[str] | None = None
    usage: Any = None  # of the reply to the request before
    compacted: bool = False  # the caller has replaced earlier messages by a summary of its own
    agent: str = ""  # the profile of the agent that sent it, where its headers tell; else its text does
    context: Sequence[str] | None = None  # for the latest user message's turn. None leaves it what it has.
    tool_choice: Any = None  # in any format. The tools that it names keep their definitions.
    at: datetime | None = None  # of the messages that are new
    times: Sequence[datetime | None] = ()  # of an imported history: one for each message
    # For this request alone. The store, summarizer and search stay those that the conversation was opened with.
    settings: Settings | None = None
    # Draw only on these messages, never on stored ones before them. For a conversation that may be another chat's.
    self_contained: bool = False
    forgotten: Collection[str] = ()  # hashes of what was forgotten in a conversation that this history has been in
    has_client: bool = False  # the caller can send the request again, and offers that with `take_notes`
    copy_messages: bool = True  # a caller that changes no message of the result may spare the copying
    loop: AbstractEventLoop | None = None  # of a caller who awaits the fit; an async summarizer runs on it
    progress: Callable[[int, int], None] | None = None  # is told how much has been indexed, and of how much


@dataclass(frozen=True, slots=True)
class Fitted:
    """A fit's result, with what is needed to act on the provider's answer to it."""

    result: Result
    model: str
    counted_tokens: int  # by our tokenizer, before any margin
    ratio: float | None  # the model's tokens for each of ours, as learned until this fit
    last: int  # the entry at which the request ended
    dropped: int  # stored messages that come before the first one that the caller sent
    sent: Sequence[Message]  # the result's messages, as they were read and counted
    cache_points: CachePoints
    wants_notes: bool = False  # by the conversation's own model, so `take_notes` should follow the answer
    callable_tools: Collection[str] = ()  # the names that a wrapped call may have; none unless tools are folded

    @property
    def has_attachments(self) -> bool:
        """Whether files or images were sent, whose count is a rough one."""
        return any(m.attachments or any(result.attachments for result in m.results) for m in self.sent)

    @property
    def as_sent(self) -> Sent:
        """As far as `calibration` needs it."""
        after = self.result.report.tokens_after
        return Sent(last=self.last, tokens=self.counted_tokens, after=after, unsized=unsized_in(self.sent))

    def is_corrected_by(self, input_tokens: int) -> bool:
        """Whether `learn` would change anything. It needs no store, so a caller can ask before it waits for one."""
        return bool(calibration(self.model, self.ratio, self.as_sent, input_tokens))


def calibration(model: str, ratio: float | None, sent: Sent, reported: int) -> list[Calibrated]:
    """What the provider's count of a request teaches. If that had files of unknown size, they take the difference."""
    if sent.unsized:
        each = ceil(max(reported / sent.after - 1, 0) * sent.tokens / len(sent.unsized))
        return [Calibrated(model=model, files=tuple(dict.fromkeys(sent.unsized, each).items()))]
    learned = learned_ratio(ratio, reported, sent.tokens)
    return [Calibrated(model=model, ratio=learned)] if learned else []


def learned_ratio(current: float | None, reported: int, counted: int) -> float | None:
    """The model's tokens for each of ours, if that changes. It falls only by halves: too low a count overflows."""
    if counted < LEAST_TOKENS or not LEAST_RATIO * counted <= reported <= MOST_RATIO * counted:
        return None
    measured = reported / counted * SAFETY
    if current is None or measured > current * SAFETY:
        return round(measured, 3)
    return round((current + measured) / 2, 3) if measured < current / SAFETY else None
