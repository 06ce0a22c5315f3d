import random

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
    head = TOKENIZER.head(text, tokens)
    assert text.startswith(head) and TOKENIZER.count(head) <= tokens
    assert (head == text) == (TOKENIZER.count(text) <= tokens)


@pytest.mark.parametrize("symbol", ["👩‍👩‍👧", "👍🏽", "🇨🇳", "e\u0301", "1️⃣"])
def test_a_cut_keeps_whole_symbols_and_as_many_as_fit(symbol):
    for tokens in range(1, 30):
        cut = TOKENIZER.head(symbol * 40, tokens)
        assert cut == symbol * (len(cut) // len(symbol))
        assert TOKENIZER.count(cut + symbol) > tokens


VOCABULARIES = ["o200k_base", "cl100k_base", "qwen3", "deepseek_v3", "gemma3"]


def whole_count(text, vocabulary):
    return len(tokenizer(vocabulary)._library.encode_ordinary(text))


@pytest.mark.parametrize("vocabulary", VOCABULARIES)
def test_a_text_read_in_chunks_has_the_count_of_the_whole(vocabulary):
    words = [
        "it's",
        "Order",
        "12345",
        "预算",
        "，",
        "。",
        "\n\n",
        " ",
        "  ",
        '"id":',
        "a/b",
        ",",
        "<think>",
        "<|im_end|>",
    ]
    text = "".join(random.Random(0).choices(words, k=20_000))
    assert tokenizer(vocabulary).count(text) == whole_count(text, vocabulary)


@pytest.mark.parametrize("vocabulary", VOCABULARIES)
@pytest.mark.parametrize("unit", ["A", "ab", "仓库的钥匙在前台", "7", "-", "thereafter"])
def test_an_endless_word_never_counts_less_than_it_has(vocabulary, unit):
    text = unit * (30_001 // len(unit))
    exact = whole_count(text, vocabulary)
    assert exact <= tokenizer(vocabulary).count(text) <= exact + 15


@pytest.mark.parametrize("vocabulary", VOCABULARIES)
@pytest.mark.parametrize("unit", ["The cat sat. ", "仓库𠀀", "A"])
@pytest.mark.parametrize("tokens", [7, 9000])
def test_a_cut_uses_nearly_all_its_tokens(vocabulary, unit, tokens):
    counter, text = tokenizer(vocabulary), unit * 200_000
    assert tokens - 4 <= counter.count(counter.head(text, tokens)) <= tokens
