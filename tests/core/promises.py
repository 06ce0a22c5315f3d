"""The promises, as checks on one request and on two in a row."""

import re

from ctxfold.formats import FORMATS, detect, digest
from ctxfold.formats.meter import Meter
from ctxfold.text.tokens import tokenizer
from tests.chats import text_of
from tests.provider_rules import refusals

METER = Meter(tokenizer())
EXCERPTS = re.compile(r"<recalled>.*?</recalled>", re.DOTALL)


def check_request(fitted, history, format_name, budget):
    messages, report = fitted.messages, fitted.report
    counted = sum(FORMATS[format_name].read(message, METER).tokens for message in messages)
    assert counted <= report.tokens_after <= budget
    assert refusals(format_name, messages) == []
    if history[0].get("role") in ("system", "developer"):
        assert messages[0] == history[0]
    assert len(report.messages) == len(history)
    for fate, message in zip(report.messages, history, strict=True):
        if fate.action != "kept":
            original, read = fitted.expand(fate.ref), FORMATS[format_name].read(message, METER)
            assert all(text in original for text in (read.text, *(result.text for result in read.results)))
    assert sum(report.layers.values()) == report.tokens_after


def check_request_is_whole(fitted, history, format_name):
    readings = (FORMATS[format_name].read(message, METER) for message in reversed(history))
    request = next((m.text for m in readings if m.role == "user" and m.text and "<system-reminder>" not in m.text), "")
    reduced = any(warning.startswith("the request") for warning in fitted.report.warnings)
    assert reduced or all(line in text_of(fitted.messages) for line in request.splitlines())


def check_prefix(before, after, format_name=None):
    """Every message is sent again as it was. Only cache markers may move, and only excerpts may go."""
    wire, following = FORMATS[format_name or detect(before.messages) or "openai"], iter(after.messages)
    new = next(following, None)
    for old in before.messages:
        if wire.name == "bedrock" and new and old is before.messages[-1]:  # Converse joins a new pin to it, as a block
            new = {**new, "content": [block for block in new["content"] if not _is_added_pin(block, old)]}
        if new is None or digest(old) != digest(new):
            assert before.report.layers["recalled"] and EXCERPTS.search(text_of(old))
            if not any((rest := _without_excerpts(wire.read(old, METER)))[1:]):
                continue  # the excerpts were a message of their own
            assert new is not None and rest == _without_excerpts(wire.read(new, METER))
        new = next(following, None)


def _is_added_pin(block, message):
    return block.get("text", "").startswith("<standing_instructions>") and block not in message["content"]


def _without_excerpts(message):
    return message.role == "assistant", EXCERPTS.sub("", message.text).split(), message.results, message.attachments
