"""Small histories in the OpenAI chat format, and ways to read a request."""

import json
import random

TOPICS = """garden harbour violin glacier bakery compass lantern meadow orchard pottery quarry saddle thimble valley
walnut anchor bridge candle desert engine feather granite hammock island jungle kettle ladder marble needle"""


def system(text="You are a careful assistant."):
    return {"role": "system", "content": text}


def user(text):
    return {"role": "user", "content": text}


def assistant(text):
    return {"role": "assistant", "content": text}


def call(call_id, name="lookup", **arguments):
    function = {"name": name, "arguments": json.dumps(arguments, ensure_ascii=False)}
    return {
        "role": "assistant",
        "content": None,
        "tool_calls": [{"id": call_id, "type": "function", "function": function}],
    }


def result(call_id, text):
    return {"role": "tool", "tool_call_id": call_id, "content": text}


def prose(seed, sentences):
    """About ten tokens a sentence, and different for each seed."""
    rng, words = random.Random(seed), TOPICS.split()
    return " ".join("The {} stands beside the {} near the {}.".format(*rng.sample(words, 3)) for _ in range(sentences))


def small_talk(turns, start=0):
    """About a hundred tokens a turn."""
    pairs = (
        (user(f"Describe scene {n}. {prose(n, 2)}"), assistant(prose(-n - 1, 7))) for n in range(start, start + turns)
    )
    return [message for pair in pairs for message in pair]


def tool_rounds(rounds, sentences=30, start=0):
    pairs = ((call(f"c{n}", page=n), result(f"c{n}", prose(n, sentences))) for n in range(start, start + rounds))
    return [message for pair in pairs for message in pair]


def text_of(value):
    """Every string in a message or a request."""
    if isinstance(value, dict):
        value = list(value.values())
    return "\n".join(map(text_of, value)) if isinstance(value, list) else str(value)


def actions(report):
    return [fate.action for fate in report.messages]
