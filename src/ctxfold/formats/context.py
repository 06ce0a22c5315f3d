"""What a request costs and breaks as a whole, where that is not the sum of its messages. No format is named here."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from math import ceil

from ctxfold.formats.catalog import ImageLimit
from ctxfold.history import Image, Message, Role


def tokens_in_context(messages: Sequence[Message], deferred: Mapping[str, int], ratio: float) -> list[int]:
    """For each message of a request, the tokens that it puts before the model.

    That is none for what precedes a compaction, for a message that has expired, and for a result that goes to code.
    The message that first loads a deferred tool pays for it; `deferred` comes from `Format.deferred_tokens`. An image
    costs its price whatever `ratio` is, the model's tokens for each of ours.
    """
    sizes = [message.tokens for message in messages]
    prompt = next((index for index, message in enumerate(messages) if message.role is not Role.SYSTEM), len(messages))
    start = max((index for index, message in enumerate(messages) if message.restarts_context), default=prompt)
    last_heard = next((i for i in reversed(range(len(messages))) if messages[i].role in (Role.USER, Role.TOOL)), 0)
    sizes[prompt:start] = [0] * (start - prompt)
    unloaded, from_code = dict(deferred), set()
    for index in range(start, len(messages)):
        message = messages[index]
        if message.expires and index < last_heard:
            sizes[index] = 0
            continue
        for call in message.calls:
            if call.from_code:
                from_code.add(call.id)
        images = message.images
        for result in message.results:
            if result.call_id in from_code:
                sizes[index] -= result.tokens
            else:
                images += result.images
        for image in images:
            sizes[index] += ceil(image.price / ratio) - image.tokens
        for key in message.defines:
            sizes[index] += unloaded.pop(key, 0)
    return sizes


def excess_images(images: Sequence[Image], limit: ImageLimit | None) -> int:
    """How many of the request's images must go, oldest first, before the provider takes it."""
    if limit is None:
        return 0
    up_to_last_large = max((count for count, image in enumerate(images, 1) if image.side > limit.large_side), default=0)
    return max(len(images) - limit.most, min(len(images) - limit.most_if_large, up_to_last_large), 0)


def images_in(messages: Sequence[Message]) -> list[Image]:
    images: list[Image] = []
    for message in messages:
        for result in message.results:
            images += result.images
        images += message.images
    return images


def unsized_in(messages: Sequence[Message]) -> tuple[str, ...]:
    """The keys of the files whose size is a mere guess, once for each time that they are sent."""
    own = (key for message in messages for key in message.unsized)
    return (*own, *(key for message in messages for result in message.results for key in result.unsized))
