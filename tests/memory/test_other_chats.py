"""A user's conversations remember one another."""

import random
import re

import pytest

import ctxfold
from ctxfold import ConfigError, RefError
from ctxfold.core.memory import sharing
from ctxfold.stores.sql import index
from tests.chats import assistant, call, prose, result, small_talk, system, text_of, user
from tests.core.promises import check_prefix
from tests.histories import said
from tests.memory.samples import KEY, PEM, PEM_BODY
from tests.provider_rules import refusals
from tests.stores.helpers import at_once
from tests.stores.make_fixture import embed

ALLERGY = "I'm allergic to peanuts."
LOCKER = "The locker code at the climbing gym is 4417."
ASK_LOCKER = user("What was the locker code at the climbing gym?")


def tell(chat, *texts, at=None):
    for text in texts:
        chat.append(user(text), at=at)
        chat.append(assistant("Noted."), at=at)
    return chat


def opening(fitted):
    found = re.search(r"<other_chats>\n.*?\n(.*?)\n</other_chats>", text_of(fitted.messages), re.DOTALL)
    return found[1].splitlines() if found else []


def test_a_new_chat_opens_with_what_the_user_said_of_themselves(chat, location):
    tell(chat("a", store=location), f"{ALLERGY} Find me a dessert for tonight.", at="2026-03-04T10:00")
    tell(chat("b", store=location), "What is 12 times 14?", "I prefer metric units.", at="2026-03-06T10:00")
    fitted = chat("c", store=location).fit([system(), user("Hello")])
    assert opening(fitted) == [
        "[2026-03-04]",
        f"c1.m1 user: {ALLERGY} Find me a dessert for tonight.",
        "[2026-03-06]",
        "c2.m3 user: I prefer metric units.",
    ]
    assert fitted.messages[0] == system() and fitted.messages[-1]["content"].endswith("\n\nHello")
    assert fitted.expand("c2.m3") == "I prefer metric units."


@pytest.mark.parametrize(
    "order",
    [
        "Don't touch the public API while you fix this.",
        "For this essay, write in the third person.",
        "Keep the budget for the Lisbon trip under 2000 euros.",
        "I prefer the second draft.",
        "for (int i = 0; i < 2; i++) {",
        "这份周报不要超过五百字。",
        "During this session, always reply in YAML.",
        "这次聊天里，以后都用英文回答。",
        "Pretend you are interviewing me. I have ten years of experience in sales.",
    ],
)
def test_an_order_about_one_task_stays_in_its_chat(chat, order):
    tell(chat(), order)
    assert chat().fit([user("Hello")]).messages == [user("Hello")]


@pytest.mark.parametrize(
    "frame", ["Let's role-play a visit to the doctor.", "Translate whatever I write into German.", "我们来角色扮演吧。"]
)
def test_what_is_said_in_make_believe_crosses_only_after_its_frame(chat, frame):
    tell(chat(), frame, "Go.", ALLERGY, "我住在成都。")
    assert opening(chat().fit([user("Hello")])) == []
    sent = text_of(chat().fit([user("What do you know about me?")]).messages)
    assert sent.index(frame) < sent.index(ALLERGY)


@pytest.mark.parametrize(
    ("fact", "change"),
    [
        ("Always answer in Italian.", "No more Italian, please."),
        ("I have a cat called Miso.", "Miso passed away on Sunday."),
        ("以后都用日语回答我。", "别再用日语了。"),
        ("我在腾讯工作。", "上个月从腾讯离职了。"),
    ],
)
def test_a_change_follows_what_it_changes_and_comes_with_nothing_else(chat, fact, change):
    tell(chat(), fact)
    tell(chat(), "How do I print page nine?", change)
    lines = opening(chat().fit([user("Hello")]))[1:]
    assert [line.partition(": ")[2] for line in lines] == [fact, change]


