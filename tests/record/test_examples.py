import json
from importlib.resources import files

import pytest

import ctxfold
from tests.chats import text_of

EXAMPLES = files("ctxfold") / "examples"


def fitted(language, config):
    messages = json.loads((EXAMPLES / f"{language}.json").read_text(encoding="utf-8"))
    return ctxfold.fit(messages, config=str(EXAMPLES / config))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("language", ["en", "zh"])
@pytest.mark.parametrize(
    ("config", "saved", "kept"), [("compression.json5", 0.62, 0.92), ("three-layers.yaml", 0.79, 0.55)]
)
def test_the_examples_shrink_and_keep_their_values(language, config, saved, kept):
    report = fitted(language, config).report
    assert report.tokens_before >= 10_000
    assert report.compression_ratio >= saved
    assert report.information_retention >= kept
    assert report.user_retention == 1


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("language", "needed"),
    [("en", ["March 13", "CHG-0907", "1,284 patrons"]), ("zh", ["11月21日", "136 人", "YQ-583920", "7,800 元"])],
)
def test_the_examples_keep_what_their_last_request_asks_for(language, needed):
    sent = text_of(fitted(language, "compression.json5").messages)
    assert [value for value in needed if value not in sent] == []
