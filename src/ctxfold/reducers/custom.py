"""Running a user's own reducers, which may pass, fail or write too much."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ctxfold.reducers import ToolOutput
from ctxfold.reducers.json_text import load, with_note
from ctxfold.reducers.reduction import Reduction

# Beside the note's own tokens: joining it to the text can cost a few.
SLACK = 3


def reduce_custom(reduction: Reduction, reducers: Sequence[Callable[..., str | None]]) -> str | None:
    if not reducers:
        return None
    total, call, warn = len(reduction.text), reduction.query.call, reduction.warn
    room = reduction.tokens - reduction.tokenizer.count(with_note({}, reduction.note(total, total))) - SLACK
    if room <= 0:
        return None
    output = ToolOutput(
        text=reduction.text,
        tokens=room,
        question=reduction.query.question,
        tool=call.name if call else "",
        arguments=call.arguments if call else "",
        count=reduction.tokenizer.count,
    )
    for reducer in reducers:
        name = getattr(reducer, "__name__", type(reducer).__name__)
        try:
            text: object = reducer(output)
        except Exception as error:
            warn(f"The reducer {name} failed on {reduction.ref} and was passed over: {type(error).__name__}: {error}")
            continue
        if text is None:
            continue
        if not isinstance(text, str):
            warn(f"The reducer {name} returned {type(text).__name__}, not str or None, and was passed over.")
            continue
        note = reduction.note(total - len(text), total)
        noted = with_note(value, note) if isinstance(value := load(text), dict | list) else note + text
        if reduction.tokenizer.fits(noted, reduction.tokens):
            return noted
        warn(
            f"The reducer {name} returned more than the {room} tokens allowed for {reduction.ref} and was passed over."
        )
    return None
