"""Keywords and variables, and which of them wins."""

from pathlib import Path

import pytest

import ctxfold
from ctxfold import ConfigError
from ctxfold.settings import Settings
from ctxfold.settings.loading import load_settings
from tests.chats import small_talk


def test_keywords_win_over_variables_and_variables_over_the_file(tmp_path, monkeypatch):
    (tmp_path / "c.toml").write_text("budget = 1\ntop_k = 1\nkeep_recent = 1\n")
    for name, value in {"CONFIG": tmp_path / "c.toml", "TOP_K": 2, "KEEP_RECENT": 2, "BUDGET": ""}.items():
        monkeypatch.setenv(f"CTXFOLD_{name}", str(value))
    assert load_settings(keep_recent=3, top_k=None) == Settings(budget=1, top_k=2, keep_recent=3)
    assert load_settings({"target": 0.5}) == Settings(target=0.5, top_k=2, keep_recent=2)


def test_settings_from_each_source_reach_a_fit(monkeypatch):
    history = small_talk(20)
    assert ctxfold.fit(history, config={"budget": 900}).report.tokens_after <= 900
    monkeypatch.setenv("CTXFOLD_BUDGET", "700")
    assert ctxfold.fit(history).report.budget == 700
    assert ctxfold.fit(history, config={"session": {"contextCompression": {"enabled": False}}}).messages == history


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        ("budget", " 128,000 ", 128_000),
        ("budget", "８０００", 8000),
        ("trigger", "80%", 0.8),
        ("enabled", "Off", False),
        ("strategy", "WINDOW", "window"),
        ("strategy", "ｆｕｌｌ", "full"),
        ("acknowledgements", "ok, 好的，收到", ("ok", "好的", "收到")),
        ("acknowledgements", '["yes, sure"]', ("yes, sure",)),
        ("embedder", "ONNX: org/Model", "onnx:org/Model"),
        ("summarizer_extra_body", '{"top_p": 1}', {"top_p": 1}),
    ],
)
def test_a_variable_is_read_by_its_kind(monkeypatch, name, text, value):
    monkeypatch.setenv(f"CTXFOLD_{name.upper()}", text)
    assert load_settings() == Settings(**{name: value})


@pytest.mark.parametrize("text", ["8k", "8.000", "8,00", "0", "nan"])
def test_an_ambiguous_number_is_not_guessed(monkeypatch, text):
    monkeypatch.setenv("CTXFOLD_BUDGET", text)
    with pytest.raises(ConfigError, match=f"CTXFOLD_BUDGET must be a whole number, at least 1, not '{text}'"):
        load_settings()


def test_a_misspelt_variable_is_an_error_and_an_unrelated_one_is_not(monkeypatch):
    monkeypatch.setenv("CTXFOLD_SERVICE_HOST", "set by Kubernetes for a service of that name")
    assert load_settings() == Settings()
    monkeypatch.setenv("CTXFOLD_BUDGTE", "1")
    with pytest.raises(ConfigError, match="did you mean 'CTXFOLD_BUDGET'"):
        load_settings()


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"keep_recents": 1}, "did you mean 'keep_recent'"),
        ({"warnings": ()}, "unknown setting"),
        ({"budget": True}, "budget must be a whole number"),
        ({"budget": 10.5}, "not 10.5"),
        ({"budget": 10**5000}, "budget must be a whole number"),
        ({"target": float("nan")}, "above 0 and at most 1"),
        ({"strategy": "sliding"}, "one of full, window, summary, retrieval, hybrid, not 'sliding'"),
        ({"exempt_tools": "read"}, "a list of texts"),
        ({"summarizer": "gpt-5"}, "starts with openai: or anthropic:"),
        ({"embedder_base_url": "127.0.0.1:8080"}, "starts with http:// or https://"),
        ({"reducers": ["name"]}, "a list of functions"),
        ({"namespace": 42}, "put it in quotes"),
        ({"config": 3}, "a path or a mapping"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_keyword_says_what_is_allowed(keywords, cause):
    with pytest.raises(ConfigError, match=cause):
        load_settings(**keywords)


def test_python_values_are_taken_as_they_come():
    settings = load_settings(budget=0.5 * 8000, store=Path("memory.db"), embedder=len, reducers=[len])
    assert settings == Settings(budget=4000, store="memory.db", embedder=len, reducers=(len,))
    assert type(settings.budget) is int


def test_printing_settings_shows_no_secret():
    settings = load_settings(
        budget=5,
        store="postgresql://me:hunter2@127.0.0.1/db",
        embedder_api_key="hunter2",
        summarizer_base_url="http://127.0.0.1/v1?key=hunter2",
        summarizer_extra_body={"key": "hunter2"},
    )
    assert "budget=5" in repr(settings)
    assert "hunter2" not in repr(settings)
