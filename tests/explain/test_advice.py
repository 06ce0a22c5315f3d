"""Each piece of advice is followed from the start of the conversation, and must then keep the text."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctxfold import Conversation
from ctxfold.formats import FORMATS
from tests.chats import assistant, call, prose, result, text_of, tool_rounds, user
from tests.core.promises import METER
from tests.explain.talks import DETAIL, chat_with_detail, live, long_job, page
from tests.histories import history

LARGE_READ = [user("Read it."), call("c", "read"), result("c", page(600))]


def changes(explanation):
    return [advice.settings for advice in explanation.advice if advice.settings]


@pytest.mark.parametrize(
    ("messages", "chosen", "advised"),
    [
        (long_job(), {"budget": 3000}, {"budget"}),
        (long_job(), {"budget": 4000, "model": "claude-opus-5", "trigger": 0.6}, {"budget"}),
        (LARGE_READ, {"budget": 30_000, "fresh_result_tokens": 500}, {"fresh_result_tokens"}),
        ([*LARGE_READ, *tool_rounds(10)], {"budget": 3000}, {"budget", "fresh_result_tokens"}),
        (long_job(120), {"budget": 200_000, "fold_on": "cost"}, {"budget", "fold_on"}),
        (chat_with_detail(40, at=1), {"budget": 2000, "strategy": "window"}, {"budget", "strategy"}),
        (chat_with_detail(20, at=1), {"budget": 8000, "strategy": "retrieval"}, {"budget", "strategy"}),
        (chat_with_detail(30, at=1), {"budget": 2000, "fold_on": "message"}, {"budget", "fold_on"}),
    ],
)
def test_the_advised_settings_and_the_pin_each_keep_the_text(messages, chosen, advised):
    explanation = live(Conversation(**chosen), messages).report.explain(DETAIL)
    [settings] = changes(explanation)
    assert settings.keys() == advised
    assert DETAIL in text_of(live(Conversation(**chosen | settings), messages).messages)

    assert explanation.advice[-1].text.startswith("pin()")
    chat = Conversation(**chosen)
    chat.pin(DETAIL)
    assert DETAIL in text_of(live(chat, messages).messages)


def test_the_advised_budget_is_not_far_above_the_history():
    report = live(Conversation(budget=3000), long_job()).report
    assert report.tokens_before < changes(report.explain(DETAIL))[0]["budget"] < report.tokens_before * 1.2


def test_after_earlier_folds_a_larger_cap_is_advised_only_where_the_request_had_room(path):
    messages = [*chat_with_detail(100, at=-1), call("c", "read"), result("c", page(50))]
    chosen = {"budget": 8000, "fresh_result_tokens": 300}
    [settings] = changes(live(Conversation(**chosen), messages).report.explain(DETAIL))
    assert settings.keys() == {"fresh_result_tokens"}
    with Conversation("c", store=path, **chosen) as chat:
        assert live(chat, messages[:-2]).report.layers["warm"]
    with Conversation("c", store=path, **chosen | settings) as chat:
        assert DETAIL in text_of(chat.fit(messages).messages)

    crowded = live(Conversation(**chosen), [*messages[:-1], result("c", page(400))])
    assert "budget" in changes(crowded.report.explain(DETAIL))[0]


def test_the_advised_budget_leaves_room_for_what_other_chats_add(path):
    def lived(id, **settings):
        question = user("What did you tell me in our other chats about the puffins?")
        with Conversation(id, store=path, user="ann", **settings) as chat:
            fitted = live(chat, [*chat_with_detail(30, at=1)[:-1], question])
            explanation = fitted.report.explain(DETAIL)
            chat.delete()
            return fitted, explanation

    with Conversation("old", store=path, user="ann", budget=50_000) as chat:
        chat.fit([m for n in range(20) for m in (user(f"Go on, {n}."), assistant(f"The puffins: {prose(n, 9)}"))])
    [settings] = changes(lived("small", budget=2000)[1])
    fitted, explanation = lived("advised", **settings)
    assert fitted.report.layers["recalled"] and [place.layer for place in explanation.places] == ["hot"]


def test_the_advised_budget_leaves_room_for_the_context():
    messages, context = chat_with_detail(30, at=1), [prose("news", 60)]
    [settings] = changes(live(Conversation(budget=2000), messages, context=context).report.explain(DETAIL))
    assert DETAIL in text_of(live(Conversation(**settings), messages, context=context).messages)


def test_no_budget_is_advised_that_the_model_would_refuse():
    explanation = live(Conversation(budget=3000, model="gpt-4"), long_job(30)).report.explain(DETAIL)
    assert explanation.left_out and not changes(explanation)


def test_no_setting_is_advised_for_what_the_provider_has_compacted():
    compaction = {"role": "assistant", "content": [{"type": "compaction", "content": "They described scenes."}]}
    messages = [*chat_with_detail(30, at=1), compaction, *chat_with_detail(30, at=-1)]
    explanation = live(Conversation(budget=2000, format="anthropic"), messages, "anthropic").report.explain(DETAIL)
    assert "The provider compacted the history at m62" in explanation.left_out[0].reason
    assert not changes(explanation)


def test_no_pin_is_advised_that_would_not_fit():
    explanation = live(Conversation(budget=800), long_job(5)).report.explain(page(20))
    assert explanation.left_out and all(advice.settings for advice in explanation.advice)


def test_the_recall_tool_returns_what_is_said_to_be_there():
    chat = Conversation(budget=8000)
    explanation = live(chat, [*long_job(40), assistant("Done."), user("A haiku.")]).report.explain(DETAIL)
    assert explanation.original == "m3"
    assert DETAIL in chat.recall_tool({"ref": "m3"})


@settings(max_examples=8)
@given(
    st.sampled_from(list(FORMATS)),
    st.integers(0, 2**32),
    st.sampled_from(["hybrid", "summary", "window", "retrieval"]),
)
def test_the_advised_settings_keep_any_line_of_any_history(format_name, seed, strategy):
    rng = random.Random(seed)
    messages = history(rng, format_name, 10, linked=rng.random() < 0.5)
    chosen = {"budget": rng.choice([1500, 4000, 9000]), "format": format_name, "strategy": strategy}
    chosen |= rng.choice([{}, {"fresh_result_tokens": 200}, {"model": "claude-opus-5-5"}])
    report = live(Conversation(**chosen), messages, format_name).report
    read = [FORMATS[format_name].read(message, METER) for message in messages]
    texts = (text for message in read for text in (message.text, *(result.text for result in message.results)))
    lines = sorted({line for text in texts for line in text.splitlines() if 30 < len(line) < 2000})
    followed = {}
    for line in rng.sample(lines, min(len(lines), 10)):
        for advised in changes(report.explain(line)):
            if str(advised) not in followed:
                followed[str(advised)] = live(Conversation(**chosen | advised), messages, format_name).report
            assert followed[str(advised)].explain(line).in_request, advised
