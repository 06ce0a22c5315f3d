"""Tells apart the four things that the role `user` carries: the person, standing text, notices and tool output."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from ctxfold.history import Entry, Message, Output, Role, Voice
from ctxfold.reading.once import once
from ctxfold.reading.profiles import is_marked, marks, profile_of, profiles

SUMMARY_KEY = "summary"

# How agents without a profile open tool output that they send as a user message.
_OUTPUT_OPENING = re.compile(
    r"\s*(?:<(?:returncode|exit_code|output|observation|stdout|(?:tool|function)[_-](?:results?|response|output))\b"
    r"|\[(?:tool (?:result|output)\b|\w+(?: for [^\n]{1,200})?\] Result:)"
    r"|(?:observation|(?:tool|command|code|execution|function) (?:output|result)s?|exit ?code"
    r"|观察|(?:工具|执行|命令)(?:返回|输出|结果){1,2})\s*[:：])",
    re.IGNORECASE,
)
_COMMON_TAGS = ("environment_details",)
_QUESTION_TOOL = re.compile(r"ask_?(?:user|human|follow|question)|^ask$|^human$|^question$|(?:user|human)_?input", re.I)
_THINKING = re.compile(r"\s*<(think|thinking|thought|reasoning)>(?s:.*?)(?:</\1>|\Z)")
_NOT_SPACE = re.compile(r"\S")


class Part(NamedTuple):
    """A stretch of a text in one voice."""

    voice: Voice
    start: int
    end: int
    key: str = ""  # of standing text: a later part with the same key is a newer version of it


def voice_of(message: Message, previous: Entry | None) -> Voice:
    """The voice of a message as a whole: the person's, if they said anything in it."""
    if message.role is Role.ASSISTANT:
        return Voice.ASSISTANT
    if message.role is Role.TOOL:
        return Voice.TOOL
    if message.role is Role.STATE:
        return Voice.NOTICE
    if message.role is Role.USER and previous and previous.voice is not Voice.USER and _is_output(message.text):
        return Voice.TOOL
    voices = {part.voice for part in _parts(message)}
    if message.role is Role.SYSTEM:
        # Before the first reply it sets the scene, as the system prompt does.
        opens = previous is None or (previous.depth < 2 and previous.voice in (Voice.USER, Voice.STANDING))
        return Voice.STANDING if opens or Voice.STANDING in voices else Voice.NOTICE
    if Voice.USER in voices or message.attachments or not (voices or message.results):
        return Voice.USER
    if message.results:
        return Voice.TOOL
    return Voice.STANDING if Voice.STANDING in voices else Voice.NOTICE


@once
def parts_of(entry: Entry) -> list[Part]:
    """The stretches of the entry's own text."""
    message = entry.message
    if entry.voice is Voice.ASSISTANT:
        thought = _THINKING.match(message.text)
        return list(_trimmed(message.text, Voice.ASSISTANT, thought.end() if thought else 0, len(message.text)))
    if entry.voice is Voice.TOOL and not message.results:
        return [Part(Voice.TOOL, 0, len(message.text))]
    parts = list(_parts(message))
    if message.role is Role.USER:
        return parts
    return [part._replace(voice=entry.voice, key=entry.ref) if part.voice is Voice.USER else part for part in parts]


def words_of(entry: Entry) -> str:
    """What the person or the assistant said, without an agent's additions and without inline thinking."""
    text = entry.message.text
    spoken = (part for part in parts_of(entry) if part.voice in (Voice.USER, Voice.ASSISTANT))
    return "\n".join(text[part.start : part.end] for part in spoken)


def standing_in(entry: Entry) -> list[Part]:
    return [part for part in parts_of(entry) if part.voice is Voice.STANDING]


@once
def standing_in_result(output: Output) -> list[Part]:
    """Only where a recognized agent puts it: in the result of its own tool, after what that tool read."""
    for tool, mark in ((m.tool, m.mark) for m in profile_of(output.entry.agent).standing_in_results):
        if output.call and output.call.name == tool and (found := re.search(mark, output.text)):
            return [Part(Voice.STANDING, *found.span("text"), found.groupdict().get("key") or found["text"][:200])]
    return []


@once
def answer_in(output: Output) -> Part | None:
    """The person's words inside a result: an answer to a question tool, or their reason for refusing a call."""
    if found := next(filter(None, (mark.match(output.text) for mark in marks("answers"))), None):
        return Part(Voice.USER, *found.span("words"))
    asks = output.call is not None and _QUESTION_TOOL.search(output.call.name.rpartition("__")[2])
    return next(_trimmed(output.text, Voice.USER, 0, len(output.text)), None) if asks else None


def is_summary(message: Message) -> bool:
    """Whether a client says with this message that it has replaced earlier ones by its own summary."""
    return message.role is Role.USER and any(map(holds_summary, message.blocks or (message.text,)))


def holds_summary(block: str) -> bool:
    parts = _block_parts(block, 0, len(block))
    return any(part.key == SUMMARY_KEY for part in parts) or is_marked(block, "summary_requests")


def asks_for_summary(message: Message) -> bool:
    return message.role is Role.USER and is_marked(message.text, "summary_requests")


def _is_output(text: str) -> bool:
    return bool(_OUTPUT_OPENING.match(text)) or is_marked(text, "outputs")


def _parts(message: Message) -> Iterator[Part]:
    start = 0
    for block in message.blocks or (message.text,):
        yield from _block_parts(message.text, start, start + len(block))
        start += len(block) + 1


def _block_parts(text: str, start: int, end: int) -> Iterator[Part]:
    """An agent's text opens a block or is tagged. After the person's words it is at most a notice: it may be pasted."""
    leads = True
    while found := _NOT_SPACE.search(text, start, end):
        start = found.start()
        tag = _opening_tag().search(text, start, end)
        closing = text.find(f"</{tag[1]}>", tag.end(), end) if tag else -1
        if tag and closing >= 0 and tag.start() == start:
            stop = closing + len(f"</{tag[1]}>")
            yield (leads and _marked(text, start, stop)) or Part(Voice.NOTICE, start, stop)
        elif leads and (part := _marked(text, start, end)):
            stop = end
            yield part
        else:
            stop, leads = tag.start() if tag and closing >= 0 else end, False
            yield from _trimmed(text, Voice.USER, start, stop)
        start = stop


def _marked(text: str, start: int, end: int) -> Part | None:
    if not _any_mark().match(text, start, end):
        return None
    for mark in marks("standing"):
        if found := mark.match(text, start, end):
            return Part(Voice.STANDING, start, end, f"{mark.pattern} {found.groupdict().get('key') or ''}")
    if any(mark.match(text, start, end) for mark in marks("summaries")):
        return Part(Voice.STANDING, start, end, SUMMARY_KEY)
    return Part(Voice.NOTICE, start, end)


def _trimmed(text: str, voice: Voice, start: int, end: int) -> Iterator[Part]:
    if found := _NOT_SPACE.search(text, start, end):
        yield Part(voice, found.start(), start + len(text[start:end].rstrip()))


@cache
def _any_mark() -> re.Pattern[str]:
    """One pattern for all marks, since most text has none."""
    found = marks("standing", "summaries", "summary_requests", "notices", "side_messages")
    return re.compile("|".join(f"(?:{mark.pattern.replace('?P<key>', '?:')})" for mark in found))


@cache
def _opening_tag() -> re.Pattern[str]:
    tags = {*_COMMON_TAGS, *(tag for profile in profiles().values() for tag in profile.tags)}
    return re.compile(f"<({'|'.join(sorted(tags))})>")
