import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctxfold.text.values import find_values
from tests.chats import assistant, call, result, user
from tests.warm.layers import ledger, summary, tokens

pytestmark = pytest.mark.fuzz

PIECES = [
    *("the total is now ", "has been sent", "预算改成", "报告", ".pdf", "src/a.py", "A-1042", "$19.50", "15%", "3 天"),
    *("2031-05-02", "`", "```", "</", "{", '"', "(", "）", ": ", ". ", "。", "\n", "  ", "\t", " | ", "\0", "\ud800"),
]
texts = st.lists(st.sampled_from(PIECES) | st.text(max_size=5), max_size=25).map("".join)
keys = st.sampled_from(["id", "name", "first_name", "status", "path", "command", ""]) | texts
documents = st.recursive(
    texts | st.integers() | st.booleans() | st.none(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3),
    max_leaves=8,
)


@st.composite
def tool_round(draw):
    asking = call("c", draw(st.sampled_from(["get_order", "edit", "bash"])))
    asking["tool_calls"][0]["function"]["arguments"] = draw(documents.map(json.dumps) | texts)
    return [asking, result("c", draw(documents.map(json.dumps) | texts))]


turns = st.tuples(texts.map(user), texts.map(assistant)).map(list)


@given(texts)
def test_a_value_is_a_slice_of_its_text(text):
    for value in find_values(text):
        assert value.text == text[value.start : value.end] != ""


@given(st.lists(turns | tool_round(), max_size=4), st.integers(0, 200), texts)
def test_any_history_is_written_within_its_room_and_the_same_each_time(rounds, room, question):
    history = [message for round_ in rounds for message in round_]
    for write in (ledger, summary):
        written = write(history, room, question)
        assert tokens(written) <= room
        assert written == write(history, room, question)
