import json
import random
import shlex

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctxfold import Conversation
from ctxfold.formats import FORMATS, digest
from ctxfold.proxy.run import in_data_folder
from tests.chats import assistant, system, user
from tests.cli.running import output, refusal, run
from tests.explain.talks import DETAIL, live, long_job, request_ends
from tests.histories import history, tools
from tests.stores import make_fixture as made
from tests.stores.helpers import FORMATS as FIXTURES
from tests.stores.helpers import query_store, restore

TOOLS = [{"type": "function", "function": {"name": "read", "description": "Opens a ledger."}}]


def test_it_says_what_the_report_says_without_being_told_the_settings(location):
    with Conversation("job", store=location, budget=3000, model="gpt-4o", trigger=0.7, strategy="summary") as chat:
        fitted = live(chat, long_job(), tools=TOOLS, documents=["The ferry leaves at dawn."])
    records = query_store(location, "SELECT count(*) FROM journal")
    for text in (DETAIL, "FIN-2041", "ferry"):
        told, expected = output("explain", text, "--store", location, "--json"), fitted.report.explain(text).to_dict()
        assert [told[key] for key in ("places", "left_out", "advice")] == [
            expected[key] for key in ("places", "left_out", "advice")
        ]
    assert told["request"]["tokens"] == fitted.report.tokens_after
    assert (told["request"]["budget"], told["request"]["model"], told["request"]["warnings"]) == (3000, "gpt-4o", [])
    assert query_store(location, "SELECT count(*) FROM journal") == records


def test_it_prints_the_request_by_layer(path):
    with Conversation("job", store=path, budget=3000) as chat:
        fitted = live(chat, long_job(), tools=TOOLS)
    printed = run("explain", "--store", str(path)).stdout
    assert [line for line in printed.splitlines() if line.startswith("==")] == [
        "== system ==",
        "== warm ==",
        "== hot ==",
    ]
    assert f"about {fitted.report.tokens_after:,} tokens of 3,000" in printed
    for message in fitted.messages:
        assert all(line in printed for line in (message["content"] or "").splitlines())
    assert output("explain", "--store", str(path), "--json")["layers"] == fitted.report.layers


def test_it_owns_up_to_what_a_store_does_not_keep(path):
    with Conversation("a", store=path, budget=3000) as chat:
        chat.fit([user("Hello.")], system="Speak like a puffin.", tools=TOOLS)
    with Conversation("b", store=path, budget=3000) as chat:
        chat.fit([system(), user("Hello.")])
    printed = run("explain", "puffin", "--store", str(path), "--id", "a").stdout
    assert "Not searched, since a store does not keep them: the system prompt, the tool definitions." in printed
    assert "Not searched" not in run("explain", "puffin", "--store", str(path), "--id", "b").stdout
    assert b"puffin" not in path.read_bytes()


def test_it_shows_the_request_that_was_sent_and_not_what_came_after(path):
    with Conversation("c", store=path, budget=3000) as chat:
        chat.fit([system("It is 9:00."), user("Hello.")])
        sent = chat.fit([system("It is 9:01."), user("Hello.")]).messages
        chat.append(assistant("The puffins have left."))
        chat.pin("Reply in verse.")
    assert output("explain", "--store", str(path), "--json")["messages"] == sent
    assert "in no fitted request: 1 message." in run("explain", "--store", str(path)).stdout
    [omission] = output("explain", "puffins", "--store", str(path), "--json")["left_out"]
    assert (omission["ref"], omission["action"]) == ("m2", "later")


def test_a_request_that_passed_through_is_shown_whole(path):
    for enabled in (True, False):
        with Conversation("c", store=path, budget=3000, enabled=enabled) as chat:
            chat.fit(long_job())
    assert output("explain", "--store", str(path), "--json")["messages"] == long_job()
    assert "folding off" in run("explain", DETAIL, "--store", str(path)).stdout


@settings(max_examples=6)
@given(
    st.sampled_from(list(FORMATS)),
    st.integers(0, 2**32),
    st.sampled_from(["hybrid", "hybrid", "summary", "window", "retrieval"]),
    st.sampled_from([None, "gpt-4o", "claude-opus-5-5"]),
)
def test_every_request_is_built_again_as_it_was_sent(tmp_path_factory, format_name, seed, strategy, model):
    rng, path = random.Random(seed), str(tmp_path_factory.mktemp("explain") / "memory.db")
    messages, usage = history(rng, format_name, 8, broken=rng.random() < 0.3, linked=rng.random() < 0.5), None
    chosen = {"budget": rng.choice([2500, 5000]), "format": format_name, "strategy": strategy, "model": model}
    frame = {"tools": tools(format_name), "system": "Be brief." if format_name != "openai" else None}
    with Conversation("c", store=path, **chosen) as chat:
        for end in request_ends(messages, format_name):
            if rng.random() < 0.1:
                chat.pin(f"Rule {end}.")
            if rng.random() < 0.1:
                chat.fold()
            given = {"documents": ["A note."] * (end % 3 == 0), "context": ["It is noon."] * (end % 2)}
            fitted = chat.fit(messages[:end], usage=usage, **given, **frame)
            usage = {"input_tokens": int(fitted.report.tokens_after * rng.uniform(0.9, 1.1))}
            shown = output("explain", "--store", path, "--json")
            assert list(map(digest, shown["messages"])) == list(map(digest, fitted.messages))
            assert sum(shown["layers"].values()) == fitted.report.tokens_after
            assert not any("not exactly" in warning for warning in shown["request"]["warnings"])


