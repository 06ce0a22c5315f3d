"""Output inside a harness's frame, or inside a person's message."""

import pytest

import ctxfold
from tests.reducers.reducing import SAMPLES, function, reduced


@pytest.mark.parametrize(
    ("before", "after"),
    [("<returncode>1</returncode>\n<output>\n", "</output>"), ("Exit code: 1\nWall time: 2 seconds\nOutput:\n", "")],
)
def test_a_harnesss_frame_stays_around_the_reduced_output(before, after):
    result = reduced(before + SAMPLES["tests"] + after, 120)
    assert result.startswith(before)
    assert result.endswith(after)
    assert "1 failed, 150 passed" in result


def test_a_harnesss_advice_gives_way_to_the_output():
    advice = "That was too long. " + "Try a narrower command next time. " * 15
    halves = f"<output_head>\n{SAMPLES['code']}</output_head>\n<output_tail>\n{SAMPLES['code']}</output_tail>"
    result = reduced(f"<returncode>0</returncode>\n<warning>{advice}</warning>{halves}", 200, "step_41")
    assert function(41) in result
    assert "<warning>…</warning>" in result


@pytest.mark.parametrize("fence", ["```\n", ""])
@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("The shop is slow since Monday, here is the log:", "What should I look at first?"),
        ("日志如下：", "为什么变慢了？"),
    ],
)
def test_a_persons_words_stay_around_their_paste(before, after, fence):
    message = {"role": "user", "content": f"{before}\n\n{fence}{SAMPLES['log']}{fence}\n{after}"}
    result = ctxfold.fit([message], budget=400).messages[-1]["content"]
    assert result.startswith(before)
    assert result.endswith(after)
    assert "×200 " in result
