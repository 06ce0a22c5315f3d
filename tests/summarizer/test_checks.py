import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctxfold.models.summarizer.checks import RejectedError, checked
from ctxfold.models.summarizer.clients import Reply
from ctxfold.text.tokens import tokenizer

SAFE = "The work goes on."


def kept(reply, source="", tokens=200, **flags):
    return checked(Reply(reply, **flags), source, "Goal: what the user is trying to achieve.", tokens, tokenizer())[0]


@pytest.mark.parametrize(
    ("source", "sentence"),
    [
        ("at most 5000", "The limit is $5,000."),
        ("at most 5,000", "The limit is 5k."),
        ("at most five thousand", "The limit is 5000."),
        ("2500000 rows", "It has 2.5 million rows."),
        ("two hundred and fifty guests", "There are 250 guests."),
        ("预算三千五", "预算是 3500 元。"),
        ("预算 12000 元", "预算是1.2万元。"),
        ("预算１２０００元", "预算是一万二千元。"),
        ("一共三个人", "共 3 人，千万别忘，十分重要。"),
        ("rate: 0.15", "The rate is 15%."),
        ("price 19.50", "It costs 19.5."),
        ("due 2024-03-05", "It is due on March 5, 2024."),
        ("due March 5th, 2024", "It is due on 2024-03-05."),
        ("meet at 3 pm", "They meet at 15:00."),
        ("meet at 15:00", "They meet at 3pm."),
        ("下午三点开会", "15:00 开会。"),
        ("took 250 ms", "It took 250ms."),
        ("from 10 to 15", "It takes 10-15 days."),
        ("ids [101,202]", "It has the ids 101 and 202."),
        ("open /repo/src/app.py", "It edited `src/app.py`."),
        (r'{"text": "x\nsrc/app.py"}', "It edited src/app.py."),
        (r'{"path": "C:\\work\\a.txt"}', r"It read C:\work\a.txt."),
        ("see https://example.com/a/b.", "See https://example.com/a/b/."),
        ("on version 2.4.1", "It runs v2.4.1."),
        ("on v2.4.1", "It runs 2.4.1."),
        ("ticket inc-2291", "The ticket is INC-2291."),
        ("postgres", "One PostgreSQL server does read/write/delete."),
        ("", "1. It is first in a list."),
    ],
)
def test_a_value_written_another_way_is_fine(source, sentence):
    assert kept(sentence, source) == sentence


@pytest.mark.parametrize(
    ("source", "sentence"),
    [
        ("at most 5000", "The limit is 500."),
        ("at most 5000", "The limit is six thousand."),
        ("5 people", "The limit is 5k."),
        ("5 个人", "预算是5万元。"),
        ("预算 5000 元", "预算是八千元。"),
        ("4 tests", "7 tests pass."),
        ("ticket INC-2291 and 229 more", "The ticket is INC-229."),
        ("commit 9f3c2ab", "The commit is 9f3c2ac."),
        ("open src/app.py", "It edited src/main.py."),
        ("open billing/app.py", "It edited billing/utils."),
        ("open src/myapp.py", "It edited app.py."),
        ("see https://example.com/a", "See https://example.com/b."),
        ("on 2.4.1, with 3 more", "It runs 2.4.3."),
        ("call parse_date", "It calls parse_time."),
        ("mail ann@example.com", "Mail bob@example.com."),
    ],
)
def test_a_sentence_with_a_value_that_is_not_in_the_source_goes(source, sentence):
    assert kept(f"{SAFE} {sentence}\nIt ends.", source) == f"{SAFE}\nIt ends."


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        ("```\n```", "empty"),
        ("Summary:\n...", "empty"),
        ("<think>Let me see", "thinking"),
        ("抱歉，我无法完成这个请求。", "refusal"),
        ("I can’t assist with that.", "refusal"),
        ("As an AI language model, I have no memory.", "refusal"),
        ('{"error": {"message": "quota"}}', "error"),
        ("<html><body>Bad gateway</body></html>", "error"),
        ("429 Too Many Requests", "error"),
        ("openai.RateLimitError: slow down", "error"),
        ("服务器繁忙，请稍后再试。", "error"),
        ("Sure, I'll fix the test now.", "continues"),
        ("好的，我来继续修改。", "continues"),
        ("It works.\n用户：下一步呢？", "continues"),
        ("<assistant>The valley is wide.</assistant>", "continues"),
        ("Goal: what the user is trying to achieve.", "repeats the prompt"),
        ("and on " * 500, "ends within"),
    ],
    ids=lambda value: value[:20],
)
def test_what_is_no_summary_is_rejected(reply, reason):
    with pytest.raises(RejectedError, match=reason):
        kept(reply)


@pytest.mark.parametrize(
    "reply",
    [
        f"<think>There were 99 turns.</think>\n{SAFE}",
        f"There were 99 turns.</think>{SAFE}",
        f"Sure! Here is the updated summary:\n```text\n{SAFE}\n```",
        f"<summary>{SAFE}</summary>",
        f"{SAFE} {SAFE}\n{SAFE}",
        f"{SAFE} Let me know if you need more.",
    ],
)
def test_what_surrounds_a_summary_is_taken_off(reply):
    assert kept(reply) == SAFE


@pytest.mark.parametrize(
    "reply", ["Error: connection refused by the database.", "Rate limiting was added.", "Error handling is finished."]
)
def test_a_summary_may_speak_of_errors(reply):
    assert kept(reply, "ERROR connection refused (database)") == reply


def test_the_cap_cuts_at_the_end_of_a_sentence():
    assert kept(f"{SAFE} Then there is much more to be said about it.", tokens=9) == SAFE
    assert kept("工作还在继续。后面还有很多很多的话没有说完。", tokens=9) == "工作还在继续。"
    assert kept(f"{SAFE} And the", cut_short=True) == SAFE


def test_a_heading_outlives_its_first_sentence():
    assert kept("Finished: order 77 was sent. The refund was paid.") == "Finished: The refund was paid."


PIECES = [
    *"0159,.%k万千五两十 \n。：:/-٣²",
    "hundred",
    " five ",
    "pm",
    "下午",
    "点",
    "<think>",
    "</think>",
    "\ud800",
    "İ",
]
texts = st.lists(st.sampled_from(PIECES) | st.text(max_size=6), max_size=40).map("".join)


@pytest.mark.fuzz
@given(texts, texts, st.integers(1, 60), st.booleans())
def test_any_reply_is_rejected_or_within_the_cap(reply, source, tokens, cut_short):
    try:
        text = kept(reply, source, tokens, cut_short=cut_short)
    except RejectedError:
        return
    assert 0 < tokenizer().count(text) <= tokens
