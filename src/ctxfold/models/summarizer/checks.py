"""Judging a reply before it may stand in a request.

A reply is rejected if it is no summary by its form, or is about something else than its source. Of any other, the
sentences go that state a value which is not in the source. That a sentence is true cannot be checked, which is why a
summary is marked as a model's and stands beside the user's own words.
"""

from __future__ import annotations

import re

from ctxfold.errors import ModelError
from ctxfold.models.summarizer import form
from ctxfold.models.summarizer.clients import Reply
from ctxfold.models.summarizer.grounding import Source
from ctxfold.text.sentences import sentence_spans, sentences, whole_sentences, without_sentences
from ctxfold.text.tokens import MOST_CHARACTERS_PER_TOKEN, Tokenizer, encodable

LEAST_ECHO_CHARACTERS = 12  # a shorter sentence may stand in the prompt by chance
READ_CAPS = 2  # how many times its cap is read of a reply that runs on

_THINKING_TAG = r"(?:think(?:ing)?|thought|reasoning|analysis)"
_THOUGHT = re.compile(rf"\A.*</{_THINKING_TAG}>", re.DOTALL | re.IGNORECASE)
_UNFINISHED_THOUGHT = re.compile(rf"<{_THINKING_TAG}>.*", re.DOTALL | re.IGNORECASE)
_WRAPPING = re.compile(r"</?(?:(?:previous_|updated_)?summary|notes|digest)>|\*\*|\x00")
_FENCED = re.compile(r"```(?:text|txt|plaintext|markdown|md)?\n(.*?)(?:```)?", re.DOTALL)
# A first line that only announces the summary, such as "Sure! Here is the summary:".
_PREAMBLE = re.compile(
    r"\A[^\n:：]{0,80}(?:summary|notes|digest|摘要|记录|总结)[^\n:：]{0,40}[:：](?=\n)"
    r"|\A[^\n:：]{0,12}(?:here is|here's|here are|以下是|下面是)[^\n:：]{0,60}[:：]",
    re.IGNORECASE,
)
_HEADING = re.compile(r"^[-#* ]*([^\W\d_]{2,12})[:：]", re.MULTILINE)
_LIST_MARK = re.compile(r"\A\s*(?:\d\d?(?:[.)](?=\s)|、)|[(（]\d\d?[)）])")


class RejectedError(ModelError):
    """The reply is no summary."""


def checked(reply: Reply, source: str, template: str, tokens: int, tokenizer: Tokenizer) -> tuple[str, bool]:
    """The part of the reply that may be used, and whether that is less than the model wrote."""
    written = _unwrapped(reply)
    text = written[: tokens * MOST_CHARACTERS_PER_TOKEN * READ_CAPS]
    grounds = Source(source)
    if form.is_markup(text, source, template):
        raise RejectedError("it is markup and not prose: a tool call, an error page or more of the transcript")
    wants_third_person = "first person" not in template.lower() and "第一人称" not in template  # a user's may not
    if wants_third_person and form.is_a_turn(sentences(text)):
        raise RejectedError("it speaks as I or to you, like a refusal or a continuation of the chat")
    if (reply.cut_short or text != written) and text[-1] not in ".!?。！？":
        text = text[: max(start for start, _ in sentence_spans(text))]
    seen: set[str] = set()

    def goes(sentence: str) -> bool:
        said = _LIST_MARK.sub("", sentence).strip("-*• ")
        repeats = said in seen
        seen.add(said)
        echoes = len(said) >= LEAST_ECHO_CHARACTERS and said in template
        is_in_person = wants_third_person and form.speaks_in_person(said)
        return repeats or echoes or is_in_person or not grounds.has_values_of(said)

    supported = without_sentences(text, goes)
    if text and not _says_something(supported):
        raise RejectedError("every sentence repeats the prompt or holds a value that is not in the source")
    # No error message or refusal is written under the headings that the prompt asks for.
    has_headings = not set(_HEADING.findall(text)).isdisjoint(_HEADING.findall(template))
    if text and not (has_headings or grounds.is_subject_of(_HEADING.sub("", supported))):
        raise RejectedError("it is not about its source, like an error message or a refusal")
    kept = whole_sentences(supported, tokens, tokenizer)
    if not _says_something(kept):
        raise RejectedError(f"no sentence of it ends within {tokens} tokens")
    return kept, kept.split() != written.split()


def _unwrapped(reply: Reply) -> str:
    if reply.refused:
        raise RejectedError("it is a refusal")
    text = _UNFINISHED_THOUGHT.sub("", _THOUGHT.sub("", encodable(reply.text)))
    if not text.strip() and (reply.text.strip() or reply.cut_short):
        raise RejectedError("it holds only thinking")
    text = _PREAMBLE.sub("", _WRAPPING.sub("", text).strip()).strip()
    if fenced := _FENCED.fullmatch(text):
        text = fenced[1].strip()
    if not _says_something(text):
        raise RejectedError("it is empty")
    return text


def _says_something(text: str) -> bool:
    """Whether it has more than headings and punctuation."""
    lines = (line.strip() for line in text.splitlines())
    return any(re.search(r"\w", line) and not line.startswith("#") and line[-1] not in ":：" for line in lines)
