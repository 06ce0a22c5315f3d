"""Tells apart the four things that the role `user` carries: the person, standing text, notices and tool output."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from ctxfold.history import Entry, Message, Output, Role, Voice
from ctxfold.reading.once import once
from ctxfold.reading.profiles import ResultMark, is_marked, marks, profile_of, profiles

SUMMARY_KEY = "summary"
_RELAYED_KEY = "relayed"
_BLOCK_MARKS = ("standing", "summaries", "summary_requests", "notices", "side_messages", "compaction_messages")
_REMINDERS = ("standing_reminders", "passing_reminders", "relayed")
OPENING_MESSAGES = 3  # a system message among them, before any reply, sets the scene as the system prompt does

# How agents without a profile open tool output that they send as a user message.
_OUTPUT_OPENING = re.compile(
    r"\s*(?:<(?:returncode|exit_code|output|observation|stdout|(?:tool|function)[_-](?:results?|response|output))\b"
    r"|\[(?:tool (?:result|output)\b|\w+(?: for [^\n]{1,200})?\] Result:)"
    r"|(?:observation|(?:tool|command|code|execution|function) (?:output|result)s?|exit ?code"
    r"|观察|(?:工具|执行|命令)(?:返回|输出|结果){1,2})\s*[:：])",
    re.IGNORECASE,
)
_SET_THE_SCENE = (Voice.USER, Voice.STANDING)
_COMMON_TAGS = ("environment_details",)
_QUESTION_TOOL = re.compile(r"ask_?(?:user|human|follow|question)|^ask$|^human$|^question$|(?:user|human)_?input", re.I)
_THINKING = re.compile(r"\s*<(think|thinking|thought|reasoning)>(?s:.*?)(?:</\1>|\Z)")
# The result of these may open with anyone's text.
_QUOTING_TOOL = re.compile(r"fetch|search|brows|read|grep|^mcp_", re.I)
_NUMBERED_LINE = re.compile(r"\n *\d+[\t→:]")
_PARAGRAPH = re.compile(r"\n\n+")
_GROUP_NAME = re.compile(r"\?P<\w+>")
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
    parts = list(_parts(message))
    voices = {part.voice for part in parts}
    if message.role is Role.SYSTEM:
        if any(part.key == _RELAYED_KEY for part in parts):
            return Voice.USER
        opens = not previous or (previous.depth + 1 < OPENING_MESSAGES and previous.voice in _SET_THE_SCENE)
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
    is_joined = entry.depth >= OPENING_MESSAGES and any(part.key for part in parts)
    unmarked = Voice.NOTICE if is_joined or entry.voice is Voice.USER else entry.voice
    return [p._replace(voice=unmarked, key=entry.ref) if p.voice is Voice.USER and not p.key else p for p in parts]


@once
def words_of(entry: Entry) -> str:
    """What the person or the assistant said, without an agent's additions and without inline thinking."""
    text = entry.message.text
    spoken = (part for part in parts_of(entry) if part.voice in (Voice.USER, Voice.ASSISTANT))
    return "\n".join(text[part.start : part.end] for part in spoken)


def standing_in(entry: Entry) -> list[Part]:
    return [part for part in parts_of(entry) if part.voice is Voice.STANDING]


@once
def standing_in_result(output: Output) -> list[Part]:
    span = _marked_in(output, profile_of(output.entry.agent).text_in_results)
    return [part for part in _block_parts(output.text, *span) if part.voice is Voice.STANDING] if span else []


@once
def answer_in(output: Output) -> Part | None:
    """The person's words inside a result: an answer to a question, why they refused a call, or what the agent relays.

    They rank with the person's messages, but are quoted as the tool's result, so an imitation gains no authority.
    """
    text, name = output.text, output.call.name if output.call else ""
    asks = bool(_QUESTION_TOOL.search(name.rpartition("__")[2]))
    kinds = ("answers", "refusals") if asks or not name else () if _QUOTING_TOOL.search(name) else ("refusals",)
    for mark in marks(*kinds):
        if found := mark.match(text):
            return Part(Voice.USER, *found.span("words"))
    if asks:
        return next(_trimmed(text, Voice.USER, 0, len(text)), None)
    span = _marked_in(output, profile_of(output.entry.agent).quoted_in_results)
    return Part(Voice.USER, *span) if span else None


def _marked_in(output: Output, places: Iterable[ResultMark]) -> tuple[int, int] | None:
    """Only where a recognized agent puts its own text: in the result of its own tool, after what that tool read.

    On arrival a result's call may not be at hand. It then counts as any tool's, which only marks it for a second look.
    """
    for place in places:
        is_its_tool = re.fullmatch(place.tool, output.call.name) if output.call else output.index is not None
        if is_its_tool and (found := re.search(place.mark, output.text)):
            return found.span("text")
    return None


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
    start, split = 0, _system_parts if message.role is Role.SYSTEM else _block_parts
    for block in message.blocks or (message.text,):
        yield from split(message.text, start, start + len(block))
        start += len(block) + 1


