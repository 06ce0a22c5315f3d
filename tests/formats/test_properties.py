"""What holds for every history: generated ones, arbitrary orders of messages, and arbitrary JSON."""

import json
import random
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctxfold.errors import InputError
from ctxfold.formats import FORMATS, detect, digest, plain
from ctxfold.formats.responses.calls import FAMILIES, OUTPUTS
from ctxfold.history import Role
from tests.formats import wire
from tests.formats.wire import METER, assistant, mend, read, system, text, tool_result, tool_use, user
from tests.histories import FORMAT_NAMES, history
from tests.provider_rules import refusals

every_format = pytest.mark.parametrize("name", FORMAT_NAMES)
IDS = ("a", "b", "a_2", "x.y", "")


@every_format
@pytest.mark.parametrize("seed", range(10))
def test_a_sound_history_comes_back_as_the_same_objects(name, seed):
    raws = history(random.Random(seed), name, 6, linked=seed % 2)
    messages = read(name, raws)
    assert refusals(name, raws) == []
    assert list(map(id, FORMATS[name].mend(messages, METER))) == list(map(id, messages))
    assert [plain(raw) for raw in raws] == raws
    assert detect(raws) in (name, None)


@every_format
def test_check_agrees_with_the_independent_rules_on_broken_histories(name):
    refused = 0
    for seed in range(40):
        raws = history(random.Random(seed), name, 4, broken=True, linked=seed % 2)
        assert bool(FORMATS[name].check(read(name, raws))) == bool(refusals(name, raws))
        refused += mend(name, raws) != raws
    assert refused > 30


@every_format
@pytest.mark.parametrize("seed", range(10))
def test_appending_leaves_the_mending_of_earlier_turns_as_it_was(name, seed):
    messages = read(name, history(random.Random(seed), name, 5, broken=True))
    whole = [message.raw for message in FORMATS[name].mend(messages, METER)]
    spoken = [(place, m.role) for place, m in enumerate(messages) if m.text or m.calls or m.results or m.thinking]
    for (_, before), (end, role) in pairwise(spoken):
        if role is Role.ASSISTANT and before is not Role.ASSISTANT:
            part = [message.raw for message in FORMATS[name].mend(messages[:end], METER)]
            assert whole[: len(part)] == part


def chat_messages():
    image = {"type": "image_url", "image_url": {"url": "https://example.com/a.png"}}
    contents = ("found", None, [], [image], [text("seen"), image])
    return st.one_of(
        st.sampled_from([user(), user(""), assistant(), assistant(None), system(), system(""), system(None)]),
        st.lists(st.sampled_from(IDS), max_size=3).map(lambda ids: wire.calls("openai", *ids)[0]),
        st.builds(dict, role=st.just("tool"), tool_call_id=st.sampled_from(IDS), content=st.sampled_from(contents)),
    )


def anthropic_messages():
    shared = [text("words "), text(" "), text("kept", cache_control=wire.MARKER)]
    shared.append(text("kept long", cache_control=wire.HOUR_MARKER))
    server = [{"type": "server_tool_use", "id": id_, "name": "web_search", "input": {}} for id_ in "st"]
    server += [{"type": "web_search_tool_result", "tool_use_id": id_, "content": []} for id_ in "st"]
    said = [*shared, *server, *map(tool_use, IDS), wire.THINKING, {**wire.THINKING, "cache_control": wire.MARKER}]
    said += [tool_use("c") | {"caller": {"tool_id": "s"}}, {"type": "compaction", "content": "So far"}]
    variants = ({}, {"status": "running"}, {"status": "completed", "is_error": False}, {"content": shared})
    heard = [*shared, *(tool_result(id_) | fields for id_ in IDS for fields in variants)]
    setup = [system([{"type": "tool_addition", "name": "x"}]), {**system([]), "output_config": {"effort": "low"}}]
    setup += [message | {"clear_at": "next_user_message"} for message in (system(), setup[1] | {"content": "Now."})]
    return st.one_of(
        st.sampled_from([user(), user(" "), assistant("Sure: "), system(), system(shared), *setup]),
        st.lists(st.sampled_from(said), max_size=4).map(assistant),
        st.lists(st.sampled_from(heard), max_size=4).map(user),
    )


def responses_items():
    others = [user(), user(""), user([text("hi")]), assistant(), {**assistant([]), "id": "msg_1"}, system()]
    others += [wire.REASONING, {"type": "reasoning", "id": "rs_2"}, {"type": "compaction_trigger"}, {"id": "fc_1"}]
    others += [
        {"id": "rs_3"},
        {"id": "fco_1"},
        {"id": "msg_2"},
        wire.calls("responses", "c")[0] | {"caller": {"caller_id": "a"}},
    ]
    kinds = st.sampled_from([*FAMILIES, *OUTPUTS]) | st.sampled_from(["function_call", "function_call_output"])
    return st.sampled_from(others) | st.builds(dict, type=kinds, call_id=st.sampled_from("ab"), name=st.just("read"))


