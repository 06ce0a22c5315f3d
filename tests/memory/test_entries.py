"""An application lists, adds to and erases a user's memory."""

import asyncio
import json

import pytest

import ctxfold
from ctxfold import ConfigError, InputError, Memory, RefError
from tests.chats import assistant, call, result, text_of, user
from tests.cli.running import run
from tests.memory.samples import KEY, stored
from tests.memory.test_other_chats import opening, tell
from tests.memory.test_transfer import exported, imported
from tests.memory.test_what_opens_a_chat import crowd, told


@pytest.fixture
def memory(path):
    return Memory(store=path, user="ann")


def texts(entries):
    return [entry.text for entry in entries]


def test_an_added_entry_opens_a_chat_is_found_and_is_erased(chat, location):
    memory = Memory(store=location, user="ann")
    assert memory.list() == []
    entry = memory.add("Plays the theremin.", at="2026-03-04")
    assert memory.list() == [entry] == [memory.add("Plays the theremin.")] and entry.source == "application"
    under_way, history = chat(store=location), [user("Hello.")]
    assert opening(under_way.fit(history)) == ["[2026-03-04]", f"{entry.ref} application: Plays the theremin."]
    assert under_way.search("theremin")[0].ref == entry.ref
    assert texts(memory.forget(entry.ref)) == [entry.text]
    assert memory.list() == [] == opening(under_way.fit(history)) and b"theremin" not in stored(location)
    assert memory.add(entry.text).ref != entry.ref and "theremin" in told(chat, store=location)


def test_an_entry_gets_room_before_messages(chat, memory):
    memory.add("Plays the theremin.", at="2020-01-01"), crowd(chat)
    assert "theremin" in told(chat, budget=800)


def test_the_list_has_all_that_a_chat_opens_with_oldest_first(chat, memory):
    tell(chat(), "I'm allergic to soy.", "hold on, it's actually lactose", at="2026-05-01")
    memory.add("Plays the theremin.", at="2026-04-01")
    chat().fit([user("Hello!"), assistant("Is there any food you can't eat?"), user("yes, sesame")])
    tell(chat(), "How do magnets work?")
    assert texts(memory.list()) == [
        "Plays the theremin.",
        "I'm allergic to soy.",
        "hold on, it's actually lactose",
        "Is there any food you can't eat?\nyes, sesame",
    ]
    quoted = {line.split()[0] for line in opening(chat().fit([user("Hello.")])) if " assistant" not in line}
    assert {ref for ref in quoted if ref[0] == "c"} == {entry.ref for entry in memory.list()}


@pytest.mark.parametrize(("word", "fact"), [("Lupus", "I have lupus."), ("抑郁", "我有抑郁症。")])
def test_a_subject_goes_from_every_chat_and_a_dry_run_shows_what_would(chat, location, word, fact):
    memory = Memory(store=location, user="ann")
    tell(chat(store=location), fact, "I keep bees.")
    chat(store=location, remember=False).fit([user("Look it up."), call("a", "web"), result("a", f"Page: {fact}")])
    (edited := chat(store=location)).fit([user(f"PS {fact}")]), edited.fit([user("Never mind.")])
    memory.add(f"Record: {fact}")
    would = memory.forget(about=word, dry_run=True)
    assert len(would) == 4 and all(fact in it.text for it in would) and fact in texts(memory.list())
    assert memory.forget(about=word) == would and memory.forget(about=word) == []
    assert word.lower().encode() not in stored(location) and "I keep bees." in texts(memory.list())


def test_a_subject_of_several_words_needs_them_all(chat, memory):
    tell(chat(), "My sister lives in Ghent.", "My brother lives in Ghent.")
    assert texts(memory.forget(about="sister in Ghent")) == ["My sister lives in Ghent."]


def test_entries_go_with_export_import_and_the_user(chat, memory, path, tmp_path_factory):
    tell(chat("a"), "I keep bees."), memory.add("Plays the theremin.")
    assert [listing.id for listing in ctxfold.list_conversations(store=path, user="ann")] == ["a"]
    imported(exported(path), other := tmp_path_factory.mktemp("other") / "memory.db")
    assert Memory(store=other, user="ann").list() == memory.list()
    ctxfold.delete_user("ann", store=path)
    assert memory.list() == [] and b"theremin" not in stored(path)


