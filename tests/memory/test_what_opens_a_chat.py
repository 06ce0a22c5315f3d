"""A chat is told whole messages, with what frames, corrects or answers them, and what has changed since."""

import pytest

from ctxfold import Conversation
from tests.chats import assistant, prose, text_of, user
from tests.core.promises import check_prefix
from tests.memory.test_other_chats import opening, tell


def told(chat, message="Good evening.", **settings):
    return text_of(chat(**settings).fit([user(message)]).messages)


def crowd(chat, count=40):
    """More statements than an opening has room for."""
    for number in range(count):
        tell(chat(), f"My neighbour at number {number} keeps hens, and I look after them on weekends.", at="2026-02-01")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("I live in Aberdeen.", "Packed up the flat and we're in Cardiff as of Sunday."),
        ("I take prednisolone every day.", "The specialist wants me off the steroids."),
        ("I'm a vegan.", "veganism didnt stick"),
        ("我每天打胰岛素。", "胰岛素不用打了"),
        ("我住在海淀。", "房东收房，只好搬去通州"),
    ],
)
def test_news_in_other_words_follows_the_old_fact(chat, old, new):
    tell(chat(), old, at="2026-03-01"), tell(chat(), "How do magnets work?", new, at="2026-08-01")
    sent = told(chat)
    assert sent.index(old) < sent.index(new) and "magnets" not in sent


@pytest.mark.parametrize(
    ("slip", "correction"),
    [
        ("I'm allergic to soy.", "hold on, it's actually lactose"),
        ("I have bipolar disorder.", "never mind, strike that from the record"),
        ("我女儿今年四岁。", "哎呀是十四"),
        ("I'm allergic to walnuts.", "*pecans"),
        ("我是飞行员。", "逗你的"),
    ],
)
@pytest.mark.parametrize("budget", [500, 700, 4000])
def test_a_slip_never_crosses_without_the_next_message_however_little_room_there_is(chat, slip, correction, budget):
    crowd(chat, 6), tell(chat(), slip, correction, at="2026-03-01")
    sent = told(chat, budget=budget)
    assert (slip in sent) <= (correction in sent) and (budget < 4000 or slip in sent)


def test_later_statements_get_room_before_earlier_ones(chat):
    crowd(chat)
    sent = told(chat)
    assert "number 39 " in sent and "number 0 " not in sent


def test_a_short_answer_comes_with_its_question(chat):
    chat().fit([user("Plan my meals."), assistant("Gladly. Is there any food you can't eat?"), user("yes, sesame")])
    lines = opening(chat().fit([user("Good evening.")]))
    assert lines == ["c1.m2 assistant: … Is there any food you can't eat?", "c1.m3 user: yes, sesame"]


def test_a_long_message_keeps_its_opening_its_speaker_and_what_it_tells(chat):
    text = f"Help me word a complaint. {prose(1, 12)} I have multiple sclerosis. {prose(2, 12)} Keep it civil."
    chat().append(user(text) | {"name": "Dee"})
    [_, line] = opening(chat().fit([user("Good evening.")]))
    assert line.startswith("c1.m1 user (Dee): Help me word a complaint.") and "I have multiple sclerosis." in line
    assert len(line) < len(text) / 2


@pytest.mark.parametrize("question", ["what have you figured out about me", "讲讲你对我的印象"])
def test_asking_what_is_remembered_gets_more_than_a_chat_opens_with(chat, question):
    crowd(chat)
    assert told(chat).count("keeps hens") < 40 == told(chat, question).count("keeps hens")
    later, history = chat(), [user("Good evening.")]
    before = later.fit(history)
    check_prefix(before, after := later.fit([*history, assistant("Hello."), user(question)]))
    assert text_of(after.messages).count("keeps hens") == 40


@pytest.mark.parametrize("wish", ["can we continue yesterdays thing", "咱们接着上次说"])
def test_asking_to_go_on_gets_the_chat_that_was_last_added_to(chat, wish):
    first = tell(chat(), "Outline a talk on lichens.")
    tell(chat(), "Explain tides.")
    first.append(user("Now the slides.")), first.append(assistant("Slide 1 shows a gravestone."))
    sent = told(chat, wish)
    assert "lichens" in sent and "gravestone" in sent and "tides" not in sent


def test_news_stands_before_the_next_message_once_and_in_any_process(chat, location):
    tell(chat(store=location), "I live in Aberdeen.")
    history = [user("Write a limerick.")]
    before = chat("old", store=location).fit(history)
    tell(chat(store=location), "I live in Cardiff now.")
    history += [assistant("There once was a cod."), user("Find me a barber.")]
    check_prefix(before, after := chat("old", store=location).fit(history))
    assert "Cardiff" in after.messages[-1]["content"] and "Aberdeen" not in after.messages[-1]["content"]
    check_prefix(after, last := chat("old", store=location).fit([*history, assistant("Try Joe."), user("Thanks.")]))
    assert text_of(last.messages).count("Cardiff") == 1


def test_an_unpinned_instruction_leaves_every_chat_until_it_is_said_again(chat):
    rule = "Always answer in Welsh."
    tell(chat(), rule)
    second, history = tell(chat(), f"I'm left-handed. {rule}"), [user("Good evening.")]
    under_way = chat()
    assert rule in text_of(under_way.fit(history).messages)
    second.unpin(next(pin.ref for pin in second.pins if pin.text == rule))
    for sent in (told(chat), text_of(under_way.fit(history).messages)):
        assert rule not in sent and "left-handed" in sent
    tell(chat(), rule)
    assert rule in told(chat)


def test_copies_of_one_message_rank_below_what_was_said_once(chat):
    tell(chat(), "The kiln repair was given to a firm in Stoke, after a long wait for other quotes.")
    for _ in range(8):
        tell(chat(), "Any word on the kiln repair?")
    texts = [hit.text for hit in chat().search("kiln repair", 3)]
    assert len(set(texts)) == 3 and "Stoke" in "".join(texts)


def test_the_id_of_a_users_entries_cannot_be_opened_as_a_chat(path):
    with pytest.raises(ValueError, match="kept for the entries"):
        Conversation("ctxfold-memory:ann", store=path)


OLD = "I ride a Vespa to the office and back, and I have done so every day for about six years."


def test_the_last_statement_crosses_however_brief_and_however_full_the_memory(chat):
    crowd(chat, 100), tell(chat(), "We moved to Tromsø.", at="2026-03-01")
    assert "Tromsø" in told(chat)


def test_brief_news_comes_with_the_statement_whose_rare_word_it_has(chat):
    crowd(chat, 60), tell(chat(), OLD, at="2026-02-01"), tell(chat(), "Sold the Vespa.", at="2026-02-01")
    for number in range(10):
        tell(chat(), f"I have {number + 2} cousins.", at="2026-03-01")
    sent = told(chat, budget=3000)
    assert OLD in sent and "Sold the Vespa." in sent


def test_news_in_a_question_crosses_where_there_is_room(chat):
    tell(chat(), "I'm on warfarin."), tell(chat(), "Is it ok to eat kale now that they switched me to edoxaban?")
    assert "edoxaban" in told(chat)


@pytest.mark.parametrize(
    ("lead", "words"), [("Fix the grammar:", "I am live in Lima."), ("帮我改改小说开头", "我叫周野，是一名船长。")]
)
def test_a_message_comes_with_one_before_it_that_may_say_whose_words_it_has(chat, lead, words):
    tell(chat(), lead, words)
    assert told(chat).index(lead) < told(chat).index(words)
