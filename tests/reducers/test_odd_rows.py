"""A table keeps the rows that stand out, though no word of the question or of ours finds them."""

import json
import random

import pytest

from ctxfold.reducers.columns import columns_of, standing_out
from tests.reducers.reducing import loaded, reduced

NAMES = ["parcel", "depot", "state", "weight", "sent", "remark"]


def parcels(count=900, seed=0):
    chance = random.Random(seed)
    return [
        [
            f"P{7000 + n}",
            chance.choice(["Lima", "Oslo", "Pune", "苏州"]),
            chance.choice(["sorted", "loaded", "signed"]),
            round(chance.uniform(10, 40), 1),
            f"2025-03-{chance.randint(1, 28):02}",
            f"bay {chance.randint(1, 9000)}",
        ]
        for n in range(count)
    ]


def joined(delimiter, start="", end=""):
    return lambda rows: "".join(f"{start}{delimiter.join(map(str, row))}{end}\n" for row in rows)


def aligned(rows):
    return "".join("".join(f"{cell!s:<14}" for cell in row).rstrip() + "\n" for row in rows)


def right_aligned(rows):
    return "".join(" {:>6} {:>6} {:>8} {:>6} {:>10} {}\n".format(*map(str, row)) for row in rows)


def markdown(rows):
    return joined(" | ", "| ", " |")([NAMES, ["---"] * 6, *rows])


def records(rows):
    return [dict(zip(NAMES, row, strict=False)) for row in rows]


def numbered(text):
    return "".join(f"{n:6}→{line}\n" for n, line in enumerate(text.splitlines(), 1))


ESSAY = "".join(f"The depots were counted again in week {n}, and the staff wrote it all down.\n\n" for n in range(60))
FORMS = {
    "csv": lambda rows: joined(",")([NAMES, *rows]),
    "quoted csv": lambda rows: joined('","', '"', '"')([NAMES, *rows]).replace("\n", "\r\n"),
    "csv under a title": lambda rows: "Export of the week\n\n" + joined(",")([NAMES, *rows]),
    "csv with no header": joined(","),
    "csv from a file reader": lambda rows: numbered(joined(",")([NAMES, *rows])),
    "tsv": lambda rows: joined("\t")([NAMES, *rows]),
    "markdown": markdown,
    "markdown in a document": lambda rows: f"## Depots\n\n{ESSAY}## Parcels\n\n{markdown(rows)}\n{ESSAY}",
    "html": lambda rows: "<html><body><table>" + joined("</td><td>", "<tr><td>", "</td></tr>")([NAMES, *rows]),
    "psql": lambda rows: joined(" | ")([NAMES]) + "------+------\n" + joined(" | ")(rows) + f"({len(rows)} rows)\n",
    "boxes": lambda rows: "┌──┬──┐\n" + joined(" │ ", "│ ", " │\n├──┼──┤")([NAMES, *rows]),
    "aligned": lambda rows: aligned([NAMES, *rows]),
    "aligned with no header": aligned,
    "aligned to the right": lambda rows: right_aligned([NAMES, *rows]),
    "json": lambda rows: json.dumps({"parcels": records(rows)}),
    "json lines": lambda rows: "\n".join(map(json.dumps, records(rows))),
    "json arrays": lambda rows: json.dumps({"columns": NAMES, "rows": rows}),
    "json by key": lambda rows: json.dumps({row["parcel"]: row for row in records(rows)}),
    "nested json": lambda rows: json.dumps([{"kind": "parcel", "data": row} for row in records(rows)]),
}
ODDITIES = {
    "a rare value": (2, "returned"),
    "a rare Chinese value": (1, "拉萨"),
    "a large number": (3, 412.5),
    "a small number": (3, 0.5),
    "no number": (3, "n/a"),
    "an old date": (4, "1970-01-01"),
    "another wording": (5, "wet 2"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_way_of_being_odd_is_kept(form):
    rows, places = parcels(), range(150, 850, 100)
    for place, (column, value) in zip(places, ODDITIES.values(), strict=True):
        rows[place][column] = value
    result = reduced(FORMS[form](rows), 900, "Have a look at this.")
    assert [odd for odd, place in zip(ODDITIES, places, strict=True) if f"P{7000 + place}" not in result] == []


@pytest.mark.parametrize("form", ["csv", "markdown", "aligned", "json"])
@pytest.mark.parametrize("change", [lambda row: row[:3], lambda row: [*row[:3], "", *row[4:]]], ids=["short", "gap"])
def test_a_row_that_lacks_a_cell_is_kept(form, change):
    rows = parcels()
    rows[444] = change(rows[444])
    assert "P7444" in reduced(FORMS[form](rows), 200)


def test_a_record_with_a_field_of_its_own_is_kept():
    rows = records(parcels(5000))
    rows[4444]["held_by"] = "customs"
    assert rows[4444] in loaded(reduced(json.dumps(rows), 200))


@pytest.mark.parametrize("form", ["csv", "json"])
def test_many_rows_of_one_oddity_do_not_hide_another(form):
    rows = parcels()
    for place in range(100, 140):
        rows[place][2] = "returned"
    rows[700][1] = "Quito"
    result = reduced(FORMS[form](rows), 250)
    assert "returned" in result and "Quito" in result


@pytest.mark.parametrize("form", ["csv", "json"])
def test_odd_rows_neither_displace_the_row_asked_for_nor_drown_in_many_matches(form):
    rows = parcels()
    rows[700][2] = "returned"
    for question, wanted in (("Where is P7333?", "P7333"), ("What is in Oslo?", "Oslo")):
        result = reduced(FORMS[form](rows), 250, question)
        assert wanted in result and "returned" in result


@pytest.mark.parametrize("seed", range(5))
def test_no_row_of_an_even_table_is_odd(seed):
    assert standing_out(columns_of([str(cell) for cell in row] for row in parcels(3000, seed)))[0] == []


@pytest.mark.parametrize("form", ["csv under a title", "csv with no header", "boxes", "aligned with no header"])
def test_titles_and_rules_are_not_counted_as_rows(form):
    result = reduced(FORMS[form](parcels()), 300)
    assert f"[{900 - result.count('P7')} of 900 rows left out" in result
