"""What Anthropic demands of a list of messages, as rules that mend it. `RULES`, at the end, gives their order."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Iterator

from ctxfold.formats import blocks
from ctxfold.formats.anthropic.build import THINKING_TYPES, legal_id, result_block
from ctxfold.formats.blocks import as_blocks, blocks_in, text_block
from ctxfold.formats.markers import MOST_MARKERS
from ctxfold.formats.repair import MISSING_RESULT, NO_USER_MESSAGE, Draft, Ids, Report, Rule, exchanges, quoted
from ctxfold.history import Json

SERVER_CALL_TYPES = ("server_tool_use", "mcp_tool_use")


def holds_compaction(raw: Json) -> bool:
    """A compaction block with no content in any form is one that failed."""
    found = _of_type(raw, "compaction")
    return any(block.get("content") or block.get("encrypted_content") for block in found)


def changes_setup(raw: Json) -> bool:
    """Whether a system message does more than speak: it adds or removes tools, or sets the effort."""
    return bool(raw.get("output_config")) or any(block["type"] != "text" for block in blocks_in(raw.get("content")))


def expires(raw: Json) -> bool:
    return bool(raw["role"] == "system" and raw.get("clear_at") == "next_user_message")


def caller_of(block: Json) -> str:
    """The id of the server's call whose code made this call; empty if the model made it."""
    caller = block.get("caller")
    return str(caller.get("tool_id") or "") if isinstance(caller, dict) else ""


def _is_plain_system(raw: Json) -> bool:
    """Whether it is a system message that has nothing but text, which a prompt or a user message could hold."""
    return raw["role"] == "system" and not changes_setup(raw) and not expires(raw)


def _of_type(raw: Json, kind: str) -> list[Json]:
    content = raw.get("content")
    return [block for block in content if block["type"] == kind] if isinstance(content, list) else []


def _with_content(draft: Draft, content: list[Json]) -> Draft:
    return draft if content == draft.raw.get("content") else Draft(draft.origin, {**draft.raw, "content": content})


def _is_blank(block: Json) -> bool:
    return block["type"] == "text" and (not block["text"] or block["text"].isspace())


def _drop_empty(drafts: list[Draft], report: Report) -> list[Draft]:
    kept = []
    for draft in drafts:
        content = draft.raw.get("content")
        if isinstance(content, list):
            content = [_sound_block(block, draft.origin, report) for block in content if not _is_blank(block)]
            if content and len(content) < len(draft.raw["content"]):
                report(draft.origin, "a text block is empty")
        if content and not (isinstance(content, str) and content.isspace()):
            kept.append(_with_content(draft, content))
        elif draft.raw["role"] == "system" and changes_setup(draft.raw):
            kept.append(draft)
        else:
            report(draft.origin, "the message is empty")
    return kept


def _sound_block(block: Json, origin: int, report: Report) -> Json:
    if block["type"] == "tool_use" and not isinstance(given := block.get("input"), dict):
        report(origin, "a call's input is not an object")
        return {**block, "input": {"input": given} if given else {}}
    if block["type"] != "tool_result":
        return block
    if block.get("status") is not None and block.get("is_error") is not None:
        report(origin, "a result has both 'status' and 'is_error'")
        block = blocks.without(block, "is_error") | ({"status": "failed"} if block["is_error"] else {})
    if any(map(_is_blank, inner := blocks_in(block.get("content")))):
        report(origin, "a text block is empty")
        block = {**block, "content": [part for part in inner if not _is_blank(part)] or ""}
    return block


