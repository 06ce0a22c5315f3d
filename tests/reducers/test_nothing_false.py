"""Apart from a fixed set of marks and counts, a reduced text is a quotation."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.reducers.reducing import ORDERS, PNG, REF, SAMPLES, lines, loaded, reduced

N = r"[\d,]+"
REMARKS = (
    rf"in {N} groups|{N} files?, \+{N} -{N}|reformatted|×N similar"
    rf"|{N} of {N} patterns shown(?:, times and ids cut)?, ×N counts similar lines"
    rf"|{N}\+? of them repeat a line but for numbers|text extracted from HTML|of the extracted text"
    r"|only control codes, overwritten text and lines with a bar"
)
NOTE = rf"\[?{N}%?(?: of {N} (?:lines|rows|entries|records|characters))? left out(?:; (?:{REMARKS}))*; ref {REF}\]?"
MARKS = re.compile(
    rf"{NOTE}|{N} more|…|^×\d+ | \[\+\d+ -\d+\]$"
    rf"|^Under | \({N}\)[:,]?|^\./(?= \()|^Title: |^#+ |^\d+\t|, |/",
    re.MULTILINE,
)


def strings_in(value):
    if isinstance(value, dict):
        value = [
            part
            for key, member in value.items()
            for part in ([member] if key in ("_note", "_columns", "_key") else [key, member])
        ]
    if isinstance(value, list):
        return [text for member in value for text in strings_in(member)]
    return [value] if isinstance(value, str) else []


def unquoted(result, text):
    """The pieces between the marks that are not in the text."""
    try:
        result = "\n".join(strings_in([json.loads(line) for line in result.split("\n")]))
        text += re.sub(r'(?:\\u[0-9a-f]{4}|\\["\\nt])+', lambda escapes: json.loads(f'"{escapes[0]}"'), text)
    except ValueError:
        pass
    text = "".join(text.split())
    pieces = (line for piece in MARKS.split(result) for line in piece.split("\n"))
    return [piece for piece in pieces if "".join(piece.split()) not in text]


@pytest.mark.fuzz
@pytest.mark.parametrize("kind", sorted(SAMPLES.keys() - {"base64"}))
@given(tokens=st.integers(30, 900), question=st.sampled_from(["", "order 1137 step_41", "最高的价格", "river"]))
def test_every_piece_is_a_quotation_or_a_count(kind, tokens, question):
    assert unquoted(reduced(SAMPLES[kind], tokens, question), SAMPLES[kind]) == []


def test_records_that_are_left_out_are_counted_and_not_named():
    *records, marker = loaded(reduced(SAMPLES["json"], 400))["orders"]
    assert marker == f"… {200 - len(records)} more"
    assert all(record in ORDERS for record in records)


@pytest.mark.parametrize("tokens", range(50, 90, 4))
def test_a_record_of_which_nothing_is_shown_counts_as_left_out(tokens):
    legs = [{f"field_{n}": f"value {n} of leg {leg}" for n in range(12)} for leg in range(2)]
    *shown, marker = loaded(reduced(json.dumps({"legs": legs}), tokens))["legs"]
    assert all(isinstance(leg, dict) for leg in shown)
    assert marker == f"… {2 - len(shown)} more"


def test_a_count_of_similar_lines_is_explained_at_any_limit():
    assert "×N similar" in reduced(SAMPLES["log"], 60)


def test_lines_that_went_as_noise_count_as_left_out():
    bars = lines(lambda n: f"part {n} ━━━━━━━━ {n}/50 MB", 50)
    note, *shown = reduced(bars + SAMPLES["code"], 200).split("\n")
    assert f" of {50 + 300} lines left out" in note
    assert "━" not in "".join(shown)


def test_a_long_run_that_states_no_type_is_given_none():
    assert reduced(f"token: {PNG[40:]}", 100) == f"token: {PNG[40:52]}…[7,960 characters left out; ref {REF}]"


def test_a_pages_date_goes_by_the_pages_own_name_for_it():
    page = SAMPLES["html"].replace("</article>", '<time datetime="2024-02-03">a comment</time></article>')
    assert "\ndatetime: 2024-02-03\n" in reduced(page, 200)
