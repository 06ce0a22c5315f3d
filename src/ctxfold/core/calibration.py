"""Learning the model's tokens for each of ours from the usage that it reports."""

from __future__ import annotations

# A smaller request is mostly the provider's framing, and says little about its tokenizer.
LEAST_TOKENS = 50
# Outside these bounds, the usage is of another request, or leaves out what the server had cached.
LEAST_RATIO, MOST_RATIO = 0.6, 4.0
# Added to the measured ratio, since the next request has other text. More wastes budget; less risks an overflow.
SAFETY = 1.02


def learned_ratio(current: float | None, reported: int, counted: int) -> float | None:
    """The new ratio, or None if it stays. It rises at once and falls by halves, since too low a count overflows."""
    if counted < LEAST_TOKENS or not LEAST_RATIO * counted <= reported <= MOST_RATIO * counted:
        return None
    measured = reported / counted * SAFETY
    if current is None or measured > current * SAFETY:
        return round(measured, 3)
    return round((current + measured) / 2, 3) if measured < current / SAFETY else None
