"""A small shop's source, and histories in which an agent works on it."""

import itertools
import re

import ctxfold
from tests.chats import call, prose, result, system, text_of, user

SOURCE = "\n".join(f"def price_{n}(order):\n    return order.total * {n}.25  # rate {n}\n" for n in range(12))
OLD, NEW = "    return order.total * 3.25  # rate 3", "    total = order.total\n    return round(total * 3.25, 2)"
ids = itertools.count()


def step(name, output="ok", **arguments):
    call_id = f"w{next(ids)}"
    return [call(call_id, name, **arguments), result(call_id, output)]


def numbered(text, first=1, mark="→"):
    return "\n".join(f"{number:6}{mark}{line}" for number, line in enumerate(text.split("\n"), first))


def history(*steps):
    research = (step("web_search", prose(n, 60), query=f"scene {n}") for n in range(20))
    return [system(), user("Round the prices."), *itertools.chain(*steps, *research)]


def request(*steps, budget=8000, **settings):
    return text_of(ctxfold.fit(history(*steps), budget=budget, **settings).messages)


def working_set(*steps):
    found = re.search(r"<working_set>.*</working_set>", request(*steps), re.DOTALL)
    return found[0] if found else ""
