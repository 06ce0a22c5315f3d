"""What Anthropic demands of a list of messages, as rules that mend it. `RULES`, at the end, gives their order."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Iterator

from ctxfold.formats import blocks
from ctxfold.formats.anthropic.build import MARKER, THINKING_TYPES, legal_id, result_block
from ctxfold.formats.blocks import as_blocks, blocks_of, text_block
from ctxfold.formats.markers import MOST_MARKERS, unmarked
from ctxfold.formats.repair import MISSING_RESULT, NO_USER_MESSAGE, Draft, Ids, Rule, each, exchanges, quoted
from ctxfold.formats.streams import objects_in
from ctxfold.history import Json

SERVER_CALL_TYPES = ("server_tool_use", "mcp_tool_use")
_NO_USER = {"role": "user", "content": NO_USER_MESSAGE}
_Due = defaultdict[str, deque[str]]  # from a call's id as it came to the ids given for it, until they are answered


def holds_compaction(raw: Json) -> bool:
    """A compaction block with no content in any form is one that failed."""
    return any(block.get("content") or block.get("encrypted_content") for block in blocks_of(raw, "compaction"))


def changes_setup(raw: Json) -> bool:
    """Whether a system message does more than speak: it adds or removes tools, or sets the effort."""
    return bool(raw.get("output_config")) or any(block["type"] != "text" for block in objects_in(raw.get("content")))


def expires(raw: Json) -> bool:
    return bool(raw["role"] == "system" and raw.get("clear_at") == "next_user_message")


def caller_of(block: Json) -> str:
    """The id of the server's call whose code made this call; empty if the model made it."""
    caller = block.get("caller")
    return str(caller.get("tool_id") or "") if isinstance(caller, dict) else ""


def _is_plain_system(raw: Json) -> bool:
    """Whether it is a system message that has nothing but text, which a prompt or a user message could hold."""
    return raw["role"] == "system" and not changes_setup(raw) and not expires(raw)


def _is_blank(block: Json) -> bool:
    return block["type"] == "text" and (not block["text"] or block["text"].isspace())


def _drop_empty(drafts: list[Draft]) -> Iterator[Draft]:
    for draft in drafts:
        content = draft.raw.get("content")
        if isinstance(content, list):
            content = [_sound_block(block, draft) for block in content if not _is_blank(block)]
            if content and len(content) < len(draft.raw["content"]):
                draft.report("a text block is empty")
        if content and not (isinstance(content, str) and content.isspace()):
            yield draft.having(content=content)
        elif draft.raw["role"] == "system" and changes_setup(draft.raw):
            yield draft
        else:
            draft.report("the message is empty")


def _sound_block(block: Json, draft: Draft) -> Json:
    if block["type"] == "tool_use" and not isinstance(given := block.get("input"), dict):
        draft.report("a call's input is not an object")
        return {**block, "input": {"input": given} if given else {}}
    if block["type"] != "tool_result":
        return block
    if block.get("status") is not None and block.get("is_error") is not None:
        draft.report("a result has both 'status' and 'is_error'")
        block = blocks.without(block, "is_error") | ({"status": "failed"} if block["is_error"] else {})
    if any(map(_is_blank, inner := objects_in(block.get("content")))):
        draft.report("a text block is empty")
        block = {**block, "content": [part for part in inner if not _is_blank(part)] or ""}
    return block


def pair_calls(drafts: list[Draft], legal_id: Callable[[str], str] = legal_id) -> Iterator[Draft]:
    """Gives each call a sound id and a result at the start of the next message, and quotes results with no call."""
    ids, running = Ids(), dict[str, str]()
    for replies, rest in exchanges(drafts):
        due: _Due = defaultdict(deque)
        first = next((place for place, reply in enumerate(replies) if blocks_of(reply.raw, "tool_use")), None)
        if first is not None:
            replies[first:] = [_sound_reply(replies[first:], due, lambda old: ids.claim(legal_id(old) or "call"))]
        answers: list[Json] = []
        remains = [_sort_results(draft, due, running, answers, is_next=draft is rest[0]) for draft in rest]
        for call_id in (given for queue in due.values() for given in queue):
            replies[-1].report(f"call {call_id!r} has no result")
            answers.append(result_block(call_id, MISSING_RESULT, is_error=True))
        yield from replies
        if rest and remains[0] is not None:
            remains[0] = answers + remains[0]
        elif answers:
            yield replies[-1]._replace(raw={"role": "user", "content": answers})
        pairs = zip(rest, remains, strict=True)
        yield from (draft if new is None else draft.having(content=new) for draft, new in pairs if new != [])


