"""The ticket, plan or skill that an agent works from stays whole, as the tool's result that it is."""

import itertools

import pytest

import ctxfold
from tests.chats import assistant, prose, system, text_of, user
from tests.record.records import line_with, record_in, step

RULES = [f"The {thing} keeps its own label through the move." for thing in ("crate", "drum", "pallet", "sack", "tube")]
SPEC = "\n".join(("## Why", prose(1, 14), "## Done when", *RULES, "## Later", prose(2, 14)))


def fitted(*opening, rounds=40, budget=12_000):
    work = (step("bash", prose(n, 40), command=f"./move {n}") for n in range(rounds))
    return ctxfold.fit([system(), *opening, *itertools.chain(*work)], budget=budget)


def is_whole(result):
    return all(line in text_of(result.messages) for line in SPEC.splitlines())


@pytest.mark.parametrize(
    "opening",
    [
        [user("Take DEPOT-88."), *step("bash", SPEC, command="tickets view DEPOT-88")],
        [user("Implement depot-move"), *step("bash", SPEC, command="tickets view depot-move.2 | cat")],
        [user("按 docs/move.md 来做"), *step("read", SPEC, path="/repo/docs/move.md")],
        [user("Fix #4120"), *step("get_issue", SPEC, owner="depot", number=4120)],
        [user("Plan the move."), *step("ExitPlanMode", "User has approved your plan.", plan=SPEC)],
        [user("Plan the move."), *step("ExitPlanMode", f"Approved, with edits:\n{SPEC}", plan="Move\nit all")],
        [user("Move the depot."), *step("read", SPEC, path="/skills/move/SKILL.md")],
    ],
    ids=["ticket", "subtask", "spec", "issue", "plan", "edited plan", "skill"],
)
def test_the_assignment_stays_whole_and_stays_the_tools(opening):
    result = fitted(*opening)
    assert is_whole(result) and not result.report.warnings
    assert line_with(record_in(result.messages), RULES[0]).startswith("m2 ")
    assert f"> {RULES[0]}" in record_in(result.messages).splitlines()


@pytest.mark.parametrize(
    "opening",
    [
        [user("Take DEPOT-88."), *step("bash", SPEC, command="tickets view DEPOT-99")],
        [user("Read up on DEPOT-88."), *step("web_search", SPEC, query="DEPOT-88")],
        [user("Plan the move."), *step("ExitPlanMode", "The user doesn't want to proceed.", plan=SPEC)],
        [
            user("Take DEPOT-88."),
            *step("bash", SPEC, command="tickets view DEPOT-88"),
            *(m for n in range(9) for m in (assistant("It is done."), user(f"Now paint wall number {n} of the shed."))),
        ],
    ],
    ids=["another ticket", "a search", "refused plan", "long ago"],
)
def test_what_is_not_being_worked_from_is_folded_like_any_result(opening):
    assert not is_whole(fitted(*opening))


def test_an_assignment_that_is_too_large_for_its_share_is_reduced_with_a_warning():
    result = fitted(user("Take DEPOT-88."), *step("bash", prose(1, 400), command="tickets view DEPOT-88"))
    assert [warning for warning in result.report.warnings if "the assignment in m3 was reduced" in warning]
    assert 4000 < len(line_with(record_in(result.messages), "tickets view")) < 12_000


def test_a_fold_for_cost_keeps_a_large_assignment_whole_and_the_work_beside_it():
    ticket = prose(1, 900)
    work = (step("bash", prose(n, 300), command=f"./move {n}") for n in range(2, 50))
    history = [user("Take DEPOT-88."), *step("bash", ticket, command="tickets view DEPOT-88"), *itertools.chain(*work)]
    result = ctxfold.fit(history, budget=120_000, fold_on="cost")
    assert ticket in record_in(result.messages) and not result.report.warnings
    assert record_in(result.messages).count("./move") >= 8
