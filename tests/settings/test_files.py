"""Configuration files: both vocabularies, in each syntax, as people save them."""

import json
import os
import tomllib
from dataclasses import replace
from pathlib import Path

import pytest
import yaml

from ctxfold import ConfigError
from ctxfold.settings import Settings
from ctxfold.settings.loading import load_settings

KEYWORDS = {
    "toml": '# 配置\nbudget = 9_000\ntrigger = 0.8\nsummary_only = true\nacknowledgements = ["no", "好的"]\n',
    "yaml": "# 配置\nbudget: 9000\ntrigger: 0.8\nsummary_only: yes\nacknowledgements:\n  - no\n  - 好的\n",
    "json5": "// 配置\n{\nbudget: 9000, trigger: .8, summary_only: true, acknowledgements: ['no', '好的'],\n}\n",
}
FROM_KEYWORDS = Settings(budget=9000, trigger=0.8, summary_only=True, acknowledgements=("no", "好的"))

SESSION_TOML = """
[session.contextCompression]
enabled = false
triggerThreshold = 0.80
targetRatio = 0.3
strategy = "summary"
historyRetention = { summaryOnly = true, maxMessages = 10 }
[session.layers]
hot = { type = "full", max_messages = 5, priority = "highest" }
warm = { type = "summary", max_tokens = 1000, update_strategy = "on_new_message" }
cold = { type = "vector", storage = "memory.db", retrieval = { top_k = 3, relevance_threshold = 0.7 } }
[session.statistics]
compression_ratio = "62%"
"""
FROM_SESSION = Settings(
    enabled=False,
    trigger=0.8,
    target=0.3,
    strategy="summary",
    summary_only=True,
    max_hot_messages=5,
    warm_tokens=1000,
    fold_on="message",
    store="memory.db",
    top_k=3,
    relevance_threshold=0.7,
)

SAVINGS = {
    "plain": str.encode,
    "bom-crlf": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "old-mac": lambda text: text.replace("\n", "\r").encode(),
    "blank-lines": lambda text: ("\n" + text.replace("\n", " \n\n")).encode(),
    "markdown": lambda text: f"```config\n{text}```\n".encode(),
}


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def load(name, content):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_settings(name)


def refusal(name, content):
    with pytest.raises(ConfigError) as caught:
        load(name, content)
    message = str(caught.value)
    assert message.startswith(f"{name}: ")
    assert "\n" not in message
    return message


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize("syntax", KEYWORDS)
def test_keywords_are_read_however_the_file_was_saved(syntax, saving):
    assert load(f"c.{syntax}", SAVINGS[saving](KEYWORDS[syntax])) == FROM_KEYWORDS


@pytest.mark.parametrize("syntax", KEYWORDS)
def test_a_name_need_not_tell_the_syntax(syntax):
    assert load(f"c.{syntax}.txt", KEYWORDS[syntax]) == load(f"C.{syntax.upper()}", KEYWORDS[syntax]) == FROM_KEYWORDS


@pytest.mark.parametrize("syntax", KEYWORDS)
def test_the_session_vocabulary_gives_the_same_settings_in_each_syntax(syntax):
    tree = tomllib.loads(SESSION_TOML)
    settings = load(f"c.{syntax}", {"toml": SESSION_TOML, "yaml": yaml.dump(tree), "json5": json.dumps(tree)}[syntax])
    assert replace(settings, warnings=()) == FROM_SESSION
    cache, vectors = settings.warnings
    assert "prompt cache" in cache
    assert "no embedder is set" in vectors


@pytest.mark.parametrize(
    "tree",
    [
        {"contextCompression": {"targetRatio": 0.3}},
        {"session.contextCompression.targetRatio": 0.3},
        {"Session": {"context_compression": {"target-ratio": "30%"}}},
        {"TARGET": "0.3", "budget": None, "$schema": "x"},
        {"target": 0.3, "session": {"contextCompression": {"targetRatio": 0.3}}},
    ],
)
def test_keys_may_be_spelled_and_nested_in_other_ways(tree):
    assert load_settings(tree) == Settings(target=0.3)


@pytest.mark.parametrize(("first", "second"), [(4, 9), (9, 4)])
def test_the_smaller_limit_on_the_hot_layer_wins(first, second):
    tree = {"contextCompression.historyRetention.maxMessages": first, "layers.hot.max_messages": second}
    assert load_settings(tree).max_hot_messages == 4


def test_the_cold_type_warns_only_when_the_embedder_contradicts_it():
    assert load_settings({"layers.cold.type": "vector"}, embedder="openai:small").warnings == ()
    assert load_settings({"layers.cold.type": "keyword"}).warnings == ()
    assert "by meaning too" in load_settings({"layers.cold.type": "keyword"}, embedder="openai:small").warnings[0]


