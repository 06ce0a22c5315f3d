import pytest
from hypothesis import given
from hypothesis import strategies as st

import ctxfold
from tests.chats import assistant, call, prose, result, small_talk, user
from tests.recall.aids import chat_of, found


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("We were painting the fences.", "painted fence"),
        ("I bought it second-hand.", "buy"),
        ("Meet at the Café Zoë.", "cafe zoe"),
        ("这个项目的预算是五千元。", "预算"),
        ("我购买了一台相机。", "买"),
        ("這個專案的預算是五千元。", "预算"),
        ("头发剪短了。", "頭髮"),
        ("型号是ＡＢ１２３。", "ab123"),
        ("The bug is in src/billing/invoice_total.py somewhere.", "invoice_total.py"),
        ("Call parseRetryHeader first.", "retry header"),
        ("Ticket OPS-4471 is open.", "ops-4471"),
        ("あしたのミーティングは中止です", "ミーティング"),
        ("Use NEAR and OR with care.", '"near* OR ('),
    ],
)
def test_words_are_found_in_their_other_forms(text, query):
    messages = [user("Hello there."), assistant("Good morning."), user(text), assistant("Fine.")]
    assert found(chat_of(*messages), query) == [text]


@pytest.mark.parametrize("query", ["", "  ", "?!", "zeppelin", "量子"])
def test_what_was_never_said_is_not_found(query):
    assert found(chat_of(*small_talk(3)), query) == found(chat_of(), query) == []


def test_scores_fall_and_tell_a_good_match_from_a_poor_one():
    chat = chat_of(user("The zeppelin hangar is in Lakehurst."), *small_talk(10), user("A hangar is big."))
    hits = chat.search("zeppelin hangar")
    assert [hit.ref for hit in hits] == ["m1", "m22"]
    assert 1 > hits[0].score > 0.8 > hits[1].score > 0
    assert chat.search("hangar insurance premium renewal")[0].score < 0.5
    assert chat.search("hangar", 0) == []


def test_the_threshold_is_on_the_scale_of_the_scores():
    messages = [user("The zeppelin hangar is in Lakehurst."), *small_talk(10), user("A hangar is big.")]
    weak = chat_of(*messages).search("zeppelin hangar")[1].score
    assert len(found(chat_of(*messages, relevance_threshold=weak - 0.01), "zeppelin hangar")) == 2
    assert len(found(chat_of(*messages, relevance_threshold=weak + 0.01), "zeppelin hangar")) == 1


def test_a_given_pin_is_found_until_it_is_taken_back():
    chat = chat_of(user("A hangar is big."), *small_talk(3))
    pin = chat.pin("The zeppelin hangar must stay locked.")
    first, second = chat.search("zeppelin hangar")
    assert (first.ref, first.speaker, second.ref) == (pin.ref, "pin", "m1")
    assert chat.expand(first.ref) == first.text == pin.text
    chat.unpin(pin.ref)
    assert found(chat, "zeppelin") == []


def test_a_pin_is_found_before_there_is_any_message():
    chat = chat_of()
    chat.pin("Never mention the zeppelin.")
    assert found(chat, "zeppelins") == ["Never mention the zeppelin."]


def test_a_large_limit_gets_every_match_once():
    chat = ctxfold.Conversation(budget=10**6)
    chat.fit([(user, assistant)[n % 2](f"zeppelin {'x ' * (n % 7)}{n}") for n in range(701)])
    hits = chat.search("zeppelin", 1000)
    assert len({hit.ref for hit in hits}) == 701
    assert [hit.score for hit in hits] == sorted((hit.score for hit in hits), reverse=True)


def test_an_answer_is_found_by_the_words_of_its_question():
    chat = chat_of(*small_talk(3), assistant("Which port does the database use?"), user("5433"), *small_talk(3))
    assert "5433" in found(chat, "database port")


def test_of_two_equal_statements_the_later_comes_first():
    talk = small_talk(20)
    chat = chat_of(*talk, user("The deadline is soon."), *talk, user("The deadline is over."), *talk)
    assert found(chat, "deadline")[0] == "The deadline is over."


def test_a_long_result_is_found_by_its_passage_and_counts_once():
    text = f"{prose(1, 200)} The zeppelin leaves at dawn. {prose(2, 200)} The zeppelin is grey."
    chat = chat_of(user("Read it."), call("a"), result("a", text))
    (hit,) = chat.search("zeppelin dawn")
    assert "The zeppelin leaves at dawn." in hit.text
    assert len(hit.text) < 700
    assert (hit.speaker, chat.expand(hit.ref)) == ("tool", text)


def test_calls_and_documents_are_searched():
    chat = ctxfold.Conversation(budget=2000)
    chat.fit(
        [user("Go."), call("a", "write", path="备忘录.txt"), result("a", "done")], documents=["A zeppelin manual."]
    )
    assert [hit.speaker for query in ("备忘录", "zeppelin") for hit in chat.search(query)] == ["tool call", "document"]


@pytest.mark.parametrize(
    ("query", "text"), [("Ann's hobby", "Ann: My hobby is chess."), ("Bob hobby", "Bob: My hobby is golf, Ann.")]
)
def test_a_named_speaker_comes_first(query, text):
    lines = ["Ann: Hi Bob.", "Bob: Hi Ann.", "Ann: My hobby is chess.", "Bob: My hobby is golf, Ann."]
    assert found(chat_of(*map(user, lines)), query)[0] == text


@pytest.mark.parametrize(
    ("query", "speaker"),
    [
        ("what did I say about sushi", "user"),
        ("what did you say about sushi", "assistant"),
        ("我说的sushi", "user"),
        ("你说的sushi", "assistant"),
    ],
)
def test_i_and_you_choose_the_speaker(query, speaker):
    assert chat_of(user("Sushi tonight."), assistant("Sushi tomorrow.")).search(query)[0].speaker == speaker


@pytest.mark.parametrize(
    ("query", "amount"),
    [
        ("budget in March", "100"),
        ("budget on 2024-05-10", "200"),
        ("budget 5月", "200"),
        ("上周三 budget", "300"),
        ("budget two months ago", "200"),
    ],
)
def test_dates_are_matched_against_when_things_were_said(query, amount):
    days = {"2024-03-05": "100", "2024-05-10": "200", "2024-07-10": "300", "2024-07-16": "400"}
    chat = chat_of(*((day, user(f"The budget is {amount}.")) for day, amount in days.items()))
    assert found(chat, query)[0] == f"The budget is {amount}."


def test_a_day_is_found_by_itself_and_by_what_was_later_said_of_it():
    chat = chat_of(
        ("2024-05-01", user("I saw a heron.")),
        ("2024-05-08", user("I saw an otter yesterday.")),
        ("2024-06-01", user("I saw a fox.")),
    )
    assert found(chat, "what did I see on 7 May?")[0] == "I saw an otter yesterday."
    assert found(chat, "what did we talk about on 1 May?") == ["I saw a heron."]


@pytest.mark.fuzz
@given(
    st.lists(st.text(st.characters(exclude_categories=()), max_size=60), min_size=1, max_size=4), st.text(max_size=40)
)
def test_any_text_can_be_searched_for_any_text(texts, query):
    chat = chat_of(*map(user, texts))
    for hit in chat.search(query + texts[0]):
        assert hit.text in chat.expand(hit.ref)
        assert 0 < hit.score <= 1
