"""Histories whose messages depend on one another, judged by rules that share no code with ctxfold."""

import copy
import itertools
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

import ctxfold
from ctxfold.formats import FORMATS
from tests.chats import assistant, prose, text_of, user
from tests.core.promises import METER, check_prefix
from tests.histories import history, png, tools
from tests.provider_rules import BoundThinking, losses, refusals

MODELS = {"anthropic": "claude-opus-5-5", "responses": "gpt-5"}
CLAUDE = {"model": "claude-opus-5-5", "format": "anthropic"}
SUMMARY = {"type": "compaction", "content": "The user is planning walks."}
signatures = itertools.count()


def text(words):
    return {"type": "text", "text": words}


def step(n, output, **fields):
    use = {"type": "tool_use", "id": f"toolu_{n}", "name": "look", "input": {"n": n}, **fields}
    return [assistant([use]), user([{"type": "tool_result", "tool_use_id": f"toolu_{n}", "content": output}])]


@given(st.sampled_from(list(MODELS)), st.integers(0, 2**32), st.integers(1, 15), st.integers(5000, 30_000))
def test_a_fit_keeps_what_its_messages_depend_on(format_name, seed, turns, budget):
    messages = history(random.Random(seed), format_name, turns, linked=True)
    settings = {"model": MODELS[format_name], "format": format_name, "budget": budget}
    fitted = ctxfold.fit(messages, tools=tools(format_name), documents=["The gate code is 4417."], **settings)
    assert fitted.report.tokens_after <= budget
    assert refusals(format_name, fitted.messages) + losses(messages, fitted.messages) == []


@pytest.mark.parametrize("format_name", MODELS)
@pytest.mark.parametrize("seed", range(4))
def test_so_does_every_request_of_a_conversation(format_name, seed):
    messages, before = history(random.Random(seed), format_name, 16, linked=True), None
    roles = [FORMATS[format_name].read(message, METER).role for message in messages]
    chat = ctxfold.Conversation(model=MODELS[format_name], format=format_name, budget=6000)
    for end in (i for i in range(2, len(messages)) if roles[i] == "assistant" != roles[i - 1]):
        fitted = chat.fit(messages[:end], tools=tools(format_name))
        assert refusals(format_name, fitted.messages) + losses(messages[:end], fitted.messages) == []
        if before and not fitted.report.folded and format_name == "responses":
            check_prefix(before, fitted)
        before = fitted


class ThinkingChat:
    """A chat with a Claude that refuses thinking after any other prefix than its own."""

    def __init__(self, **settings):
        self.chat, self.claude = ctxfold.Conversation(**CLAUDE, budget=8000, **settings), BoundThinking()
        self.messages, self.frame = [], {"system": "Be brief.", "documents": ["The rate is 0.04."]}

    def say(self, words):
        """Returns how many thinking blocks were sent."""
        self.messages.append(user(words))
        sent = self.chat.fit(self.messages, **self.frame)
        assert self.claude.refusals(sent.messages, sent.system, sent.tools) == []
        reply = assistant([{"type": "thinking", "thinking": "Hm.", "signature": f"s{next(signatures)}"}, text("Yes.")])
        self.claude.replied(reply, sent.messages, sent.system, sent.tools)
        self.messages.append(reply)
        return sum("signature" in block for m in sent.messages if m["role"] == "assistant" for block in m["content"])


@pytest.mark.parametrize(
    ("change", "still_valid"),
    [
        (lambda talk: None, 3),
        (lambda talk: talk.chat.pin("Use per cent."), 3),
        (lambda talk: talk.frame.update(tools=[{"name": "look", "input_schema": {}, "defer_loading": True}]), 3),
        (lambda talk: talk.frame.update(documents=["The rate is 0.05."]), 0),
        (lambda talk: talk.frame.update(system="Be thorough."), 0),
        (lambda talk: talk.frame.update(tools=[{"name": "look", "input_schema": {}}]), 0),
        (lambda talk: talk.chat.unpin("p1"), 1),
        (lambda talk: talk.messages[4].update(content="Is it a different one?"), 2),
    ],
    ids=["none", "pin", "deferred tool", "document", "system", "tool", "unpin", "edit"],
)
def test_thinking_stays_exactly_while_its_prefix_does(change, still_valid):
    talk = ThinkingChat()
    talk.say("Is this the first question?")
    talk.chat.pin("Answer in English.")
    talk.say("Is this the second question?")
    talk.say("Is this the third question?")
    change(talk)
    assert talk.say("Is this the fourth question?") == still_valid
    assert talk.say("Is this the fifth question?") == still_valid + 1


def test_a_client_may_remove_the_oldest_thinking():
    talk = ThinkingChat()
    assert [talk.say(f"Is this question {n}?") for n in range(3)] == [0, 1, 2]
    del talk.messages[1]["content"][0]
    assert talk.say("Is this the last?") == 2


def test_thinking_that_was_made_without_our_document_goes():
    messages = [user("Hello."), assistant([{"type": "thinking", "thinking": "", "signature": "s"}, text("Hi.")])]
    messages.append(user("What is the rate?"))
    assert ctxfold.fit(messages, **CLAUDE).messages == messages
    assert ctxfold.fit(messages, documents=["It is 4%."], **CLAUDE).messages[1] == assistant([text("Hi.")])


def test_a_pin_waits_before_the_code_that_is_running():
    program = {"type": "server_tool_use", "id": "srv_1", "name": "code_execution", "input": {"code": "run()"}}
    messages = [user("Add them up."), *step(0, prose(1, 900), caller={"type": "code_execution", "tool_id": "srv_1"})]
    messages[1]["content"].insert(0, program)
    chat = ctxfold.Conversation(budget=4000, **CLAUDE)
    assert chat.fit(messages).messages == messages
    chat.pin("Use francs.")
    sent = chat.fit(messages).messages
    assert sent[-2:] == messages[-2:] and "Use francs." in text_of(sent)


def test_a_request_from_before_a_compaction_is_sent_after_it():
    messages = [user("Walk every path."), *(m for n in range(14) for m in step(n, prose(n, 60)))]
    messages[5]["content"].insert(0, SUMMARY)
    sent = ctxfold.fit(messages, budget=4000, **CLAUDE).messages
    assert sent[0] == messages[5] and refusals("anthropic", sent) == []
    assert text_of(sent[2]).endswith("Walk every path.")


def test_images_go_in_one_deep_fold_and_leave_their_refs():
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": png(2100, 8)}}
    chat, messages, folds = ctxfold.Conversation(budget=500_000, **CLAUDE), [user("Fill in the form.")], 0
    for n in range(30):
        messages += step(n, [text(f"Page {n}."), copy.deepcopy(image)])
        fitted = chat.fit(messages)
        assert losses(messages, fitted.messages) == [] and fitted.messages[-1] == messages[-1]
        folds += fitted.report.folded
    assert folds == 1
    assert "Page 0." in text_of(fitted.messages[2]) and "m3" in text_of(fitted.messages[2])


def test_a_pin_is_sent_when_the_newest_round_is_folded():
    messages = [user("Write the report."), *step(0, "saved")]
    messages[1]["content"][0]["input"] = {"text": prose(1, 400)}
    chat = ctxfold.Conversation(budget=2000, **CLAUDE)
    chat.fit(messages)
    chat.pin("Use francs.")
    first = chat.fit(messages)
    assert "Use francs." in text_of(first.messages)
    check_prefix(first, chat.fit([*messages, assistant("Done."), user("Thanks.")]))
