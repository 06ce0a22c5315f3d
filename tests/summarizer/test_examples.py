"""The bundled examples with the notes in `notes/`, which a model wrote from the prompts of these fits alone."""

import json
from importlib.resources import files
from pathlib import Path

import pytest

import ctxfold
from tests.summarizer.aids import Model

COMPRESSION = {"summary_only": True, "max_hot_messages": 10}


@pytest.mark.parametrize(
    ("language", "config", "settings", "saved", "kept"),
    [
        ("en", "three-layers", {}, 0.79, 0.83),
        ("zh", "three-layers", {}, 0.79, 0.93),
        ("en", "compression", COMPRESSION, 0.62, 0.95),
        ("zh", "compression", COMPRESSION, 0.62, 0.95),
    ],
)
def test_with_notes_the_examples_shrink_and_keep_their_values(language, config, settings, saved, kept):
    messages = json.loads((files("ctxfold") / "examples" / f"{language}.json").read_text(encoding="utf-8"))
    model = Model((Path(__file__).parent / "notes" / f"{config}.{language}.txt").read_text(encoding="utf-8"))
    report = ctxfold.fit(messages, config=config, summarizer=model, **settings).report

    assert len(model.prompts) == 1 and report.user_retention == 1
    assert report.compression_ratio >= saved and report.information_retention >= kept
