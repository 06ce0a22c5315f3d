"""Tool definitions fold, and the model can still find and call every tool."""

import copy
import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ctxfold
from ctxfold.formats import FORMATS
from ctxfold.settings import RECALL_TOOL
from tests.chats import prose, text_of, user
from tests.core.promises import METER, check_prefix, check_request
from tests.histories import history, said
from tests.many_tools import ARGUMENTS, WANTED, answered, calling, definitions, functions, in_view
from tests.provider_rules import BoundThinking, refusals

NAMES = [name for name, *_ in functions()]
NATIVE = {"anthropic": "claude-sonnet-4-5", "responses": "gpt-5.5"}
WAYS = [*((name, None) for name in FORMATS), *NATIVE.items()]
OPENAI = FORMATS["openai"]


class Loop:
    """An application's loop, as the docs have it."""

    def __init__(self, format_name="openai", ask="Export a ledger of the garden.", budget=16_000, id=None, **options):
        self.format, self.wire, self.tools = format_name, FORMATS[format_name], definitions(format_name)
        self.chat = ctxfold.Conversation(id, budget=budget, format=format_name, **options)
        self.history = [said(format_name, "user", ask)]

    def fit(self, **fields):
        return self.chat.fit(self.history, tools=self.tools, **fields)

    def step(self, name, arguments, output="Done."):
        """The call as the application sees it."""
        call_id = f"call{len(self.history)}"
        reply = self.chat.recall_tool.unwrap(calling(self.format, call_id, name, arguments))
        (call,) = self.wire.read(reply, METER).calls
        output = self.chat.recall_tool(call.arguments) if call.name == RECALL_TOOL else output
        self.history += [reply, *answered(self.format, call_id, call.name, output)]
        return call.name, json.loads(call.arguments)

    def look_up(self, asked):
        return self.chat.recall_tool({"tools": asked})


def defined_in(answer):
    return [json.loads(line)["name"] for line in answer.splitlines() if line.startswith("{")]


@settings(max_examples=15)
@given(st.sampled_from(WAYS), st.integers(0, 2**32), st.integers(4000, 20_000), st.booleans())
def test_any_history_with_many_tools_fits_and_is_valid(way, seed, budget, broken):
    (format_name, model), rng = way, random.Random(seed)
    wire, messages = FORMATS[format_name], history(rng, format_name, 8, broken=broken)
    tools = definitions(format_name, 150)
    untouched = copy.deepcopy((messages, tools))
    fitted = ctxfold.fit(messages, tools=tools, budget=budget, format=format_name, defer_tools=bool(model))
    assert (messages, tools) == untouched
    check_request(fitted, messages, format_name, budget)
    counted = sum(wire.read(message, METER).tokens for message in fitted.messages)
    assert counted + wire.count_frame(None, fitted.tools, METER)[1] <= fitted.report.tokens_after
    assert sorted([*fitted.report.folded_tools, *in_view(format_name, fitted.tools)]) == sorted(
        [*NAMES[:150], RECALL_TOOL]
    )


@pytest.mark.parametrize(("format_name", "model"), WAYS)
@pytest.mark.parametrize("seed", range(2))
def test_between_folds_the_tools_stay_and_the_request_only_grows(format_name, model, seed):
    rng, loop, used = random.Random(seed), Loop(format_name, model=model, budget=24_000), []
    before, folds = loop.fit(), 0
    for step in range(30):
        name = rng.choice(NAMES)
        if rng.random() < 0.3:
            loop.step(RECALL_TOOL, {"tools": rng.choice([name, name.replace("_", " ")])})
        else:
            wraps = not model and name in before.report.folded_tools
            call = (RECALL_TOOL, {"call": name, "arguments": ARGUMENTS}) if wraps else (name, ARGUMENTS)
            assert loop.step(*call, prose(step, 70)) == (name, ARGUMENTS)
            used.append(name)
        fitted = loop.fit()
        assert fitted.report.tokens_after <= 24_000 and not fitted.report.warnings
        assert refusals(format_name, fitted.messages) == []
        if fitted.report.folded:
            assert set(used) <= set(in_view(format_name, fitted.tools))
        else:
            check_prefix(before, fitted, format_name)
            assert fitted.tools == before.tools
        again = loop.fit()
        assert (again.messages, again.tools) == (fitted.messages, fitted.tools)
        before, folds = fitted, folds + fitted.report.folded
    assert 0 < folds < 8


