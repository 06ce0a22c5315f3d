import re
import threading

from tests.chats import assistant, small_talk, system, text_of, user
from tests.core.promises import check_request
from tests.summarizer.server import GOOD

BUDGET = 2000
RULE = "Never touch the production database."


def history(turns=30):
    return [system(), user(RULE), assistant("Understood."), *small_talk(turns), user("And the next one?")]


def check_sound(fitted, messages):
    check_request(fitted, messages, "openai", BUDGET)
    assert RULE in text_of(fitted.messages)


def summary_of(fitted):
    found = re.search(r"\n(?:A model's notes|模型对) .*((?:\n> .*)+)", text_of(fitted.messages))
    return found[1].replace("\n> ", "\n").strip() if found else ""


def our_threads():
    return [thread for thread in threading.enumerate() if thread.name.startswith("ctxfold")]


def let_finish():
    """Stands for the time between two turns."""
    for thread in our_threads():
        thread.join(20)


class Model:
    """A summarizer that keeps its prompts, and answers only while its gate is open."""

    def __init__(self, reply=GOOD):
        self.reply, self.prompts, self.gate = reply, [], threading.Event()
        self.gate.set()

    def __call__(self, prompt):
        self.prompts.append(prompt)
        self.gate.wait(20)
        return self.reply(prompt) if callable(self.reply) else self.reply
