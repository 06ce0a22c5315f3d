"""What comes back follows from how the past matches, not from how a message is put."""

import re

import pytest

import ctxfold
from ctxfold.core.search import finder
from tests.chats import assistant, call, prose, result, small_talk, system, text_of, tool_rounds, user
from tests.recall.aids import BUDGET, buried, excerpts, recalled, said

LOCKER = "The locker at the pool opens with otter plum."
SUBJECTS = (  # noqa: SIM905
    "sourdough taxes knees guitars taps chess puppies panels speeches tomatoes cameras insurance insomnia verbs bees "
    "mortgages shoes paints roofs ferries pianos compost passports knitting"
).split()


def told(fact):
    return buried(user("Anything else?"), assistant(fact))


@pytest.mark.parametrize(
    ("fact", "message"),
    [
        (LOCKER, "What opens the locker?"),
        (LOCKER, "what opens the locker"),
        (LOCKER, "I am at the pool and the locker is shut."),
        (LOCKER, "Print the locker code for the pool."),
        ("Der Spind im Schwimmbad öffnet mit Otter Pflaume.", "womit öffnet der spind im schwimmbad"),
        ("La taquilla de la piscina se abre con nutria.", "necesito abrir la taquilla de la piscina"),
        ("プールのロッカーはカワウソで開きます。", "ロッカーの開け方をおしえて"),
        ("游泳馆储物柜的密码是水獭。", "儲物櫃密碼給我"),
        ("我的储物柜密码是水獭，车停在三层。", "我的车停在哪里"),
    ],
)
def test_any_phrasing_recalls(fact, message):
    assert fact in recalled(told(fact), message)


def test_a_better_match_brings_more():
    history = said(*(f"Zeppelin {n} left the hangar at Lakehurst with mail." for n in range(20)))
    close = recalled(history, "Zeppelins from the Lakehurst hangar.")
    loose = recalled(history, "Draw a zeppelin in a hangar full of biplanes.")
    assert len(close) > 2 * len(loose) > 0


def test_a_message_that_goes_on_from_the_last_exchange_recalls_nothing():
    history = [*told(LOCKER), user("Design a locker for a pool."), assistant("A pool locker should be steel.")]
    assert recalled(history, "Make the pool locker taller.") == ""


def test_an_agent_in_its_tool_loop_gets_what_it_needs():
    history = [*told(LOCKER), user("Fetch."), *tool_rounds(2, 5), assistant("Done."), user("Open the pool locker.")]
    assert LOCKER in excerpts(ctxfold.fit([*history, call("z"), result("z", "Code?")], budget=BUDGET))


def test_an_agent_at_work_gets_a_sure_match_from_an_old_result():
    page = f"{prose(1, 40)} The heron nests behind the pumping station. {prose(2, 40)}"
    history = [user("Fetch."), call("page"), result("page", page), *tool_rounds(60, 5), assistant("Done.")]
    message = "Map where the heron nests."
    assert "behind the pumping station" in recalled([*history, user("Next."), *tool_rounds(1, 5, 70)], message)


def test_restatements_leave_room_for_the_users_turn_and_the_best_of_them_still_comes():
    words = "We shook hands on eight hundred in rent for the flat."
    drafts = (assistant(f"Draft {n}: the rent you pay for the flat each month comes first. " * 8) for n in range(30))
    history = buried(user(words), assistant("Good."), *(m for draft in drafts for m in (user("Again."), draft)))
    fitted = ctxfold.fit([*history, user("How much rent do I pay for the flat each month?")], budget=BUDGET)
    assert words in text_of(fitted.messages)
    assert 0 < excerpts(fitted).count("assistant: Draft") < 15


def test_a_later_message_on_the_subject_comes_though_it_has_no_word_of_the_question():
    old, new = "The checkup with Okonkwo is on Tuesday.", "Okonkwo pushed me to Friday."
    history = buried(user(old), assistant("I see."), *small_talk(20, start=100), user(new), assistant("I see."))
    text = text_of(ctxfold.fit([*history, user("Which day is the checkup?")], budget=BUDGET).messages)
    assert old in text
    assert new in text


def chat_on_subjects():
    asks = ("Tell me about {}.", "What do beginners get wrong about {}?", "Who knows most about {}?")
    turns = ((user(ask.format(subject)), assistant(prose(1, 8))) for subject in SUBJECTS for ask in asks)
    return [system(), *(message for turn in turns for message in turn)]


@pytest.mark.parametrize("message", ["recap please", "In what order did I raise things", "总结一下我们聊过的内容"])
def test_an_overview_has_every_subject_in_order_though_not_every_turn_fits(message):
    fitted = ctxfold.fit([*chat_on_subjects(), user(message)], budget=1000)
    assert [subject for subject in SUBJECTS if subject not in text_of(fitted.messages)] == []
    numbers = [int(number) for number in re.findall(r"^m(\d+) (?:user|用户): ", excerpts(fitted), re.MULTILINE)]
    assert numbers == sorted(numbers)
    assert len(SUBJECTS) / 2 < len(numbers) < 3 * len(SUBJECTS) - 10


@pytest.mark.parametrize("message", ["Summarize that.", "Give me a summary of Hamlet."])
def test_a_summary_of_something_else_is_no_overview(message):
    assert recalled(chat_on_subjects(), message) == ""


