import copy
import dataclasses
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

import ctxfold
from ctxfold.formats import FORMATS
from tests.chats import assistant, call, result, small_talk, text_of, user
from tests.core.promises import METER, check_prefix, check_request, check_request_is_whole
from tests.histories import history

formats = st.sampled_from(list(FORMATS))
seeds = st.integers(0, 2**32)
RULE = "Never deploy on a Friday."


@given(formats, seeds, st.integers(1, 25), st.integers(400, 20_000), st.booleans(), st.data())
def test_any_history_fits_any_budget_and_is_valid(format_name, seed, turns, budget, broken, data):
    messages = history(random.Random(seed), format_name, turns, broken=broken)
    strategy = data.draw(st.sampled_from(["hybrid", "hybrid", "summary", "window", "retrieval"]))
    untouched = copy.deepcopy(messages)
    fitted = ctxfold.fit(messages, budget=budget, format=format_name, strategy=strategy)
    assert messages == untouched
    check_request(fitted, messages, format_name, budget)
    if not broken:
        check_request_is_whole(fitted, messages, format_name)


@given(formats, seeds, st.integers(1, 6))
def test_a_small_history_comes_back_as_it_went_in(format_name, seed, turns):
    messages = history(random.Random(seed), format_name, turns)
    fitted = ctxfold.fit(messages, budget=1_000_000)
    assert fitted.messages == messages
    assert fitted.report.information_retention == 1
    assert fitted.report.compression_ratio == 0


@pytest.mark.parametrize("format_name", FORMATS)
@pytest.mark.parametrize("seed", range(8))
def test_between_folds_a_request_only_grows(format_name, seed):
    rng = random.Random(seed)
    messages, budget = history(rng, format_name, 20), rng.choice([2000, 4000, 8000])
    messages.insert(messages[0].get("role") in ("system", "developer"), user(RULE))
    chat, before, folds = ctxfold.Conversation(budget=budget, format=format_name), None, 0
    readings = [FORMATS[format_name].read(message, METER) for message in messages]
    for end in range(2, len(messages)):
        if readings[end].role != "assistant" or readings[end - 1].role == "assistant":
            continue
        fitted = chat.fit(messages[:end])
        check_request(fitted, messages[:end], format_name, budget)
        check_request_is_whole(fitted, messages[:end], format_name)
        assert RULE in text_of(fitted.messages)
        if before and not fitted.report.folded:
            check_prefix(before, fitted, format_name)
        assert chat.fit(messages[:end]).messages == fitted.messages
        before, folds = fitted, folds + fitted.report.folded
    assert folds


@pytest.mark.parametrize("damage", ["earlier", "carrier", "later", "shorter"])
def test_the_check_of_the_prefix_can_fail_after_a_recall(damage):
    messages = [user("Hello."), assistant("Hi."), user("We met at the zoo."), assistant("The walrus is named Odo.")]
    messages += [*small_talk(150), user("What is the walrus named?")]
    chat = ctxfold.Conversation(budget=3000)
    chat.fit(messages[:-1])
    messages += [call("c", "look"), result("c", "Nothing.")]
    chat.fit(messages[:-2])
    before = chat.fit(messages)
    after = chat.fit([*messages, assistant("Odo."), user("Thanks.")])
    assert before.report.layers["recalled"] and not after.report.layers["recalled"] and not after.report.folded
    check_prefix(before, after)
    sent = list(after.messages)
    place = {"earlier": 0, "carrier": -5, "later": -3, "shorter": -3}[damage]
    sent[place:] = [] if damage == "shorter" else [sent[place] | {"content": "Changed."}, *sent[place:][1:]]
    with pytest.raises(AssertionError):
        check_prefix(before, dataclasses.replace(after, messages=sent))