def test_openclaws_own_keys_are_ignored_with_a_warning():
    text = """{
      agents: {defaults: {model: {primary: "a/b"}}}, models: {providers: {}}, tools: {}, gateway: {port: 18789},
      session: {
        store: "~/.openclaw/sessions.json", scope: "per-sender", resetTriggers: ["/new"], reset: {mode: "daily"},
        contextCompression: {targetRatio: 0.3},
      },
    }"""
    settings = load("openclaw.json", text)
    assert replace(settings, warnings=()) == Settings(target=0.3)
    [warning] = settings.warnings
    assert "ignored (agents, models, tools, gateway, session.store, ...)" in warning
    assert "OpenClaw rejects" in warning


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("budgte: 1", "budget"),
        ("max_tokens: 1", "budget"),
        ("triggerThreshold: 1", "contextCompression.triggerThreshold"),
        ("sesion: {layers: {}}", "session"),
        ("session: {contextCompresion: {enabled: true}}", "contextCompression"),
        ("session: {contextCompression: {targetRation: 1}}", "contextCompression.targetRatio"),
        ("session: {layers: {cold: {top_k: 1}}}", "top_k"),
        ("gateway: {}\nsession: {}\nstrategi: full", "strategy"),
    ],
)
def test_an_unknown_key_suggests_the_nearest(text, meant):
    assert refusal("c.yaml", text).endswith(f"did you mean {meant!r}?")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("c.toml", "budget = 1\ntarget = \n", "line 2, column 10"),
        ("c.yaml", "budget: 1\n target: 2\n", "line 2, column 8"),
        ("c.json", '{"budget": 1,\n "target" 2}', "line 2, column 11"),
        ("c.json", "{\\U99999999: 1}", "an escape names no character"),
        ("c.json", '{"budget": ?}', "Expected value, found '?'"),
        ("c.yaml", "budget: 1\nbudget: 2\n", "line 2, column 1: not valid YAML: this key is given twice"),
        ("c.json5", "{budget: 1, /* } */ a: {budget: '{'},\n 'budget': 2}", "line 2, column 2: this key is given"),
        ("c.yaml", "session:\n\tlayers: {}\n", "indent with spaces"),
        ("c.yaml", "budget：8000\n", "full-width punctuation"),
        ("c.toml", "budget =\u00a08000\n", "no-break"),
        ("c.json5", "{\nstrategy: “full”}", "curly quotes"),
        ("c.yaml", "- budget\n", "must hold keys and values"),
        ("c.yaml", "budget: !!python/name:os.getcwd\n", "not valid YAML"),
        ("c.yaml", "session: {layers: 3}", "session.layers must be a table"),
        ("c.yaml", "session: {layers: {hot: {type: summary}}}", "session.layers.hot.type must be full"),
        ("c.yaml", "contextCompression: {triggerThreshold: 80}", "above 0 and at most 1, not 80"),
        ("c.yaml", "target: 0.2\ncontextCompression: {targetRatio: 0.3}", "both set target"),
        ("c.yaml", "budget: 1\nnamespace: 团队".encode("gbk"), "line 2: not UTF-8"),
        ("c.conf", "budget 8000 {", "not valid TOML, YAML or JSON5"),
    ],
)
def test_a_bad_file_gets_one_line_with_the_place_and_the_cause(name, content, cause):
    assert cause in refusal(name, content)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("c.toml", "summarizer_api_key = sk-hunter2"),
        ("c.yaml", 'summarizer_api_key: "sk-hunter2'),
        ("c.yaml", "summarizer_api_key:sk-hunter2: 1"),
        ("c.yaml", "summarizer: sk-hunter2"),
        ("c.yaml", "budget: postgresql://me:hunter2@127.0.0.1/db"),
        ("c.json5", "{summarizer_api_key: sk-hunter2}"),
    ],
)
def test_no_error_quotes_a_key(name, text):
    assert "hunter2" not in refusal(name, text)


def test_a_file_past_the_limit_is_refused_unread():
    Path("c.toml").touch()
    os.truncate("c.toml", 10**10)
    with pytest.raises(ConfigError, match="larger than the limit of 1 MB"):
        load_settings("c.toml")


@pytest.mark.parametrize(("name", "start"), [("c.toml", "a = "), ("c.yaml", "a: "), ("c.json5", "{a: ")])
def test_deep_nesting_is_refused(name, start):
    assert "nested too deeply" in refusal(name, start + "[" * 100_000)


def test_aliases_cannot_make_a_huge_table_of_a_small_file():
    levels = "".join(f"  a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(50))
    assert "must be a JSON object" in refusal("c.yaml", f"summarizer_extra_body:\n  a0: &a0 x\n{levels}")


@pytest.mark.parametrize("syntax", KEYWORDS)
def test_an_empty_file_sets_nothing(syntax):
    assert load(f"c.{syntax}", "\n") == Settings()


def test_bundled_configurations_go_by_name_unless_a_file_has_it():
    assert load_settings("three-layers").warm_tokens == 1800
    assert load_settings("compression.json5").trigger == 0.8
    assert load("compression", "budget = 5") == Settings(budget=5)
    with pytest.raises(ConfigError, match=r"no such file.*\(compression, fixed-size, three-layers\)"):
        load_settings("absent.toml")


def test_a_hash_starts_a_comment_in_json_but_not_in_a_string(tmp_path):
    path = tmp_path / "c.json"
    path.write_text('# Ann\'s {file\n{"budget": 9000, # "budget": 1\n"namespace": "a#b" // it\'s #1\n}\n# end')
    assert load_settings(path) == Settings(budget=9000, namespace="a#b")
    path.write_text('{\n# note\n"budget": ?}')
    with pytest.raises(ConfigError, match="line 3, column 11"):
        load_settings(path)
