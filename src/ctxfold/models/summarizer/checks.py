"""Judging a reply before it may stand in a request.

A reply is rejected if it is no notes by its form, or is about something else than its source. Of any other, the
values go that are not in the source, as a rule with their sentence. That a sentence is true cannot be checked, which
is why notes are marked as a model's and stand beside the user's own words.
"""

from __future__ import annotations

import re

from ctxfold.errors import ModelError
from ctxfold.models.summarizer.grounding import REF, Source
from ctxfold.models.summarizer.handover import TO_DO
from ctxfold.models.usage import Reply
from ctxfold.text.outline import Item, items_of, joined, shortened_outline
from ctxfold.text.sentences import sentence_spans, sentences, without_sentences
from ctxfold.text.tokens import MOST_CHARACTERS_PER_TOKEN, encodable, tokenizer
from ctxfold.text.values import exact_values
from ctxfold.text.words import is_chinese

LEAST_ECHO_CHARACTERS = 12  # a shorter sentence may stand in the prompt, or come twice, by chance
MASKS = ("[unverified]", "[未核实]")
READ_CAPS = 2  # how many times its cap is read of a reply that runs on

_THINKING = "(?:think(?:ing)?|thought|reasoning|analysis)"
_THOUGHT = re.compile(rf"\A.*</{_THINKING}>(?!`)|(?<!`)<{_THINKING}>.*", re.DOTALL | re.IGNORECASE)
_WRAPPING = re.compile(r"(?<!`)</?(?:(?:previous_|updated_)?summary|notes|digest)>|\x00")
_BOLD = re.compile(r"(?<![\w/(`])\*\*(?=\w)([^*\n]{1,80})(?<![\s,])\*\*")
_FENCED = re.compile(r"```(?:text|txt|plaintext|markdown|md)?\n(.*?)(?:```)?", re.DOTALL)
# A first line that only announces the notes, such as "Sure! Here is the summary:".
_PREAMBLE = re.compile(
    r"\A[^\n:：]{0,80}(?:summary|notes|digest|摘要|记录|总结|笔记)[^\n:：]{0,40}[:：](?=\n)"
    r"|\A[^\n:：]{0,12}(?:here is|here's|here are|以下是|下面是)[^\n:：]{0,60}[:：]",
    re.IGNORECASE,
)
_LIST_MARK = re.compile(r"\A\s*(?:\d\d?(?:[.)](?=\s)|、)|[(（]\d\d?[)）])")
_CITATION = re.compile(rf" ?[(（]{REF}(?:[,，、 –-]+{REF})*[)）]")
# A tag, or a model's control token in any kind of bracket: </call>, <|im_start|>, <｜tool▁sep｜>, [TOOL_CALLS].
_TAG = re.compile(
    r"(?P<line>^[ \t]*)?(?P<opening></?[^\s<>\d=-][^\s<>]{0,200}+(?=[^<>\n]{0,200}>)|\[/?[A-Z]+_[A-Z_]+\])", re.M
)
# What ends a reply that only calls a tool: a block of code, JSON, or a call with named arguments.
_CALL = re.compile(r"""```\Z|\{\s*["'].*\}\Z|\w\(\w++=.*\)\]?\Z""", re.DOTALL)
_TURN = re.compile(r"^\[?(?:user|human|assistant|ai|用户|助手)(?:\]|[:：])", re.IGNORECASE | re.MULTILINE)
_QUOTED = re.compile(r"```(?s:.*?)```|`[^`\n]*`|\"[^\"\n]*\"|“[^”\n]*”|「[^」\n]*」")
# A refusal, or the next turn of the chat. "I added a test" is neither.
_ADDRESSES_SOMEONE = re.compile(
    r"(?i:\b(?:I(?:['’]ll| will| can['’]?(?:no)?t| have no)|let me|let['’]s)\b)|我来|我将|让我|我无法|我不能"
)


class RejectedError(ModelError):
    """The reply is no notes."""


