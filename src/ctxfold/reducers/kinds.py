"""The kinds of text, and the order in which they are tried.

A reducer takes a `Reduction`, and returns None if the text is not of its kind. Its module is loaded when a text
first reaches it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from importlib import import_module

from ctxfold.reducers import binary, plain
from ctxfold.reducers.noise import without_noise
from ctxfold.reducers.reduction import Reduction

NOISE = "only control codes, overwritten text and lines with a bar"

# These read the text as it came, since removing noise from it could break its syntax.
STRUCTURED = ("json_data.reduce", "json_data.reduce_lines", "binary.reduce", "wrapped.reduce")
# The first to accept a text reduces it, so the kinds with the surest signs lead.
KINDS = (
    "json_data.reduce_broken",
    "web_page.reduce",
    "source_code.reduce_file",
    "diff.reduce",
    "listing.reduce_tree",
    "prose.reduce_markdown",
    "build_output.reduce_with_totals",
    "table.reduce",
    "log.reduce",
    "build_output.reduce",
    "listing.reduce_hits",
    "listing.reduce_paths",
    "source_code.reduce",
    "table.reduce_headless",
    "prose.reduce",
)


def reduce_by_kind(reduction: Reduction) -> str:
    try:
        if (reduced := _first(STRUCTURED, reduction)) is not None:
            return reduced
        cleaned = binary.without_base64(without_noise(reduction.text), reduction.ref)
        if cleaned != reduction.text and cleaned.strip():
            # If the noise alone made the text too long, all the rest stays. Base64 has left a note of its own.
            total, has_note = len(reduction.text), f"; ref {reduction.ref}]" in cleaned
            note = "" if has_note else reduction.note(total - len(cleaned), total, remark=NOISE)
            if whole := reduction.fitting(note + cleaned):
                return whole
            removed = max(reduction.text.count("\n") - cleaned.count("\n"), 0)
            reduction = replace(reduction, text=cleaned, removed_lines=removed)
        if not reduction.has_too_many_lines and (reduced := _first(KINDS, reduction)):
            return reduced
    except Exception as error:  # a fault in one reducer must not fail the request
        reduction.warn(
            f"{reduction.ref} was reduced as plain text, because its reducer failed: {type(error).__name__}: {error}"
        )
    return plain.reduce(reduction)


def _first(names: Sequence[str], reduction: Reduction) -> str | None:
    return next((text for name in names if (text := _load(name)(reduction)) is not None), None)


@cache
def _load(name: str) -> Callable[[Reduction], str | None]:
    module, function = name.split(".")
    reducer: Callable[[Reduction], str | None] = getattr(import_module(f"{__package__}.{module}"), function)
    return reducer
