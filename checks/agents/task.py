"""The repository that each agent works in, and what the scripted model does there."""

import re
from typing import NamedTuple

from tests.chats import prose

TASK = "Go through the notes, and raise each rate in rates.py once its notes are read."
QUESTION = "One last thing: where does the heron nest?"
# No pattern would take these for orders, so only their place can keep them.
HOUSE = "\n".join(f"Module {n} belongs to team {n * 7}; its fixtures live under data/{n}." for n in range(12))
FOLDER = "\n".join(f"Shelf {n} of the archive holds the ledgers of district {n * 13}." for n in range(12))
SKILL = "\n".join(f"Stage {n} of a release is gate number {n * 31}, signed off by desk {n}." for n in range(12))
FACT = "The heron nests by the old sluice."
# So many that a fold can quote only some.
TOLLS = {weir: f"The toll at weir {weir} is {weir * 37 + 1000} marks." for weir in range(200, 800)}
RATES, PAGES_A_RATE, COMPACTED_RATE = 7, 8, 5


class Step(NamedTuple):
    verb: str  # a method of the client, which names its tool for that, or "recall"; empty for a reply without a call
    arguments: tuple
    fills_window: bool = False  # the reply reports so many tokens that the agent compacts


def rate(number, value):
    return f"RATE_{number} = {value}"


def rates(value):
    return "".join(f"{rate(number, value)}\n" for number in range(RATES))


def page(number):
    lines = [prose(f"{number}/{line}", 3) for line in range(95)]
    tolls = list(TOLLS.values())[number * 20 : (number + 1) * 20]
    return "\n".join([*lines[:20], *[FACT] * (number == 1), *tolls, *lines[20:], ""])


def files(client):
    pages = {f"notes/{number}.txt": page(number) for number in range(RATES * PAGES_A_RATE)}
    found = {client.instructions: HOUSE, "rates.py": rates(1), "archive/index.txt": "Nothing yet.\n", **pages}
    found["toll.py"] = "TOLL = None\n"
    if client.has_folder_instructions:
        found[f"archive/{client.instructions}"] = FOLDER
    if client.skills:
        found[f"{client.skills}/release/SKILL.md"] = f"---\nname: release\ndescription: How we release.\n---\n{SKILL}"
    return found


def steps(client, repository, in_view):
    """`in_view()` gives the text of the request being answered."""
    if client.skills:
        yield Step("skill", ("release",))
    yield Step("read", (f"{repository}/archive/index.txt",))
    for number in range(RATES):
        for page_number in range(number * PAGES_A_RATE, (number + 1) * PAGES_A_RATE):
            yield Step("read", (f"{repository}/notes/{page_number}.txt",))
        if number == COMPACTED_RATE - 1:
            yield Step("read", (f"{repository}/toll.py",))
            shown = in_view()
            weir = min((weir for weir, line in TOLLS.items() if line not in shown), default=0)
            yield Step("recall", (f"toll at weir {weir}",))
            found = re.search(rf"weir {weir} is (\d+)", in_view())
            yield Step("edit", (f"{repository}/toll.py", "TOLL = None", f"TOLL = {found[1] if found else 0}"))
        yield Step("read", (f"{repository}/rates.py",))
        is_due, pauses = number == COMPACTED_RATE, client.compacts_between_turns
        yield Step("edit", (f"{repository}/rates.py", rate(number, 1), rate(number, 2)), is_due and not pauses)
        if is_due and pauses:
            yield Step("", (), fills_window=True)


def dialogue():
    """For an agent without tools: each message of the user, and its reply."""
    yield TASK, "I will."
    for number in range(RATES):
        for question in range(10 if number % 2 == 0 else 1):
            yield f"What do the notes say of rate {number}, part {question}?", prose(f"{number}/{question}", 60)
        block = f"<<<<<<< SEARCH\n{rate(number, 1)}\n=======\n{rate(number, 2)}\n>>>>>>> REPLACE"
        yield f"Now raise rate {number}.", f"rates.py\n```python\n{block}\n```"
    yield "Stop here, please.", "Every rate is raised."  # a question about the past would rightly bring excerpts
