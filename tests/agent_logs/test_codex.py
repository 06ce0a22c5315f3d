from tests.agent_logs.entries import codex, codex_says, outline, read

TURN = (codex_says("user", "Fix it"), codex_says("assistant", "Done"))


def test_items_are_read_and_their_echoes_for_the_screen_are_not():
    log = read(
        codex("session_meta", id="s", base_instructions={"text": "Be brief."}),
        codex("turn_context", model="gpt-5-codex"),
        TURN[0],
        codex("event_msg", type="user_message", message="Fix it"),
        codex("response_item", type="reasoning", summary=[], content=None, encrypted_content="x"),
        codex("response_item", type="ghost_snapshot"),
        TURN[1],
    )
    assert outline(log) == [("user", "Fix it"), ("reasoning",), ("assistant", "Done")]
    assert log.messages[1] == {"type": "reasoning", "summary": [], "encrypted_content": "x"}
    assert (log.format, log.model, log.system, log.warnings) == ("responses", "gpt-5-codex", "Be brief.", ())


def test_a_rollback_takes_whole_turns_away():
    notice = codex_says("user", "<turn_aborted>stopped</turn_aborted>")
    undo = codex("event_msg", type="thread_rolled_back", num_turns=1)
    log = read(*TURN, codex_says("user", "Delete it"), codex_says("assistant", "Deleting"), notice, undo)
    assert outline(log) == outline(read(*TURN))
    assert log.warnings == ("Left out 3 messages on abandoned branches.",)


def test_a_compaction_is_undone_where_the_originals_are_there():
    compacted = codex("compacted", message="Summary")
    log = read(*TURN, compacted)
    assert outline(log) == outline(read(*TURN))
    assert "1 compaction" in log.warnings[0]
    assert outline(read(compacted)) == [("user", "Summary")]
    assert outline(read(codex("compacted", replacement_history=[TURN[0]["payload"]]))) == [("user", "Fix it")]


def test_the_first_releases_wrote_bare_items():
    log = read({"id": "s", "instructions": "Be brief."}, {"record_type": "state"}, *(e["payload"] for e in TURN))
    assert (outline(log), log.system, log.warnings) == (outline(read(*TURN)), "Be brief.", ())


def test_an_unknown_entry_is_counted():
    assert read(*TURN, codex("novel", a=1)).warnings == ("Skipped 1 unknown part, starting at line 3: 'novel' (1).",)
