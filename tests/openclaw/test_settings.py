import json
import sys

import pytest
from click.testing import CliRunner

from ctxfold.cli import main
from ctxfold.integrations.openclaw.sessions import MOST_OPEN, Sessions
from ctxfold.settings import RECALL_TOOL
from tests.openclaw.claw import RULE, long_history, size, words


@pytest.fixture
def assemble(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sessions = Sessions()

    def run(history, settings, name="s"):
        turn = {"first": {"messages": history, "prompt": "Go on.", "tokenBudget": 50_000}}
        answer = sessions.answer({"action": "assemble", "session": {"id": name}, "settings": settings, "turn": turn})
        return [history[item] if isinstance(item, int) else item for item in answer["messages"]]

    return run


def test_the_nested_vocabulary_works_beside_the_keywords(assemble, tmp_path):
    settings = {
        "budget": 8000,
        "contextCompression": {"triggerThreshold": 0.3, "historyRetention": {"maxMessages": 10}},
        "layers": {"hot": {"max_messages": 5}, "cold": {"storage": "memory.db"}},
    }
    request = assemble(long_history(5), settings)
    assert len([message for message in request if "ctxfold" not in message]) <= 5
    assert RULE in words(request)
    assert (tmp_path / "memory.db").exists()


def test_settings_may_be_in_a_file_and_a_change_applies_at_once(assemble, tmp_path):
    (tmp_path / "ctxfold.yaml").write_text("budget: 2000")
    history = long_history(5)
    assert size(assemble(history, {"config": "ctxfold.yaml"})) <= 2000
    assert assemble(history, {"config": "ctxfold.yaml", "budget": 20_000}) == history


def test_turned_off_it_changes_nothing(assemble):
    history = long_history()
    assert assemble(history, {"budget": 2000, "contextCompression": {"enabled": False}}) == history


def test_a_session_that_was_closed_for_others_goes_on_where_it_was(assemble):
    history = long_history(8)
    assemble(history, {"budget": 3000})
    for number in range(MOST_OPEN + 1):
        assemble([], {}, f"other{number}")
    assert RULE in words(assemble(history[8:], {"budget": 3000}))


def test_install_prints_the_settings_and_leaves_the_users_file(tmp_path):
    state = tmp_path / "我的 claw"
    state.mkdir()
    (state / "openclaw.json").write_text("{ /* mine */ }")
    for _ in range(2):
        outcome = CliRunner().invoke(main, ["openclaw", "install"], env={"OPENCLAW_STATE_DIR": str(state)})
        assert outcome.exit_code == 0
    folder, plugins = state / "ctxfold" / "plugin", json.loads(outcome.stdout)["plugins"]
    manifest = json.loads((folder / "openclaw.plugin.json").read_text())
    assert json.loads(outcome.stdout)["agents"]["defaults"]["compaction"]["midTurnPrecheck"]["enabled"]
    assert plugins["load"]["paths"] == [str(folder)]
    assert plugins["slots"] == {"contextEngine": manifest["id"]}
    assert manifest["contracts"]["tools"] == [RECALL_TOOL]
    assert json.dumps(sys.executable) in (folder / "installed.js").read_text()
    assert (state / "openclaw.json").read_text() == "{ /* mine */ }"
