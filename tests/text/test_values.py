import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctxfold.text.values import exact_values, find_values


@pytest.mark.parametrize(
    "value",
    [
        *("src/cart.py", "https://example.com/a?b=1", "ops@example.com", "parse_date", "os.environ", "--dry-run"),
        *("INC-2291", "9f3c2ab", "v2.4.1", "10.0.0.7", "ECONNRESET", "2031-05-02", "May 9", "14:30", "$1,250.50"),
        *("15%", "250 ms", "12 guests", "4096", "11月21日", "18 万元", "136 人"),
    ],
)
def test_a_value_is_found_whole(value):
    assert exact_values(f"we saw {value}, then left.") == [value]
    assert exact_values(f"结果是{value}。") == [value]


@pytest.mark.parametrize("text", ["and/or", "e.g. the 2nd one", "a 10-minute walk", "STOP", "<h2>Hi</h2>", "just 7"])
def test_prose_holds_none(text):
    assert exact_values(text) == []


@pytest.mark.fuzz
@given(
    st.lists(
        st.sampled_from(["src/a.py", "A-1042", "$19.50", "3 天", "报告", ".pdf", "`", "\ud800"]) | st.text(max_size=5)
    )
)
def test_a_value_is_a_slice_of_its_text(pieces):
    text = "".join(pieces)
    for value in find_values(text):
        assert value.text and text.startswith(value.text, value.start)
