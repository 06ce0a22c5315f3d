from tests.agent_logs.entries import PI_HEADER, outline, pi, pi_call, read, text, tool_result, tool_use


def test_calls_and_results_become_anthropic_blocks():
    image = {"type": "image", "mimeType": "image/png", "data": "AAAA"}
    log = read(
        PI_HEADER,
        pi("user", "Look"),
        pi("assistant", [pi_call("c|1"), pi_call("c2")], model="gpt-5"),
        pi("toolResult", [text("No such file")], toolCallId="c|1", isError=True),
        pi("toolResult", [image], toolCallId="c2"),
    )
    assert outline(log) == [("user", "Look"), ("assistant", "c_1", "c2"), ("user", "c_1", "c2")]
    failed, shown = log.messages[2]["content"]
    assert failed["is_error"]
    assert shown["content"][0]["source"] == {"type": "base64", "media_type": "image/png", "data": "AAAA"}
    assert (log.model, log.warnings) == ("gpt-5", ())


def test_an_aborted_reply_was_never_sent_again():
    aborted = pi("assistant", [text("I will"), pi_call("c")], stopReason="aborted")
    log = read(PI_HEADER, pi("user", "Go"), aborted, pi("toolResult", "Aborted", toolCallId="c"), pi("user", "Stop"))
    assert outline(log) == [("user", "Go"), ("user", "Stop")]


def test_only_thinking_that_claude_signed_is_kept():
    content = [{"type": "thinking", "thinking": "Hm", "thinkingSignature": "sig"}, text("Hi")]
    assert outline(read(pi("assistant", content, api="anthropic-messages"))) == [("assistant", "thinking", "Hi")]
    assert outline(read(pi("assistant", content, api="openai-responses"))) == [("assistant", "Hi")]


def test_the_last_branch_is_read_with_its_branch_summary_and_without_its_compaction():
    log = read(
        PI_HEADER,
        pi("user", "Start", ("1", None)),
        pi("assistant", "First way", ("2", "1")),
        {"type": "branch_summary", "id": "3", "parentId": "1", "summary": "The first way failed"},
        {"type": "compaction", "id": "4", "parentId": "3", "summary": "Summary", "firstKeptEntryId": "3"},
        pi("assistant", "Second way", ("5", "4")),
    )
    assert outline(log) == [("user", "Start"), ("user", "The first way failed"), ("assistant", "Second way")]
    assert log.warnings[0] == "Left out 1 message on abandoned branches."
    assert "1 compaction" in log.warnings[1]


def test_the_users_shell_commands_count_unless_they_were_private():
    shown = pi("bashExecution", None, command="ls", output="a.py")
    private = pi("bashExecution", None, command="env", output="KEY=1", excludeFromContext=True)
    assert outline(read(PI_HEADER, shown, private)) == [("user", "<bash-stdout>\n$ ls\na.py\n</bash-stdout>")]


def test_a_block_that_is_not_understood_is_counted():
    log = read(PI_HEADER, pi("user", "Go"), pi("assistant", [{"type": "hologram"}, {"words": "Hi"}, text("Done")]))
    assert outline(log) == [("user", "Go"), ("assistant", "Done")]
    assert log.warnings == ("Skipped 2 unknown parts, starting at line 3: no type (1), 'hologram' (1).",)


def test_droid_has_anthropics_blocks_in_the_same_entries():
    log = read(
        {"type": "session_start"}, pi("user", "Go"), pi("assistant", [tool_use("c")]), pi("user", [tool_result("c")])
    )
    assert (outline(log), log.warnings) == ([("user", "Go"), ("assistant", "c"), ("user", "c")], ())
