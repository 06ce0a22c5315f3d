"""What would have kept a text in a request. Only what is sure to work is offered, so a smaller budget may do too."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from ctxfold.explain.reasons import Reason
from ctxfold.explain.request import FittedRequest, Piece
from ctxfold.folding.limits import limits_of
from ctxfold.formats.catalog import model_facts
from ctxfold.formats.context import excess_images, images_in
from ctxfold.history import Entry, Voice
from ctxfold.recall import need

HEADROOM = 1.03  # for the tags around pins and documents, and a token ratio that moves
OWN_SHARE = 0.65  # of the budget: what the opening quotations of a user's chat and a coming tool loop leave
FRAME_TOKENS = 20  # of one pin or document


@dataclass(frozen=True, slots=True)
class Advice:
    text: str
    settings: dict[str, Any] = field(default_factory=dict)  # those to change, if it is about settings


def advice_for(fitted: FittedRequest, piece: Piece, reason: Reason, text: str, *, was_forced: bool) -> list[Advice]:
    if reason.action in ("later", "replaced") or not fitted.inputs.settings.enabled:
        return []
    found = []
    if fitted.knows_settings and (reason.fold or reason.on_arrival) and not fitted.compaction_after(piece.entry):
        narrow = _larger_result(fitted, piece) if reason.on_arrival else None
        found += [narrow] if narrow else _whole_history(fitted, was_forced=was_forced)
    if _has_room_for_pin(fitted, text):
        found.append(Advice("pin() with this text: a pin is in every request, word for word."))
    return found


def _larger_result(fitted: FittedRequest, piece: Piece) -> Advice | None:
    """For output of the turn under way, if the request had room for it and for any that came after it."""
    inputs, entry = fitted.inputs, piece.entry
    request = inputs.log.request_at(fitted.line[-1])
    if entry.number <= fitted.plan.fold.last or (request and entry.depth < request.depth):
        return None
    since = [inputs.log.entry(number) for number, _ in fitted.plan.fresh if number >= entry.number]
    sent = sum(inputs.tokenizer.count(short.text) for (n, _), short in fitted.plan.fresh.items() if n >= entry.number)
    if (fitted.request.tokens - sent + sum(e.message.tokens for e in since)) * HEADROOM > inputs.limits.trigger:
        return None
    changes = {"fresh_result_tokens": _round_up(max(_output_sizes(entry)))}
    return Advice(f"{_listed(changes)} when it arrived: the request had room for the whole output.", changes)


def _whole_history(fitted: FittedRequest, *, was_forced: bool) -> list[Advice]:
    """The settings under which nothing so far would have been folded or shortened, if the model takes that much."""
    inputs, settings = fitted.inputs, fitted.inputs.settings
    facts = model_facts(settings.model, inputs.format.name)
    entries = [*inputs.documents, *map(inputs.log.entry, fitted.line[fitted.dropped :])]
    images = list(images_in([entry.message for entry in entries]))
    pins = [inputs.log.pins[number] for number in (*fitted.plan.fold.pins, *(p.pin for p in fitted.plan.placed))]
    tokens = inputs.system_tokens + inputs.tool_tokens + sum(entry.message.tokens for entry in entries)
    tokens += sum(inputs.tokenizer.count(pin.text) for pin in pins) + FRAME_TOKENS * (len(pins) + len(inputs.documents))
    tokens += sum(inputs.deferred_tokens.values()) + sum(image.price - image.tokens for image in images)
    contexts = (inputs.log.contexts[entry.number].texts for entry in entries if entry.number in inputs.log.contexts)
    tokens += max((inputs.tokenizer.count("\n\n".join(texts)) + 2 * FRAME_TOKENS for texts in contexts), default=0)
    if settings.user:  # excerpts from other chats would bring on a fold, if they lacked room
        tokens = int((tokens + need.MOST_TOKENS) / OWN_SHARE)
    needed = _round_up(tokens * max(inputs.limits.ratio, facts.margin) * HEADROOM / settings.trigger)
    if fitted.dropped or needed > (facts.window or needed) or excess_images(images, facts.images):
        return []
    budget = max(needed, inputs.limits.stated_budget)
    changes: dict[str, Any] = {"budget": budget}
    changes |= {"strategy": "hybrid"} if inputs.limits.preset.slides else {}
    changes |= {"fold_on": "trigger"} if settings.fold_on != "trigger" else {}
    largest = max((size for entry in entries if entry.depth >= 0 for size in _output_sizes(entry)), default=0)
    if largest > limits_of(replace(settings, budget=budget), facts, None).fresh_result:
        changes["fresh_result_tokens"] = _round_up(largest)
    unforced = ", and no fold on demand" * was_forced
    return [Advice(f"{_listed(changes)}{unforced}: the whole history so far would have been sent as it is.", changes)]


def _has_room_for_pin(fitted: FittedRequest, text: str) -> bool:
    inputs = fitted.inputs
    room = inputs.limits.budget - inputs.system_tokens - inputs.tool_tokens
    room -= sum(inputs.tokenizer.count(pin.text) + FRAME_TOKENS for pin in inputs.log.given.values())
    return inputs.limits.preset.folds and inputs.tokenizer.count(text) + FRAME_TOKENS <= room // 2


def _output_sizes(entry: Entry) -> Iterator[int]:
    yield from (result.tokens for result in entry.message.results)
    if entry.voice is Voice.TOOL and not entry.message.results:
        yield entry.message.tokens


def _round_up(tokens: float) -> int:
    """To two digits, as a person would set it."""
    step: int = 10 ** max(len(str(int(tokens))) - 2, 0)
    return math.ceil(tokens / step) * step


def _listed(settings: dict[str, Any]) -> str:
    return ", ".join(f"{name}={value}" for name, value in settings.items())
