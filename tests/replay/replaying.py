"""Small recorded runs, and the command that replays them."""

import json
from pathlib import Path

from tests.chats import assistant, call, result, small_talk, user
from tests.cli.running import output

LINE = "retry_delay = base * 2 ** attempt  # doubles each time"
# A window of two turns that never has to fold for size: what is in view can be told by counting turns.
TWO_TURNS = ("--strategy", "window", "--keep-recent", "2", "--budget", "50000")


def saved(messages, name="chat.json"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(json.dumps(messages), encoding="utf-8")
    return name


def saved_lines(entries, name="log.jsonl"):
    Path(name).write_text("".join(json.dumps(entry) + "\n" for entry in entries), encoding="utf-8")
    return name


def replay(*arguments, input=None):
    return output("replay", *arguments, "--json", input=input)


def outcome(figures, strategy, budget=None):
    [found] = (one for one in figures["results"] if one["strategy"] == strategy and budget in (None, one["budget"]))
    return found


def requests(figures, strategy):
    return outcome(figures, strategy)["logs"][0]["requests"]


def missed(figures, strategy="window"):
    return [tuple(miss.values()) for miss in outcome(figures, strategy)["logs"][0]["missed"]]


def after_a_lookup(found, reply, turns_between=3):
    """A tool gives `found` in m3. Request `turns_between + 3` is answered with `reply`."""
    lookup = [user("Look it up."), call("c1"), result("c1", found), assistant("I have it.")]
    return [*lookup, *small_talk(turns_between), user("And now?"), reply]