def test_every_name_is_in_view_by_server_and_the_likely_tools_are_whole():
    loop = Loop()
    fitted = loop.fit()
    *kept, recall = fitted.tools
    assert all(tool in loop.tools for tool in kept) and "mcp__garden__export_ledger" in in_view("openai", kept)
    _, *lines = recall["function"]["parameters"]["properties"]["tools"]["description"].splitlines()
    listed = [server + name for server, names in (line.split(": ") for line in lines) for name in names.split()]
    assert len(lines) == 10 and sorted(listed + in_view("openai", kept)) == sorted(NAMES)
    report = fitted.report
    assert report.layers["tools"] < 5000 < 35_000 < report.layers_before["tools"] < report.tokens_before
    assert WANTED in report.to_dict()["folded_tools"] and "keep_tools" in str(report.explain("approve_permit"))


@pytest.mark.parametrize(
    "options", [{"budget": 100_000}, {"budget": 60_000, "tools_trigger": 0.9}, {"budget": 60_000, "fold_tools": False}]
)
def test_below_the_trigger_or_when_off_nothing_changes(options):
    loop = Loop(**options)
    assert loop.fit().tools == loop.tools
    assert Loop(budget=60_000).fit().report.folded_tools


@pytest.mark.parametrize("taker", ["system", "pin"])
def test_tools_below_the_trigger_fold_when_they_do_not_fit(taker):
    loop, long = Loop(budget=50_000, tools_trigger=1), prose(1, 1500)
    if taker == "pin":
        loop.chat.pin(long)
    first, second = (loop.fit(system=long if taker == "system" else None) for _ in range(2))
    assert first.report.folded_tools and first.tools == second.tools


def test_without_the_recall_tool_the_error_says_how_to_offer_it():
    with pytest.raises(ctxfold.BudgetError, match=r"recall_tool.definition\('anthropic'\)") as raised:
        ctxfold.fit([user("Hello")], tools=definitions("anthropic", recall=False), budget=16_000)
    assert raised.value.part == "tool definitions"


def test_a_budget_that_nobody_set_allows_for_the_tools():
    tools = definitions("openai", recall=False)
    fitted = ctxfold.fit([user("Hello")], tools=tools)
    assert fitted.tools == tools and fitted.report.budget > fitted.report.layers["tools"] + 3000


@pytest.mark.parametrize(
    "own", [{"name": "rare", "input_schema": {}, "defer_loading": True}, {"name": "ToolSearch", "input_schema": {}}]
)
def test_a_client_that_defers_tools_itself_is_left_alone(own):
    tools = [*definitions("anthropic"), own]
    assert ctxfold.fit([user("Hello")], tools=tools, budget=80_000, tools_trigger=0.1).tools == tools


def test_named_chosen_and_the_agents_own_tools_stay():
    loop = Loop(keep_tools=["mcp__clinic__list_*"])
    loop.tools += [OPENAI.tool("shell", "Runs a command.", {}), {"type": "web_search"}]
    tools = loop.fit().tools
    assert {"shell", "mcp__clinic__list_roster", "mcp__clinic__list_ledger"} <= set(in_view("openai", tools))
    assert {"type": "web_search"} in tools and WANTED not in in_view("openai", tools)
    chosen = loop.fit(tool_choice={"type": "function", "function": {"name": WANTED}}).tools
    assert WANTED in in_view("openai", chosen) and loop.fit().tools == chosen


def test_a_cache_marker_on_a_folded_tool_moves_to_the_recall_tool():
    loop, marker = Loop("anthropic", model=NATIVE["anthropic"]), {"type": "ephemeral", "ttl": "1h"}
    loop.tools[-2]["cache_control"] = marker
    marked = [(tool["name"], tool["cache_control"]) for tool in loop.fit().tools if "cache_control" in tool]
    assert marked == [(RECALL_TOOL, marker)]


