"""Chats of a few turns, where a record is about as long as what it stands for."""

import pytest

import ctxfold
from tests.chats import assistant, text_of, user


def turns(*texts):
    return [(assistant if index % 2 else user)(text) for index, text in enumerate(texts)]


ENGLISH = turns(
    "Hi",
    "Hello! How can I help you today?",
    "Can you analyse this report for me?",
    "Sure, let me take a look. The report shows that revenue grew 15% in Q3.",
    "What drove it?",
    "It was mainly driven by the AI business, which grew 40%. Hope that helps!",
    "ok",
    "Anything else?",
    "Write a summary for the board.",
)
CHINESE = turns(
    "你好",
    "你好！有什么可以帮你的？",
    "帮我分析一下这份季度报告",
    "好的，我来分析。报告显示第三季度营收增长15%，主要由AI业务驱动，AI业务增长了40%。",
    "好的",
    "还有什么需要吗？",
    "那利润率怎么样？",
    "利润率从 12% 提升到 18%。",
    "我已经知道了",
    "好的",
    "请写一个总结",
)


def forced(messages, **settings):
    chat = ctxfold.Conversation(budget=8000, **settings)
    chat.fold()
    fitted = chat.fit(messages)
    assert chat.fit(messages).messages == fitted.messages
    return fitted


@pytest.mark.parametrize("settings", [{}, {"keep_recent": 1}, {"config": "compression"}])
@pytest.mark.parametrize(("messages", "finding"), [(ENGLISH, "revenue grew 15% in Q3"), (CHINESE, "营收增长15%")])
def test_a_forced_fold_keeps_the_findings(messages, finding, settings):
    fitted = forced(messages, **settings)
    assert finding in text_of(fitted.messages)
    assert fitted.report.information_retention == 1
    assert fitted.report.tokens_after < fitted.report.tokens_before


def test_a_tiny_budget_still_has_the_words_of_the_user():
    fitted = ctxfold.fit(ENGLISH, budget=100)
    assert fitted.report.tokens_after <= 100 and "Can you analyse this report for me?" in text_of(fitted.messages)


def test_where_a_record_would_be_longer_a_forced_fold_only_drops_filler():
    messages = turns("How was Q3?", "Revenue grew 15% in Q3.", "好的", "收到", "And Q4?")
    assert forced(messages).messages == [*messages[:2], messages[-1]]


@pytest.mark.parametrize(("messages", "strategy"), [([user("Hi")], "hybrid"), (ENGLISH, "full")])
def test_a_forced_fold_that_does_not_happen_says_so(messages, strategy):
    fitted = forced(messages, strategy=strategy)
    assert fitted.messages == messages
    assert fitted.report.warnings[0].startswith("nothing was folded")


@pytest.mark.parametrize("config", ["three-layers", "fixed-size"])
def test_folding_on_every_message_does_not_make_a_short_history_longer(config):
    assert ctxfold.fit(ENGLISH, config=config, budget=8000).messages == ENGLISH


def test_a_forced_fold_keeps_the_figures_where_it_would_save_next_to_nothing():
    messages = turns("看看仓库月报", "已经打开了月报", "月报说了什么？", "月报显示上月的出库量下降了8%", "是哪个仓库？")
    messages += [assistant("主要是北区的仓库，下降了21%"), user("我再看看各仓明细")]
    assert all(figure in text_of(forced(messages).messages) for figure in ("8%", "21%"))
