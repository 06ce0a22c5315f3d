"""Copying what callers hand over, naming it by its content, and telling its format."""

import enum
import types

import pytest

from ctxfold.errors import InputError
from ctxfold.formats import FORMATS, detect, digest, plain, plain_value
from tests.formats import wire
from tests.formats.wire import assistant, calls, results, system, text, tool_result, tool_use, user
from tests.histories import FORMAT_NAMES


def test_a_copy_shares_nothing_with_its_original():
    original = assistant([tool_use("a")])
    plain(original)["content"][0]["input"]["path"] = "b.py"
    assert original == assistant([tool_use("a")])


def test_what_json_writers_accept_is_accepted():
    role = enum.StrEnum("Role", ["user"]).user
    copy = plain(types.MappingProxyType({"role": role, "content": (text("\ud800\0"),), "x": {1: 2.5}}))
    assert copy == {**user([text("\ud800\0")]), "x": {"1": 2.5}} and type(copy["role"]) is str
    assert plain_value((text("a"),)) == [text("a")]


def circular():
    message = user([])
    message["content"].append(message)
    return message


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("hello", "must be an object.*type str"),
        (None, "not null"),
        ({"text": "hello"}, "needs a 'role'"),
        ({"choices": []}, r"pass its choices\[0\].message"),
        (user(b"hello"), "type bytes is not JSON"),
        ({**user(), "x": float("nan")}, "nan is not JSON"),
        ({**user(), "x": {(1, 2): 3}}, "a key must be a string"),
        ({**user(), "x": [10**2000]}, "more than 4096 bits"),
        (circular(), "more than 100 levels"),
    ],
)
def test_what_is_no_message_is_refused_with_the_cause(value, cause):
    with pytest.raises(InputError, match=cause):
        plain(value)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (user("a"), {"content": "a", "name": None, "role": "user"}),
        (user("a"), user([text("a", cache_control=wire.MARKER, citations=None)])),
        (assistant("a"), {"type": "message", **assistant([{"type": "output_text", "text": "a", "annotations": []}])}),
        (user([tool_result("a", "b")]), user([tool_result("a", [text("b", cache_control=wire.MARKER)])])),
        (user([tool_result("a")]), user([tool_result("a", is_error=False)])),
        (calls("openai", "a")[0], {**calls("openai", "a")[0], "content": "", "refusal": None}),
    ],
)
def test_what_clients_rewrite_leaves_the_digest_alone(one, other):
    assert digest(one) == digest(other)


def test_any_change_of_substance_changes_the_digest():
    inputs = ({}, {"a": None}, {"a": False}, {"a": 0}, {"a": ""}, {"cache_control": 1})
    raws = [user("a"), user("a "), assistant("a"), user("\ud800"), user("\ud801"), user([text("a"), text("b")])]
    raws += [user([tool_result("a")]), user([tool_result("b")]), user([tool_result("a", is_error=True)])]
    raws += [assistant([{**tool_use("a"), "input": given}]) for given in inputs]
    assert len(set(map(digest, raws))) == len(raws)


def test_stored_digests_stay_valid():
    assert digest(user("你好")) == "369e606dd595a4fbdfecd1cd"


@pytest.mark.parametrize("name", FORMAT_NAMES)
def test_calls_results_and_tools_each_give_the_format_away(name):
    assert detect([user(), *calls(name, "a")]) == detect(results(name, "a")) == name
    assert detect([user()], "Be brief.", [FORMATS[name].tool("search", "Searches.", {})]) == name


def test_plain_talk_has_no_format():
    assert detect([system(), user([text("a", cache_control=wire.MARKER)]), assistant()]) is None


def test_a_top_level_system_prompt_means_anthropic_unless_the_messages_say_otherwise():
    assert detect([user()], system="Be brief.") == detect([user()], system=[text("Be brief.")]) == "anthropic"
    assert detect([user(), wire.REASONING], system="Be brief.") == "responses"
