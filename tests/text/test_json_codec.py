import json

import pytest

from ctxfold.text.json_codec import MOST_DEPTH, TooDeepError, dump_json, encode_json, json_or, load_json


def nested(depth):
    return '{"a":[' * (depth // 2) + "[" * (depth % 2) + "1" + "]" * (depth % 2) + "]}" * (depth // 2)


@pytest.mark.parametrize("hooks", [{}, {"parse_float": str}])
def test_depth_is_limited_exactly_and_never_overflows_the_stack(hooks):
    assert load_json(nested(MOST_DEPTH), **hooks) == json.loads(nested(MOST_DEPTH))
    assert load_json(nested(MOST_DEPTH + 1), frame=1, **hooks)
    for depth in (MOST_DEPTH + 1, 900, 200_000):
        with pytest.raises(TooDeepError):
            load_json(nested(depth), **hooks)
        assert json_or(nested(depth), "no", **hooks) == "no"


def test_brackets_in_a_string_are_no_depth():
    assert load_json(json.dumps(["[" * 500])) == ["[" * 500]


@pytest.mark.parametrize("value", ["预算", "half \ud83d", "\0", 10**40, {"b": 1.5, "a": [None, True]}])
def test_any_value_comes_back(value):
    assert load_json(encode_json(value).decode()) == load_json(dump_json(value)) == value


def test_chinese_is_not_escaped():
    assert dump_json({"a": ["预算", 1]}) == encode_json({"a": ["预算", 1]}).decode() == '{"a":["预算",1]}'
