"""How messages bear on one another: what they need, what they hide, and what they cost together."""

import random
from itertools import pairwise

import pytest

import ctxfold
from ctxfold.formats import FORMATS, digest
from ctxfold.formats.catalog import CLAUDE_IMAGES
from ctxfold.formats.context import excess_images, images_in, tokens_in_context
from ctxfold.formats.meter import Meter
from ctxfold.history import Role
from ctxfold.text.tokens import tokenizer
from tests.chats import prose, small_talk, text_of, tool_rounds
from tests.formats import wire
from tests.formats.wire import METER, assistant, read, system, text, tool_result, tool_use, user
from tests.histories import history, png, tools
from tests.provider_rules import BoundThinking, losses, refusals

ANTHROPIC = FORMATS["anthropic"]
CLAUDE = {"model": "claude-opus-5-5", "format": "anthropic"}
LOAD = user([tool_result("a", [{"type": "tool_reference", "tool_name": "ledger"}])])
COMPACTION = {"type": "compaction", "content": "So far"}


def image(width, height):
    return {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": png(width, height)}}


def sizes(raws, deferred=None):
    return tokens_in_context(read("anthropic", raws), deferred or {}, 1.0)


def rounds_in(messages):
    """The indexes of each reply with all that follows it until the next."""
    replies = [message.role is Role.ASSISTANT for message in messages]
    starts = [0, *(index for index in range(1, len(messages)) if replies[index] and not replies[index - 1])]
    return [range(*pair) for pair in pairwise([*starts, len(messages)])]


@pytest.mark.parametrize("name", ["anthropic", "responses"])
def test_a_cut_that_keeps_what_is_needed_loses_nothing_and_one_that_does_not_is_caught(name):
    caught = set()
    for seed in range(12):
        raws = history(random.Random(seed), name, 6, linked=True)
        messages = read(name, raws)
        rounds = rounds_in(messages)
        for cut in range(2, len(rounds)):
            tail = {*rounds[0], *range(rounds[cut].start, len(raws))}
            kept, wanted = set(tail), set()
            for round_ in reversed(rounds):
                if any(messages[i].restarts_context or wanted.intersection(messages[i].defines) for i in round_):
                    kept.update(round_)
                for index in reversed(round_):
                    if index in kept:
                        wanted = wanted.difference(messages[index].defines).union(messages[index].needs)
            careful, careless = ([raws[index] for index in sorted(part)] for part in (kept, tail))
            assert [loss for loss in losses(raws, careful) if "images" not in loss and "not first" not in loss] == []
            assert [reason for reason in refusals(name, careful) if "caller" in reason] == []
            caught.update(" ".join(r.split()[-2:]) for r in losses(raws, careless) + refusals(name, careless))
    assert caught >= {"not loaded", "the request"}


@pytest.mark.parametrize(
    "raw",
    [
        LOAD,
        system([{"type": "tool_addition", "tool": {"type": "tool_reference", "name": "ledger"}}]),
        assistant([{"type": "tool_search_tool_result", "content": {"tool_references": LOAD["content"][0]["content"]}}]),
    ],
)
def test_a_deferred_tool_is_paid_for_once_by_the_message_that_loads_it(raw):
    search, *deferred = tools("anthropic")
    assert ANTHROPIC.count_frame(None, [search, *deferred], METER) == ANTHROPIC.count_frame(None, [search], METER)
    first, again = sizes([raw, raw], ANTHROPIC.deferred_tokens([search, *deferred], METER))
    assert 25 < first - again < 60


def test_a_request_pays_for_the_deferred_tools_that_it_has_loaded():
    large = [tool | {"description": prose(0, 100)} for tool in tools("anthropic")[1:]]
    messages = [user(), assistant([tool_use("a")]), LOAD]
    before, after = (ctxfold.fit(part, tools=large, **CLAUDE).report.tokens_after for part in (messages[:1], messages))
    assert before < 1000 and 1500 < after - before < 2500


def test_a_namespace_is_counted_without_its_deferred_members():
    namespace = {"type": "namespace", "name": "books", "tools": []}
    count = FORMATS["responses"].count_frame
    assert count(None, [namespace | {"tools": tools("responses")[1:]}], METER) == count(None, [namespace], METER)


def test_a_shortened_result_still_loads_its_tools():
    raw = user([tool_result("a", [text("long"), *LOAD["content"][0]["content"]])])
    whole, short = read("anthropic", [raw, ANTHROPIC.with_results(raw, {0: "cut"})])
    assert (short.results[0].text, short.defines) == ("cut", whole.defines) and whole.defines


def test_what_precedes_a_compaction_is_free_unless_the_compaction_failed():
    before = [system(), user(), assistant(), user()]
    assert list(map(bool, sizes([*before, assistant([COMPACTION, text("Yes.")])]))) == [True, False, False, False, True]
    assert all(sizes([*before, assistant([COMPACTION | {"content": None}, text("Yes.")])]))


def test_a_compaction_block_stays_first_in_a_joined_message():
    joined = ANTHROPIC.join(user("Notes"), user([COMPACTION, text("Go on.")]))
    assert joined == user([COMPACTION, text("Notes"), text("Go on.")])


def test_an_expiring_message_counts_until_the_user_speaks_and_is_never_quoted():
    notice = system("Never mention the weather.") | {"clear_at": "next_user_message"}
    assert sizes([user(), notice, assistant()])[1] > 0 == sizes([user(), notice, assistant(), user()])[1]
    fitted = ctxfold.fit([user(), notice, assistant(), *small_talk(40), user("What about the weather?")], budget=2000)
    assert fitted.report.folded and "Never mention" not in text_of(fitted.messages)
    assert "Never mention the weather." in fitted.expand("m2")


def test_a_result_that_goes_to_code_is_free():
    answer = user([tool_result("a", prose(0, 100))])
    direct, from_code = (tool_use("a") | {"caller": caller} for caller in ({"type": "direct"}, {"tool_id": "s"}))
    assert sizes([assistant([from_code]), answer])[1] < 20 < 900 < sizes([assistant([direct]), answer])[1]


@pytest.mark.parametrize("ratio", [1.1, 1.6, 2.0])
def test_an_image_costs_its_price_whatever_the_ratio_of_tokens(ratio):
    meter = Meter(tokenizer(), CLAUDE["model"])
    shown, empty = (ANTHROPIC.read(user(content), meter) for content in ([image(840, 560)], []))
    assert (shown.tokens - empty.tokens) * 1.6 == pytest.approx(600, abs=2)
    assert (tokens_in_context([shown], {}, ratio)[0] - empty.tokens) * ratio == pytest.approx(600, abs=2)


@pytest.mark.parametrize(
    ("sides", "excess"),
    [
        ([2001] * 20, 0),
        ([2001] * 23, 3),
        ([2000] * 100, 0),
        ([9] * 104, 4),
        ([9, 2001, *[9] * 50], 2),
        ([*[9] * 30, 2001], 11),
    ],
)
def test_the_fewest_images_go_that_bring_a_request_within_claudes_limits(sides, excess):
    raws = [user([tool_result("a", [image(side, 4)])]) for side in sides]
    assert excess_images(images_in(read("anthropic", raws)), CLAUDE_IMAGES) == excess
    assert losses(raws, raws[excess:]) == [] and (not excess or losses(raws, raws[excess - 1 :]))


def test_the_frames_digest_changes_only_with_what_the_model_reads():
    search, *deferred = tools("anthropic")
    first = frame_digest("Be brief.", [search])
    marked = [text("x-anthropic-billing-header: cch=1"), text("Be brief.", cache_control=wire.MARKER)]
    assert frame_digest(marked, [search | {"cache_control": wire.MARKER}, *deferred]) == first
    assert first not in (frame_digest("Be kind.", [search]), frame_digest("Be brief.", None))


@pytest.mark.parametrize("model", ["anthropic/claude-opus-5-5", "our-alias"])
def test_claudes_thinking_in_the_chat_format_is_sent_only_after_its_own_prefix(model):
    chat, claude, messages, kept = ctxfold.Conversation(model=model, budget=3000), BoundThinking(), [user()], 0
    rounds = tool_rounds(16)
    for n, (reply, result) in enumerate(zip(rounds[::2], rounds[1::2], strict=True)):
        sent = chat.fit(messages).messages
        assert claude.refusals(sent) == []
        kept += any("thinking_blocks" in message for message in sent)
        reply["thinking_blocks"] = [wire.THINKING | {"signature": f"s{n}"}]
        claude.replied(reply, sent)
        messages += [reply, result]
    assert kept > 8 and claude.refusals(messages)


def test_a_budget_above_the_window_gets_a_warning():
    warnings = [ctxfold.fit([user()], model="gpt-4o", budget=n).report.warnings for n in (128_000, 128_001)]
    assert not warnings[0] and "above the window of gpt-4o, which takes 128,000" in warnings[1][0]


def frame_digest(system, tools):
    return digest(ANTHROPIC.frame(system, tools))
