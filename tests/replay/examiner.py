"""A scripted model for the quiz. It knows nothing but the text of the prompt that it is given."""

import re

from tests.chats import assistant, prose, user

FACT = re.compile(r"The code of (locker-\d+) is (K-\d+)")


def history_with_facts(count=36):
    """The user tells a fact in each turn, and each reply is long."""
    turns = ((user(f"The code of locker-{n} is K-{7000 + 13 * n}."), assistant(prose(n, 14))) for n in range(count))
    return [message for turn in turns for message in turn]


def inside(tag, prompt):
    found = re.search(f"<{tag}>(.*)</{tag}>", prompt, re.DOTALL)
    return found[1] if found else ""


def examiner(request):
    prompt = request.prompt
    facts = dict(FACT.findall(inside("conversation", prompt)))
    if sheet := inside("answers", prompt):
        return "\n".join(_marks(sheet))
    if questions := re.findall(r"Q(\d+): What is the code of (\S+)\?", inside("questions", prompt)):
        return "\n".join(f"A{number}: {facts.get(locker, 'unknown')}" for number, locker in questions)
    if "twelve questions" in prompt:
        spread = [[*facts.items()][n * len(facts) // 12] for n in range(12)]
        pairs = (f"**Q{n}:** What is the code of {one}?\n**A{n}:** {code}" for n, (one, code) in enumerate(spread, 1))
        return "Here they are.\n\n" + "\n\n".join(pairs)
    return " ".join(f"The code of {locker} is {code}." for locker, code in [*facts.items()][::2])  # a lossy summary


def _marks(sheet):
    for question in sheet.split("Question: ")[1:]:
        right = re.search("Right answer: (.*)", question)[1]
        yield from (f"{label}: {int(given == right)}" for label, given in re.findall(r"(M\d+): (.*)", question))
