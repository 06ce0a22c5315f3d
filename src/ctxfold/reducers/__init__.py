"""Shortening a tool's output, or any long text, to a number of tokens.

Each kind of text has a file, whose reducer takes a `Job` and returns None if the text is not of its kind.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from ctxfold.history import Call
from ctxfold.reducers import (
    binary,
    build_output,
    diff,
    json_data,
    listing,
    log,
    plain,
    prose,
    source_code,
    table,
    web_page,
    wrapped,
)
from ctxfold.reducers import custom as custom_reducers
from ctxfold.reducers.job import Job
from ctxfold.reducers.noise import without_noise
from ctxfold.reducers.output import ToolOutput
from ctxfold.reducers.query import Query
from ctxfold.text.tokens import Tokenizer

__all__ = ["ToolOutput", "reduce"]

Reducer = Callable[[Job], str | None]

# These read the text as it came, since removing noise from it could break its syntax.
STRUCTURED: tuple[Reducer, ...] = (json_data.reduce, json_data.reduce_lines, binary.reduce, wrapped.reduce_tagged)
# The first to accept a text reduces it, so the kinds with the surest signs lead.
KINDS: tuple[Reducer, ...] = (
    web_page.reduce,
    source_code.reduce_file,
    wrapped.reduce_fenced,
    wrapped.reduce_pasted,
    diff.reduce,
    table.reduce,
    prose.reduce_markdown,
    build_output.reduce_with_totals,
    log.reduce,
    build_output.reduce,
    listing.reduce_hits,
    listing.reduce_paths,
    source_code.reduce,
    log.reduce_repetitive,
    prose.reduce,
)


def reduce(
    text: str,
    tokens: int,
    *,
    ref: str,
    tokenizer: Tokenizer,
    question: str = "",
    call: Call | None = None,
    custom: Sequence[Callable[..., str | None]] = (),
    warn: Callable[[str], None] | None = None,
) -> str:
    """The text if it fits. Else what matters most in it, within the tokens, with a note that gives the ref."""
    if tokenizer.fits(text, tokens):
        return text
    warn = warn or (lambda _: None)
    job = Job(text, tokens, ref, tokenizer, Query(question, call), partial(_by_kind, warn=warn))
    return (custom_reducers.reduce(job, custom, warn) if custom else None) or job.dispatch(job)


def _by_kind(job: Job, warn: Callable[[str], None]) -> str:
    try:
        if reduced := _first(STRUCTURED, job):
            return reduced
        cleaned = binary.without_base64(without_noise(job.text), job.ref)
        if cleaned != job.text and cleaned.strip():
            if whole := _whole(job, cleaned):
                return whole
            job = replace(job, text=cleaned, is_whole=job.is_whole and cleaned.count("\n") == job.text.count("\n"))
        if reduced := _first(KINDS, job):
            return reduced
    except Exception as error:  # a fault in one reducer must not fail the request
        warn(f"{job.ref} was reduced as plain text, because its reducer failed: {type(error).__name__}: {error}")
    return plain.reduce(job)


def _first(reducers: Sequence[Reducer], job: Job) -> str | None:
    return next(filter(None, (reducer(job) for reducer in reducers)), None)


def _whole(job: Job, cleaned: str) -> str | None:
    """All of the cleaned text, if the noise alone made it too long."""
    if not job.tokenizer.fits(cleaned, job.tokens):
        return None
    if f"left out; ref {job.ref}]" in cleaned:
        return cleaned
    note = job.note(len(job.text) - len(cleaned), len(job.text), "characters", "only terminal noise")
    return whole if job.tokenizer.fits(whole := f"{note}\n{cleaned}", job.tokens) else None
