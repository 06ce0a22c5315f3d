"""Histories that hide one detail, and a way to live through a history request by request."""

from ctxfold.formats import FORMATS
from tests.chats import assistant, call, prose, result, system, tool_rounds, user
from tests.core.promises import METER

DETAIL = "the heron nests behind the old lighthouse"


def page(sentences):
    """The detail is in the middle of a sentence, in the middle of the page, where no reducer looks for it."""
    return f"{prose(1, sentences)} The lantern stands where {DETAIL} near the valley. {prose(2, sentences)}"


def long_job(rounds=20):
    """The detail is in m3."""
    opening = [
        system(),
        user("Read the pages for FIN-2041."),
        call("first", "read", path="a"),
        result("first", page(20)),
    ]
    return [*opening, *tool_rounds(rounds)]


def chat_with_detail(turns, at):
    replies = (page(3) if turn == at else prose(turn, 7) for turn in range(turns))
    pairs = ((user(f"Describe scene {turn}."), assistant(reply)) for turn, reply in enumerate(replies))
    return [*(message for pair in pairs for message in pair), user("Write a haiku.")]


def request_ends(messages, format_name="openai"):
    roles = [FORMATS[format_name].read(message, METER).role for message in messages]
    replies = [end for end in range(1, len(roles)) if roles[end] == "assistant" and roles[end - 1] in ("user", "tool")]
    return [*replies, len(messages)]


def live(chat, messages, format_name="openai", **request):
    """The last result."""
    return [chat.fit(messages[:end], **request) for end in request_ends(messages, format_name)][-1]
