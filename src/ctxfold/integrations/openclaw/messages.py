"""OpenClaw's messages as Anthropic messages, and a fitted request as OpenClaw's messages again."""

from __future__ import annotations

import re
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from ctxfold.formats.anthropic.build import (
    ANSWERS,
    RESULT,
    THINKING_TYPES,
    call_block,
    media_block,
    media_in,
    result_block,
    thinking_block,
)
from ctxfold.formats.blocks import as_blocks, text_block
from ctxfold.history import Json
from ctxfold.report import Result
from ctxfold.text.json_codec import dump_json

OUR_MARK = "ctxfold"  # a field of the messages that ctxfold adds
_PLACEHOLDER = "(session bootstrap)"  # OpenClaw's first message, when a history would open with a reply
# Excerpts or a pin, which a fit puts into the text of the message that they lead.
_LEAD = re.compile(r"(<(recalled|standing_instructions)>\n.*?\n</\2>)\n\n(.+)", re.DOTALL)

Sent = int | Json  # the index of a message that goes back as it came, or a message to send in its place


@dataclass(slots=True)
class _Source:
    raw: Json
    index: int | None  # of OpenClaw's message; None for the prompt, and for a message of results
    is_reduced: bool = False


@dataclass(slots=True)
class _Reply:
    """An assistant message, with the results that have been found for its calls."""

    index: int
    waiting: dict[int, Json]  # calls, by their place in its content
    ids: dict[int, str] = field(default_factory=dict)
    results: list[Json] = field(default_factory=list)


class Translation:
    """Messages that OpenClaw never sends, such as empty replies and results with no call, are left out."""

    def __init__(self, messages: Sequence[Json], prompt: str = "") -> None:
        self._messages = messages
        self._results: dict[str, tuple[int, Json]] = {}
        # OpenClaw keeps its own summary first while the history behind it slides, which would look like an edit.
        self.summary: str = ""
        self._sources = list(self._read())
        self.has_user_message = any(messages[s.index]["role"] == "user" for s in self._sources if s.index is not None)
        if prompt.strip():
            self._sources.append(_Source({"role": "user", "content": [text_block(prompt)]}, None))
        self.raws = [source.raw for source in self._sources]

    def back(self, result: Result) -> list[Sent]:
        """The fitted request as OpenClaw's messages, without the prompt, which OpenClaw adds itself."""
        shown: deque[_Source] = deque()
        for source, fate in zip(self._sources, result.report.messages, strict=True):
            if fate.action in ("kept", "reduced") and not _holds_results(source.raw):
                shown.append(_Source(source.raw, source.index, fate.action == "reduced"))
        sent: list[Sent] = [0] if self.summary else []
        for raw in result.messages:
            if raw["role"] == "assistant":
                sent.append(self._restore_reply(raw, shown.popleft()))
            else:
                sent += self._restore_user(as_blocks(raw["content"]), shown)
        return sent

    def _read(self) -> Iterator[_Source]:
        replies = self._paired()
        for index, message in enumerate(self._messages):
            if reply := replies.get(index):
                content = [*_reply_blocks(message, reply.ids)]
                if any(block["type"] not in THINKING_TYPES for block in content):
                    yield _Source({"role": "assistant", "content": content}, index)
                if reply.results:
                    yield _Source({"role": "user", "content": reply.results}, None)
            elif index == 0 and message["role"] == "compactionSummary":
                self.summary = message.get("summary") or " "
            elif message["role"] != "toolResult" and not (
                message.get("excludeFromContext") or self._is_context_note(index)
            ):
                content = _user_blocks(message)
                if index > 1 or content != [text_block(_PLACEHOLDER)]:
                    yield _Source({"role": "user", "content": content}, index)

    def _is_context_note(self, index: int) -> bool:
        """Whether this is OpenClaw's note on the user message before it. A turn is committed without that note."""
        if not 0 < index < len(self._messages) or self._messages[index - 1]["role"] != "user":
            return False
        details = self._messages[index].get("details")
        return isinstance(details, dict) and details.get("runtimeContextCarrier") is True

    def _paired(self) -> dict[int, _Reply]:
        """The replies with their results, by index. Calls get ids from their time, as OpenClaw rewrites its own."""
        replies: dict[int, _Reply] = {}
        uses: Counter[str] = Counter()
        reply = _Reply(-1, {})
        for index, message in enumerate(self._messages):
            if message["role"] == "assistant":
                blocks = enumerate(as_blocks(message.get("content")))
                reply = replies[index] = _Reply(index, {n: b for n, b in blocks if b.get("type") == "toolCall"})
            elif message["role"] == "toolResult":
                place = next(
                    (n for n, call in reply.waiting.items() if call.get("id") == message.get("toolCallId")), None
                )
                if place is None:
                    continue
                del reply.waiting[place]
                time = "".join(filter(str.isalnum, str(self._messages[reply.index].get("timestamp"))))
                uses[time] += 1
                call_id = reply.ids[place] = f"call_{time}_{uses[time]}"
                reply.results.append(result_block(call_id, _content(message) or "", bool(message.get("isError"))))
                self._results[call_id] = (index, reply.results[-1])
        return replies

    def _restore_reply(self, raw: Json, source: _Source) -> Sent:
        assert source.index is not None
        if raw == source.raw:
            return source.index
        message, blocks = self._messages[source.index], as_blocks(raw["content"])
        content = as_blocks(message["content"])
        if not any(block["type"] in THINKING_TYPES for block in blocks):
            content = [block for block in content if block.get("type") != "thinking"]
        if (texts := _texts(blocks)) != _texts(source.raw["content"]):
            place = next((n for n, block in enumerate(content) if block.get("type") == "text"), len(content))
            content[place:] = texts + [block for block in content[place:] if block.get("type") != "text"]
        return {**message, "content": content}

    def _restore_user(self, blocks: list[Json], shown: deque[_Source]) -> Iterator[Sent]:
        """ctxfold joins its own text and neighbouring user messages into one. Here they are taken apart."""
        while blocks:
            source = shown[0] if shown and shown[0].raw["role"] == "user" else None
            taken = 1
            if source and blocks[0] not in source.raw["content"] and (led := _LEAD.match(blocks[0].get("text", ""))):
                blocks = [text_block(led[1]), text_block(led[3]), *blocks[1:]]
            if blocks[0]["type"] == RESULT:
                index, whole = self._results[blocks[0][ANSWERS]]
                content = _openclaw_blocks(as_blocks(blocks[0]["content"]))
                yield index if blocks[0] == whole else {**self._messages[index], "content": content}
            elif source and (taken := _length_of(source, blocks)):
                shown.popleft()
                if source.index is not None:
                    yield self._restore_own(
                        source.index, blocks[:taken], is_whole=blocks[:taken] == source.raw["content"]
                    )
                    if self._is_context_note(source.index + 1):
                        yield source.index + 1
            else:
                taken = 1
                # OpenClaw writes a message's time into its text, so it has to be the same in every request.
                following = shown[0].index if shown else None
                yield self._note(blocks[:1], len(self._messages) - 1 if following is None else following)
            blocks = blocks[taken:]

    def _restore_own(self, index: int, blocks: list[Json], *, is_whole: bool) -> Sent:
        if is_whole:
            return index
        message = self._messages[index]
        return (
            {**message, "content": _openclaw_blocks(blocks)} if message["role"] == "user" else self._note(blocks, index)
        )

    def _note(self, blocks: list[Json], neighbour: int) -> Json:
        time = self._messages[neighbour].get("timestamp") if self._messages else None
        return {"role": "user", "content": _openclaw_blocks(blocks), "timestamp": time, OUR_MARK: True}


