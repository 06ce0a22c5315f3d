import json
import os
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import ctxfold
from ctxfold.cli import main
from ctxfold.settings.schema import all_settings
from tests.chats import assistant, call, result, small_talk, system, user
from tests.cli.running import invoke, misuse, output, process, refusal, run

LONG = [*small_talk(20), user("What next?")]
BODIES = {
    "list": [system(), *LONG],
    "openai": {"model": "gpt-4o", "messages": [system(), *LONG], "temperature": 0, "x_unknown": [1]},
    "anthropic": {
        "model": "claude-sonnet-4-5",
        "max_tokens": 100,
        "system": [{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}],
        "tools": [{"name": "read", "input_schema": {"type": "object"}}],
        "messages": LONG,
    },
    "responses": {"model": "gpt-5", "instructions": "Be brief.", "input": LONG, "store": False},
    "text-input": {"model": "gpt-5", "input": "Hello"},
    "chat-with-system": {"system": "Be brief.", "messages": [user("Hi"), call("c1"), result("c1", "done")]},
}


@pytest.mark.parametrize("shape", BODIES)
def test_a_history_that_fits_comes_back_as_it_went_in(shape):
    fitted = output("fit", "-", "--budget", "50000", input=json.dumps(BODIES[shape]))
    assert json.dumps(fitted) == json.dumps(BODIES[shape])


@pytest.mark.parametrize(("shape", "key"), [("openai", "messages"), ("anthropic", "messages"), ("responses", "input")])
def test_in_a_body_only_the_history_is_folded(shape, key):
    body = BODIES[shape]
    fitted = output("fit", "-", "--budget", "1500", input=json.dumps(body))
    assert len(fitted[key]) < len(body[key])
    assert fitted | {key: body[key]} == body


def test_lines_give_lines_and_a_transcript_gives_a_list_as_the_library_would():
    expected = ctxfold.fit(LONG, budget=1000).messages
    lines = run("fit", "-", "--budget", "1000", input="\n".join(map(json.dumps, LONG))).stdout
    assert [json.loads(line) for line in lines.splitlines()] == expected
    transcript = "\n".join(f"{message['role']}: {message['content']}" for message in LONG)
    assert output("fit", "-", "--budget", "1000", input=transcript) == expected


@pytest.mark.parametrize("example", ["en", "zh"])
def test_the_table_and_the_report_agree(example):
    done = run("fit", "--example", example, "--budget", "8000", "--report", "report.json")
    report = json.loads(Path("report.json").read_text(encoding="utf-8"))
    assert report["tokens_after"] <= 8000 < report["tokens_before"]
    assert f"{report['tokens_before']:,} -> {report['tokens_after']:,}" in done.stderr
    assert f"{report['information_retention']:.1%}" in done.stderr


def test_force_folds_below_the_trigger():
    assert len(output("fit", "-", "--budget", "50000", "--force", input=json.dumps(LONG))) < len(LONG)


def test_flags_win_over_variables_and_variables_over_the_file_and_all_over_the_body(monkeypatch):
    def table(*flags):
        return run("fit", "-", *flags, input=json.dumps(BODIES["openai"])).stderr

    Path("c.yaml").write_text("budget: 1000")
    assert "budget 96,000" in table()
    assert "budget 1,000" in table("--config", "c.yaml")
    monkeypatch.setenv("CTXFOLD_BUDGET", "2000")
    assert "budget 2,000" in table("--config", "c.yaml")
    assert "budget 3,000" in table("--config", "c.yaml", "--budget", "3,000")
    assert "(0.0% saved" in table("--no-enabled")


def test_a_configuration_may_come_from_a_pipe():
    reading, writing = os.pipe()
    os.write(writing, b"budget = 1234")
    os.close(writing)
    try:
        assert "budget 1,234" in run("fit", "-", "--config", f"/dev/fd/{reading}", input="User: Hi").stderr
    finally:
        os.close(reading)


