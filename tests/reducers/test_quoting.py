"""A result in a few dozen tokens, as the record asks for it: whole units, or nothing."""

import json

import pytest

from ctxfold.history import Call
from ctxfold.reducers import quote
from ctxfold.text.tokens import tokenizer
from tests.reducers.reducing import SAMPLES, lines

SEATS = [{"seat": f"{n}C", "fare": {"amount": 80 + n, "class": "flex"}, "holder": f"Guest {n}"} for n in range(1, 40)]


def quoted(text, tokens, question=""):
    result = quote(text, tokens, tokenizer=tokenizer(), question=question)
    assert tokenizer().count(result) <= tokens
    return result


@pytest.mark.parametrize("kind", SAMPLES)
def test_a_quotation_fits_and_has_no_note(kind):
    for tokens in (0, 3, 12, 30, 80, 300):
        assert "; ref" not in quoted(SAMPLES[kind], tokens)


@pytest.mark.parametrize("kind", ["json", "csv", "chinese", "search", "log"])
def test_where_no_unit_fits_nothing_is_quoted(kind):
    assert quoted(SAMPLES[kind], 4) == ""


def test_json_that_fits_is_whole_with_its_field_names_once():
    text = json.dumps({"train": "IC 61", "seats": SEATS[:2], "remark": "late, again", "paid": "true"})
    assert quoted(text, 500) == (
        "{train:IC 61,seats:(seat,fare.amount,fare.class,holder)[1C,81,flex,Guest 1;2C,82,flex,Guest 2],"
        'remark:"late, again",paid:"true"}'
    )


@pytest.mark.parametrize("tokens", range(64, 200, 19))
def test_rows_are_whole_and_the_one_asked_for_is_among_them(tokens):
    result = quoted(json.dumps({"train": "IC 61", "seats": SEATS}), tokens, "31C")
    *rows, gap = result.partition(")[")[2].removesuffix("]}").split(";")
    assert gap == "…"
    assert "31C,111,flex,Guest 31" in rows
    assert set(rows) <= {f"{n}C,{80 + n},flex,Guest {n}" for n in range(1, 40)}
    assert tokenizer().count(result) > tokens - 16


def test_records_that_are_held_by_their_id_give_it_once():
    text = json.dumps({key: {"code": key, "stock": 3} for key in ("K1", "K2")} | {"…": None})
    assert quoted(text, 100) == "(code:stock){K1:3;K2:3;…}"


def test_a_failure_comes_with_its_cause():
    setup = lines(lambda n: f"    cart.add(item_{n})", 30)
    text = f"____ test_refund ____\n{setup}>   cart.refund()\nE   ValueError: nothing was paid\n1 failed in 2s\n"
    result = quoted(text, 30)
    assert "test_refund" in result and "ValueError: nothing was paid" in result


@pytest.mark.parametrize(
    "entry",
    ["### {}\n- Rent: {}\n- Lease ends in spring\n", "**{}**\nRent: {}\n", "- {}\n  - Rent: {}\n", "{}:\n  rent: {}"],
    ids=["heading", "bold", "list", "indented"],
)
@pytest.mark.parametrize("tokens", [35, 60, 120])
def test_a_value_comes_under_its_heading(entry, tokens):
    rents = {f"Flat {a}{b}": str(7001 + 13 * n) for n, (a, b) in enumerate((a, b) for a in "ABCDEF" for b in "uvwxyz")}
    report = "I went through all of the leases, and here is what they say.\n\n"
    result = quoted(report + "\n".join(entry.format(*flat) for flat in rents.items()), tokens, rents["Flat Dw"])
    assert rents["Flat Dw"] in result
    for flat, rent in rents.items():
        assert rent not in result or result.partition(rent)[0].rpartition("Flat ")[2].startswith(flat[-2:])


def test_colour_codes_go_even_from_a_result_that_fits():
    assert quoted("\x1b[32mdone\x1b[0m", 50) == "done"


@pytest.mark.parametrize("step", ["lint part{}", "The linter is now reading all of part {}."])
def test_a_commands_last_words_come_first_and_a_repeat_comes_once(step):
    text = "Waiting\n" * 3 + lines(step.format, 60) + "All clean\n---\n"
    call = Call(id="1", name="bash", arguments='{"command": "make lint"}')
    assert "All clean" in quote(text, 8, tokenizer=tokenizer(), call=call)
    assert quote(text, 60, tokenizer=tokenizer(), call=call).count("Waiting") == 1
