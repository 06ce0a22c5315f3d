"""Writing summaries and digests: filling a prompt, asking the model, and keeping what passes the checks."""

from __future__ import annotations

import asyncio
import re
import time
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial

from ctxfold.errors import ModelError
from ctxfold.folding.plan import WantedDigest
from ctxfold.history import Entry, Voice
from ctxfold.history.records import Digested, Record, Summarized
from ctxfold.models.http import RefusedError
from ctxfold.models.summarizer.checks import RejectedError, checked
from ctxfold.models.summarizer.clients import Client, Reply
from ctxfold.models.summarizer.health import Health
from ctxfold.models.summarizer.prompts import Prompt, Prompts
from ctxfold.models.summarizer.transcript import Transcript, call_text, reduced
from ctxfold.models.usage import SummarizerUsage
from ctxfold.reading.voices import words_of
from ctxfold.settings import Settings
from ctxfold.text.secrets import mask_secrets
from ctxfold.text.tokens import encodable, tokenizer
from ctxfold.text.words import is_chinese
from ctxfold.tracing import Attributes, span

# Shares of the summarizer's window.
USABLE_SHARE = 0.85  # its tokenizer is not ours
REPLY_SHARE, TEXT_SHARE, QUESTION_SHARE = 0.25, 0.15, 0.05
THINKING_TOKENS = 4000  # a reasoning model spends these out of the reply's limit
LEAST_SOURCE_TOKENS = 100
MOST_HALVINGS = 5  # of the window, when the server says that it is smaller than `summarizer_window`
DIGEST_SOURCE_TOKENS = 4000
DIGESTS_AT_ONCE = 4

_OVERFLOW = re.compile(
    r"context[ _](?:length|size|window)|(?:prompt|input) is too long|input length|maximum context|exceeds?.{0,40}token"
    r"(?!s? per)|token limit|answered 413",
    re.IGNORECASE,
)


@dataclass(frozen=True, slots=True)
class SummaryOrder:
    previous: str
    entries: Sequence[Entry]  # whole rounds
    question: str  # the request that was being worked on when they began
    tokens: int


@dataclass(frozen=True, slots=True)
class DigestOrder:
    wanted: WantedDigest
    question: str