def test_an_overview_of_one_subject_or_period_keeps_to_it():
    text = recalled(chat_on_subjects(), "Summarize what we said about chess.")
    assert text.count("about chess") == 3
    assert "ferries" not in text
    history = chat_on_subjects()
    for place, month in ((1, 3), (37, 4), (73, 5)):
        history[place] = user(f"[2025-0{month}-10 09:00] {history[place]['content']}")
    text = recalled(history, "Give me a recap of what we covered in April.")
    assert [subject for subject in SUBJECTS if subject in text] == SUBJECTS[6:12]


def test_what_the_record_shows_does_not_come_twice():
    rule = "Never book the zeppelin on a Friday."
    history = said(f"{rule} {prose(5, 30)} The zeppelin moors at Lakehurst.")
    text = text_of(ctxfold.fit([*history, user("What did I say about the zeppelin?")], budget=BUDGET).messages)
    assert text.count(rule) == text.count("moors at Lakehurst") == 1
    assert text.index(rule) < text.index("</folded_history>")


def test_the_last_exchange_stays_whole_and_the_record_gets_its_room_back():
    chat, plan = ctxfold.Conversation(budget=4000), prose(7, 70).replace("violin", "cello")
    history = [system(), *small_talk(150), user("Write the plan."), assistant(plan)]
    usual = chat.fit([*history, user("Thanks.")]).report.layers["warm"]
    history.append(user("What did I say about the violin?"))
    asked = chat.fit(history)
    assert asked.messages[-2] == assistant(plan)
    assert asked.messages[-3]["content"].endswith("Write the plan.")
    assert asked.report.layers["warm"] < usual / 2
    assert chat.fit([*history, assistant("Much."), user("Thanks.")]).report.layers["warm"] > usual * 0.8


def test_a_result_comes_with_its_call_and_an_agents_notice_is_not_the_users():
    notice = "<system-reminder>The zeppelin hook fired.</system-reminder>\nFetch the zeppelin page."
    history = buried(user(notice), call("a", "fetch", url="air.test"), result("a", "zeppelin fares\nare low"))
    text = recalled(history, "What did we say about zeppelin fares?", strategy="retrieval")
    assert re.search(r"^m8 fetch\(.*air\.test.*\) → m9: zeppelin fares\n> are low$", text, re.MULTILINE)
    assert text.count("air.test") == 1
    assert not re.search(r"user:.*hook", text)


@pytest.mark.parametrize("message", ["what opens the locker", "I am at the pool now and the locker is shut fast."])
def test_the_oldest_part_of_a_very_long_past_is_reached_by_its_words(monkeypatch, message):
    monkeypatch.setattr(finder, "LATEST_MESSAGES", 20)
    assert LOCKER in recalled(told(LOCKER), message)


def test_a_match_that_the_record_shows_brings_no_distant_neighbours_by_themselves():
    history = [user("[2025-03-04 09:00] The zeppelin moors at Lakehurst."), assistant("It has a tall mast.")]
    history += [user("[2025-06-01 09:00] Hello again."), assistant("Hello."), *small_talk(60)]
    fitted = ctxfold.fit([*history, user("What did I say about the zeppelin in March?")], budget=BUDGET)
    assert "moors at Lakehurst" in text_of(fitted.messages)
    assert excerpts(fitted) == ""


def test_a_question_about_an_attachment_is_no_follow_up():
    history = [*told(LOCKER), user("What opens the locker?"), assistant("Otter.")]
    image = {"type": "image_url", "image_url": {"url": "https://pictures.test/a.png"}}
    assert LOCKER in recalled(history, "Why is that?")
    assert recalled(history, [{"type": "text", "text": "Why is that?"}, image]) == ""


@pytest.mark.parametrize(
    ("fact", "message"),
    [
        (LOCKER, "Lovely weather today, and the bus was on time for once. Lunch was soup. What opens the locker?"),
        ("游泳馆储物柜的口令是水獭李子。", "今天天气真不错，公交车也难得准点。午饭喝了碗汤。储物柜的口令是什么？"),
        ("游泳馆储物柜的口令是水獭李子。", "今天天气真不错，公交车也难得准点，午饭喝了碗汤，储物柜的口令是什么"),
    ],
)
def test_small_talk_does_not_hide_the_question_after_it(fact, message):
    assert fact in recalled(told(fact), message)


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("Kayaking trip, stretch {}.", "How many kayaking trips are logged?"),
        ("第{}段皮划艇。", "一共划了多少回皮划艇？"),
    ],
)
def test_a_rare_word_that_many_folded_messages_share_counts_for_them_all(entry, message):
    entries, history = [entry.format(number) for number in range(8)], [system()]
    for number, text in enumerate(entries):
        history += [user("Anything else?"), assistant(text), *small_talk(8, start=8 * number)]
    fitted = ctxfold.fit([*history, *small_talk(30, start=70), user(message)], budget=3000)
    assert [text for text in entries if text not in text_of(fitted.messages)] == []


def test_speaking_of_oneself_recalls_nothing_that_shares_only_a_common_word():
    assert recalled(buried(), "Why does my printer stand idle overnight?") == ""


def test_a_stock_sentence_in_a_task_recalls_nothing():
    history = [system(), user("Rebook me."), assistant("I can proceed at once, if you wish."), *tool_rounds(40)]
    history += [assistant("The ferry at nine has seats.")]
    assert recalled(history, "The ferry at nine suits me well. Proceed at once.") == ""
