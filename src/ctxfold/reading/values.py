"""The exact values that a message's author wrote, as against those that a tool printed."""

from __future__ import annotations

from ctxfold.history import Entry, Voice
from ctxfold.reading.actions.calls import parsed_arguments
from ctxfold.reading.once import once
from ctxfold.text.values import exact_values

READ_OF_A_TEXT = 2000  # characters


@once
def spoken_values(entry: Entry) -> list[str]:
    """Those in its words and in the arguments of its calls."""
    if entry.voice not in (Voice.USER, Voice.ASSISTANT):
        return []
    arguments = (str(value) for call in entry.message.calls for value in parsed_arguments(call).values())
    return exact_values("\n".join(text[:READ_OF_A_TEXT] for text in (entry.message.text, *arguments)))