class Writer:
    """`write` runs in the worker's thread, while requests take from `finished` and `take_news`."""

    def __init__(self, client: Client, settings: Settings) -> None:
        self.finished: list[Record] = []
        self.health = Health()
        self._client, self._reducers = client, settings.reducers
        self._prompts = Prompts(settings.summarizer_prompts)
        self._window = settings.summarizer_window
        provider, _, model = (settings.summarizer if isinstance(settings.summarizer, str) else "").partition(":")
        self._provider, self._model = provider or None, model.strip() or None  # a function has neither
        self._tokenizer = tokenizer()
        # Queues need no lock, which a fork could leave held.
        self._spent: deque[dict[str, float]] = deque()
        self._problems: deque[str] = deque()

    def take_news(self) -> tuple[SummarizerUsage, list[str]]:
        """What was spent and what went wrong since the last call."""
        usage = SummarizerUsage()
        while self._spent:
            for name, amount in self._spent.popleft().items():
                setattr(usage, name, getattr(usage, name) + amount)
        return usage, [self._problems.popleft() for _ in range(len(self._problems))]

    async def write(self, summary: SummaryOrder | None, digests: Sequence[DigestOrder]) -> None:
        """Raises nothing but its own cancellation."""
        slots = asyncio.Semaphore(DIGESTS_AT_ONCE)

        async def attempt(what: str, work: Callable[[], Awaitable[None]]) -> None:
            async with slots:
                try:
                    if not self.health.paused:
                        await work()
                except Exception as error:  # not even a fault of ours may reach the request
                    self._failed(what, error)

        async with asyncio.TaskGroup() as group:
            if summary:
                group.create_task(attempt("summary", partial(self._summarize, summary)))
            for order in digests:
                group.create_task(attempt("digest", partial(self._digest, order)))

    async def _summarize(self, order: SummaryOrder) -> None:
        """Chunk by chunk, each updating the summary of those before it. So a long job is of use before it ends."""
        spoken = (words_of(entry)[:300] for entry in order.entries if entry.voice is Voice.USER)
        prompt = self._prompts.get("summary", chinese=is_chinese("\n".join(spoken) or order.question))
        transcript, summary = Transcript(order.entries, order.question, self._tokenizer, self._reducers), order.previous

        async def next_chunk(window: int) -> str:
            chunk = transcript.peek(self._room(window, prompt, summary))
            text = await self._ask(prompt, window, order.tokens, previous=summary, transcript=chunk.text)
            transcript.advance(chunk)
            if chunk.through:
                self.finished.append(Summarized(through=chunk.through, text=text))
            return text

        while not transcript.is_read:
            summary = await self._within_window(next_chunk)

    async def _digest(self, order: DigestOrder) -> None:
        wanted = order.wanted
        prompt = self._prompts.get("digest", chinese=is_chinese(order.question))
        ref = wanted.entry.ref if wanted.result is None else wanted.entry.result_ref(wanted.result)

        async def ask(window: int) -> str:
            most = int(window * QUESTION_SHARE)
            question = self._tokenizer.head(mask_secrets(order.question), most)
            called = mask_secrets(call_text(wanted.call)) if wanted.call else wanted.entry.voice.value
            origin = self._tokenizer.head(called, most)
            room = min(self._room(window, prompt, question + origin), max(DIGEST_SOURCE_TOKENS, 2 * wanted.tokens))
            text = reduced(wanted.text, room, ref, question, wanted.call, self._tokenizer, self._reducers)
            return await self._ask(prompt, window, wanted.tokens, question=question, origin=origin, text=text)

        text = await self._within_window(ask)
        self.finished.append(Digested(entry=wanted.entry.number, result=wanted.result, text=text))

    async def _within_window(self, ask: Callable[[int], Awaitable[str]]) -> str:
        """A smaller window is remembered only once it has worked."""
        window = self._window
        for _ in range(MOST_HALVINGS):
            try:
                text = await ask(window)
                break
            except ModelError as error:
                if not _is_overflow(error):
                    raise
                window //= 2
        else:
            text = await ask(window)
        self._window = min(self._window, window)
        return text

    def _room(self, window: int, prompt: Prompt, given: str) -> int:
        """The tokens that are left for the source."""
        room = int(window * (USABLE_SHARE - REPLY_SHARE)) - self._tokenizer.count(prompt.template + given)
        if room < LEAST_SOURCE_TOKENS:
            raise ModelError(f"a window of {window:,} tokens is too small for the prompt; see summarizer_window")
        return room

    async def _ask(self, prompt: Prompt, window: int, tokens: int, **data: str) -> str:
        tokens, data = min(tokens, int(window * TEXT_SHARE)), {name: mask_secrets(text) for name, text in data.items()}
        filled = encodable(prompt.fill(tokens, **data))
        self._count(calls=1)
        began = time.monotonic()
        try:
            reply = await self._traced_call(filled, min(2 * tokens + THINKING_TOKENS, int(window * REPLY_SHARE)))
        except ModelError:
            self._count(failed=1)
            raise
        finally:
            self._count(seconds=time.monotonic() - began)
        count = self._tokenizer.count
        self._count(input_tokens=reply.input_tokens or count(filled))
        self._count(output_tokens=reply.output_tokens or count(reply.text))
        text, trimmed = checked(reply, "\n".join(data.values()), prompt.template, tokens, self._tokenizer)
        self._count(trimmed=trimmed)
        self.health.succeeded()
        return text

    async def _traced_call(self, prompt: str, most_tokens: int) -> Reply:
        attributes: Attributes = {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": self._provider,
            "gen_ai.request.model": self._model,
            "gen_ai.request.max_tokens": most_tokens if self._model else None,
        }
        with span("ctxfold.summarize", attributes, is_client=bool(self._model)):
            reply = await self._client.ask(prompt, most_tokens)
            attributes["gen_ai.usage.input_tokens"] = reply.input_tokens or None
            attributes["gen_ai.usage.output_tokens"] = reply.output_tokens or None
            return reply

    def _failed(self, what: str, error: Exception) -> None:
        reason = str(error) if isinstance(error, ModelError) else f"{type(error).__name__}: {error}"
        is_rejection = isinstance(error, RejectedError)
        self._count(rejected=is_rejection)
        self.health.failed(reason, error.retry_after if isinstance(error, RefusedError) else None)
        verdict = f"the summarizer's {what} was rejected" if is_rejection else f"the summarizer failed on a {what}"
        self._problems.append(f"{verdict}, so quotations stand in: {reason}")

    def _count(self, **amounts: float) -> None:
        self._spent.append(amounts)


def _is_overflow(error: ModelError) -> bool:
    is_rate_limit = isinstance(error, RefusedError) and error.status == 429
    return not is_rate_limit and _OVERFLOW.search(str(error)) is not None