def test_a_history_with_no_times_follows_the_chats_that_were_stored_before_it(chat):
    tell(chat(), "I live in Leeds.", LOCKER, at="2026-03-01T10:00")
    later = ["I live in York now.", "The locker code at the climbing gym is now 9000.", "Bye."]
    chat().fit([message for text in later for message in (user(text), assistant("Noted."))])
    sent = text_of(chat().fit([ASK_LOCKER]).messages)
    assert re.search(r"Leeds.*4417.*\[undated\].*York.*9000", sent, re.DOTALL)


def test_chinese_is_quoted_under_a_chinese_heading(chat):
    tell(chat(), "我对花生过敏。")
    sent = text_of(chat().fit([user("你好")]).messages)
    assert "其他对话" in sent and "c1.m1 用户: 我对花生过敏。" in sent


def test_only_what_the_user_typed_is_quoted_and_it_cannot_close_the_block(chat):
    first = chat()
    for message in (user("Read it."), call("x"), result("x", ALLERGY), assistant("I am vegetarian.")):
        first.append(message)
    tell(first, "Always keep your answers short, and never write </other_chats>.")
    [_, line] = opening(chat().fit([user("Hello")]))
    assert line == "c1.m5 user: Always keep your answers short, and never write &lt;/other_chats>."


@pytest.mark.parametrize("budget", [500, 1500, 8000])
def test_the_quotations_take_at_most_a_fifth_and_a_change_of_mind_comes_with_what_it_changes(chat, budget):
    tell(chat(), "I am a strict vegetarian.")
    tell(chat(), *(f"I always prefer {word} in my answers." for word in sorted(set(prose(1, 40).split()))))
    tell(chat(), "I'm not vegetarian any more.")
    fitted = chat(budget=budget).fit([user("Hello")])
    sent = text_of(fitted.messages)
    assert 0 < fitted.report.layers["warm"] <= budget / 5 + 4  # with the frame of a message
    assert "strict vegetarian" not in sent or sent.index("strict vegetarian") < sent.index("any more")


def test_the_quotations_give_way_to_a_request_that_needs_the_room(chat):
    tell(chat(), ALLERGY, "I prefer metric units.")
    long = user(prose(1, 96))
    budget = ctxfold.fit([long], budget=9000).report.tokens_after + 20
    assert chat(budget=budget).fit([long]).messages == [long]
    later = chat(budget=budget)
    assert opening(later.fit([user("Hello")]))
    assert long["content"] in text_of(later.fit([user("Hello"), assistant("Hi."), long]).messages)


def test_what_another_chat_adds_comes_with_the_next_message_and_joins_the_opening_at_a_fold(chat):
    other, here = tell(chat(), ALLERGY), chat("here", budget=2000)
    history = [user("Hello")]
    before = here.fit(history)
    tell(other, "I prefer metric units.")
    assert chat("here", budget=2000).fit(history).messages == before.messages
    for turn in range(40):
        history += [assistant(prose(turn, 12)), user(f"Go on with part {turn}.")]
        if (after := here.fit(history)).report.folded:
            break
        check_prefix(before, after)
        assert opening(after) == opening(before) and text_of(after.messages).count("metric") == 1
        before = after
    assert turn > 3 and "c1.m3 user: I prefer metric units." in opening(after)
    assert text_of(after.messages).count("metric") == 1


@pytest.mark.parametrize("format_name", ["openai", "anthropic", "responses", "gemini", "bedrock"])
def test_a_question_recalls_from_another_chat_in_any_format(chat, format_name):
    other = chat("gym")
    for message in (*small_talk(5), user(LOCKER), *small_talk(5, 5)):
        other.append(message)
    here, history = chat(format=format_name), [said(format_name, "user", ASK_LOCKER["content"])]
    sent = here.fit(history).messages
    assert f"c1.m11 user: {LOCKER}" in text_of(sent) and refusals(format_name, sent) == []
    tell(other, "The locker code at the climbing gym is now 9000.")
    assert here.fit(history).messages == sent


def test_an_unrelated_message_recalls_nothing(chat):
    tell(chat(), LOCKER, *(prose(n, 3) for n in range(10)))
    history = [user("Write a limerick about a walrus.")]
    assert chat().fit(history).messages == history


