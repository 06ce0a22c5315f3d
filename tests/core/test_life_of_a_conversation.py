"""Appending, editing, retrying, rewinding, trimming, forking, pinning, folding and restarting, in any order."""

import copy
import random
import tempfile
from pathlib import Path

from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule

import ctxfold
from ctxfold.formats import FORMATS
from tests.chats import text_of
from tests.core.promises import METER, check_prefix, check_request, check_request_is_whole
from tests.histories import history, said

budgets = st.sampled_from([1500, 3000, 8000])


def broken_helper(_):
    raise RuntimeError("out of order")


class Life(RuleBasedStateMachine):
    chat = None

    @initialize(
        format_name=st.sampled_from(list(FORMATS)), seed=st.integers(0, 10**6), budget=budgets, fails=st.booleans()
    )
    def start(self, format_name, seed, budget, fails):
        self.folder = tempfile.TemporaryDirectory()
        self.format, self.budget = format_name, budget
        self.helpers = {"summarizer": broken_helper, "embedder": broken_helper} if fails else {}
        self.script = history(random.Random(seed), format_name, 30)
        self.roles = [FORMATS[format_name].read(message, METER).role for message in self.script]
        self.messages, self.told, self.secrets, self.pins, self.last = [], 0, [], [], None
        self.visited, self.trimmed = [], ""  # what was trimmed off is still on the branch, and may be quoted
        self.open()
        self.advance(1)

    def open(self):
        if self.chat:
            self.chat.close()
        store = Path(self.folder.name) / "memory.db"
        self.chat = ctxfold.Conversation("life", store=store, budget=self.budget, format=self.format, **self.helpers)

    def send(self, *, grown):
        untouched = copy.deepcopy(self.messages)
        fitted = self.chat.fit(self.messages)
        assert self.messages == untouched
        check_request(fitted, self.messages, self.format, self.budget)
        check_request_is_whole(fitted, self.messages, self.format)
        sent, told = text_of(fitted.messages), text_of(self.messages)
        assert all(pin.text in sent for pin in self.pins)
        assert not [secret for secret in self.secrets if secret in sent and secret not in told + self.trimmed]
        # On ground that was covered before, the decisions that were stored there come back into force.
        is_new = not any(earlier[: len(self.messages)] == self.messages for earlier, _ in self.visited[:-1])
        if grown and is_new and self.last and not fitted.report.folded:
            check_prefix(self.last, fitted, self.format)
        self.last = fitted
        self.visited.append((list(self.messages), self.told))

    def exchange(self, reply, request):
        return [said(self.format, "assistant", reply), said(self.format, "user", request)]

    def requests(self):
        readings = (FORMATS[self.format].read(message, METER) for message in self.messages)
        return [index for index, m in enumerate(readings) if m.role == "user" and not m.results]

    @rule(data=st.data())
    def return_to_any_earlier_request(self, data):
        messages, self.told = data.draw(st.sampled_from(self.visited))
        self.messages = list(messages)
        self.send(grown=False)

    @rule(data=st.data())
    def rewind_and_come_back(self, data):
        whole = self.messages
        self.messages = whole[: data.draw(st.sampled_from(self.requests())) + 1]
        self.send(grown=False)
        self.messages = whole
        self.send(grown=False)

    @rule(data=st.data())
    def trim_the_front(self, data):
        first, start = self.requests()[0], data.draw(st.sampled_from(self.requests()))
        self.trimmed += text_of(self.messages[first:start])
        del self.messages[first:start]
        self.send(grown=False)

    @rule(data=st.data())
    def fork(self, data):
        self.messages[data.draw(st.sampled_from(self.requests())) :] = [said(self.format, "user", "Let us try again.")]
        self.send(grown=False)

    @rule(steps=st.integers(1, 8))
    def advance(self, steps):
        for _ in range(steps):
            replies = range(self.told + 1, len(self.script))
            end = next((i for i in replies if self.roles[i] == "assistant" != self.roles[i - 1]), None)
            if end is None:
                return
            self.messages += self.script[self.told : end]
            self.told = end
            self.send(grown=True)

    @rule()
    def tell_a_secret(self):
        self.secrets.append(f"hunter-{len(self.secrets)}-7731x")
        self.messages += self.exchange("What is the password?", f"The vault password is {self.secrets[-1]}.")
        self.send(grown=True)

    @precondition(lambda self: "hunter-" in text_of(self.messages))
    @rule()
    def edit_a_secret_away(self):
        index = next(index for index, message in enumerate(self.messages) if "hunter-" in text_of(message))
        self.messages[index] = said(self.format, "user", "I would rather not say.")
        self.send(grown=False)
        self.messages += self.exchange("Anything else?", "What was the vault password?")
        self.send(grown=True)

    @rule()
    def retry(self):
        self.messages += self.exchange("A first try.", "Say more about that.")
        self.send(grown=True)
        self.messages[-2:] = self.exchange("A second try.", "Say more about this.")
        self.send(grown=False)

    @precondition(lambda self: len(self.pins) < 4)
    @rule()
    def pin(self):
        self.pins.append(self.chat.pin(f"Rule {random.Random(self.told + len(self.pins)).random()} holds."))
        self.pins = list({pin.ref: pin for pin in self.pins}.values())
        self.send(grown=self.messages[-1].get("role") != "system")  # on Anthropic that has to stay last

    @precondition(lambda self: self.pins)
    @rule()
    def unpin(self):
        pin = self.pins.pop()
        self.chat.unpin(pin.ref)
        self.send(grown=False)
        assert pin.text not in text_of(self.last.messages)

    @rule()
    def fold(self):
        self.chat.fold()
        self.send(grown=True)

    @rule()
    def restart(self):
        before = self.last
        self.open()
        self.send(grown=True)
        assert self.last.messages == before.messages

    @rule(budget=budgets)
    def change_the_budget(self, budget):
        self.budget = budget
        self.open()
        self.send(grown=False)

    def teardown(self):
        if self.chat:
            self.chat.close()
            self.folder.cleanup()


TestLife = Life.TestCase
TestLife.settings = settings(stateful_step_count=20, phases=[Phase.generate])  # shrinking takes minutes
