import json
import os
import select
import signal

from tests.openclaw.claw import FRAME, RULE, Session, is_paired, long_history, reply, size, tool_round, user, words


def test_a_child_that_dies_is_started_again_even_within_a_turn(new_host):
    host = new_host(budget=10_000)
    session = Session(host, "s")
    request = session.turn(long_history())
    (first,) = host.children()
    os.kill(first, signal.SIGKILL)
    assert session.step(tool_round(50, 3)) == request
    assert RULE in words(request)
    assert len(set(host.children()) - {first}) == 1


def test_a_child_that_hangs_is_replaced(new_host, tmp_path):
    generated = tmp_path / "ctxfold" / "plugin" / "installed.js"
    # The first one stops itself. The second answers at once, so that a busy machine cannot make it late.
    python = tmp_path / "python"
    python.write_text(
        '#!/bin/sh\nmkdir "$0.ran" 2>/dev/null && kill -STOP $$\nread line\n'
        """echo '{"id": 2, "answer": "answered"}'\nread line\n"""
    )
    python.chmod(0o755)
    generated.write_text(f"export default {json.dumps({'python': str(python), 'tool': {}})};")
    host = new_host(timeout=2)
    assert Session(host, "s").recall(query="heron") == "answered"
    assert "gave no answer in 2 s; starting it again" in host.call("log")[0]
    assert len(host.children()) == 1


def test_without_python_a_turn_gets_the_newest_whole_turns(new_host, tmp_path):
    generated = tmp_path / "ctxfold" / "plugin" / "installed.js"
    generated.write_text(f"export default {json.dumps({'python': str(tmp_path / 'gone'), 'tool': {}})};")
    session, history = Session(new_host(), "s", window=14_000), long_history()
    request = session.turn(history)
    assert request == history[-len(request) :]
    assert request[0]["role"] == "user"
    assert is_paired(request)
    assert 2000 < size(request) < 10_000 - FRAME
    assert 'run "ctxfold openclaw install" again' in session.host.call("log")[-1]
    assert session.commit(history[-4:]) == {"status": "committed"}
    assert session.compact("manual")["ok"] is False
    assert session.recall(query="heron").startswith("Error: ")


def test_a_wrong_setting_is_named_and_the_turn_goes_on(new_host):
    host, history = new_host(contextCompression={"targetRation": 0.4}), long_history(1)
    assert Session(host, "s").turn(history) == history
    (line,) = host.call("log")
    assert "targetRation" in line
    assert "did you mean" in line


def test_the_host_ends_by_itself_and_the_child_with_it_and_compact_outlives_both(new_host):
    host, history = new_host(budget=10_000), long_history(5)
    Session(host, "s").turn(history)
    assert Session(host, "s").compact("manual")["compacted"]
    (child,) = host.children()
    ended = os.pidfd_open(child)
    host.close()
    assert host.process.returncode == 0
    assert select.select([ended], [], [], 60)[0]
    os.close(ended)
    assert size(Session(new_host(budget=10_000), "s").turn(history, "And then?")) < size(history) - 1000


def test_a_new_child_copes_with_a_learned_ratio_in_a_long_tool_loop(new_host):
    host, history = new_host(budget=10_000), long_history(1)
    session = Session(host, "s")
    session.turn(history, "Well?")
    history += [user("Well?"), reply("Yes.", usage={"input": 7500})]
    session.commit(history[-2:])
    session.turn(history)
    os.kill(host.children()[0], signal.SIGKILL)
    request = session.step(tool_round(50, 1000))
    assert "<folded_history>" in words(request) and RULE in words(request)
    assert not any("goes on without" in line for line in host.call("log"))


def test_a_budget_below_openclaws_own_prompt_warns_and_keeps_the_rule(new_host):
    host = new_host(budget=3000)
    assert RULE in words(Session(host, "s").turn(long_history()))
    (line,) = host.call("log")
    assert "leave no room in a budget of 3,000" in line