def _length_of(source: _Source, blocks: list[Json]) -> int:
    """How many of the first blocks are the source's. Once reduced it has one text, and ctxfold's own come before."""
    own = source.raw["content"]
    if blocks[: len(own)] == own:
        return len(own)
    is_ours = blocks[0].get("text", "").startswith(("<standing_instructions", "<folded_history", "<recalled"))
    if not source.is_reduced or (is_ours and _texts(blocks[1:])):
        return 0
    texts = [place for place, block in enumerate(blocks) if block["type"] == "text"]
    return texts[1] if texts[1:] else len(blocks)


def _holds_results(raw: Json) -> bool:
    return bool(raw["content"][0]["type"] == RESULT)


def _texts(blocks: Sequence[Json]) -> list[Json]:
    return [block for block in blocks if block["type"] == "text"]


def _reply_blocks(message: Json, ids: dict[int, str]) -> Iterator[Json]:
    for place, block in enumerate(as_blocks(message.get("content"))):
        match block.get("type"):
            case "text":
                yield from _text_blocks(block)
            case "thinking":
                yield thinking_block(block.get("thinking") or "", block.get("thinkingSignature") or "")
            case "toolCall":
                if place in ids:
                    given = block.get("arguments")
                    arguments = given if isinstance(given, dict) else {"input": given}
                    yield call_block(ids[place], block.get("name") or "", arguments)
            case _:
                yield {"type": "openclaw", "block": block}


def _user_blocks(message: Json) -> list[Json]:
    """Only what the user said may become a standing instruction, so all else is marked as output or as a notice."""
    if message["role"] == "user":
        return _content(message) or [text_block("[No text]")]
    if message["role"] == "bashExecution":
        tag, text = "bash-stdout", f"$ {message.get('command')}\n{message.get('output')}"
    else:
        tag, text = "system-reminder", message.get("summary") or "\n".join(b["text"] for b in _texts(_content(message)))
    quoted = text.replace(f"</{tag}>", f"&lt;/{tag}>")
    return [text_block(f"<{tag}>\n{quoted}\n</{tag}>"), *(b for b in _content(message) if b["type"] == "image")]


def _content(message: Json) -> list[Json]:
    content: list[Json] = []
    for block in as_blocks(message.get("content")):
        if block.get("type") == "image":
            content.append(media_block(block.get("mimeType"), block.get("data")) | {"type": "image"})
        else:
            content += _text_blocks(block) if block.get("type") == "text" else [text_block(dump_json(block))]
    return content


def _text_blocks(block: Json) -> list[Json]:
    text = block.get("text") or ""
    return [text_block(text)] if text.strip() else []


def _openclaw_blocks(blocks: Sequence[Json]) -> list[Json]:
    return [
        {"type": "image", **dict(zip(("mimeType", "data"), media_in(block), strict=True))}
        if block["type"] == "image"
        else block
        for block in blocks
    ]