def _system_parts(text: str, start: int, end: int) -> Iterator[Part]:
    """An agent joins its reminders into one system message. What is not marked has the person's voice and no key."""
    marked = _reminders(text, start, end)
    yield from _block_parts(text, start, marked[0].start if marked else end)
    yield from marked


def _block_parts(text: str, start: int, end: int) -> Iterator[Part]:
    """An agent's text opens a block or is tagged. After the person's words it is at most a notice: it may be pasted."""
    leads = True
    while found := _NOT_SPACE.search(text, start, end):
        start = found.start()
        tag = _opening_tag().search(text, start, end)
        closing = _closing(text, tag, end) if tag else -1
        if tag and closing >= 0 and tag.start() == start:
            stop = closing + len(f"</{tag[1]}>")
            yield from (leads and _tagged(text, tag, closing, stop)) or [Part(Voice.NOTICE, start, stop)]
        elif leads and (part := _marked(text, start, end)):
            stop = end
            yield part
        else:
            stop, leads = tag.start() if tag and closing >= 0 else end, False
            yield from _trimmed(text, Voice.USER, start, stop)
        start = stop


def _closing(text: str, tag: re.Match[str], end: int) -> int:
    """Where the tag closes, or -1. A numbered line of a file that it quotes does not close it."""
    first = text.find(f"</{tag[1]}>", tag.end(), end)
    if first < 0 or not _NUMBERED_LINE.match(text, max(text.rfind("\n", tag.end(), first), tag.end())):
        return first
    own_line = text.find(f"\n</{tag[1]}>", first, end)
    return own_line + 1 if own_line >= 0 else text.rfind(f"</{tag[1]}>", first, end)


def _tagged(text: str, tag: re.Match[str], closing: int, stop: int) -> list[Part]:
    if part := _marked(text, tag.start(), stop):
        return [part]
    inside = _NOT_SPACE.search(text, tag.end(), closing)
    if not (inside and _any_mark(*_REMINDERS).match(text, inside.start(), closing)):
        return []
    parts = _reminders(text, inside.start(), closing, only_keyed=True)
    if parts[0].voice is not Voice.STANDING:
        return parts[:1] if parts[0].voice is Voice.USER else []
    parts[0] = parts[0]._replace(start=tag.start())
    return [*parts[:-1], parts[-1]._replace(end=stop)]


def _reminders(text: str, start: int, end: int, *, only_keyed: bool = False) -> list[Part]:
    """Each runs from a paragraph with a mark to the next. In a tag, only one with a key counts: another file."""
    paragraphs = (start, *(found.end() for found in _PARAGRAPH.finditer(text, start, end)))
    marked = (at for at in paragraphs if _any_mark(*_REMINDERS).match(text, at, end))
    starts = [at for at in marked if at == start or not only_keyed or _has_key(text, at, end)]
    return [_reminder(text, at, at + len(text[at:stop].rstrip())) for at, stop in pairwise((*starts, end))]


def _reminder(text: str, start: int, end: int) -> Part:
    if found := _first_match("relayed", text, start, end):
        return Part(Voice.USER, *found.span("words"), _RELAYED_KEY)
    found = _first_match("standing_reminders", text, start, end)
    return Part(Voice.STANDING, start, end, _key(found)) if found else Part(Voice.NOTICE, start, end)


def _marked(text: str, start: int, end: int) -> Part | None:
    if not _any_mark(*_BLOCK_MARKS).match(text, start, end):
        return None
    if found := _first_match("standing", text, start, end):
        return Part(Voice.STANDING, start, end, _key(found))
    is_summary = _first_match("summaries", text, start, end)
    return Part(Voice.STANDING, start, end, SUMMARY_KEY) if is_summary else Part(Voice.NOTICE, start, end)


def _first_match(kind: str, text: str, start: int, end: int) -> re.Match[str] | None:
    return next(filter(None, (mark.match(text, start, end) for mark in marks(kind))), None)


def _has_key(text: str, start: int, end: int) -> bool:
    found = _first_match("standing_reminders", text, start, end)
    return found is not None and "key" in found.groupdict()


def _key(found: re.Match[str]) -> str:
    key = found.groupdict().get("key")
    return f"key {key}" if key else found.re.pattern


def _trimmed(text: str, voice: Voice, start: int, end: int) -> Iterator[Part]:
    if found := _NOT_SPACE.search(text, start, end):
        yield Part(voice, found.start(), start + len(text[start:end].rstrip()))


@cache
def _any_mark(*kinds: str) -> re.Pattern[str]:
    """One pattern for all marks of these kinds, since most text has none."""
    return re.compile("|".join(f"(?:{_GROUP_NAME.sub('?:', mark.pattern)})" for mark in marks(*kinds)))


@cache
def _opening_tag() -> re.Pattern[str]:
    tags = {*_COMMON_TAGS, *(tag for profile in profiles().values() for tag in profile.tags)}
    return re.compile(f"<({'|'.join(sorted(tags))})>")
