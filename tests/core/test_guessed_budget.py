import pytest

import ctxfold
from tests.chats import assistant, prose, small_talk, text_of, user

MANUAL = prose(1, 900)


@pytest.mark.parametrize("model", [None, "in-house"])
def test_a_guessed_budget_asks_for_a_real_one_before_it_cuts_the_request(model):
    with pytest.raises(ctxfold.BudgetError, match="no budget is set") as raised:
        ctxfold.fit([user(f"Proofread this. {MANUAL}")], model=model)
    assert raised.value.part == "request"
    whole = ctxfold.fit([user(f"Proofread this. {MANUAL}")], model=model, budget=8100 + raised.value.excess)
    assert MANUAL in text_of(whole.messages)


def test_a_guessed_budget_still_folds_what_was_answered():
    history = [user(f"Proofread this. {MANUAL}"), assistant("It is fine."), *small_talk(3), user("Write a title.")]
    assert ctxfold.fit(history).report.folded
