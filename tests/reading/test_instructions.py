import subprocess
import sys
import unicodedata
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctxfold.reading.instructions import STANDING, scores_of
from ctxfold.reading.instructions.features import bucket_of
from ctxfold.reading.instructions.model import shipped_model
from training import train

ABOUT_THE_USER = [
    "I'm allergic to kiwi.",
    "i realy dont like crowded beaches",
    "I prefer ferries to planes.",
    "Call me Wren.",
    "Keep your answers short from now on.",
    "I don't eat pork anymore.",
    "我对芒果过敏",
    "我不喜欢太吵的餐厅",
    "以后回答简短一点",
    "私は牛乳アレルギーがあります。",
    "저는 해산물을 싫어해요",
    "Ich esse keinen Fisch.",
    "Soy alérgico al huevo.",
    "Je déteste les olives.",
    "Não gosto de café.",
    "Я не ем грибы.",
]
ABOUT_THE_TASK = [
    "Never edit the lockfile.",
    "Don't touch the public API.",
    "Every endpoint must check the session.",
    "Prefer composition to inheritance in this package.",
    "The budget is 4,000 dollars at most.",
    "That rule no longer applies.",
    "不要修改迁移脚本",
    "所有日志必须脱敏",
    "每个 commit 都要过 lint",
    "設定ファイルは変更しないでください。",
    "Никогда не удаляй тесты.",
]
PASSING = [
    "What time is it in Oslo?",
    "Why does the upload never finish?",
    "I don't understand this stack trace.",
    "Can you recommend a book about volcanoes?",
    "Write a limerick about a goose.",
    "Fix the broken link on the home page.",
    "Thanks, that worked!",
    "KeyError: 'name'",
    "为什么这个测试总是失败",
    "帮我写一封道歉信",
    "我不知道这是什么意思",
    "このコードを説明してください。",
    "Wie spät ist es?",
    "¿Cómo se hace el gazpacho?",
]
SENTENCES = ABOUT_THE_USER + ABOUT_THE_TASK + PASSING


def score(sentence):
    return scores_of([sentence])[0]


@pytest.mark.parametrize(
    ("sentences", "expected"),
    [(ABOUT_THE_USER, (True, True)), (ABOUT_THE_TASK, (True, False)), (PASSING, (False, False))],
    ids=["user", "task", "passing"],
)
def test_unseen_sentences_fall_on_the_right_side_of_both_thresholds(sentences, expected):
    sides = [(scores.standing > STANDING, scores.personal > STANDING) for scores in scores_of(sentences)]
    wrong = [sentence for sentence, side in zip(sentences, sides, strict=True) if side != expected]
    assert len(wrong) <= 1  # a statistical scorer; retraining may move any one sentence


def test_the_training_sentences_are_distinct_and_hold_none_of_those_above():
    texts = [example.text for example in train.read_examples("memory")]
    assert len(set(texts)) == len(texts)
    assert set(texts).isdisjoint(SENTENCES)


def test_a_preference_said_in_passing_raises_a_long_question():
    question = "We land on Friday and have the afternoon free,{} so where should we go for lunch near the station?"
    assert score(question.format(" I can't stand seafood,")).standing > STANDING > score(question.format("")).standing


@pytest.mark.parametrize(
    "typed",
    [
        "DON'T USE PORT 8080",
        "dont use port 8080",
        "Don’t  use\u00a0port 8080.\r\n",
        "- Don't use port 8080",
        "12. Don't use port 9000",
        "Ｄｏｎ＇ｔ use port ８０８０。",
    ],
)
def test_how_a_sentence_is_typed_does_not_change_its_scores(typed):
    assert score(typed) == score("Don't use port 8080.")


def test_decomposed_letters_score_like_composed_ones():
    assert scores_of([unicodedata.normalize("NFD", sentence) for sentence in SENTENCES]) == scores_of(SENTENCES)


@pytest.mark.parametrize("text", ["", " ", "...", "'", "\0", "\ud83d", "🙂🙂", "9f3a" * 250_000], ids=range(8))
def test_text_without_words_is_no_instruction(text):
    assert score(text).standing < STANDING


@settings(max_examples=50, deadline=None)
@given(st.lists(st.text() | st.text("\0', .a不") | st.sampled_from(SENTENCES), max_size=6))
def test_scores_are_in_range_and_do_not_depend_on_the_neighbours(sentences):
    together = scores_of(sentences)
    assert together == [score(sentence) for sentence in sentences]
    assert all(0 < scores.personal <= scores.standing < 1 for scores in together)


def test_a_long_list_keeps_its_order():
    assert scores_of(SENTENCES * 40) == scores_of(SENTENCES) * 40


def test_numpy_is_not_imported_until_there_is_something_to_score():
    script = (
        "import sys; from ctxfold.reading.instructions import scores_of\n"
        "scores_of([]); print('numpy' in sys.modules); print(scores_of(['No emoji.'])[0])"
    )
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert run.stdout.splitlines() == ["False", str(score("No emoji."))]


@pytest.mark.parametrize("name", train.SCORES)
def test_training_reproduces_the_shipped_weights(name):
    trained = train.train(train.read_examples(name), train.read_cues(), name)
    assert np.array_equal(trained.weights, shipped_model(name).weights), "run training/train.py"
    assert trained.unit == shipped_model(name).unit
    assert Path(str(train.FOLDER), f"{name}.npz").stat().st_size < 300_000


def test_a_cue_that_could_never_match_is_refused():
    with pytest.raises(ValueError, match="counts as 4 words"):
        bucket_of("from this day on")