def _sound_reply(run: list[Draft], due: _Due, new_id: Callable[[str], str]) -> Draft:
    """The provider reads a run of assistant messages as one. Joining them leaves each block as it is."""
    if len(run) > 1:
        run[0].report("a call is followed by another assistant message")
    content = []
    for block in (block for reply in run for block in as_blocks(reply.raw["content"])):
        if block["type"] == "tool_use":
            old = block.get("id") or ""
            due[old].append(given := new_id(old))
            if given != old:
                run[0].report(f"call id {old!r} is used twice, or is not one that the provider takes")
                block = {**block, "id": given}
        content.append(block)
    return run[0].having(content=content)


def _sort_results(
    draft: Draft, due: _Due, running: dict[str, str], answers: list[Json], *, is_next: bool
) -> list[Json] | None:
    """Moves the results that are due to `answers`. Returns the blocks that stay, or None if it has no results.

    `running` has the ids of the calls that may get further results.
    """
    if not (results := blocks_of(draft.raw, "tool_result")):
        return None
    content = draft.raw["content"]
    if content[: len(results)] != results:
        draft.report("results must come before the other blocks")
    further: list[Json] = []
    quotes: list[Json] = []
    for block in results:
        old = block.get("tool_use_id") or ""
        is_due = bool(due.get(old))
        if (given := due[old].popleft() if is_due else running.pop(old, None)) is None:
            draft.report("a result has no call")
            quotes += [b for b in quoted(block.get("content")) if b["type"] in ("text", *blocks.ATTACHMENT_TYPES)]
            continue
        if is_due and not is_next:
            draft.report("a result is not in the message after its call")
        if block.get("status") == "running":
            running[old] = given
        (answers if is_due or is_next else further).append(block if given == old else block | {"tool_use_id": given})
    return [*further, *quotes, *(block for block in content if block["type"] != "tool_result")]


def _unmix_references(draft: Draft) -> Draft:
    """A result that loads tools may hold nothing else, so its other content is quoted after the results."""
    results, moved = blocks_of(draft.raw, "tool_result"), []
    for position, result in enumerate(results):
        if (loads := blocks_of(result, "tool_reference")) and len(loads) < len(result["content"]):
            results[position] = {**result, "content": loads}
            moved += quoted([block for block in result["content"] if block not in loads])
    if not moved:
        return draft
    draft.report("a result holds references to tools and other content")
    return draft.having(content=[*results, *moved, *draft.raw["content"][len(results) :]])


def _pair_server_calls(drafts: list[Draft]) -> list[Draft]:
    """The provider answers these itself, in the same reply or a later one, until the user speaks again."""
    waiting: dict[str, tuple[int, int]] = {}
    broken: list[tuple[int, int]] = []
    for place, draft in enumerate(drafts):
        if draft.raw["role"] == "assistant":
            for position, block in enumerate(objects_in(draft.raw["content"])):
                if block["type"] in SERVER_CALL_TYPES:
                    if (call_id := str(block.get("id"))) in waiting:
                        broken.append(waiting[call_id])
                    waiting[call_id] = (place, position)
                elif block["type"].endswith("_tool_result") and not waiting.pop(str(block.get("tool_use_id")), None):
                    broken.append((place, position))
        elif waiting and draft.raw["role"] == "user" and not blocks_of(draft.raw, "tool_result"):
            broken += waiting.values()
            waiting.clear()
    for place, position in broken:
        drafts[place].report("a server tool's call and result are not both there")
        content = list(drafts[place].raw["content"])
        content[position] = text_block(f"[An incomplete {content[position]['type']} was left out.]")
        drafts[place] = drafts[place].having(content=content)
    # A system message may have stood by virtue of such a block, and as a user message it ends other server calls.
    return _pair_server_calls(list(_order_roles(drafts))) if broken else drafts


