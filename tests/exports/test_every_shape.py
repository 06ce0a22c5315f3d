import copy
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctxfold import InputError
from ctxfold.replay.script import script_of
from ctxfold.settings import Settings
from tests.agent_logs.test_any_input import VALUES, places
from tests.cli.running import output
from tests.cli.test_inputs import SAVINGS
from tests.cli.test_inputs import read as read_bytes
from tests.exports.shapes import SHAPES, read
from tests.replay.replaying import replay, saved


@pytest.mark.parametrize("shape", SHAPES)
def test_fit_writes_a_request_that_needs_no_mending(shape):
    value, messages = SHAPES[shape]
    assert output("fit", saved(value), "--budget", "4000") == messages


@pytest.mark.parametrize("shape", SHAPES)
def test_replay_finds_both_requests(shape):
    figures = replay(saved(SHAPES[shape][0]), "--budget", "4000", "--strategy", "hybrid", "--model", "gpt-4o")
    assert figures["logs"][0]["requests"] == 2
    assert [warning for warning in figures["warnings"] if "compaction" not in warning] == []


@pytest.mark.parametrize("shape", SHAPES)
def test_how_it_was_saved_changes_nothing(shape):
    value, messages = SHAPES[shape]
    lines = "\n".join(json.dumps(item) for item in (value if isinstance(value, list) else [value]))
    for saving in ("bom-crlf", "powershell", "title", "markdown"):
        for text in (json.dumps(value, indent=2, ensure_ascii=False), lines):
            assert read_bytes(SAVINGS[saving](text)).messages == messages


@pytest.mark.fuzz
@given(st.sampled_from([value for value, _ in SHAPES.values()]), st.data())
def test_any_value_in_any_place_gives_a_history_or_an_input_error(value, data):
    value = copy.deepcopy(value)
    for _ in range(data.draw(st.integers(1, 3))):
        spots = list(places(value))
        holder, key = spots[data.draw(st.integers(0, len(spots) - 1))]
        holder[key] = data.draw(VALUES)
    try:
        history = read(value)
        script_of(history, Settings())
    except InputError as error:
        assert str(error).startswith("chat.json")
    else:
        assert len(history.times) in (0, len(history.messages))