class _Pairing:
    """Gives each call a sound id and a result at the start of the next message, and quotes results with no call."""

    def __init__(self, report: Report, legal_id: Callable[[str], str]) -> None:
        self._report, self._legal_id = report, legal_id
        self._ids = Ids()
        self._due: defaultdict[str, deque[str]] = defaultdict(deque)  # from an id as it came to the ids given for it
        self._running: dict[str, str] = {}  # the same, for calls that may get further results

    def mend(self, replies: list[Draft], rest: list[Draft]) -> list[Draft]:
        self._due.clear()
        first = next((place for place, reply in enumerate(replies) if _of_type(reply.raw, "tool_use")), None)
        if first is not None:
            replies = [*replies[:first], self._sound_reply(replies[first:])]
        answers: list[Json] = []
        remains = [self._sort_results(draft, answers, is_next=draft is rest[0]) for draft in rest]
        for call_id in (given for ids in self._due.values() for given in ids):
            self._report(replies[-1].origin, f"call {call_id!r} has no result")
            answers.append(result_block(call_id, MISSING_RESULT, is_error=True))
        if rest and (remain := remains[0]) is not None and _of_type(rest[0].raw, "tool_result"):
            remains[0] = answers + remain
        elif answers:
            replies = [*replies, Draft(replies[-1].origin, {"role": "user", "content": answers})]
        pairs = zip(rest, remains, strict=True)
        return replies + [draft if new is None else _with_content(draft, new) for draft, new in pairs if new != []]

    def _sound_reply(self, run: list[Draft]) -> Draft:
        """The provider reads a run of assistant messages as one. Joining them leaves each block as it is."""
        if len(run) > 1:
            self._report(run[0].origin, "a call is followed by another assistant message")
        content = []
        for block in (block for reply in run for block in as_blocks(reply.raw["content"])):
            if block["type"] == "tool_use":
                old = block.get("id") or ""
                self._due[old].append(given := self._ids.claim(self._legal_id(old) or "call"))
                if given != old:
                    self._report(run[0].origin, f"call id {old!r} is used twice, or is not one that the provider takes")
                    block = {**block, "id": given}
            content.append(block)
        return _with_content(run[0], content)

    def _sort_results(self, draft: Draft, answers: list[Json], *, is_next: bool) -> list[Json] | None:
        """Moves the results that are due to `answers`. Returns the blocks that stay, or None if it has no results."""
        if not (results := _of_type(draft.raw, "tool_result")):
            return None
        content = draft.raw["content"]
        if content[: len(results)] != results:
            self._report(draft.origin, "results must come before the other blocks")
        further: list[Json] = []
        quotes: list[Json] = []
        for block in results:
            old = block.get("tool_use_id") or ""
            is_due = bool(self._due.get(old))
            given = self._due[old].popleft() if is_due else self._running.pop(old, None)
            if given is None:
                self._report(draft.origin, "a result has no call")
                quotes += [b for b in quoted(block.get("content")) if b["type"] in ("text", *blocks.ATTACHMENT_TYPES)]
                continue
            if is_due and not is_next:
                self._report(draft.origin, "a result is not in the message after its call")
            if block.get("status") == "running":
                self._running[old] = given
            (answers if is_due or is_next else further).append(
                block if given == old else block | {"tool_use_id": given}
            )
        return [*further, *quotes, *(block for block in content if block["type"] != "tool_result")]


def pair_calls(drafts: list[Draft], report: Report, legal_id: Callable[[str], str] = legal_id) -> list[Draft]:
    pairing = _Pairing(report, legal_id)
    return [draft for replies, rest in exchanges(drafts) for draft in pairing.mend(replies, rest)]


def _unmix_references(drafts: list[Draft], report: Report) -> list[Draft]:
    """A result that loads tools may hold nothing else, so its other content is quoted after the results."""
    mended = list(drafts)
    for place, draft in enumerate(drafts):
        results, moved = _of_type(draft.raw, "tool_result"), []
        for position, result in enumerate(results):
            if (loads := _of_type(result, "tool_reference")) and len(loads) < len(result["content"]):
                results[position] = {**result, "content": loads}
                moved += quoted([block for block in result["content"] if block not in loads])
        if moved:
            report(draft.origin, "a result holds references to tools and other content")
            mended[place] = _with_content(draft, [*results, *moved, *draft.raw["content"][len(results) :]])
    return mended


def _pair_server_calls(drafts: list[Draft], report: Report) -> list[Draft]:
    """The provider answers these itself, in the same reply or a later one, until the user speaks again."""
    waiting: dict[str, tuple[int, int]] = {}
    broken: list[tuple[int, int]] = []
    for place, draft in enumerate(drafts):
        if draft.raw["role"] == "assistant":
            for position, block in enumerate(blocks_in(draft.raw["content"])):
                if block["type"] in SERVER_CALL_TYPES:
                    if (call_id := str(block.get("id"))) in waiting:
                        broken.append(waiting[call_id])
                    waiting[call_id] = (place, position)
                elif block["type"].endswith("_tool_result") and not waiting.pop(str(block.get("tool_use_id")), None):
                    broken.append((place, position))
        elif waiting and draft.raw["role"] == "user" and not _of_type(draft.raw, "tool_result"):
            broken += waiting.values()
            waiting.clear()
    if not broken:
        return drafts
    contents = {place: list(drafts[place].raw["content"]) for place in {place for place, _ in broken}}
    for place, position in broken:
        report(drafts[place].origin, "a server tool's call and result are not both there")
        contents[place][position] = text_block(f"[An incomplete {contents[place][position]['type']} was left out.]")
    mended = [_with_content(d, contents[place]) if place in contents else d for place, d in enumerate(drafts)]
    # A system message may have stood by virtue of such a block, and as a user message it ends other server calls.
    return _pair_server_calls(_order_roles(mended, report), report)


def _drop_lost_callers(drafts: list[Draft], report: Report) -> list[Draft]:
    """A call may name the code that made it only if that code is sent. Without the name it is the model's own call."""
    programs: set[str] = set()
    mended = list(drafts)
    for place, draft in enumerate(drafts):
        content = blocks_in(draft.raw["content"]) if draft.raw["role"] == "assistant" else []
        for position, block in enumerate(content):
            if block["type"] in SERVER_CALL_TYPES:
                programs.add(str(block.get("id")))
            if "caller" in block and (program := caller_of(block)) and program not in programs:
                report(draft.origin, "the code that made a call is not there")
                content[position] = blocks.without(block, "caller")
                mended[place] = _with_content(draft, content)
    return mended