def _drop_lost_callers(drafts: list[Draft]) -> Iterator[Draft]:
    """A call may name the code that made it only if that code is sent. Without the name it is the model's own call."""
    programs: set[str] = set()
    for draft in drafts:
        content = objects_in(draft.raw["content"]) if draft.raw["role"] == "assistant" else []
        for position, block in enumerate(content):
            if block["type"] in SERVER_CALL_TYPES:
                programs.add(str(block.get("id")))
            if "caller" in block and (program := caller_of(block)) and program not in programs:
                content[position] = blocks.without(block, "caller")
                draft = draft.mended("the code that made a call is not there", {**draft.raw, "content": content})
        yield draft


def _order_roles(drafts: list[Draft]) -> Iterator[Draft]:
    """Leading system messages of plain text are the caller's system prompt, and stay."""
    start = next((place for place, draft in enumerate(drafts) if not _is_plain_system(draft.raw)), len(drafts))
    yield from drafts[:start]
    if start < len(drafts) and drafts[start].raw["role"] == "assistant" and not holds_compaction(drafts[start].raw):
        yield drafts[start].mended("the first message is not from the user", dict(_NO_USER))
    for replies, rest in exchanges(drafts[start:]):
        yield from replies
        yield from _place_notices(replies, rest) if any(draft.raw["role"] == "system" for draft in rest) else rest


def _place_notices(replies: list[Draft], rest: list[Draft]) -> Iterator[Draft]:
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
        draft.report("a system message must follow a user message and come before a reply")
        content = as_blocks(draft.raw.get("content"))
        if _is_plain_system(draft.raw):
            text = "\n".join(["<system-reminder>", *(block["text"] for block in content), "</system-reminder>"])
            yield draft._replace(raw={"role": "user", "content": blocks.replace_output(content, text, "text")})
        elif not (expires(draft.raw) and users):
            moved.append(draft)
        elif changes_setup(draft.raw):
            moved.append(draft.having(content=[block for block in content if block["type"] != "text"]))
    if moved and len(moved) == len(rest):
        yield moved[0]._replace(raw=dict(_NO_USER))
    yield from moved
    yield from rest[sound_from:]


def _trim_prefill(drafts: list[Draft]) -> list[Draft]:
    if not drafts or (draft := drafts[-1]).raw["role"] != "assistant":
        return drafts
    *before, last = as_blocks(content := draft.raw["content"])
    if last["type"] != "text" or not last["text"][-1].isspace():
        return drafts
    draft.report("the last message is the assistant's and ends in white space")
    text = last["text"].rstrip()
    return [*drafts[:-1], draft.having(content=text if isinstance(content, str) else [*before, last | {"text": text}])]


def _limit_markers(drafts: list[Draft]) -> Iterator[Draft]:
    """Keeps the last markers, which cache the most. Moving a marker changes no prefix."""
    kept: list[bool] = []  # for each, whether it lives long

    def goes(block: Json) -> bool:
        if not (marker := block.get(MARKER)):
            return False
        is_long = blocks.lives_long(marker)
        if len(kept) == MOST_MARKERS or block.get("type") in THINKING_TYPES or (any(kept) and not is_long):
            return True
        kept.append(is_long)
        return False

    def limited(draft: Draft) -> Draft:
        content = draft.raw.get("content")
        if not any(MARKER in block for block in blocks.nested(objects_in(content))):
            return draft
        if (new := draft.having(**unmarked({"content": content}, goes))) is not draft:
            new.report(f"a cache marker is one of over {MOST_MARKERS}, is on thinking, or precedes a longer-lived one")
        return new

    return reversed(list(map(limited, reversed(drafts))))


RULES: tuple[Rule, ...] = (
    _drop_empty,
    pair_calls,
    each(_unmix_references),
    _order_roles,
    _pair_server_calls,
    _drop_lost_callers,
    _trim_prefill,
    _limit_markers,
)
