import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctxfold.formats import route_of
from ctxfold.formats.streams import EventStream, as_event, load_object
from ctxfold.settings import RECALL_TOOL
from ctxfold.text.json_codec import encode_json
from tests.proxy.clients import APIS
from tests.proxy.provider import _EVENTS, _REPLIES, PATHS, Say, Seen

texts = st.text(st.characters(codec="utf-8") | st.just("\ud800"), max_size=5)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | texts,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(texts, inner, max_size=2),
    max_leaves=4,
)


@pytest.mark.fuzz
@given(
    st.lists(st.dictionaries(st.just("type") | texts, values)),
    st.sampled_from([b"\n", b"\r\n", b"\r"]),
    st.integers(1, 9),
)
def test_events_survive_any_line_ending_and_any_chunking(events, ending, size):
    stream, reader = b"".join(map(as_event, events)).replace(b"\n", ending), EventStream()
    reader.start_round()
    found = [event for start in range(0, len(stream), size) for event in reader.read(stream[start : start + size])]
    assert b"".join(event for event, _ in found) + reader.end() == stream
    assert [load_object(data) for _, data in found] == events


@pytest.mark.fuzz
@given(st.binary() | values.map(encode_json) | st.just(b"[" * 100_000))
def test_any_body_is_an_object_or_none(body):
    assert (value := load_object(body)) is None or value == json.loads(body)


def fields_of(value):
    for key, inner in list(value.items() if isinstance(value, dict) else enumerate(value)):
        yield value, key
        if isinstance(inner, dict | list):
            yield from fields_of(inner)


@pytest.mark.fuzz
@pytest.mark.parametrize("name", APIS)
@given(st.data(), st.booleans())
def test_a_stream_with_a_null_or_a_missing_field_is_still_relayed(name, data, hides):
    api, seen = route_of(PATHS[name]).api, Seen("POST", "", {}, b"", name, {"model": "m", "messages": []})
    reply = _REPLIES[name](Say("Hello.", [(RECALL_TOOL, {}), ("read", {})], "Hm."), seen, "1")
    events = json.loads(json.dumps([event for event in _EVENTS[name](reply) if event != "[DONE]"]))
    holder, key = data.draw(st.sampled_from([field for event in events for field in fields_of(event)]))
    holder[key] = None
    if data.draw(st.booleans()):
        del holder[key]

    splice = api.splice(hides=hides)
    shown = [splice.take(event) for event in events]
    assert hides or shown == events
    assert len(api.recall_calls(splice.reply())) <= 1
