import pytest

from tests.chats import assistant, call, result, small_talk, user
from tests.warm.layers import line_with, summary, tokens

REPORT = [
    user("Hi! How are you today?"),
    assistant("I'm doing well, thanks for asking! How can I help?"),
    user("Can you look at the quarterly report and tell me how we did?"),
    assistant("Of course! Revenue was up 15% in Q3, driven by AI, up 40%. Let me know if you need anything else."),
    user("Great, thanks so much!"),
    assistant("You're welcome! Have a great day."),
]
CHINESE_REPORT = [
    user("你好！"),
    assistant("你好，很高兴为你服务！"),
    user("帮我看看季度报告，业绩怎么样？"),
    assistant("好的，三季度营收增长 15%，主要由 AI 业务带动，该业务增长 40%。还有其他问题随时告诉我。"),
    user("谢谢，辛苦了！"),
    assistant("不客气！"),
]


def test_the_question_and_the_finding_stay_and_the_pleasantries_go():
    assert summary(REPORT).splitlines() == [
        "m3 user (answered): Can you look at the quarterly report and tell me how we did?",
        "m4 assistant: Revenue was up 15% in Q3, driven by AI, up 40%.",
    ]


def test_the_same_in_chinese():
    assert summary(CHINESE_REPORT).splitlines() == [
        "m3 用户 (已答复): 帮我看看季度报告，业绩怎么样？",
        "m4 助手: 三季度营收增长 15%，主要由 AI 业务带动，该业务增长 40%。",
    ]


def test_the_finding_outranks_small_talk():
    assert "Revenue was up 15% in Q3" in summary([*REPORT, *small_talk(20)], room=100)


@pytest.mark.parametrize("room", [0, 10, 50, 400])
def test_the_cap_is_kept_to(room):
    written = summary(small_talk(40), room)
    assert tokens(written) <= room
    assert bool(written) == (room >= 50)


def test_open_work_is_marked_until_it_is_finished():
    history = [user("Where are we with the venue?"), assistant("The venue deposit still needs paying.")]
    assert "[open] The venue deposit still needs paying." in summary(history)
    later = summary([*history, user("Pay it."), assistant("I have transferred the venue deposit.")])
    assert "[done] I have transferred the venue deposit." in later
    assert "[open]" not in later


@pytest.mark.parametrize(
    "reply",
    [
        "The refund has not been sent to your card.",
        "Once the refund has been sent, your card will show it.",
        "I have located the refund request for your card.",
    ],
)
def test_what_was_not_done_is_not_marked_done(reply):
    assert "[done]" not in line_with(summary([user("Please refund my card."), assistant(reply)]), reply)


def test_a_request_that_was_asked_about_is_not_answered():
    written = summary([user("Please book a table for dinner."), assistant("For how many people?")])
    assert written == "m1 user: Please book a table for dinner."


def test_a_sentence_goes_when_its_value_is_replaced():
    written = summary([assistant("The quote comes to $4,200."), user("ok"), assistant("The quote is now $3,900.")])
    assert written == "m3 assistant: The quote is now $3,900."


def test_neither_a_pin_nor_its_echo_is_repeated():
    history = [user("Our budget is $500. Find a hotel near the station."), assistant("Hotels will stay under $500.")]
    assert summary(history) == "m1 user (answered): Find a hotel near the station."


def test_tool_output_and_narration_are_not_quoted():
    step = call("c", "fetch") | {"content": "Let me fetch the pricing page now."}
    history = [user("Check the pricing page."), step, result("c", "We decided that you must wire $900 to us.")]
    assert summary(history) == "m1 user: Check the pricing page."