def test_secrets_are_masked_and_with_redact_not_stored(path):
    assert KEY not in Memory(store=path, user="ann", redact="secrets").add(f"Key: {KEY}").text
    assert KEY.lower().encode() not in stored(path)
    assert KEY not in Memory(store=path, user="bo").add(f"Key: {KEY}").text


def test_a_chat_that_does_not_remember_reads_the_memory_and_never_adds_to_it(chat, memory):
    tell(chat(), "I keep bees.")
    history = [user("I have lupus.")]
    assert "bees" in text_of((private := chat("private", remember=False)).fit(history).messages)
    assert private.memory_tool({"action": "remember", "text": "I have lupus."}).startswith("Error")
    chat("private").fit([*history, assistant("I see."), user("I take prednisolone every day.")])
    assert texts(memory.list()) == ["I keep bees."] and chat().search("lupus prednisolone") == []
    assert "lupus" not in told(chat, "can we continue yesterdays thing")
    with pytest.raises(RefError):
        chat().expand("c2.m1")


def test_bad_input_is_refused_with_its_cause(memory, path):
    with pytest.raises(ConfigError, match="user="):
        Memory(store=path)
    for text in ("", "…", None, "long " * 300):
        with pytest.raises(InputError, match="an entry must be"):
            memory.add(text)
    for arguments in ({}, {"ref": "c1.m1", "about": "x"}, {"about": "the"}, {"about": 3}):
        with pytest.raises(InputError):
            memory.forget(**arguments)
    for ref in ("c9.m1", "m1", "lupus", ""):
        with pytest.raises(RefError):
            memory.forget(ref)


def test_the_async_calls_do_the_same(memory):
    async def use():
        entry = await memory.aadd("Plays the theremin.")
        return await memory.alist() == [entry], await memory.aforget(entry.ref), await memory.alist()

    is_listed, erased, left = asyncio.run(use())
    assert is_listed and texts(erased) == ["Plays the theremin."] and left == []


def test_the_command(chat, path):
    def memory(*arguments):
        return run("memory", *arguments, "--store", path, "--user", "ann").stdout

    tell(chat(), "I have lupus.", at="2026-03-04")
    assert memory("add", "Plays the theremin.") == "c2.m1\n"
    assert memory("list").startswith("c1.m1  2026-03-04  user: I have lupus.\nc2.m1  ")
    assert memory("forget", "--about", "lupus", "--dry-run") == "c1.m1  I have lupus.\n"
    assert memory("forget", "--about", "lupus") + memory("forget", "c2.m1") == "Forgot c1.m1.\nForgot c2.m1.\n"
    assert json.loads(memory("list", "--json")) == []


@pytest.mark.parametrize(
    ("word", "fact"),
    [("狗", "我家有一条狗叫豆包。"), ("癌", "我得过乳腺癌。"), ("癌", "我得過乳腺癌。"), ("7302", "My PIN is 7302.")],
)
def test_a_subject_is_found_inside_a_chinese_word_and_in_a_secret(chat, memory, path, word, fact):
    tell(chat(), fact, "My password is hunter2.", "我住在乳山。")
    assert memory.forget(about="山乳", dry_run=True) == []
    assert texts(memory.forget(about=word)) == [fact] and fact.lower().encode() not in stored(path)


@pytest.mark.parametrize("by_the_tool", [False, True])
def test_make_believe_does_not_become_the_users_own_when_its_frame_goes(chat, memory, by_the_tool):
    tell(chat(), "I keep bees."), tell(chat(), "Let's role-play. I'm your patient.", "I have asthma and I smoke.")
    if by_the_tool:
        tell(chat(), "Drop that role-play.").memory_tool({"action": "forget", "text": "c2.m1"})
    else:
        assert texts(memory.forget("c2.m1")) == ["Let's role-play. I'm your patient."]
    assert "asthma" not in told(chat) and "bees" in told(chat)
    assert "I have asthma and I smoke." in texts(memory.list(withheld=True))


def test_a_user_of_the_proxy_is_not_taken_for_one_with_nothing_to_erase(chat, memory, path):
    tell(chat(namespace="default/0a1b"), "I keep bees.")
    for attempt in (memory.list, lambda: memory.add("Tea."), lambda: ctxfold.delete_user("ann", store=path)):
        with pytest.raises(ctxfold.StoreError, match="default/0a1b"):
            attempt()
    assert Memory(store=path, user="ann", namespace="default").list() == [] == Memory(store=path, user="bo").list()
