"""The kinds of text, and the order in which they are tried.

A reducer takes a `Job`, and returns None if the text is not of its kind. It is loaded when a text first reaches it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from importlib import import_module

from ctxfold.reducers import binary, plain
from ctxfold.reducers.job import Job
from ctxfold.reducers.noise import without_noise

# These read the text as it came, since removing noise from it could break its syntax.
STRUCTURED = ("json_data.reduce", "json_data.reduce_lines", "binary.reduce", "wrapped.reduce_tagged")
# The first to accept a text reduces it, so the kinds with the surest signs lead.
KINDS = (
    "json_data.reduce_broken",
    "web_page.reduce",
    "source_code.reduce_file",
    "wrapped.reduce_fenced",
    "wrapped.reduce_pasted",
    "blocks.reduce_commits",
    "diff.reduce",
    "listing.reduce_tree",
    "table.reduce",
    "prose.reduce_markdown",
    "build_output.reduce_with_totals",
    "blocks.reduce_items",
    "log.reduce",
    "build_output.reduce",
    "listing.reduce_hits",
    "listing.reduce_paths",
    "source_code.reduce",
    "table.reduce_headless",
    "log.reduce_repetitive",
    "prose.reduce",
)


def reduce_by_kind(job: Job) -> str:
    try:
        if reduced := _first(STRUCTURED, job):
            return reduced
        cleaned = binary.without_base64(without_noise(job.text), job.ref)
        if cleaned != job.text and cleaned.strip():
            if whole := _whole(job, cleaned):
                return whole
            removed = max(job.text.count("\n") - cleaned.count("\n"), 0)
            job = replace(job, text=cleaned, is_whole=job.is_whole and not removed, removed_lines=removed)
        if not job.has_too_many_lines and (reduced := _first(KINDS, job)):
            return reduced
    except Exception as error:  # a fault in one reducer must not fail the request
        job.warn(f"{job.ref} was reduced as plain text, because its reducer failed: {type(error).__name__}: {error}")
    return plain.reduce(job)


def _first(names: Sequence[str], job: Job) -> str | None:
    return next(filter(None, (_load(name)(job) for name in names)), None)


@cache
def _load(name: str) -> Callable[[Job], str | None]:
    module, function = name.split(".")
    reducer: Callable[[Job], str | None] = getattr(import_module(f"{__package__}.{module}"), function)
    return reducer


def _whole(job: Job, cleaned: str) -> str | None:
    """All of the cleaned text, if the noise alone made it too long."""
    if not job.tokenizer.fits(cleaned, job.tokens):
        return None
    if f"left out; ref {job.ref}]" in cleaned:
        return cleaned
    remark = "only control codes, overwritten text and lines with a bar"
    note = job.note(len(job.text) - len(cleaned), len(job.text), "characters", remark)
    return whole if job.tokenizer.fits(whole := f"{note}\n{cleaned}", job.tokens) else None
