import re
import shlex
from pathlib import Path

import pytest

import ctxfold
from ctxfold.cli import main
from ctxfold.replay import workers
from ctxfold.settings.schema import all_settings
from tests.chats import assistant, prose, small_talk, system
from tests.cli.running import misuse, refusal, run
from tests.replay.replaying import TWO_TURNS, after_a_lookup, outcome, replay, requests, saved

MANUAL = (Path(__file__).parents[2] / "docs" / "replay.md").read_text(encoding="utf-8")


def test_the_table_has_every_budget_and_strategy_and_agrees_with_the_json():
    arguments = (saved(small_talk(14)), "--budget", "900", "--budget", "600", "--input-price", "1000")
    shown, figures = run("replay", *arguments).stdout, replay(*arguments)
    rows = [line.replace(",", "").split() for line in shown.splitlines()[3:13]]
    names = ("strategy", "budget", "peak_tokens", "total_tokens", "over_budget", "folds")
    assert [row[:7] for row in rows] == [
        [*(str(one[name]) for name in names), f"${one['cost']:.2f}"] for one in figures["results"]
    ]
    assert [row[1] for row in rows] == ["600"] * 5 + ["900"] * 5
    assert "The cost is simulated" in shown
    assert "a real agent might have acted differently" in shown


def test_it_ends_with_settings_that_give_the_recommended_requests():
    history = small_talk(14)
    arguments = (saved(history), "--budget", "700", "--keep-recent", "1", "--model", "gpt-4o")
    figures = replay(*arguments)
    with eval(run("replay", *arguments).stdout.splitlines()[-1], {"ctxfold": ctxfold}) as chat:
        tokens = [chat.fit(history[:end]).report.tokens_after for end in range(1, len(history), 2)]
    settings = figures["recommendation"]["settings"]
    assert settings["keep_recent"] == 1
    assert tokens == [one["tokens"] for one in requests(figures, settings["strategy"])]


def test_it_says_when_the_budget_is_too_large_to_tell_anything():
    history = after_a_lookup("ORD-48213", assistant("Done."))
    assert replay(saved(history), "--budget", "50000", "--strategy", "hybrid")["recommendation"]["basis"] == "fits"


def test_a_recommendation_with_many_misses_says_so():
    log = saved([*after_a_lookup(f"ORD-48213 {prose(0, 30)}", assistant("Cancelling ORD-48213."), 6)])
    shown = run("replay", log, "--strategy", "window", "--keep-recent", "1", "--budget", "300").stdout
    assert re.search("Still, 1 of 9 requests miss something and 7 of the user's messages .* Try a larger", shown)
    assert "Still," not in run("replay", log, "--budget", "50000").stdout


def test_where_every_strategy_misses_much_it_names_a_budget_that_does_as_it_says():
    log = saved(small_talk(40))
    larger = replay(log, "--budget", "400", "--strategy", "hybrid")["larger_budget"]
    again = replay(log, "--budget", str(larger["budget"]), "--strategy", "hybrid")
    assert again["larger_budget"] is None
    assert outcome(again, larger["strategy"])["user_retention"] == larger["user_retention"] >= 0.9
    assert larger["budget"] < outcome(again, "full")["peak_tokens"]
    half = replay(log, "--budget", str(larger["budget"] // 2), "--strategy", "hybrid")
    assert half["larger_budget"] == larger


def test_a_budget_that_nothing_fits_is_a_result():
    log = saved([system(prose(0, 40)), *small_talk(2)])
    figures = replay(log, "--budget", "100")
    assert (figures["recommendation"], outcome(figures, "hybrid")["over_budget"]) == (None, 2)
    assert "system prompt" in requests(figures, "hybrid")[0]["error"]
    larger = str(figures["larger_budget"]["budget"])
    assert f"The cure is a larger budget.\nWith --budget {larger}" in run("replay", log, "--budget", "100").stdout
    assert replay(log, "--budget", larger)["recommendation"]


def test_text_from_a_log_cannot_command_the_terminal():
    line = "\x1b]0;title\x07\x1b[2J\x9b31m \u202e [bold]wipes the screen"
    log = saved({"model": "\x1b[31m", "messages": after_a_lookup(line, assistant(line))}, "\x1b[5m.json")
    for flags in ((), ("--json",)):
        result = run("replay", log, *TWO_TURNS, *flags)
        assert "[bold]wipes" in result.stdout
        assert not re.search("[\x1b\x07\x9b\u202e]", result.stdout + result.stderr)


def test_no_model_is_called_and_no_key_is_shown(monkeypatch):
    monkeypatch.setenv("CTXFOLD_SUMMARIZER", "openai:gpt-5-mini")
    monkeypatch.setenv("CTXFOLD_SUMMARIZER_BASE_URL", "http://127.0.0.1:9")
    monkeypatch.setenv("CTXFOLD_SUMMARIZER_API_KEY", "sk-secret")
    monkeypatch.setattr("socket.socket.connect", lambda *_: pytest.fail("a connection was made"))
    result = run("replay", saved(small_talk(14)), "--budget", "600", "--json", "--html", "page.html")
    assert "with no model" in result.stderr
    assert "sk-secret" not in result.stdout + result.stderr + Path("page.html").read_text(encoding="utf-8")


def test_several_processes_give_the_same_page_and_show_progress(monkeypatch):
    arguments = ("replay", saved(small_talk(14)), "--budget", "600", "--json")
    alone = run(*arguments, "--jobs", "1", "--html", "alone.html")
    monkeypatch.setattr(workers, "REQUESTS_WORTH_A_PROCESS", 1)
    monkeypatch.setattr("ctxfold.cli.replay._QUIET_SECONDS", 0)
    apart = run(*arguments, "--jobs", "2", "--html", "apart.html")
    assert apart.stdout == alone.stdout
    assert Path("apart.html").read_bytes() == Path("alone.html").read_bytes()
    assert "Requests built: 56 of 56" in apart.stderr


@pytest.mark.parametrize(
    ("target", "cause"), [("chat.json", "would overwrite"), (".", "name of a file"), ("no/page.html", "no folder no")]
)
def test_a_slip_in_the_pages_name_costs_nothing(target, cause):
    log = saved(small_talk(1))
    before = Path(log).read_bytes()
    assert cause in refusal("replay", log, "--budget", "1000", "--html", target)
    assert Path(log).read_bytes() == before


def test_misuse_says_what_to_give():
    assert "Give a LOG" in misuse("replay", "--budget", "1000")
    assert "Give --model, or a budget" in refusal("replay", "--example", "en")
    assert "not a finite number" in misuse("replay", "--example", "en", "--budget", "1000", "--input-price", "nan")
    assert "--budget must be" in refusal("replay", "--example", "en", "--budget", "0")


def test_the_manuals_examples_run():
    commands = re.findall(r"^ctxfold (replay --example .+)", MANUAL, re.MULTILINE)
    assert commands
    for command in commands:
        assert "Recommended" in run(*shlex.split(command)).stdout


def test_the_manual_names_every_flag_that_is_no_setting():
    for parameter in main.get_command(None, "replay").params:
        if parameter.param_type_name == "option" and parameter.name not in all_settings():
            assert all(f"`{flag}" in MANUAL for flag in parameter.opts), parameter.opts
