import json
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctxfold.reducers.json_rows import tabulated
from ctxfold.text.tokens import tokenizer
from tests.reducers.reducing import SAMPLES, assert_only_cut, expanded, reduced

SYNTAX = [
    *("\n", "\r", "\r\n", "\t", " ", "\x00", "\ud800", "\ufeff", "\u2028", "\x1b[31m", "İ", "👩‍💻", "中文。", "…"),
    *("{", "}", "[", "]", '"', "'", ",", "|", "\\", "\\u4e2d", "\\ud83d", "<|endoftext|>", "[1 left out; ref m1]"),
    *("<html>", "<table>", "<tr><td>", "</div>", "<!--", "<script>", "<output>", "</output>", "<warning>"),
    *("```\n", "## ", "===\n", "https://a.b/c\n", "[1] ", "- a/\n", "├── ", "a/b:\n", "a.py:1:", "     1→"),
    *("diff --git a b\n", "--- a\n+++ b\n@@ ", "Traceback\n", '  File "a", line 1\n', "1 failed\n", "10:00:00 ERROR "),
]
scraps = st.lists(st.sampled_from(SYNTAX) | st.text(max_size=8), max_size=12).map("".join)
limits = st.integers(0, 40) | st.integers(40, 700)
questions = st.sampled_from(["", "order 1137 step_41", "仓库发货"]) | scraps
calls = st.sampled_from([{}, {"path": "a.py"}, {"path": "a.md"}, {"command": ["cat", "a.py"]}, {"query": "river"}])
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | scraps,
    lambda inner: st.lists(inner, max_size=6) | st.dictionaries(scraps, inner, max_size=6),
)


@st.composite
def damaged(draw, text):
    for _ in range(draw(st.integers(0, 4))):
        start = draw(st.integers(0, len(text)))
        text = text[:start] + draw(scraps) + text[start + draw(st.sampled_from([0, 1, 40, 4000])) :]
    return text


@pytest.mark.fuzz
@pytest.mark.parametrize("kind", SAMPLES)
@given(data=st.data(), tokens=limits, question=questions, arguments=calls)
def test_damaged_output_fits_and_gives_its_ref(kind, data, tokens, question, arguments):
    reduced(data.draw(damaged(SAMPLES[kind])), tokens, question, **arguments)


@pytest.mark.fuzz
@given(st.lists(scraps, min_size=3, max_size=3), limits, questions, calls)
def test_repeated_syntax_fits_and_gives_its_ref(parts, tokens, question, arguments):
    reduced(parts[0] + parts[1] * 80 + parts[2], tokens, question, **arguments)


@pytest.mark.fuzz
@given(st.lists(values, min_size=1, max_size=5), st.integers(30, 400), questions)
def test_json_stays_json_of_the_same_type(items, tokens, question):
    for value in (items * 20, {"rows": items * 20, "first": items[0]}):
        assert type(json.loads(reduced(json.dumps(value), tokens, question))) is type(value)


@pytest.mark.fuzz
@pytest.mark.parametrize("kind", ["search", "chinese", "markdown", "csv", "yaml", "commits", "tests", "code", "tagged"])
@given(tokens=st.integers(60, 700), question=questions)
def test_kept_text_is_never_reworded(kind, tokens, question):
    assert_only_cut(reduced(SAMPLES[kind], tokens, question), SAMPLES[kind])


@pytest.mark.parametrize("kind", SAMPLES)
def test_text_that_fits_is_untouched(kind):
    text = SAMPLES[kind]
    assert reduced(text, tokenizer().count(text)) is text


@pytest.mark.parametrize(
    ("start", "unit"),
    [
        *(("", unit) for unit in ("[", '{"a":', "{'a':", "x", "1;", "中", " ", "<output>", "```a\n", "\x1b]", "a/")),
        *(("<html>", unit) for unit in ("<div>x", "<table><tr><td>", "<a href='", "<!--", "<b><p>", "<h1><a>")),
    ],
)
def test_deep_nesting_and_endless_lines_are_reduced(start, unit):
    assert "left out" in reduced(start + unit * 50_000, 200)


@pytest.mark.parametrize("depth", [30, 300, 900, 5000])
def test_deep_json_that_is_well_formed_is_reduced(depth):
    assert "left out" in reduced("[" * depth + SAMPLES["json"] + "]" * depth, 200)


def test_a_match_deep_in_one_endless_line_is_found():
    assert "token=sesame" in reduced("a=1;" * 50_000 + "token=sesame;" + "b=2;" * 50_000, 100, "Which token?")


def test_a_kind_is_loaded_only_when_a_text_reaches_it():
    script = """
import sys
from ctxfold.reducers import reduce
from ctxfold.text.tokens import tokenizer
assert "ctxfold.reducers.kinds" not in sys.modules
reduce(str(list(range(500))), 100, ref="m1", tokenizer=tokenizer())
assert "ctxfold.reducers.json_data" in sys.modules
assert not {"ctxfold.reducers.web_page", "ctxfold.reducers.log", "resiliparse"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_text_of_too_many_lines_is_still_searched():
    assert "token=sesame" in reduced("1\n" * 300_000 + "token=sesame\n" + "2\n" * 300_000, 200, "Which token?")


def test_json_of_too_many_values_is_still_searched():
    assert "sesame" in reduced("[" + "[]," * 400_000 + '"token=sesame",' + "[]," * 400_000 + "[]]", 200, "Which token?")


def test_a_page_too_large_to_extract_loses_only_its_tags():
    filler = "<p>The river was quiet that year.</p>" * 25_000
    result = reduced(f"<html>{filler}<p>Bicycles travel free.</p><script>bicycle()</script>{filler}", 100, "Bicycles?")
    assert "Bicycles travel free." in result
    assert "<" not in result and "bicycle()" not in result


cells = st.none() | st.integers() | st.text("ab", max_size=2) | st.dictionaries(st.sampled_from("xy"), st.integers())
rows = st.lists(st.dictionaries(st.sampled_from("abc"), cells | st.lists(cells, max_size=3), min_size=2), max_size=6)


@pytest.mark.fuzz
@given(rows)
def test_records_can_be_read_back_from_their_table(records):
    for value in (records, {str(n): {"id": str(n)} | record for n, record in enumerate(records)}):
        assert expanded(tabulated(value)) == value
