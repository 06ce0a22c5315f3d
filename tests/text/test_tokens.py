import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctxfold.text.tokens import encodable, tokenizer

TOKENIZER = tokenizer()
PIECES = ["word", " ", "ing", "预算", "。", "\n", "123", "👩‍👩‍👧", "👍🏽", "🇨🇳", "e\u0301", "1️⃣", "\ud800", "\0"]


def test_counts_are_those_of_o200k():
    assert [TOKENIZER.count(text) for text in ("", "Hello, world!", "你好，世界")] == [0, 4, 3]


def test_special_tokens_and_lone_surrogates_are_just_text():
    assert TOKENIZER.count("<|endoftext|>") > 1
    assert TOKENIZER.count("a\ud800b") == TOKENIZER.count("a?b")
    assert encodable("预\ud800算") == "预?算"


def test_fits_is_exact_at_the_limit():
    assert TOKENIZER.fits("Hello, world!", 4) and not TOKENIZER.fits("Hello, world!", 3)


@given(st.lists(st.sampled_from(PIECES), max_size=20).map("".join), st.integers(0, 30))
def test_a_cut_is_a_slice_that_fits(text, tokens):
    head, tail = TOKENIZER.head(text, tokens), TOKENIZER.tail(text, tokens)
    assert text.startswith(head) and text.endswith(tail)
    assert max(TOKENIZER.count(head), TOKENIZER.count(tail)) <= tokens
    assert (head == tail == text) == (TOKENIZER.count(text) <= tokens)


@pytest.mark.parametrize("symbol", ["👩‍👩‍👧", "👍🏽", "🇨🇳", "e\u0301", "1️⃣"])
def test_a_cut_keeps_whole_symbols_and_as_many_as_fit(symbol):
    for tokens in range(1, 30):
        for cut in (TOKENIZER.head(symbol * 40, tokens), TOKENIZER.tail(symbol * 40, tokens)):
            assert cut == symbol * (len(cut) // len(symbol))
            assert TOKENIZER.count(cut + symbol) > tokens