def test_a_lookup_gives_whole_definitions_by_name_or_subject():
    loop = Loop()
    loop.fit()
    whole = next(tool["function"] for tool in loop.tools if tool["function"]["name"] == WANTED)
    assert json.loads(loop.look_up(WANTED).splitlines()[1]) == whole
    assert defined_in(loop.look_up([WANTED, NAMES[0]])) == defined_in(loop.look_up(f"{WANTED}, {NAMES[0]}"))
    assert defined_in(loop.look_up([WANTED, NAMES[0]])) == [WANTED, NAMES[0]]
    assert len(defined_in(loop.look_up("approve_permit"))) == 10
    assert defined_in(answer := loop.look_up("approving permits at the harbour"))[0] == WANTED
    assert METER.text(answer) < 2000 and "Ask by name" in answer
    assert "already: mcp__garden__export_ledger" in loop.look_up("export the garden's ledger")
    assert "No tool matches" in loop.look_up("zeppelin")


@pytest.mark.parametrize(
    ("asked", "name"), [("发送邮件", "send_email"), ("train tickets", "cha_piao"), ("余票", "cha_piao")]
)
def test_a_lookup_crosses_english_and_chinese(asked, name):
    loop = Loop()
    loop.tools += [
        OPENAI.tool("x__send_email", "Sends an email.", {}),
        OPENAI.tool("y__cha_piao", "查询火车余票。", {}),
    ]
    loop.fit()
    assert defined_in(loop.look_up(asked))[0].endswith(name)


def test_an_embedder_finds_by_meaning_and_its_failure_fails_nothing():
    def embed(texts):
        return [[float("harbour__approve_permit" in text or "mooring" in text), 0.1] for text in texts]

    loop = Loop(embedder=embed)
    loop.fit()
    assert defined_in(loop.look_up("mooring"))[0] == WANTED
    broken = Loop(embedder=lambda texts: 1 / 0)
    assert "by words alone" in str(broken.fit().report.warnings)
    assert defined_in(broken.look_up("approve a harbour permit"))[0] == WANTED


@pytest.mark.parametrize("format_name", FORMATS)
def test_the_model_reads_its_call_as_it_made_it(format_name):
    loop, wrapped = Loop(format_name), {"call": WANTED, "arguments": ARGUMENTS}
    loop.fit()
    assert loop.step(RECALL_TOOL, wrapped) == (WANTED, ARGUMENTS)
    (call,) = loop.wire.read(loop.fit().messages[1], METER).calls
    assert (call.name, json.loads(call.arguments)) == (RECALL_TOOL, wrapped)


@pytest.mark.parametrize("fields", [{"call": "approve_permit"}, {"call": WANTED, "arguments": "[1"}, {"call": [1]}])
def test_a_wrong_call_is_answered_and_never_run(fields):
    loop = Loop()
    loop.fit()
    assert loop.step(RECALL_TOOL, fields)[0] == RECALL_TOOL and "Not run" in text_of(loop.history[-1])


def test_a_caller_who_does_not_unwrap_still_gets_the_call():
    loop, wrapped = Loop(), {"call": WANTED, "arguments": ARGUMENTS}
    loop.fit()
    answer = loop.chat.recall_tool(wrapped)
    loop.history += [calling("openai", "c", RECALL_TOOL, wrapped), *answered("openai", "c", RECALL_TOOL, answer)]
    fitted = loop.fit()
    assert "call it directly" in answer and WANTED in in_view("openai", fitted.tools)
    assert "unwrap" in fitted.report.warnings[0] and loop.fit().tools == fitted.tools


@pytest.mark.parametrize(("format_name", "model"), NATIVE.items())
def test_a_provider_that_can_loads_the_tool_and_it_outlasts_folds(format_name, model):
    loop = Loop(format_name, model=model, budget=24_000)
    first = loop.fit()
    loop.step(RECALL_TOOL, {"tools": WANTED})
    last, whole = loop.fit().messages[-1], loop.tools[NAMES.index(WANTED)]
    if format_name == "anthropic":
        assert last["content"][0]["content"] == [{"type": "tool_reference", "tool_name": WANTED}]
        assert whole | {"defer_loading": True} in first.tools
    else:
        assert last == {"type": "additional_tools", "role": "developer", "tools": [whole]}
    for step in range(40):
        loop.step(NAMES[0], {}, prose(step, 90))
        fitted = loop.fit()
    assert whole in fitted.tools and last not in fitted.messages