def _order_roles(drafts: list[Draft], report: Report) -> list[Draft]:
    """Leading system messages of plain text are the caller's system prompt, and stay."""
    start = next((place for place, draft in enumerate(drafts) if not _is_plain_system(draft.raw)), len(drafts))
    mended = drafts[:start]
    if start < len(drafts) and drafts[start].raw["role"] == "assistant" and not holds_compaction(drafts[start].raw):
        report(drafts[start].origin, "the first message is not from the user")
        mended.append(Draft(drafts[start].origin, {"role": "user", "content": NO_USER_MESSAGE}))
    if all(draft.raw["role"] != "system" for draft in drafts[start:]):
        return mended + drafts[start:]
    for replies, rest in exchanges(drafts[start:]):
        mended += replies
        mended += _place_notices(replies, rest, report)
    return mended


def _place_notices(replies: list[Draft], rest: list[Draft], report: Report) -> Iterator[Draft]:
    """System messages may stand only between a user's turn, or a server tool's, and the next reply.

    One that stands elsewhere is moved there. If it is plain text, it keeps its place as a user message, which every
    model takes. If a user message has cleared it, its text goes, since a move would show it again.
    """
    users = [place for place, draft in enumerate(rest) if draft.raw["role"] == "user"]
    ending = as_blocks(replies[-1].raw["content"])[-1]["type"] if replies else ""
    after_server_tool = ending in SERVER_CALL_TYPES or ending.endswith("_tool_result")
    sound_from = users[-1] + 1 if users else 0 if after_server_tool else len(rest)
    moved = []
    for draft in rest[:sound_from]:
        if draft.raw["role"] == "user":
            yield draft
            continue
        report(draft.origin, "a system message must follow a user message and come before a reply")
        content = as_blocks(draft.raw.get("content"))
        if _is_plain_system(draft.raw):
            text = "\n".join(["<system-reminder>", *(block["text"] for block in content), "</system-reminder>"])
            yield Draft(draft.origin, {"role": "user", "content": blocks.replace_output(content, text, "text")})
        elif not (expires(draft.raw) and users):
            moved.append(draft)
        elif changes_setup(draft.raw):
            moved.append(_with_content(draft, [block for block in content if block["type"] != "text"]))
    if moved and len(moved) == len(rest):
        yield Draft(moved[0].origin, {"role": "user", "content": NO_USER_MESSAGE})
    yield from moved
    yield from rest[sound_from:]


def _trim_prefill(drafts: list[Draft], report: Report) -> list[Draft]:
    if not drafts or drafts[-1].raw["role"] != "assistant":
        return drafts
    origin, raw = drafts[-1]
    *before, last = as_blocks(raw["content"])
    if last["type"] != "text" or not last["text"][-1].isspace():
        return drafts
    report(origin, "the last message is the assistant's and ends in white space")
    text = last["text"].rstrip()
    content = text if isinstance(raw["content"], str) else [*before, {**last, "text": text}]
    return [*drafts[:-1], Draft(origin, {**raw, "content": content})]


def _limit_markers(drafts: list[Draft], report: Report) -> list[Draft]:
    """Keeps the last markers, which cache the most. Moving a marker changes no prefix."""
    allowed: list[bool] = []  # for each marker of a message, from its last
    kept, long_follows, mended = 0, False, list(drafts)
    for place in reversed(range(len(drafts))):
        origin, raw = drafts[place]
        if not isinstance(raw.get("content"), list):
            continue
        for block in reversed([block for block in blocks.nested(raw["content"]) if block.get("cache_control")]):
            is_long = blocks.lives_long(block["cache_control"])
            fits = kept < MOST_MARKERS and block.get("type") not in THINKING_TYPES and (is_long or not long_follows)
            allowed.append(fits)
            kept += fits
            long_follows |= fits and is_long
        if not all(allowed):
            report(
                origin, f"a cache marker is one of over {MOST_MARKERS}, is on thinking, or precedes a longer-lived one"
            )
            mended[place] = Draft(origin, {**raw, "content": [_unmarked(block, allowed) for block in raw["content"]]})
        allowed.clear()
    return mended


def _unmarked(block: Json, allowed: list[bool]) -> Json:
    """Meets the markers in the order of `blocks.nested`, and takes each one's verdict from the end of `allowed`."""
    key = "content" if block.get("content") else "output"
    if isinstance(block.get(key), list):
        block = {**block, key: [_unmarked(part, allowed) if isinstance(part, dict) else part for part in block[key]]}
    return blocks.without(block, "cache_control") if block.get("cache_control") and not allowed.pop() else block


RULES: tuple[Rule, ...] = (
    _drop_empty,
    pair_calls,
    _unmix_references,
    _order_roles,
    _pair_server_calls,
    _drop_lost_callers,
    _trim_prefill,
    _limit_markers,
)