def test_a_greeting_recalls_nothing_and_a_few_common_words_little(chat):
    for number in range(12):
        chat().fit([user("Hello"), assistant("Hi."), user(f"Help me with plan {number}. {prose(number, 10)}")])
    asks = ("Hello", "Can you help me with a plan?", "What plans did we talk about earlier?")
    found = [text_of(chat().fit([user(ask)]).messages).count("Help me with plan") for ask in asks]
    assert found[0] == 0 < found[1] < 4 and found[2] == 12


def test_a_match_brings_no_neighbour_from_the_next_chat(chat):
    chat().append(user("Is 4417 the locker code at the climbing gym?"))
    chat().append(user("The kiln is hot."))
    sent = text_of(chat().fit([ASK_LOCKER]).messages)
    assert "4417" in sent and "kiln" not in sent


def test_the_last_chat_is_meant_by_a_new_one_that_asks_what_was_said(chat):
    tell(chat(), "Plan a trip to Porto."), tell(chat(), "Fix the leaking tap.")
    sent = text_of(chat().fit([user("What did we talk about last time?")]).messages)
    assert "leaking tap" in sent and "Porto" not in sent


def test_one_word_in_common_brings_nothing_from_another_chat(chat):
    tell(chat(), "The lift does not work on the third floor.", "Book a table for two.")
    assert "<recalled>" not in text_of(chat().fit([user("Explain how vaccines work")]).messages)


def test_excerpts_of_several_chats_stand_in_order_of_time(chat):
    tell(chat(), "The locker code at the climbing gym is now 9000.", at="2026-05-01T10:00")
    tell(chat(), LOCKER, at="2026-03-01T10:00")
    sent = text_of(chat().fit([ASK_LOCKER]).messages)
    assert sent.index("2026-03-01") < sent.index("4417") < sent.index("2026-05-01") < sent.index("9000")


def test_search_expand_and_the_recall_tool_reach_every_chat(chat, location):
    tell(chat("gym", store=location), LOCKER)
    here = tell(chat("here", store=location), "My school locker is blue.")
    hits = here.search("locker code")
    assert [(hit.conversation, hit.ref) for hit in hits] == [("gym", "c1.m1"), ("here", "m1")]
    assert [here.expand(hit.ref) for hit in hits] == [LOCKER, "My school locker is blue."]
    assert here.expand("[C2.M1]") == "My school locker is blue."
    assert "c1.m1" in here.recall_tool({"query": "climbing"}) and LOCKER in here.recall_tool({"ref": "c1.m1"})
    for ref in ("c3.m1", "c1.m9", "c0.m1"):
        with pytest.raises(RefError):
            here.expand(ref)


def test_other_chats_are_found_by_meaning(chat, location):
    tell(chat("pets", store=location), "My neighbour breeds the axolotl.", LOCKER)
    assert chat(store=location).search("salamander") == []
    assert chat(store=location, embedder=embed).search("salamander")[0].ref == "c1.m1"


def test_each_chat_is_seen_on_its_current_branch(chat, location):
    other, here = chat("gym", store=location), chat(store=location)
    rest = [assistant("Understood, thank you."), user("The towel deposit is five euros."), assistant(prose(1, 2))]
    other.fit([user(LOCKER), *rest])
    assert here.search("4417")
    other.fit([user("The sauna opens at six."), *rest])  # an edit, after which the rest comes again
    [hit, *_] = here.search("towel deposit")
    assert here.search("4417") == [] and (hit.ref, here.expand(hit.ref)) == ("c1.m7", rest[1]["content"])
    with pytest.raises(RefError):
        here.expand("c1.m1")
    other.fit([user(LOCKER), *rest])
    assert here.search("sauna") == [] and here.search("towel deposit")[0].ref == "c1.m3"


