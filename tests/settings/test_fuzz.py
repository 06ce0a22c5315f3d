"""Whatever a file or a variable holds, the outcome is settings or a ConfigError of one line."""

import os
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctxfold import ConfigError
from ctxfold.settings.loading import load_settings
from ctxfold.settings.schema import all_settings
from ctxfold.settings.vocabulary import SESSION_KEYS

pytestmark = pytest.mark.fuzz

NAMES = sorted({"session", *all_settings(), *(part for key in SESSION_KEYS for part in key.split("."))})
PIECES = [
    *"{}[]:=,.'\"#-|>?&*! \n\t\\",
    *[": ", " = ", "\n  ", "- ", "&a ", "*a", "<<", "!!int ", "!!binary ", "!!set ", "!!timestamp ", "---\n", "```\n"],
    *[
        "1",
        "0.5",
        "1e999",
        "0x",
        "9" * 5000,
        "nan",
        "true",
        "null",
        "2025-13-01",
        "\\ud800",
        "\\U99999999",
        "%",
        "预算",
    ],
]
texts = st.lists(st.sampled_from(PIECES) | st.sampled_from(NAMES) | st.text(max_size=2), max_size=12).map("".join)
keys = st.sampled_from(NAMES) | st.text(max_size=4) | st.integers()
scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.dates() | st.binary(max_size=2) | texts
trees = st.recursive(scalars, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(keys, inner, max_size=3))


def load(config=None):
    try:
        return load_settings(config)
    except ConfigError as error:
        assert "\n" not in str(error)
        return None


@pytest.mark.parametrize(
    ("suffix", "frame"), [("toml", "{} = {}"), ("yaml", "{}: {}"), ("json5", "{{{}: {}}}"), ("conf", "{}{}")]
)
@given(name=st.sampled_from(NAMES) | texts, value=texts, tail=st.just(b"") | st.binary(max_size=4))
def test_any_file(tmp_path, suffix, frame, name, value, tail):
    path = tmp_path / f"c.{suffix}"
    path.write_bytes(frame.format(name, value).encode() + tail)
    assert load(path) == load(str(path))


@given(tree=st.dictionaries(keys, trees, max_size=3))
def test_any_mapping_that_is_accepted_gives_valid_keywords(tree):
    if settings := load(tree):
        values = {name: getattr(settings, name) for name in all_settings()}
        again = load_settings(**values)
        assert {name: getattr(again, name) for name in values} == values


@given(name=st.sampled_from(sorted(all_settings())), text=texts.filter(lambda text: text.strip() and "\0" not in text))
def test_a_variable_means_what_the_same_text_means_in_a_file(name, text):
    with mock.patch.dict(os.environ, {f"CTXFOLD_{name.upper()}": text}):
        from_variable = load()
    assert from_variable == load({name: text})
