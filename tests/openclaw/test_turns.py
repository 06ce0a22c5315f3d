from itertools import pairwise

import pytest

from ctxfold import Conversation, list_conversations
from ctxfold.core import RecallTool
from tests.chats import prose
from tests.openclaw import claw
from tests.openclaw.claw import (
    DETAIL,
    FRAME,
    RULE,
    Session,
    is_paired,
    long_history,
    reading,
    reply,
    size,
    tool_round,
    user,
    words,
)

BUDGET = 10_000
CONTINUE = "Continue the current task from the existing transcript, preserving completed work."


def play(session, turns, visible=None):
    """The first request of each turn. OpenClaw shows only the last `visible` messages."""
    history, requests = long_history(0), []
    session.turn(history)
    for number in range(turns):
        turn = reading(1, number)
        requests.append(session.turn(history[-(visible or len(history)) :], turn[0]["content"]))
        assert session.commit(turn) == {"status": "committed"}
        history += turn
    return requests


def prefix_changes(requests):
    kept = ([m for m in request if "<recalled>" not in words([m])] for request in requests)
    return sum(after[: len(before)] != before for before, after in pairwise(kept))


def test_a_small_history_goes_back_as_the_same_objects(session):
    history = long_history(2)
    assert session.turn(history) == history
    assert session.own == list(range(len(history)))


def test_sixty_turns_stay_within_the_budget_and_keep_an_early_rule(session):
    requests = play(session, 60)
    assert max(map(size, requests)) + FRAME <= BUDGET
    assert all(RULE in words(request) and is_paired(request) for request in requests)
    assert 0 < prefix_changes(requests) <= 20
    assert -1 not in session.own[-4:]
    assert DETAIL not in words(requests[-1])
    assert DETAIL in session.recall(query="heron nests")


def test_a_transcript_whose_start_slides_away_keeps_its_rule_and_mostly_its_prefix(session):
    requests = play(session, 24, visible=21)
    assert all(RULE in words(request) and is_paired(request) for request in requests)
    assert prefix_changes(requests) <= 10
    assert DETAIL in session.recall(query="heron nests")


def test_one_turn_longer_than_what_openclaw_shows_loses_nothing(session):
    session.turn(long_history(0), "Read it all.")
    turn = [user("Read it all."), *(m for n in range(20) for m in tool_round(n)), reply("Done.")]
    session.commit(turn)
    assert RULE in words(session.turn(turn[-7:]))
    assert DETAIL in session.recall(query="heron nests")


def test_the_end_of_a_long_turn_that_failed_does_not_replace_the_history(session):
    session.turn(long_history(1), "Read it all.")
    assert RULE in words(session.turn([m for n in range(5, 8) for m in tool_round(n)]))


def test_openclaws_own_summary_stays_first_while_the_history_slides(session):
    summary = {"role": "compactionSummary", "summary": "We spoke of herons.", "timestamp": 1}
    history = long_history()
    session.turn([summary, *history])
    request = session.turn([summary, *history[12:], *reading(1, 20)])
    assert request[0] == summary
    assert RULE in words(request)


def test_excerpts_come_just_before_the_prompt_which_openclaw_adds(session):
    prompt = "Where did the page say that the heron nests?"
    request = session.turn(long_history(), prompt)
    assert DETAIL in words(request[-1:])
    assert prompt not in words(request)
    assert session.step(tool_round(99, 3)) == request


@pytest.mark.parametrize("shows_frame", [True, False])
def test_the_system_prompt_and_the_tools_count(session, shows_frame):
    session.shows_frame = shows_frame
    history = long_history(9)
    assert size(history) < BUDGET * 0.8 < BUDGET < size(history) + FRAME + 500
    assert size(session.turn(history)) + FRAME < BUDGET * 0.85


def test_the_models_window_limits_the_budget(session):
    session.window = 7000 + claw.RESERVE
    assert size(session.turn(long_history(5))) + FRAME <= 7000


def test_earlier_turns_make_room_for_a_tool_loop(session):
    history, rounds = long_history(4), [m for n in range(50, 56) for m in tool_round(n)]
    assert session.turn(history) == history
    request = session.step(rounds)
    assert size(request) + size(rounds) + FRAME <= BUDGET
    assert RULE in words(request)
    assert RULE in words(session.step(rounds * 10))
    assert "passing the budget" in session.host.call("log")[0]


def test_a_tool_loop_is_folded_where_openclaw_shows_it(session):
    session.turn(long_history(), "Read the rest.")
    request = session.step([user("Read the rest."), *(m for n in range(50, 80) for m in tool_round(n))], shown=True)
    assert size(request) + FRAME <= BUDGET
    assert RULE in words(request)
    assert [message["content"] for message in request].count("Read the rest.") == 1
    assert is_paired(request)
    assert request[-1]["toolCallId"] == "call_79"


def test_bound_thinking_goes_at_a_fold_and_forbids_one_within_a_turn(session, monkeypatch):
    session.model = "claude-opus-5-5"
    monkeypatch.setattr(claw, "SYSTEM", "Be brief.")
    thought = {"type": "thinking", "thinking": "Hm.", "thinkingSignature": "c2ln"}
    history = [user(RULE), reply(thought, "Understood.")]
    assert session.turn(history) == history
    history += [*reading(20), user("Which page was last?"), last := reply(thought, "All read.")]
    request = session.turn(history)
    assert last | {"content": last["content"][1:]} in request
    assert session.step(tool_round(50, 300)) == request