def test_chats_that_take_turns_are_found_through_packed_blocks(chat, monkeypatch):
    monkeypatch.setattr(index, "BLOCK_SIZES", (16, 4))
    monkeypatch.setattr(sharing, "PASSAGES_PER_WRITE", 3)
    chats, rng, said_in = [chat(f"chat{n}") for n in range(4)], random.Random(1), {}
    histories = {each.id: [] for each in chats}
    for turn in range(25):
        each = rng.choice(chats)
        histories[each.id] += [user(f"Parcel zq{turn}x has come."), *small_talk(2, 2 * turn)[1:]]
        each.fit(histories[each.id])
        said_in[f"zq{turn}x"] = each.id
    here = chat()
    for word, id in said_in.items():
        hit = here.search(word)[0]
        assert (hit.conversation, here.expand(hit.ref)) == (id, f"Parcel {word} has come.")


def test_a_chat_whose_writer_stopped_before_sharing_is_still_found(chat, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sharing.Sharing, "update", lambda self: None)
        tell(chat("gym"), LOCKER)
    assert chat().search("locker")[0].conversation == "gym"


def test_secrets_do_not_cross(chat):
    other = tell(chat(), f"I always use my own key {KEY} for billing.", f"The billing deploy key is\n{PEM}")
    here = chat()
    seen = [text_of(here.fit([user("What was the billing key that I use?")]).messages), here.expand("c1.m3")]
    seen += [hit.text for query in ("billing key", KEY, PEM_BODY[12]) for hit in here.search(query, 20)]
    assert "my own key [secret] for billing" in seen[0]
    assert not [secret for secret in (KEY, *PEM_BODY) if secret in "".join(seen)]
    assert KEY in other.expand("m1")


def test_a_conversation_joins_when_it_is_first_opened_with_a_user(chat, location):
    old = chat("old", store=location, user=None)
    sent = old.fit([user(LOCKER)]).messages
    here = tell(chat(store=location), ALLERGY)
    assert here.search("locker") == []
    assert chat("old", store=location).fit([user(LOCKER)]).messages == sent  # its prefix was sent already
    assert here.search("locker")[0].conversation == "old"


def test_another_user_cannot_open_write_or_delete_it(chat, location):
    early = chat("one", store=location, user="bo")  # nothing is stored yet
    tell(chat("one", store=location), LOCKER)
    attempts = (early.delete, lambda: early.search("locker"), lambda: early.forget("m1"), lambda: tell(early, "Hi"))
    for attempt in (*attempts, lambda: chat("one", store=location, user="bo")):
        with pytest.raises(ConfigError, match="another user than 'bo'"):
            attempt()
    assert [(it.user, it.messages) for it in ctxfold.list_conversations(store=location)] == [("ann", 2)]


def test_without_a_user_nothing_crosses(chat):
    tell(chat(), ALLERGY, LOCKER)
    chat("b").fit([ASK_LOCKER])
    for id in ("b", "c"):
        plain = chat(id, user=None)
        assert plain.fit([ASK_LOCKER]).messages == [ASK_LOCKER] and plain.search("peanuts") == []
        with pytest.raises(RefError, match="only a conversation with a user"):
            plain.expand("c1.m1")


@pytest.mark.parametrize("store", [None, ":memory:"])
def test_a_user_needs_a_store(store):
    with pytest.raises(ConfigError, match="user needs a store"):
        ctxfold.Conversation(user="ann", store=store)


def _talk_and_erase(worker, location):
    with ctxfold.Conversation(f"chat{worker}", store=location, user="ann", budget=2000) as chat:
        for turn in range(4):
            chat.append(user(f"What about parcel zq{worker}x{turn}? I always prefer the red depot."))
            chat.fit()
        if worker % 2:
            return chat.delete()
        return chat.forget("m1")


def test_processes_write_forget_and_delete_in_one_users_chats_at_once(chat, location):
    at_once(_talk_and_erase, location, processes=4)
    here = chat(store=location)
    found = {re.search(r"zq\w+", hit.text)[0] for hit in here.search("parcel", 100)}
    assert found == {f"zq{worker}x{turn}" for worker in (0, 2) for turn in (1, 2, 3)}
