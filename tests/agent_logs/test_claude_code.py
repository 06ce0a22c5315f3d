from datetime import UTC, datetime

from tests.agent_logs.entries import claude, outline, read, text, tool_result, tool_use

ASK = claude("u1", None, "user", "Fix it")
ANSWER = claude("a1", "u1", "assistant", [text("Done")])


def test_a_session_has_its_model_and_times():
    log = read({"type": "summary", "summary": "A fix"}, ASK, {"type": "file-history-snapshot"}, ANSWER)
    assert outline(log) == [("user", "Fix it"), ("assistant", "Done")]
    assert (log.format, log.model, log.warnings) == ("anthropic", "claude-sonnet-4-5", ())
    assert log.times == [datetime(2026, 3, 1, 9, tzinfo=UTC)] * 2


def test_parallel_calls_that_fork_the_tree_are_one_reply_and_one_answer():
    log = read(
        ASK,
        claude("a1", "u1", "assistant", [text("Reading")], reply="r"),
        claude("a2", "a1", "assistant", [tool_use("c1")], reply="r"),
        claude("t1", "a2", "user", [tool_result("c1")]),
        claude("a3", "a2", "assistant", [tool_use("c2")], reply="r"),
        claude("t2", "a3", "user", [tool_result("c2")]),
        claude("a4", "t1", "assistant", [text("Done")]),
    )
    assert outline(log)[1:] == [("assistant", "Reading", "c1", "c2"), ("user", "c1", "c2"), ("assistant", "Done")]
    assert log.warnings == ()


def test_only_the_last_branch_is_read():
    log = read(
        ASK,
        ANSWER,
        claude("u2", "a1", "user", "Use tabs"),
        claude("a2", "u2", "assistant", [text("Tabs")]),
        claude("u3", "a1", "user", "Use spaces"),
    )
    assert outline(log)[2:] == [("user", "Use spaces")]
    assert log.warnings == ("Left out 2 messages on abandoned branches.",)


def test_a_side_chain_is_left_out_unless_it_is_the_whole_file():
    side = claude("s1", None, "user", "Search", isSidechain=True)
    log = read(ASK, ANSWER, side)
    assert outline(log) == outline(read(ASK, ANSWER))
    assert "1 side-chain message" in log.warnings[0]
    assert outline(read(side)) == [("user", "Search")]


def test_a_compaction_is_undone_where_the_originals_are_there():
    compaction = (
        {"type": "system", "subtype": "compact_boundary", "uuid": "b", "parentUuid": None, "logicalParentUuid": "a1"},
        claude("s", "b", "user", "Summary", isCompactSummary=True),
        claude("u2", "s", "user", "Go on"),
    )
    log = read(ASK, ANSWER, *compaction)
    assert outline(log) == [("user", "Fix it"), ("assistant", "Done"), ("user", "Go on")]
    assert "1 compaction" in log.warnings[0]
    assert outline(read(*compaction)) == [("user", "Summary"), ("user", "Go on")]


def test_a_damaged_line_costs_only_its_own_message():
    log = read(ASK, '{"type": "assistant", "uuid": "a1', claude("u2", "a1", "user", "Well?"), '{"type": "assi', "")
    assert outline(log) == [("user", "Fix it"), ("user", "Well?")]
    assert log.warnings == (
        "Skipped 1 cut-off last line.",
        "Skipped 1 unreadable line, starting at line 2.",
    )


def test_unknown_entries_are_counted_and_still_link_the_branch():
    novel = {"type": "novel", "uuid": "n", "parentUuid": "a1"}
    log = read(ASK, ANSWER, novel, {"type": "novel"}, claude("u2", "n", "user", "More"))
    assert len(log.messages) == 3
    assert log.warnings == ("Skipped 2 unknown parts, starting at line 3: 'novel' (2).",)


def test_repeated_entries_and_error_notices_are_not_history():
    error = claude("e", "a1", "assistant", [text("API Error")])
    error["message"]["model"] = "<synthetic>"
    assert outline(read(ASK, ANSWER, ASK, ANSWER, error)) == [("user", "Fix it"), ("assistant", "Done")]


def test_a_prompt_typed_while_the_agent_worked_is_a_user_message():
    queued = {"type": "attachment", "uuid": "q", "parentUuid": "u1"}
    queued["attachment"] = {"type": "queued_command", "prompt": "Keep the tests"}
    assert outline(read(ASK, queued, {**ANSWER, "parentUuid": "q"}))[1] == ("user", "Keep the tests")


def test_parents_in_a_cycle_end():
    assert len(read({**ASK, "parentUuid": "a1"}, ANSWER).messages) == 2
