"""Keeps a request within its provider's limit on the number of images."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ctxfold.folding.plan import Plan, PlanInput
from ctxfold.folding.shorten import LEAST_TOKENS, Piece, pieces_of, shorten
from ctxfold.formats.context import excess_images
from ctxfold.history import Round
from ctxfold.history.records import Shortened
from ctxfold.reading.rounds import rounds_of

REASON = "over the limit on images"
KEPT_SHARE = 0.5  # of the limit, so that the next image does not bring on another fold


def oldest_images_left_out(inputs: PlanInput, plan: Plan, rounds: Sequence[Round]) -> list[Shortened]:
    """A text loses all of its images or none, and the newest that has any keeps them."""
    if inputs.limits.images is None:
        return []
    kept = rounds_of([inputs.log.entry(number) for number in plan.fold.kept])
    pieces = [piece for round_ in (*kept, *rounds) for piece in _with_images(inputs, plan, round_)]
    images = [image for piece in pieces for image in piece.part.images]
    if not (excess := excess_images(images, inputs.limits.images)):
        return []
    left, most, shortened = len(images), (len(images) - excess) * KEPT_SHARE, []
    for piece in pieces[:-1]:
        if left <= most:
            break
        left -= len(piece.part.images)
        shortened.append(shorten(inputs, piece, piece.tokens + LEAST_TOKENS * 2, "", REASON))
    if excess_images(images[-left:], inputs.limits.images):
        inputs.warn(f"{pieces[-1].ref} has {left} images, more than the provider takes in one request")
    return shortened


def _with_images(inputs: PlanInput, plan: Plan, round_: Round) -> Iterator[Piece]:
    if any(entry.message.images or any(r.images for r in entry.message.results) for entry in round_.entries):
        for piece in pieces_of(inputs, plan, round_):
            if piece.part.images and piece.result not in plan.shortened.get(piece.entry.number, ()):
                yield piece
