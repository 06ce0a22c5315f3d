from hypothesis import given
from hypothesis import strategies as st

from ctxfold.text.chunks import CHUNK_CHARACTERS, chunks, find, line_batches
from ctxfold.text.sentences import sentences
from ctxfold.text.values import find_values
from ctxfold.text.words import search_terms, terms


@given(st.text("ab \n。", max_size=60), st.integers(2, 9))
def test_chunks_are_the_text_and_none_is_over_the_size(text, size):
    assert "".join(chunks(text, size)) == text
    assert max(map(len, chunks(text, size))) <= size


def test_batches_of_lines_are_the_lines():
    text = "short\n\n" * 20_000 + "x" * 3 * CHUNK_CHARACTERS + "\nlast\n"
    assert [line for batch in line_batches(text) for line in batch] == text.split("\n")


@given(st.integers(-8, 8), st.integers(0, 3), st.integers(0, 8))
def test_a_word_is_found_also_across_a_seam(offset, seam, start):
    text = "x" * (seam * CHUNK_CHARACTERS + offset) + "needle"
    assert find(text, "needle", start) == text.find("needle", start)
    assert find(text, "thread", start) == -1


def test_the_seams_of_a_long_text_lose_no_word_value_or_sentence():
    line = "Order INC-2291 took 250 ms. 仓库已经发货。\n"
    for read in (terms, search_terms, sentences, lambda text: [value.text for value in find_values(text)]):
        assert read(line * 5000) == read(line) * 5000
