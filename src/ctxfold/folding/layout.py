"""Building the request that a plan describes. Nothing is decided here."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import takewhile
from operator import is_

from ctxfold.folding import links, wording
from ctxfold.folding.folded_tools import as_the_model_knows
from ctxfold.folding.plan import Plan, PlanInput
from ctxfold.folding.thinking import ThinkingCheck
from ctxfold.formats.context import tokens_in_context
from ctxfold.formats.markers import is_one_text_block
from ctxfold.history import Entry, Json, Message, Role, Voice

# A client marks its last few messages for caching. Older marks have moved on, or are not worth the search.
MARKED_MESSAGES = 64


@dataclass(frozen=True, slots=True)
class Request:
    messages: list[Message]
    tokens: int
    document_tokens: int
    warm_tokens: int
    recalled_tokens: int
    mended: tuple[str, ...]  # what was wrong with the history
    hash: str = ""  # only where thinking is bound to its prefix


class Layout:
    """Remembers the messages that it rewrote, so that between folds nothing is counted twice."""

    def __init__(self) -> None:
        self._thinking = ThinkingCheck()
        self._sound: list[Json] = []  # the last request, if it needed no mending under local rules
        self._current: dict[Hashable, tuple[object, Message | None]] = {}
        self._earlier: dict[Hashable, tuple[object, Message | None]] = {}

    def next_turn(self) -> None:
        self._earlier, self._current = self._current, {}

    def build(self, inputs: PlanInput, plan: Plan, *, mend: bool = True) -> Request:
        documents = "\n\n".join(self.document_text(plan, entry) for entry in inputs.documents)
        body, opening = self._body(inputs, plan), inputs.from_other_chats.get(0)
        if preface := "\n\n".join(filter(None, (plan.fold.standing, documents, opening, plan.fold.warm))):
            self._put_preface(inputs, plan, preface, body)
        drafted, request_hash = [*inputs.opening, *body], ""
        if mend and inputs.limits.bound_thinking:
            drafted, request_hash = self._thinking.apply(inputs, drafted)
        if inputs.tools_folded.names:
            drafted = as_the_model_knows(inputs, drafted, partial(self._rewritten, inputs))
        messages = self._mended(inputs, drafted) if mend else drafted
        sound = len(messages) == len(drafted) and all(map(is_, messages, drafted))
        opening_tokens = sum(message.tokens for message in inputs.opening)
        sizes = tokens_in_context(messages, inputs.deferred_tokens, inputs.limits.ratio)
        placed = (wording.given_pin(inputs.log.pins[place.pin].text) for place in plan.placed)
        return Request(
            messages=messages,
            tokens=inputs.system_tokens - opening_tokens + inputs.tool_tokens + sum(sizes),
            document_tokens=self._tokens(inputs, documents) + self._tokens(inputs, plan.fold.standing),
            warm_tokens=sum(self._tokens(inputs, text) for text in (inputs.remembered, plan.fold.warm, *placed)),
            recalled_tokens=sum(self._tokens(inputs, recalled.text) for recalled in plan.recalled.values()),
            hash=request_hash,
            mended=() if sound else tuple(inputs.format.check(drafted, inputs.meter)),
        )

    def shape(self, inputs: PlanInput, plan: Plan, entry: Entry) -> Message | None:
        """One message as it is sent: shortened, and without thinking that no longer matches its prefix."""
        message, raw = entry.message, inputs.raw(entry)
        shortened = plan.shortened.get(entry.number)
        unsign = message.signed and inputs.limits.bound_thinking and entry.number <= plan.unsigned_through
        if not shortened and not unsign and (raw is message.raw or not inputs.log.record(entry.number).masked):
            return message if raw is message.raw else replace(message, raw=raw)
        texts = {index: short.text for index, short in (shortened or {}).items()}

        def rewrite() -> Json | None:
            results = {index: text for index, text in texts.items() if index is not None}
            changed = inputs.format.with_results(raw, results) if results else raw
            changed = inputs.format.with_text(changed, texts[None]) if None in texts else changed
            return inputs.format.without_thinking(changed) if unsign else changed

        return self._rewritten(inputs, (entry.number, unsign, *texts.items()), raw, rewrite)

    @staticmethod
    def document_text(plan: Plan, entry: Entry) -> str:
        shortened = plan.shortened.get(entry.number)
        return wording.document(entry.ref, shortened[None].text if shortened else entry.message.text)

    def _mended(self, inputs: PlanInput, drafted: list[Message]) -> list[Message]:
        """Where the rules allow, what the last request had before its last reply is not checked again."""
        raws, is_local = [message.raw for message in drafted], inputs.format.has_local_rules
        shared = sum(takewhile(bool, map(is_, raws, self._sound))) if is_local else 0
        replies = (i for i in reversed(range(1, shared)) if drafted[i].role is Role.ASSISTANT)
        start = next((i for i in replies if drafted[i - 1].role is not Role.ASSISTANT), 0)
        rest = inputs.format.mend(drafted[start:], inputs.meter)
        is_sound = start + len(rest) == len(drafted) and all(map(is_, rest, drafted[start:]))
        self._sound = raws if is_local and is_sound else []
        return drafted[:start] + rest

    def _body(self, inputs: PlanInput, plan: Plan) -> list[Message]:
        log, fold = inputs.log, plan.fold
        dropped = set(fold.dropped)
        placed_at = {place.entry for place in plan.placed} | inputs.from_other_chats.keys()
        placed_at |= {inputs.request.number} if inputs.request and inputs.context else set()
        body = self._pins_after(inputs, plan, 0)
        previous_depth = -1
        for entry in links.in_sending_order(log, fold):
            if entry.number in dropped:
                continue
            after_gap = entry.depth != previous_depth + 1
            previous_depth = entry.depth
            orphaned = after_gap and entry.voice is Voice.USER and entry.message.results
            message = self._own_words(inputs, plan, entry) if orphaned else self.shape(inputs, plan, entry)
            if message is None:
                continue
            added = entry.number in plan.recalled or entry.number in placed_at
            messages = self._with_additions(inputs, plan, entry, message) if added else [message]
            if after_gap and body:  # some chat templates refuse two user messages in a row
                messages[:1] = self._joined(inputs, body.pop(), messages[0])
            body += messages
        return body

    def _own_words(self, inputs: PlanInput, plan: Plan, entry: Entry) -> Message:
        """A request that came in one message with results whose calls are folded."""
        short = plan.shortened.get(entry.number, {}).get(None)
        return self._user(inputs, short.text if short else entry.message.text)

    def _with_additions(self, inputs: PlanInput, plan: Plan, entry: Entry, message: Message) -> list[Message]:
        pins = (inputs.log.pins[place.pin] for place in plan.placed if place.entry == entry.number and place.inside)
        recalled = plan.recalled[entry.number].text if entry.number in plan.recalled else ""
        context = inputs.context if entry is inputs.request else ""
        news = inputs.from_other_chats.get(entry.number)
        lead = "\n\n".join(filter(None, (*(wording.given_pin(pin.text) for pin in pins), news, recalled, context)))
        if not lead:
            messages = [message]
        elif message.results:  # results must follow their calls at once
            messages = self._joined(inputs, message, self._user(inputs, lead), results_first=True)
        else:
            messages = self._led_by(inputs, lead, message)
        return messages + self._pins_after(inputs, plan, entry.number)

    def _led_by(self, inputs: PlanInput, lead: str, message: Message) -> list[Message]:
        """A client may send one text as a block while it has the cache marker, and as a string later.

        A provider reads both alike, so both must be joined alike.
        """
        raw = message.raw
        if message.role is not Role.USER or not is_one_text_block(raw.get("content")):
            return self._joined(inputs, self._user(inputs, lead), message)
        text = f"{lead}\n\n{message.text}"
        led = self._rewritten(inputs, ("led", text), raw, lambda: inputs.format.with_text(raw, text))
        assert led
        return [led]

    def _pins_after(self, inputs: PlanInput, plan: Plan, number: int) -> list[Message]:
        pins = (inputs.log.pins[place.pin] for place in plan.placed if place.entry == number and not place.inside)
        return [self._user(inputs, wording.given_pin(pin.text)) for pin in pins]

    def _put_preface(self, inputs: PlanInput, plan: Plan, text: str, body: list[Message]) -> None:
        place = links.first_free_place(body)
        cut, kept = plan.fold.cut, plan.fold.kept
        depths = range(max(inputs.log.dropped, cut - MARKED_MESSAGES), cut)
        folded = [inputs.raw(entry) for entry in inputs.log.entries(depths.start, cut) if entry.number not in kept]
        preface = self._user(inputs, text)
        if folded and (marked := inputs.format.carry_cache_markers(folded, preface.raw)) != preface.raw:
            preface = self._rewritten(inputs, ("marked", text), marked, lambda: marked) or preface
        body[place : place + 1] = self._joined(inputs, preface, body[place]) if place < len(body) else [preface]

    def _joined(
        self, inputs: PlanInput, first: Message, second: Message, *, results_first: bool = False
    ) -> list[Message]:
        users = first.role is Role.USER and second.role is Role.USER
        if not users or second.results or (first.results and not results_first):
            return [first, second]
        source = (first.raw, second.raw)
        joined = self._rewritten(
            inputs, ("joined", first.text, second.text), source, lambda: inputs.format.join(*source)
        )
        return [joined] if joined else [first, second]

    def _user(self, inputs: PlanInput, text: str) -> Message:
        message = self._rewritten(inputs, text, None, lambda: inputs.format.user(text))
        assert message
        return message

    def _tokens(self, inputs: PlanInput, text: str) -> int:
        return self._user(inputs, text).tokens if text else 0

    def _rewritten(
        self, inputs: PlanInput, key: Hashable, source: object, rewrite: Callable[[], Json | None]
    ) -> Message | None:
        key = (inputs.format.name, inputs.meter, key)
        known = self._current.get(key) or self._earlier.get(key)
        if known is None or known[0] != source:
            raw = rewrite()
            known = (source, None if raw is None else inputs.format.read(raw, inputs.meter))
        self._current[key] = known
        return known[1]


def text_in_view(messages: Sequence[Message]) -> str:
    """What a model can read in these messages."""
    texts: list[str] = []
    for message in messages:
        texts += (message.text, *(call.arguments for call in message.calls), *(r.text for r in message.results))
    return "\n".join(texts)