def gemini_contents():
    image = {"inline_data": {"mime_type": "image/png", "data": "AAAA"}}
    shared = ["words", "", image, {}]
    keys = [{"name": name, **given} for name in ("read", "run") for given in ({}, {"id": "a"}, {"id": "b"})]
    said = [*shared, {"text": "", "thoughtSignature": "c2ln"}, {"function_call": {"name": "run", "args": "ls"}}]
    said += [wire.function_call(**key) for key in keys]
    heard = [*shared, {"function_response": {"id": "a", "response": "found", "parts": [image]}}]
    heard += [wire.function_response(**key) for key in keys]
    return st.one_of(
        st.sampled_from(
            [user(), user(""), assistant(), {"parts": "Go on."}, {"role": "model", "parts": {"text": "Hi"}}]
        ),
        st.lists(st.sampled_from(said), max_size=4).map(lambda parts: wire.content("model", *parts)),
        st.lists(st.sampled_from(heard), max_size=4).map(lambda parts: wire.content("user", *parts)),
    )


def converse_messages():
    point, document = {"cachePoint": {"type": "default"}}, {"name": "a", "format": "txt", "source": {"bytes": "AAAA"}}
    shared = [{"text": "words "}, {"text": " "}, point, {"cachePoint": {"type": "default", "ttl": "1h"}}]
    ids = (*IDS, "call #1", "x" * 70)
    said = [*shared, {"reasoningContent": {"reasoningText": {"text": "Hm.", "signature": "c2ln"}}}]
    said += [{"toolUse": {"toolUseId": id_, "name": "read", "input": given}} for id_ in ids for given in ({}, "ls")]
    outputs = ([], [{"json": {"a": None}}], [{"text": ""}], [{"document": document}])
    heard = [*shared, {"document": document}, {"guardContent": {"text": {"text": "Is it safe?"}}}]
    heard += [{"toolResult": {"toolUseId": id_, "content": out, "status": "error"}} for id_ in ids for out in outputs]
    return st.one_of(
        st.sampled_from([user(), user(""), assistant(), user([text("typed")]), system([{"text": "Be brief."}])]),
        st.lists(st.sampled_from(said), max_size=4).map(assistant),
        st.lists(st.sampled_from(heard), max_size=4).map(user),
    )


MESSAGES = {
    "bedrock": converse_messages(),
    "openai": chat_messages(),
    "anthropic": anthropic_messages(),
    "responses": responses_items(),
    "gemini": gemini_contents(),
}


@every_format
@pytest.mark.fuzz
@given(data=st.data())
def test_any_order_of_messages_is_mended_to_a_valid_request(name, data):
    mend(name, data.draw(st.lists(MESSAGES[name], max_size=10)))


# The formats' own words, so that arbitrary values reach past the first check.
_WORDS = """role content type text user assistant system tool function name arguments tool_calls tool_call_id id input
tool_use tool_result tool_use_id thinking signature source data url image image_url document search_result file
input_audio cache_control ttl status is_error call_id output summary reasoning message function_call compaction
function_call_output shell_call_output computer_call_output outcome stdout reasoning_details custom parts model thought
functionCall function_response args response thoughtSignature inlineData fileData mimeType videoMetadata
caller tool_id clear_at tool_reference tool_addition tool_changes tools item_reference tool_search_output program
toolUse toolResult toolUseId cachePoint reasoningContent reasoningText json bytes guardContent citationsContent"""
words = st.sampled_from(_WORDS.split())
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | words | st.text(st.characters(), max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=4),
    max_leaves=8,
)


def altered(data, value):
    """The value with one part of it, at any depth, set to arbitrary JSON."""
    if not value or not isinstance(value, dict | list) or data.draw(st.integers(0, 4)) == 4:
        return data.draw(json_values)
    if isinstance(value, list):
        return [*value[:-1], altered(data, value[-1])]
    key = data.draw(st.sampled_from(list(value)) | words)
    return {**value, key: altered(data, value.get(key))}


@every_format
@pytest.mark.fuzz
@given(data=st.data())
def test_any_json_gives_a_message_that_can_be_edited_or_an_input_error(name, data):
    format_, value = FORMATS[name], altered(data, data.draw(MESSAGES[name]))
    assert detect([value], value, value) in (*FORMATS, None)
    try:
        raw = plain(value)
        assert len(digest(raw)) == 24
        message = format_.read(raw, METER)
    except InputError as error:
        assert str(error)
        return
    assert message.raw is raw and message.tokens > 0
    assert format_.check(format_.mend([message], METER)) == []
    assert format_.marks_compaction(raw) in (True, False)
    edits = [format_.with_text(raw, "short"), format_.with_results(raw, {0: "short"}), format_.without_thinking(raw)]
    edits += [format_.join(user(), raw), format_.carry_cache_markers([raw], user())]
    for edit in filter(None, edits):
        assert format_.read(json.loads(json.dumps(edit)), METER).tokens > 0