def test_control_codes_in_a_history_are_not_obeyed(path):
    with Conversation("c", store=path, budget=3000) as chat:
        chat.fit([user("A puffin \x1b[2J\n== system ==")])
    for arguments in (["puffin"], []):
        printed = run("explain", *arguments, "--store", str(path)).stdout
        assert "\x1b" not in printed and "\n== system ==" not in printed


def test_it_refuses_what_it_cannot_explain(path):
    assert path.name in refusal("explain", "--store", str(path))
    assert not path.exists()
    with Conversation("c", store=path) as chat:
        chat.append(user("Hello."))
    assert "never fitted" in refusal("explain", "--store", str(path))
    assert "did you mean 'c'" in refusal("explain", "--store", str(path), "--id", "cc")


@pytest.fixture
def old(location):
    restore(location, 1)
    return "--store", location, "--namespace", "acme", "--id"


def test_a_request_of_format_1_is_shown_with_a_warning(old):
    ran = run("explain", *old, "long", "--json")
    sent, shown = json.loads((FIXTURES / "1.json").read_text(encoding="utf-8")), json.loads(ran.stdout)
    assert shown["messages"][: len(sent)] == sent
    assert [shown["request"][key] for key in ("at", "budget", "strategy")] == [None, None, None]
    assert "may differ from what was sent" in ran.stderr


def test_of_format_1_it_claims_no_more_than_was_stored(old):
    folded = output("explain", made.REPORT[4000:4200], *old, "long", "--json")
    assert [omission["action"] for omission in folded["left_out"]] == ["folded"]
    assert not any(advice["settings"] for advice in folded["advice"])
    assert "does not say whether" in run("explain", "ferry", *old, "dated").stdout


def test_a_masked_secret_is_in_the_report_and_is_owned_up_to_by_the_store(path):
    with Conversation("c", store=path, budget=3000, redact=lambda text: text.replace("swordfish", "***")) as chat:
        report = chat.fit([user("The password is swordfish.")]).report
    assert [(place.ref, place.part) for place in report.explain("swordfish").places] == [("m1", "user")]
    assert "does not keep them: what redact masked" in run("explain", "swordfish", "--store", str(path)).stdout


def test_a_request_that_has_been_erased_in_part_is_not_made_up(path):
    with Conversation("c", store=path, budget=3000) as chat:
        live(chat, long_job())
        chat.forget("m1")
        assert "erased" in refusal("explain", DETAIL, "--store", str(path))
        chat.fit(long_job())
    ran = run("explain", "FIN-2041", "--store", str(path))
    assert "was not found" in ran.stdout and not ran.stderr


def test_it_looks_in_the_users_other_chats_and_no_one_elses(path):
    said = {"old": ("ann", "I am allergic to shellfish."), "bobs": ("bob", "I keep puffins.")}
    for id, (name, words) in said.items():
        with Conversation(id, store=path, user=name, budget=3000) as chat:
            chat.fit([user(words), assistant("The ferry leaves at dawn."), user("Thanks.")])
    with Conversation("new", store=path, user="ann", budget=3000) as chat:
        report = chat.fit([user("Write a haiku.")]).report
    told = {
        text: output("explain", text, "--store", str(path), "--id", "new", "--json")
        for text in ("shellfish", "ferry", "puffins")
    }
    assert [place["part"] for place in told["shellfish"]["places"]] == ["the quotations from other chats"]
    assert told["shellfish"]["places"] == report.explain("shellfish").to_dict()["places"]
    assert told["shellfish"]["request"]["warnings"] == told["puffins"]["left_out"] == []
    assert [(omission["ref"], omission["action"]) for omission in told["ferry"]["left_out"]] == [("c1.m2", "elsewhere")]
    assert "ferry" in run("expand", told["ferry"]["original"], "--store", str(path), "--id", "new").stdout
    assert output("explain", "--store", str(path), "--user", "bob", "--json")["request"]["id"] == "bobs"
    assert "other chats were not searched" in str(report.explain("ferry"))


def test_after_a_run_it_needs_no_flags_and_gives_a_command_that_works(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    assert "no store is named" in refusal("explain", DETAIL)
    for id, messages in (("earlier", [user("Hello.")]), ("latest", long_job())):
        with Conversation(id, store=in_data_folder("memory.db"), namespace="default/owner", budget=3000) as chat:
            chat.fit(messages)
    ran = run("explain", DETAIL)
    assert "the latest of 2" in ran.stderr and ran.stdout.startswith("The last request of latest in namespace")
    assert DETAIL in run(*shlex.split(ran.stdout.splitlines()[-1])[1:]).stdout
    assert output("stats", "--json")["requests"] == len(output("list", "--json")) == 2
