"""Writing notes and digests: filling a prompt, asking the model, and keeping what passes the checks."""

from __future__ import annotations

import asyncio
import re
import time
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial

from msgspec import structs

from ctxfold.errors import ModelError
from ctxfold.folding.summaries import WantedDigest
from ctxfold.formats.usage import reported
from ctxfold.history import Entry, Message
from ctxfold.history.records import Digested, Record, Reported, Summarized
from ctxfold.models.http import RefusedError
from ctxfold.models.summarizer.checks import RejectedError, checked
from ctxfold.models.summarizer.clients import Client
from ctxfold.models.summarizer.handover import Voices, with_lost_items
from ctxfold.models.summarizer.health import Health
from ctxfold.models.summarizer.prompts import Prompt, Prompts
from ctxfold.models.summarizer.transcript import Transcript, call_text, listed_refs
from ctxfold.models.usage import Reply, SummarizerUsage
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
LEAST_WINDOW = 1500  # it is halved down to this, when the server says that it is smaller than `summarizer_window`
DIGEST_SOURCE_TOKENS = 4000
DIGESTS_AT_ONCE = 4

_OVERFLOW = re.compile(
    r"context[ _](?:length|size|window)|(?:prompt|input) is too long|input length|maximum context|exceeds?.{0,40}token"
    r"(?!s? per)|token limit|answered 413",
    re.IGNORECASE,
)


@dataclass(frozen=True, slots=True)
class NotesOrder:
    """It holds frozen values only, since the log moves on while a job runs."""

    previous: str
    entries: Sequence[Entry]  # the whole rounds to read
    voices: Voices
    tokens: int
    question: str = ""  # the request that was being worked on when the rounds began
    sent: Sequence[Message] = ()  # the request that the conversation's own model reads in place of a transcript
    model: str = ""  # and that model's name
    size: int = 0  # of that request, in the model's tokens


@dataclass(frozen=True, slots=True)
class DigestOrder:
    wanted: WantedDigest
    question: str


