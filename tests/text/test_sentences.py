import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctxfold.text.sentences import sentence_spans, sentences


@pytest.mark.parametrize(
    "expected",
    [
        ["It works.", "Does it?", "Yes!"],
        ["Dr. Wu paid $3.50, e.g. for v1.2.3 of app.py.", "J. Smith did not."],
        ['He said "stop."', "Then he left."],
        ["1. Open it.", "Close it."],
        ["预算是5000元。", "他说：“不行！”", "为什么？？"],
        ["See https://example.com/a?b=1!c for more."],
    ],
)
def test_text_is_split_where_a_reader_would(expected):
    assert sentences(" ".join(expected)) == expected


def test_chinese_needs_no_space_and_a_line_break_always_ends_a_sentence():
    assert sentences("好的。真的吗?是的\r\n\r\n  - next") == ["好的。", "真的吗?", "是的", "- next"]


@given(st.text('aA1 .!?\n\r"。”好\ud800'))
def test_sentences_are_slices_that_leave_out_only_space(text):
    pieces = [text[start:end] for start, end in sentence_spans(text)]
    assert all(piece and piece == piece.strip() for piece in pieces)
    assert "".join("".join(pieces).split()) == "".join(text.split())