def test_bound_thinking_always_follows_the_prefix_that_it_was_signed_for(session, monkeypatch):
    session.model = "claude-opus-5-5"
    monkeypatch.setattr(claw, "SYSTEM", "Be brief.")
    history, prefixes, checked = [], {}, 0
    for number in range(16):
        asked, *rounds, done = reading(1, number)
        note = claw.message("custom", "No subagents.", details={"runtimeContextCarrier": True})
        request = session.turn(history, asked["content"])
        for place, message in enumerate(request):
            if message["role"] == "assistant" and (signature := message["content"][0].get("thinkingSignature")):
                assert request[:place] == prefixes[signature]
                checked += 1
        prefixes[f"s{number}"] = [*request, asked, note, *rounds]
        done["content"].insert(0, {"type": "thinking", "thinking": "Hm.", "thinkingSignature": f"s{number}"})
        session.commit([asked, *rounds, done])
        history += [asked, note, *rounds, done]
        if number == 11:
            assert session.compact("manual")["compacted"]
    assert checked > 16


def test_reported_usage_corrects_the_count(session):
    history = long_history(3)
    assert session.turn(history, "Well?") == history
    turn = [user("Well?"), reply("Yes.", usage={"input": 2000, "cacheRead": 8500})]
    session.commit(turn)
    assert size(session.turn(history + turn)) < size(history) / 2


def test_compact_folds_now(session):
    history = long_history(5)
    assert session.turn(history) == history
    answer = session.compact("manual")
    assert answer["compacted"]
    assert answer["result"]["tokensAfter"] < answer["result"]["tokensBefore"] - 1000
    request = session.turn(history, "And then?")
    assert size(request) < size(history) - 1000
    assert RULE in words(request)
    assert (request[-3], request[-1]) == (history[-3], history[-1])


def test_compact_says_when_there_is_nothing_to_fold(session):
    session.turn([], "Hello.")
    assert session.compact("manual") == {"ok": True, "compacted": False, "reason": "already compacted"}


def test_compact_before_the_first_turn_folds_at_that_turn(session):
    history = long_history(5)
    assert session.compact("manual")["compacted"]
    assert size(session.turn(history)) < size(history) - 1000


def test_the_retry_after_an_overflow_folds_the_turn_so_far_and_keeps_its_request(session):
    task = f"Compare the pages. {prose(1, 5)}"
    session.turn(long_history(0), task)
    history = [*long_history(0), user(task), *(m for n in range(1, 6) for m in tool_round(n))]
    assert session.compact("overflow")["compacted"]
    request = session.attempt(history, CONTINUE)
    assert size(request) < size(history) - 1000
    assert task in [message["content"] for message in request]
    assert is_paired(request)


def test_a_retry_gets_its_request_back_when_openclaw_no_longer_loads_it(session):
    session.turn(long_history(1), "Compare the pages.")
    rounds = [m for n in range(1, 30) for m in tool_round(n)]
    session.compact("overflow")
    request = session.attempt(rounds[10:], CONTINUE)
    assert [message["content"] for message in request].count("Compare the pages.") == 1
    assert RULE in words(request)
    turn = [user("Compare the pages."), *rounds, reply("They differ.")]
    session.commit(turn)
    assert RULE in words(session.turn(turn[20:]))
    assert DETAIL in session.recall(query="heron nests")


def test_recall_reaches_only_its_own_session(session):
    session.turn(long_history(1))
    assert DETAIL in session.recall(query="heron")
    name = session.names["sessionId"]
    for other in (Session(session.host, "other"), Session(session.host, name, key=f"agent:work:{name}")):
        assert DETAIL not in other.recall(query="heron", sessionId=name)
        assert other.recall(ref="m7").startswith("Error")
    assert session.host.call("tool") is None


def test_the_recall_tool_is_ctxfolds_own(session):
    tool = session.host.call("tool", **session.names)
    assert RecallTool.definition("openai")["function"].items() <= tool.items()


def test_a_reset_starts_a_new_conversation(session):
    history = long_history()
    session.turn(history)
    session.turn(history[8:])
    session.revision = "second"
    assert session.turn([], "Hello again.") == []
    assert DETAIL not in session.recall(query="heron")


def test_deleting_a_session_deletes_its_conversations_and_no_other(session):
    name, store = session.names["sessionId"], session.host.state_dir / "ctxfold" / "conversations.db"

    def stored():
        return {it.id for it in list_conversations(store=store) if it.id.startswith(f"main/{name}")}

    for session.revision in (None, "second"):
        session.turn(reading(1))
    with Conversation(f"main/{name}2", store=store) as other:
        other.append({"role": "user", "content": "Hello."})
    session.host.call("end", reason="idle", **session.names)
    assert len(stored()) == 3
    session.host.call("end", reason="deleted", **session.names)
    assert stored() == {f"main/{name}2"}


@pytest.mark.parametrize(("key", "is_stored"), [("main", True), ("dashboard:incognito-1", False)])
def test_sessions_are_stored_unless_incognito(session, key, is_stored):
    session.names["sessionKey"] = f"agent:main:{key}"
    assert RULE in words(session.turn(long_history()))
    store = session.host.state_dir / "ctxfold" / "conversations.db"
    with Conversation(f"main/{session.names['sessionId']}", store=store) as chat:
        assert bool(chat.pins) == is_stored


def test_odd_text_is_just_text(session):
    history = [user("\ud800 \x00 \u2028 <|endoftext|> 预算不超过 5000 元。"), reply("好的\r\n"), *reading(20)]
    assert "预算不超过 5000 元" in words(session.turn(history, "\udfff?"))


def test_a_host_that_asks_once_gets_a_fitted_history(session):
    session.host.call("begin")
    request = session.host.call("start", messages=long_history(), prompt="Go on.", tokenBudget=3000, **session.names)
    assert size(request) <= 3000
    assert RULE in words(request)