class Writer:
    """`write` runs in the worker's thread, while requests take from `finished` and `take_news`."""

    def __init__(self, settings: Settings) -> None:
        self.finished: list[Record] = []
        self.health = Health()
        self._reducers = settings.reducers
        self._redact = settings.redact if callable(settings.redact) else str  # the own model reads what is not stored
        self._prompts = Prompts(settings.summarizer_prompts)
        self._window = settings.summarizer_window
        provider, _, model = (settings.summarizer if isinstance(settings.summarizer, str) else "").partition(":")
        self._provider, self._model = provider if model else "", model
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

    async def write(self, client: Client, notes: NotesOrder | None, digests: Sequence[DigestOrder]) -> None:
        """Raises nothing but its own cancellation."""
        self._client, slots = client, asyncio.Semaphore(DIGESTS_AT_ONCE)

        async def attempt(what: str, work: Callable[[], Awaitable[None]]) -> None:
            async with slots:
                try:
                    if not self.health.paused:
                        await work()
                except Exception as error:  # not even a fault of ours may reach the request
                    self._failed(what, error)

        async with asyncio.TaskGroup() as group:
            if notes:
                group.create_task(attempt("notes", partial(self._hand_over if notes.sent else self._summarize, notes)))
            for order in digests:
                group.create_task(attempt("a digest", partial(self._digest, order)))

    async def _hand_over(self, order: NotesOrder) -> None:
        """The model has the request before it, so the prompt adds only the refs that the request does not show."""
        prompt, refs = self._prompt("same", order), mask_secrets(listed_refs(order.entries))
        seen = "\n".join((refs, *(text for message in order.sent for text in _texts(message))))
        try:
            reply, spent = await self._call(prompt.fill(order.tokens, refs=refs), 0, order.model)
        except (asyncio.CancelledError, ModelError) as error:
            if not isinstance(error, ModelError) or isinstance(error.__cause__, TimeoutError):  # it is still billed
                guess = Reported(at=_now(), input=order.size, cache_read=order.size, output=order.tokens)
                self.finished.append(structs.replace(guess, model=order.model, purpose="notes cut off"))
            raise
        if spent:  # it is on the conversation's own bill
            self.finished.append(structs.replace(spent, purpose="notes"))
        text = self._checked(reply, seen, prompt, order.tokens, needs_headings=True)
        text = order.voices.attributed(text)
        self._keep(order.entries[-1].number, with_lost_items(text, order.previous, order.tokens))

    async def _summarize(self, order: NotesOrder) -> None:
        """Chunk by chunk, each updating the notes on those before it. So a long job is of use before it ends."""
        prompt, transcript = self._prompt("summary", order), Transcript(order.question, self._reducers)

        async def read_on(window: int) -> None:
            nonlocal order
            notes, tokens = order.previous, min(order.tokens, int(window * TEXT_SHARE))
            room = _room(window, prompt, max(tokens, tokenizer().count(notes)))
            for chunk, through in transcript.chunks(order.entries, room):
                text = await self._ask(prompt, tokens, window, {"previous": notes, "transcript": chunk})
                notes = with_lost_items(order.voices.attributed(text), notes, tokens)
                if through:
                    self._keep(through, notes)
                    order = replace(order, previous=notes, entries=[e for e in order.entries if e.number > through])

        await self._within_window(read_on)

    def _prompt(self, kind: str, order: NotesOrder) -> Prompt:
        spoken = "\n".join(words_of(entry)[:300] for entry in reversed(order.voices.requests))
        return self._prompts.get(kind, chinese=is_chinese(spoken))

    def _keep(self, through: int, notes: str) -> None:
        if not notes:
            raise RejectedError("they only pass on a tool's orders")
        self.finished.append(Summarized(through=through, text=self._redact(mask_secrets(notes))))

    async def _digest(self, order: DigestOrder) -> None:
        piece, wanted = order.wanted.piece, order.wanted.tokens
        prompt = self._prompts.get("digest", chinese=is_chinese(order.question))

        async def ask(window: int) -> None:
            called = call_text(piece.call) if piece.call else piece.entry.voice.value
            most = int(window * QUESTION_SHARE)
            question, origin = (tokenizer().head(mask_secrets(text), most) for text in (order.question, called))
            room = _room(window, prompt, tokenizer().count(question + origin))
            room = min(room, max(DIGEST_SOURCE_TOKENS, 2 * wanted))
            source = Transcript(question, self._reducers).reduced(piece.text, room, piece.ref, piece.call)
            data = {"question": question, "origin": origin, "text": source}
            text = await self._ask(prompt, min(wanted, int(window * TEXT_SHARE)), window, data)
            self.finished.append(Digested(entry=piece.entry.number, result=piece.result, text=text))

        await self._within_window(ask)

    async def _within_window(self, work: Callable[[int], Awaitable[None]]) -> None:
        """A smaller window is remembered only once it has worked."""
        window = self._window
        while True:
            try:
                await work(window)
                break
            except ModelError as error:
                if window <= LEAST_WINDOW or not _is_overflow(error):
                    raise
                window = max(window // 2, LEAST_WINDOW)
        self._window = min(self._window, window)

    async def _ask(self, prompt: Prompt, tokens: int, window: int, data: dict[str, str]) -> str:
        data = {name: mask_secrets(text) for name, text in data.items()}
        most_tokens = min(2 * tokens + THINKING_TOKENS, int(window * REPLY_SHARE))
        reply, _ = await self._call(prompt.fill(tokens, **data), most_tokens, self._model)
        return self._checked(reply, "\n".join(data.values()), prompt, tokens)

    def _checked(self, reply: Reply, source: str, prompt: Prompt, tokens: int, *, needs_headings: bool = False) -> str:
        text, trimmed = checked(reply, source, prompt.template, tokens, needs_headings=needs_headings)
        self._count(trimmed=trimmed)
        self.health.succeeded()
        return text

    async def _call(self, prompt: str, most_tokens: int, model: str) -> tuple[Reply, Reported | None]:
        """One call, counted and traced."""
        attributes: Attributes = {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": self._provider or None,
            "gen_ai.request.model": model or None,
            "gen_ai.request.max_tokens": most_tokens if self._provider else None,
        }
        self._count(calls=1)
        began, count = time.monotonic(), tokenizer().count
        with span("ctxfold.summarize", attributes, is_client=bool(model)):
            try:
                reply = await self._client.ask(encodable(prompt), most_tokens)
            except ModelError:
                self._count(failed=1)
                raise
            finally:
                self._count(seconds=time.monotonic() - began)
            if spent := reported(reply.usage, model, _now()):
                attributes |= {"gen_ai.usage.input_tokens": spent.input, "gen_ai.usage.output_tokens": spent.output}
        tokens = (spent.input, spent.output) if spent else (count(encodable(prompt)), count(reply.text))
        self._count(input_tokens=tokens[0], output_tokens=tokens[1])
        return reply, spent

    def _failed(self, what: str, error: Exception) -> None:
        reason = str(error) if isinstance(error, ModelError) else f"{type(error).__name__}: {error}"
        is_rejection = isinstance(error, RejectedError)
        self._count(rejected=is_rejection)
        self.health.failed(reason, error.retry_after if isinstance(error, RefusedError) else None)
        verdict = (
            f"the summarizer's reply for {what} was rejected" if is_rejection else f"the summarizer failed on {what}"
        )
        self._problems.append(f"{verdict}, so quotations stand in: {reason}")

    def _count(self, **amounts: float) -> None:
        self._spent.append(amounts)


def _room(window: int, prompt: Prompt, taken: int) -> int:
    """The tokens that are left for the source."""
    room = int(window * (USABLE_SHARE - REPLY_SHARE)) - tokenizer().count(prompt.template) - taken
    if room < LEAST_SOURCE_TOKENS:
        raise ModelError(f"a window of {window:,} tokens is too small for the prompt; see summarizer_window")
    return room


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def _texts(message: Message) -> list[str]:
    return [message.text, *map(call_text, message.calls), *(result.text for result in message.results)]


def _is_overflow(error: ModelError) -> bool:
    is_rate_limit = isinstance(error, RefusedError) and error.status == 429
    return not is_rate_limit and _OVERFLOW.search(str(error)) is not None
