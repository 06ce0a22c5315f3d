import pytest

from ctxfold.reading.filler import carries_nothing

DONE = "The file is saved."


@pytest.mark.parametrize(
    "text",
    [
        "",
        " \n",
        "ok",
        "OKKK!!",
        "Got it, thanks.",
        "thank you so much 🙏",
        "👍🏽",
        "ｏｋ",
        "好的",
        "嗯嗯，明白了",
        "我已经知道了",
        "收到～",
    ],
)
def test_a_bare_acknowledgement_carries_nothing(text):
    assert carries_nothing(text, DONE)


@pytest.mark.parametrize(
    "text",
    [
        "no",
        "ok?",
        "ok, delete it",
        "not ok",
        "42",
        "again",
        "continue",
        "👎",
        "不好",
        "我不知道",
        "好的，改成蓝色",
        "我",
        "so",
        "book",
    ],
)
def test_a_short_message_may_say_something(text):
    assert not carries_nothing(text, DONE)


@pytest.mark.parametrize(
    "before",
    [
        "Shall I delete the branch?",
        "I’ll drop the table next.",
        "Reply yes to confirm.",
        "Is this the right list?\n" + "- one more file\n" * 60,
        "要我现在付款吗",
        "我建议先备份。",
    ],
)
def test_an_answer_or_an_approval_carries_something(before):
    assert not carries_nothing("ok", before)
    assert not carries_nothing("好的", before)


def test_thanks_declines_an_offer_of_more_help_and_yes_takes_it_up():
    before = "Done. Is there anything else I can do?"
    assert carries_nothing("thanks", before)
    assert not carries_nothing("yes", before)


def test_the_users_list_takes_the_place_of_the_built_in_one():
    assert carries_nothing("Vale, gracias!", DONE, ["vale", "gracias"])
    assert not carries_nothing("ok", DONE, ["vale"])
    assert not carries_nothing("ok", DONE, [])
    assert not carries_nothing("vale", "Delete it?", ["vale"])
