"""What a report says of the summarizer. It has its own module because the summarizer is slow to import."""

from dataclasses import dataclass


@dataclass(slots=True)
class SummarizerUsage:
    """What the summarizer did since the request before, in the background too."""

    calls: int = 0
    failed: int = 0  # calls that brought no reply
    rejected: int = 0  # replies that were of no use
    trimmed: int = 0  # replies that lost sentences to the checks or the cap
    input_tokens: int = 0
    output_tokens: int = 0
    seconds: float = 0.0  # in calls
    waited: float = 0.0  # seconds by which this request was held up