def test_each_setting_is_a_flag_except_keys_and_functions():
    flags = {parameter.name for parameter in main.get_command(None, "fit").params}
    assert set(all_settings()) - flags == {"reducers", "embedder_api_key", "summarizer_api_key"}


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--budget", "many"], "--budget must be a whole number, at least 1, not 'many'"),
        (["--budget", "3"], "chat.json: "),
        (["--strategy", "full", "--budget", "500"], "over the budget of 500"),
        (["--config", "absent.toml"], "absent.toml: no such file"),
        (["--store", "chat.json"], "is not a ctxfold store"),
        (["--report", "./chat.json"], "would overwrite chat.json"),
        (["--report", "new.db", "--store", "new.db"], "would overwrite new.db"),
        (["--report", "no/report.json"], "there is no folder no"),
        (["--report", "-"], "needs the name of a file"),
    ],
)
def test_a_bad_flag_gets_one_line_and_costs_no_file(flags, cause):
    Path("chat.json").write_text(json.dumps(LONG))
    assert cause in refusal("fit", "chat.json", *flags)
    assert [(file.name, json.loads(file.read_text())) for file in Path().iterdir()] == [("chat.json", LONG)]


def test_a_slip_in_the_command_line_gets_a_hint():
    assert "Give one history" in misuse("fit")
    assert "--budget" in misuse("fit", "-", "--budgte", "1")
    assert "'search'" in misuse("serach")


def test_any_text_survives_and_no_control_code_reaches_the_terminal():
    history = [user("\x1b[2J\x9b\u202e\0 \ud83d <|endoftext|> 预算"), assistant("ok")]
    text = run("fit", "-", input=json.dumps(history)).stdout
    assert json.loads(text) == history
    assert "预算" in text
    assert text.replace("\n", "").isprintable()


def test_a_real_process_writes_utf8_in_any_locale_and_each_warning_once():
    ascii_locale = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    done = process("fit", "-", "--quiet", "--id", "a", input="用户：你好", env=ascii_locale)
    assert json.loads(done.stdout) == [user("你好")]
    budget, unused = done.stderr.splitlines()
    assert budget.startswith("Warning: no budget is set")
    assert unused.startswith("Warning: --id has no effect without --store")


def test_a_closed_pipe_ends_it_quietly():
    reading, writing = os.pipe()
    os.close(reading)
    done = process("fit", "-", input="User: Hi", stdout=writing)
    os.close(writing)
    assert (done.returncode, done.stderr) == (1, "")


def test_help_imports_nothing_heavy():
    done = process("--help", python=["-X", "importtime"])
    assert "search" in done.stdout
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "click" in imported
    heavy = "numpy httpx rich yaml pyjson5 rjieba resiliparse genai_prices sqlite3 psycopg starlette asyncio"
    assert imported & set(heavy.split()) == set()


KEYS = ["role", "content", "type", "text", "id", "name", "tool_calls", "tool_call_id", "function", "input", "output"]
WORDS = ["user", "assistant", "tool", "system", "text", "tool_use", "tool_result", "function_call", "image", "\ud800"]
values = st.recursive(
    st.none() | st.integers() | st.sampled_from(WORDS),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=4),
    max_leaves=6,
)
messages = st.fixed_dictionaries({"role": st.sampled_from(WORDS[:4])}, optional=dict.fromkeys(KEYS[1:], values))
bodies = st.fixed_dictionaries(
    {"messages": st.lists(messages, max_size=3)}, optional=dict.fromkeys(["system", "tools"], values)
)


@pytest.mark.fuzz
@given(bodies)
def test_any_body_gives_json_or_one_line(body):
    done = invoke("fit", "-", "--force", input=json.dumps(body))
    if done.exit_code:
        assert (done.stdout, done.stderr.count("\n")) == ("", 1)
    else:
        assert json.loads(done.stdout).keys() == body.keys()
