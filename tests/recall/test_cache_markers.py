"""What stands before excerpts and context is read from a cache that stores a prefix only at a marker."""

import pytest

import ctxfold
from tests.chats import assistant, small_talk, user
from tests.formats.wire import text, tool_result, tool_use
from tests.provider_rules import refusals
from tests.recall.aids import said

MARKER, HOUR = {"type": "ephemeral"}, {"type": "ephemeral", "ttl": "1h"}
TOOLS = [{"name": "read", "description": "Reads.", "input_schema": {"type": "object"}}]
LOOKBACK_BLOCKS = 20


def blocks_of(messages):
    for message in messages:
        content = message["content"]
        for block in [text(content)] if isinstance(content, str) else content:
            yield (message["role"], str({**block, "cache_control": None})), block.get("cache_control")


class Cache:
    def __init__(self):
        self.entries = set()

    def read(self, messages):
        """How many blocks the request reads."""
        blocks, markers = zip(*blocks_of(messages), strict=True)
        ends = [place + 1 for place, marker in enumerate(markers) if marker]
        near = (length for end in ends for length in range(max(end - LOOKBACK_BLOCKS, 0), end + 1))
        read = max((length for length in near if blocks[:length] in self.entries), default=0)
        self.entries.update(blocks[:end] for end in ends)
        return read


def marked(history, marker=MARKER):
    *before, last = history
    content = [text(last["content"])] if isinstance(last["content"], str) else last["content"]
    return [*before, {**last, "content": [*content[:-1], {**content[-1], "cache_control": marker}]}]


def markers_of(messages):
    return {place - len(messages): marker for place, m in enumerate(messages) for _, marker in blocks_of([m]) if marker}


def test_without_tools_the_marker_moves_before_the_excerpts_with_its_lifetime():
    history = marked([*said("The vet is called Noor.")[1:], user("Who is my vet?")], HOUR)
    assert markers_of(ctxfold.fit(history, budget=2000, format="anthropic").messages) == {-2: HOUR}
    assert markers_of(history) == {-1: HOUR}


def test_a_client_that_sets_no_marker_gets_none():
    assert markers_of(ctxfold.fit([*small_talk(2), user("Hi.")], context=["Noon."], format="anthropic").messages) == {}


@pytest.mark.parametrize(("system_markers", "rounds"), [(0, 0), (0, 14), (2, 2), (2, 14), (3, 2)])
def test_each_request_reads_all_that_it_shares_with_the_one_before(system_markers, rounds):
    chat, cache = ctxfold.Conversation(budget=50_000, format="anthropic"), Cache()
    prompt = [text(f"Part {n}.", cache_control=MARKER) for n in range(system_markers)]
    history, before_last_turn = small_talk(2), 0
    for turn in range(3):
        history.append(user(f"Turn {turn}."))
        for step in range(rounds + 1):
            sent = chat.fit(marked(history), system=prompt or None, tools=TOOLS, context=[f"Minute {turn}."]).messages
            assert refusals("anthropic", sent, prompt) == []
            read, size = cache.read(sent), len(list(blocks_of(sent)))
            if not step:
                assert read >= before_last_turn
                before_last_turn = len(history) - 1
            else:  # where markers are short, the turn's first request has spent them on the past
                assert read >= size - 2 - (step == 1 and system_markers > 1)
            if step < rounds:
                history += [assistant([tool_use(f"c{turn}x{step}")]), user([tool_result(f"c{turn}x{step}")])]
        history.append(assistant("Done."))
