"""The order of lines in these logs is that of Gemini CLI 0.61."""

import pytest

from tests.agent_logs.entries import GEMINI_HEADER, gemini, gemini_call, gemini_response, read

CONTEXT = gemini("0", "user", [{"text": "<session_context>\nThis is the Gemini CLI.\n</session_context>"}])
CALL = {"functionCall": {"id": "c", "name": "read_file", "args": {"file_path": "a.py"}}}
TURN = [
    gemini("1", "user", [{"text": "Fix it"}]),
    gemini("2", "gemini", "Reading", thoughts=[{"subject": "Plan"}], model="gemini-2.5-pro"),
    gemini("2", "gemini", "Reading", toolCalls=[gemini_call("c")], model="gemini-2.5-pro"),
    gemini("3", "user", [gemini_response("c")]),
    gemini("4", "gemini", "Done"),
    {"$set": {"lastUpdated": "2026-03-01"}},
]
SENT = [
    {"role": "user", "parts": CONTEXT["content"]},
    {"role": "user", "parts": [{"text": "Fix it"}]},
    {"role": "model", "parts": [{"text": "Reading"}, CALL | {"thoughtSignature": "skip_thought_signature_validator"}]},
    {"role": "user", "parts": [gemini_response("c")]},
    {"role": "model", "parts": [{"text": "Done"}]},
]
NEXT, NEXT_SENT = gemini("9", "user", "Go on"), {"role": "user", "parts": [{"text": "Go on"}]}


def history(*records):
    return {"$set": {"messages": [CONTEXT, *records]}}


def session(*entries):
    return read(GEMINI_HEADER, history(), *TURN, *entries)


def test_a_result_that_is_logged_twice_is_read_once():
    log = session(gemini("5", "info", "Update available"))
    assert (log.messages, log.warnings) == (SENT, ())
    assert (log.format, log.model, log.agent) == ("gemini", "gemini-2.5-pro", "gemini_cli")


def test_older_releases_wrote_one_object_and_results_as_text():
    reply = gemini("2", "gemini", "Reading", toolCalls=[gemini_call("c") | {"result": "print(1)"}])
    assert read(GEMINI_HEADER | {"messages": [gemini("1", "user", "Fix it"), reply, TURN[4]]}).messages == SENT[1:]


def test_resuming_writes_the_history_again_and_changes_nothing():
    reply = gemini("2", "gemini", [{"text": "Plan", "thought": True}, {"text": "Reading"}, CALL])
    again = history(TURN[0], reply, gemini("2_response", "user", [gemini_response("c")]), *TURN[3:5])
    log = session(GEMINI_HEADER, history(), again, NEXT)
    assert (log.messages, log.warnings) == ([*SENT, NEXT_SENT], ())
    assert read(GEMINI_HEADER, again).messages == SENT


@pytest.mark.parametrize("one_by_one", [False, True])
def test_a_compaction_is_undone(one_by_one):
    copies = [gemini("6", "user", "<state_snapshot>Fixed</state_snapshot>"), gemini("7", "gemini", "Got it.")]
    log = session(*copies * one_by_one, history(*copies), NEXT, history(*copies, NEXT))
    assert log.messages == [*SENT, NEXT_SENT]
    assert log.warnings == ("Undid 1 compaction by the agent: the original messages are used.",)


@pytest.mark.parametrize("undo", [{"$rewindTo": "5"}, history(TURN[0], *TURN[2:5])], ids=["rewind", "cancel"])
def test_what_was_taken_back_is_left_out(undo):
    log = session(gemini("5", "user", "Delete it"), gemini("6", "gemini", "Deleting"), undo, NEXT)
    assert log.messages == [*SENT, NEXT_SENT]
    assert log.warnings == ("Left out 2 messages on abandoned branches.",)