def test_a_fold_never_cuts_a_definition_that_was_looked_up():
    loop = Loop(budget=16_000, tool_result_tokens=400, keep_recent=5)
    loop.fit()
    loop.step(RECALL_TOOL, {"tools": "approve a permit"})
    whole = loop.history[-1]["content"]
    loop.step(NAMES[0], {}, prose(1, 300))
    loop.history += [said("openai", "assistant", "Done."), user("Go on.")]
    loop.chat.fold()
    (shown,) = (message["content"] for message in loop.fit().messages if message.get("tool_call_id") == "call1")
    *lines, note = shown.splitlines()
    assert 1 < len(lines) < 6 and lines == whole.splitlines()[: len(lines)] and "m3" in note


def test_another_tools_result_cannot_load_a_tool():
    loop = Loop("responses", model=NATIVE["responses"])
    loop.fit()
    loop.step(NAMES[0], {}, loop.look_up(WANTED))
    assert loop.fit().messages == loop.history


def test_functions_in_a_namespace_fold_and_are_called_with_it():
    loop = Loop("responses")
    loop.tools = [{"type": "namespace", "name": "port", "description": "", "tools": loop.tools[:-1]}, loop.tools[-1]]
    assert len(loop.fit().tools[0]["tools"]) < 30 and defined_in(loop.look_up(f"port.{WANTED}")) == [f"port.{WANTED}"]
    loop.step(RECALL_TOOL, {"call": f"port.{WANTED}", "arguments": {}})
    assert (loop.history[1]["namespace"], loop.history[1]["name"]) == ("port", WANTED)
    assert "namespace" not in loop.fit().messages[1]


def test_a_server_that_comes_and_goes_changes_the_tools_once_each_time():
    loop, sent = Loop(), []
    for step in range(9):
        loop.tools = definitions("openai", 350 if 3 <= step < 6 else 300)
        sent.append(json.dumps(loop.fit().tools))
        loop.step(NAMES[step], {})
    assert sent == [sent[0]] * 3 + [sent[3]] * 3 + [sent[0]] * 3 and sent[0] != sent[3]


def test_another_process_sends_the_same_tools(tmp_path):
    first, second = (Loop(id="one", store=tmp_path / "memory.db") for _ in range(2))
    tools = first.fit().tools
    second.history += [said("openai", "assistant", "Done."), user("Now archive the clinic's roster.")]
    assert second.fit().tools == tools


@pytest.mark.parametrize("native", [True, False])
def test_thinking_stays_valid_through_lookups_and_folds(native):
    loop, model = Loop("anthropic", model="claude-opus-5-5", defer_tools=native, budget=24_000), BoundThinking()
    for step in range(24):
        fitted = loop.fit()
        assert model.refusals(fitted.messages, None, fitted.tools) == []
        assert not step or fitted.report.folded or f"signed {step - 1}" in json.dumps(fitted.messages)
        name = NAMES[step // 2 * 11]
        loop.step(*((name, {}) if step % 2 else (RECALL_TOOL, {"tools": name})), prose(step, 120))
        loop.history[-2]["content"].insert(0, {"type": "thinking", "thinking": "Next.", "signature": f"signed {step}"})
        model.replied(loop.history[-2], fitted.messages, None, fitted.tools)


def test_a_tools_short_name_among_chinese_words_is_only_a_word():
    loop = Loop()
    loop.tools += [OPENAI.tool("db__query", "Run SQL.", {}), OPENAI.tool("rail__seats", "Find train tickets.", {})]
    loop.fit()
    assert "rail__seats" in defined_in(loop.look_up("query 火车车票"))
    assert defined_in(loop.look_up("query、seats")) == ["db__query", "rail__seats"]
