"""A file behind a link or an id, whose size only the provider's usage tells."""

import pytest

from ctxfold import Conversation
from tests.chats import prose
from tests.histories import said

LINK, FILE_TOKENS, BUDGET = "https://example.com/annual-report.pdf", 20_000, 23_000
TEXT = "Summarize this."
ASKED = {
    "openai": [{"type": "text", "text": TEXT}, {"type": "file", "file": {"file_id": LINK}}],
    "anthropic": [{"type": "text", "text": TEXT}, {"type": "document", "source": {"type": "url", "url": LINK}}],
    "responses": [{"type": "input_text", "text": TEXT}, {"type": "input_file", "file_url": LINK}],
    "gemini": [{"text": TEXT}, {"fileData": {"mimeType": "application/pdf", "fileUri": LINK}}],
    "bedrock": [{"text": TEXT}, {"document": {"format": "pdf", "name": "a", "source": {"s3Location": {"uri": LINK}}}}],
}


def is_warned(result):
    return any("behind a link" in warning for warning in result.report.warnings)


@pytest.mark.parametrize("name", ASKED)
def test_its_size_is_learned_from_the_usage_and_counts_towards_the_budget(name, tmp_path):
    settings = {"budget": BUDGET, "store": tmp_path / "memory.db", "format": name, "model": "gpt-4o"}
    file = ASKED[name][1]
    history = [{"role": "user", "parts" if name == "gemini" else "content": ASKED[name]}]
    with Conversation("a", **settings) as chat:
        first = chat.fit(history)
        assert is_warned(first) and first.report.tokens_after < 3100
        history += [said(name, "assistant", "It is long."), said(name, "user", "Go on.")]
        second = chat.fit(history, usage={"input_tokens": FILE_TOKENS})
        assert not is_warned(second) and FILE_TOKENS < second.report.tokens_after < FILE_TOKENS + 50

    for turn in range(4):
        history += [said(name, "assistant", prose(turn, 90)), said(name, "user", f"And part {turn}?")]
    with Conversation("a", **settings) as chat:
        later = chat.fit(history)
    assert BUDGET < later.report.tokens_before < FILE_TOKENS + 6000  # the text is counted as before
    assert later.report.folded and str(file) not in str(later.messages)


def test_it_stays_learned_in_a_message_that_is_joined_with_documents():
    chat, history = Conversation(budget=BUDGET), [{"role": "user", "content": ASKED["anthropic"]}]
    chat.fit(history, documents=["A glossary."])
    again = chat.fit(history, documents=["A glossary."], usage={"input_tokens": FILE_TOKENS})
    assert again.report.tokens_after == pytest.approx(FILE_TOKENS, abs=5)
