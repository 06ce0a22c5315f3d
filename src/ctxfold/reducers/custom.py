"""Running a user's own reducers, which may pass, fail or write too much."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ctxfold.reducers.job import Job
from ctxfold.reducers.json_text import load, with_note
from ctxfold.reducers.output import ToolOutput

# Beside the note's own tokens: joining it to the text can cost a few.
SLACK = 3


def reduce_custom(job: Job, reducers: Sequence[Callable[..., str | None]]) -> str | None:
    if not reducers:
        return None
    total, call, warn = len(job.text), job.query.call, job.warn
    room = job.tokens - job.tokenizer.count(with_note({}, job.note(total, total, "characters"))) - SLACK
    if room <= 0:
        return None
    output = ToolOutput(
        text=job.text,
        tokens=room,
        question=job.query.question,
        tool=call.name if call else "",
        arguments=call.arguments if call else "",
        count=job.tokenizer.count,
    )
    for reducer in reducers:
        name = getattr(reducer, "__name__", type(reducer).__name__)
        try:
            text: object = reducer(output)
        except Exception as error:
            warn(f"The reducer {name} failed on {job.ref} and was passed over: {type(error).__name__}: {error}")
            continue
        if text is None:
            continue
        if not isinstance(text, str):
            warn(f"The reducer {name} returned {type(text).__name__}, not str or None, and was passed over.")
            continue
        note = job.note(max(total - len(text), 0), total, "characters")
        noted = with_note(value, note) if isinstance(value := load(text), dict | list) else f"{note}\n{text}"
        if job.tokenizer.fits(noted, job.tokens):
            return noted
        warn(f"The reducer {name} returned more than the {room} tokens allowed for {job.ref} and was passed over.")
    return None