def checked(reply: Reply, source: str, template: str, tokens: int, *, needs_headings: bool = False) -> tuple[str, bool]:
    """The part of the reply that may be used, and whether that is less than the model wrote."""
    written = unwrapped(reply)
    text = written[: tokens * MOST_CHARACTERS_PER_TOKEN * READ_CAPS]
    if (reply.cut_short or text != written) and text[-1] not in ".!?。！？":
        text = text[: max(start for start, _ in sentence_spans(text))]
    # No error, refusal or next turn is written under the headings that the prompt asks for.
    items, headings = items_of(text), {item.heading for item in items_of(template)} - {""}
    has_headings = any(item.heading in headings for item in items)
    if _has_tags(text, source, template) or not (has_headings or _is_prose(text, template)):
        raise RejectedError("it is markup and not prose: a tool call, an error page or more of the transcript")
    if not has_headings and (needs_headings or _is_a_turn(text)):
        raise RejectedError("it has none of the headings, like a refusal or a continuation of the chat")
    grounds, seen = Source(source), set[str]()
    supported = joined([item._replace(text=_supported(item, grounds, template, seen)) for item in items])
    if text and not _says_something(supported):
        raise RejectedError("every sentence repeats the prompt or holds a value that is not in the source")
    if text and not (has_headings or grounds.is_subject_of(supported)):
        raise RejectedError("it is not about its source, like an error message or a refusal")
    kept = shortened_outline(supported, tokens, tokenizer())
    if not _says_something(kept):
        raise RejectedError(f"no sentence of it ends within {tokens} tokens")
    return kept, kept.split() != written.split()


def unwrapped(reply: Reply) -> str:
    """The reply's text without thinking, and without what only introduces or encloses it."""
    if reply.refused:
        raise RejectedError("it is a refusal")
    if reply.calls_a_tool:
        raise RejectedError("it is a tool call, which was not run")
    text = _THOUGHT.sub("", encodable(reply.text))
    if not text.strip() and (reply.text.strip() or reply.cut_short):
        raise RejectedError("it holds only thinking")
    text = _PREAMBLE.sub("", _BOLD.sub(r"\1", _WRAPPING.sub("", text)).strip()).strip()
    if fenced := _FENCED.fullmatch(text):
        text = fenced[1].strip()
    if not _says_something(text):
        raise RejectedError("it is empty")
    return text


def _supported(item: Item, grounds: Source, template: str, seen: set[str]) -> str:
    """The item without invented refs, and without the sentences that are invented or say nothing new."""
    if item.is_heading:
        return item.text
    if item.is_code:  # with a line missing it would be other code
        return item.text if item.text.count("```") > 1 and grounds.has_values_of(item.text.partition("\n")[2]) else ""

    def known_refs(citation: re.Match[str]) -> str:
        cited = re.findall(REF, citation[0])
        known = [ref for ref in cited if ref in grounds.refs]
        return citation[0] if known == cited else f" ({', '.join(known)})" if known else ""

    def goes(sentence: str) -> bool:
        said = _LIST_MARK.sub("", sentence).strip("-*• ")
        is_echo = len(_CITATION.sub("", said)) >= LEAST_ECHO_CHARACTERS and (said in seen or said in template)
        seen.add(said)
        return is_echo or (not item.heading and _is_a_turn(said)) or not grounds.has_values_of(said)

    line = re.sub(r"\n\s+", " ", item.text)  # a sentence may go on in the next line
    kept = _CITATION.sub(known_refs, line)
    for sentence in sentences(_LIST_MARK.sub("", kept)) if item.heading else ():
        kept = kept.replace(sentence, _salvaged(sentence, grounds, is_a_step=item.heading in TO_DO))
    if (kept := without_sentences(kept, goes)) == line:
        return item.text
    return kept if _says_something(_CITATION.sub("", kept).rstrip(":：")) else ""


def _salvaged(sentence: str, grounds: Source, *, is_a_step: bool) -> str:
    """Without its unknown values, if it is mostly borne out, or is a step to take, which may well name new things."""
    if grounds.has_values_of(sentence):
        return sentence
    masked = grounds.masked(sentence, mask := MASKS[is_chinese(sentence)])
    return masked if is_a_step or len(exact_values(re.sub(REF, "", masked))) > masked.count(mask) else sentence


def _has_tags(text: str, source: str, template: str) -> bool:
    """Notes may mention a tag that their source has, and a user's own prompt may ask for tags."""
    for tag in _TAG.finditer(_QUOTED.sub("code", text)):
        opening = tag["opening"]
        is_closing_or_control = not opening.lstrip("<").replace("_", "").isalnum()
        if opening not in template and (tag["line"] is not None or (is_closing_or_control and opening not in source)):
            return True
    return False


def _is_prose(text: str, template: str) -> bool:
    return not _TURN.search(text) and ("json" in template.lower() or not _CALL.search(text))


def _is_a_turn(text: str) -> bool:
    """The last of several sentences may be a mere offer of more help."""
    said = sentences(_QUOTED.sub("", text))
    return any(map(_ADDRESSES_SOMEONE.search, said[:-1] or said))


def _says_something(text: str) -> bool:
    """Whether it has more than headings and punctuation."""
    return any(re.search(r"\w", item.text) and not item.is_heading for item in items_of(text))
