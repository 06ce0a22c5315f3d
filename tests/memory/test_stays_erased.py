"""Whatever a client does, what is erased is in no request and no stored byte, and all else is still there."""

import re
import shutil
import tempfile
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from hypothesis.stateful import run_state_machine_as_test as run

import ctxfold
from ctxfold import Conversation, InputError, Memory, StoreError
from tests.chats import assistant, call, result, small_talk, text_of, user
from tests.memory.samples import stored
from tests.memory.test_nothing_crosses import note_allergies
from tests.memory.test_transfer import exported, imported
from tests.postgres import query
from tests.provider_rules import refusals

ANY = st.integers(0, 99)
QUOTATIONS = re.compile(r"<(other_chats|recalled)>.*?</\1>", re.DOTALL)


@dataclass
class Client:
    """One chat as its client has it. It never takes anything out of its history."""

    chat: Conversation
    history: list = field(default_factory=list)
    given: list = field(default_factory=list)  # every history so far
    sent: list = field(default_factory=list)
    typed: set = field(default_factory=set)  # the words that its stored messages have from the user


class Erasing(RuleBasedStateMachine):
    """Each fact has a word of its own, by which it is found."""

    def __init__(self, url=None):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp())
        self.store = url or self.folder / "memory.db"
        if url:
            query(url, "DROP SCHEMA IF EXISTS ctxfold CASCADE")
        self.numbers, self.clients, self.opened = count(1), [], []
        self.memory, self.added = Memory(store=self.store, user="ann", summarizer=note_allergies), set()
        self.forgotten, self.deleted, self.backup, self.restored = set(), set(), None, ""

    def teardown(self):
        for chat in self.opened:
            chat.close()
        shutil.rmtree(self.folder)

    def open(self, history=()):
        self.opened.append(Conversation(f"chat {len(self.opened)}", store=self.store, user="ann", budget=1500))
        self.clients.append(Client(self.opened[-1], list(history)))
        return self.clients[-1]

    def pick(self, index):
        return self.clients[index % len(self.clients)]

    def fit(self, client):
        client.given.append(list(client.history))
        client.sent = client.chat.fit(client.history).messages
        assert refusals("openai", client.sent) == []
        assert not [word for word in self.forgotten | self.deleted if word in text_of(client.sent)]

    def answer(self, client, echoes=False):
        """The reply to a fact may repeat it."""
        words = [word for word in client.typed if client.history and word in str(client.history[-1]["content"])[-40:]]
        is_fact = echoes and words and client.history[-1]["role"] == "user"
        if client.history:
            client.history.append(assistant(f"So no {words[0]} for you." if is_fact else "OK."))

    def new_word(self):
        return f"zq{'abcdefghij'[(n := next(self.numbers)) % 10]}{'klmnopqrst'[n // 10]}berries"

    def tell(self, client, echoes=False):
        self.answer(client, echoes)
        client.typed.add(word := self.new_word())
        client.history.append(user(f"I am allergic to {word}."))
        self.fit(client)

    @initialize()
    def start(self):
        self.start_a_chat()

    @rule()
    def start_a_chat(self):
        self.tell(self.open())

    @rule(index=ANY, echoes=st.booleans())
    def tell_a_fact(self, index, echoes):
        self.tell(self.pick(index), echoes)

    @rule(index=ANY, echoes=st.booleans())
    def talk_until_it_folds(self, index, echoes):
        self.answer(client := self.pick(index), echoes)
        client.history += [*small_talk(14, 20 * len(client.history)), user("What did I say that I am allergic to?")]
        self.fit(client)

    @rule(index=ANY, then_forgets=st.booleans())
    def look_up(self, index, then_forgets):
        client, id = self.pick(index), f"r{len(self.pick(index).history)}"
        answer = client.chat.recall_tool({"query": "allergic"})
        client.history += [call(id, "recall_history", query="allergic"), result(id, answer)]
        if then_forgets:
            self.forget_a_fact(0, 0)
        self.fit(client)

    @rule(index=ANY)
    def pass_the_last_request_as_the_history(self, index):
        client = self.pick(index)
        client.history = list(client.sent)
        self.tell(client)

    @rule(index=ANY, copies_the_request=st.booleans())
    def go_on_under_a_new_id(self, index, copies_the_request):
        old = self.pick(index)
        new = self.open(old.sent if copies_the_request else old.history)
        own = [str(it["content"]).rpartition(">")[2] for it in new.history if it["role"] == "user"]
        new.typed = {word for word in old.typed if word in text_of(own)}
        self.tell(new)

    @rule(index=ANY, which=ANY)
    def forget_a_fact(self, index, which):
        client = self.pick(index)
        if words := sorted(client.typed - self.forgotten):
            word = words[which % len(words)]
            erased = client.chat.forget(self.ref_of(client, word))
            assert word in erased[0].text
            self.forgotten.add(word)

    @rule()
    def let_a_model_write_entries(self):
        self.memory.update()

    @rule()
    def add_an_entry(self):
        self.added.add(word := self.new_word())
        self.memory.add(f"Dislikes {word}.")

    @rule(which=ANY, by_subject=st.booleans())
    def forget_an_entry(self, which, by_subject):
        if entries := [entry for entry in self.memory.list() if entry.source != "user"]:
            entry = entries[which % len(entries)]
            word = entry.text.split()[-1].rstrip(".")
            self.memory.forget(about=word) if by_subject else self.memory.forget(entry.ref)
            self.forgotten.add(word)

    def ref_of(self, client, word):
        hits = client.chat.search(word, 50)
        return next(hit.ref for hit in hits if hit.speaker == "user" and hit.text.endswith(f"allergic to {word}."))

    @precondition(lambda self: len(self.clients) > 1)
    @rule(index=ANY)
    def delete_a_chat(self, index):
        """Its facts stay where a client has given them as a part of another chat's own history."""
        self.clients.remove(client := self.pick(index))
        assert client.chat.delete()
        others = QUOTATIONS.sub("", text_of([other.given for other in self.clients])) + self.restored
        self.deleted |= {word for word in client.typed if word not in others}

    @rule(index=ANY)
    def delete_the_user_while_a_reply_is_under_way(self, index):
        client = self.pick(index)
        ctxfold.delete_user("ann", store=self.store)
        with pytest.raises(StoreError):
            client.chat.append(assistant(f"So no {', '.join(client.typed)} for you."))
        self.deleted |= {word for each in self.clients for word in each.typed}
        self.deleted |= self.added
        self.clients, self.added, self.backup, self.restored = [], set(), None, ""
        self.start_a_chat()

    @rule()
    def back_up(self):
        self.backup = exported(self.store)

    @precondition(lambda self: self.backup)
    @rule()
    def restore(self):
        """That brings back a chat that was deleted, but nothing that was forgotten."""
        with suppress(InputError):
            imported(self.backup, self.store)
            self.restored += self.backup
            self.deleted = {word for word in self.deleted if word not in self.backup}

    @invariant()
    def what_is_erased_is_in_no_stored_byte(self):
        held = stored(self.store)
        assert not [word for word in self.forgotten | self.deleted if word.encode() in held]

    @invariant()
    def nothing_else_is_erased(self):
        listed = {entry.text for entry in self.memory.list() if entry.source == "application"}
        assert listed == {f"Dislikes {word}." for word in self.added - self.forgotten}
        for client in self.clients:
            said = client.chat._core.inspect(lambda log: [it.message.text for it in log.entries(0)])
            assert not [word for word in client.typed - self.forgotten if f"allergic to {word}." not in text_of(said)]
            assert not [text for text in said if "[forgotten]" in text and "scene" in text and "<" not in text]
            assert "OK." in said or assistant("OK.") not in client.history


@pytest.mark.parametrize("store", ["sqlite", "postgres"])
def test_what_is_erased_stays_erased_and_nothing_else_goes(request, store):
    url = request.getfixturevalue("postgres_url") if store == "postgres" else None
    examples = max(settings().max_examples // (12 if url else 3), 2)
    run(lambda: Erasing(url), settings=settings(max_examples=examples, phases=[Phase.generate], stateful_step_count=20))
