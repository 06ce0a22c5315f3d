import csv
import json

import pytest

from tests.reducers.reducing import ORDERS, SAMPLES, assert_only_cut, expanded, lines, loaded, reduced


def test_json_keeps_its_shape_the_true_count_and_the_matching_record():
    result = reduced(SAMPLES["json"], 200, "What does order 1137 cost?")
    value = loaded(result)
    *records, marker = value["orders"]
    assert value["total"] == 200
    assert ORDERS[137] in records
    assert all(record in ORDERS for record in records)
    assert marker == f"… {200 - len(records)} more"
    assert "北京" in result


def test_numbers_stay_as_they_were_written():
    text = '{"price": 1.10, "id": 123456789012345678901234567890, "rows": ' + json.dumps(ORDERS) + "}"
    assert '"price":1.10,"id":123456789012345678901234567890' in reduced(text, 200)


def test_a_failed_record_stands_out_unasked():
    jobs = [{"job": n, "state": "failed" if n == 88 else "done"} for n in range(200)]
    assert jobs[88] in loaded(reduced(json.dumps(jobs), 100))


def test_an_object_keyed_by_id_is_a_collection():
    text = json.dumps({f"u{order['id']}": order for order in ORDERS})
    assert loaded(reduced(text, 150, "Show u1150"))["u1150"] == ORDERS[150]


def test_text_inside_json_is_reduced_by_its_own_kind():
    value = loaded(reduced(json.dumps({"output": SAMPLES["tests"], "exit_code": 1}), 150))
    assert value["exit_code"] == 1
    assert "E   assert 1 == 2\n1 failed, 150 passed" in value["output"]


def test_the_note_does_not_replace_a_field():
    assert loaded(reduced(json.dumps({"_note": "mine", "rows": ORDERS}), 150))["_note"] == "mine"


@pytest.mark.parametrize(
    "text",
    [
        SAMPLES["json-lines"],
        "\ufeff" + SAMPLES["json-lines"].replace("\n", "\r\n"),
        lines(lambda n: json.dumps(ORDERS[n], indent=2), 200),
        lines(lambda n: f"{n + 1:6}→{json.dumps(ORDERS[n])}", 200),
        SAMPLES["json-lines"][:-20],
    ],
    ids=["plain", "windows", "jq", "numbered", "cut off"],
)
def test_json_lines_stay_json_lines(text):
    note, *records, marker = expanded([json.loads(line) for line in reduced(text, 150, "order 1137").splitlines()])
    assert ORDERS[137] in records
    assert marker == f"… {200 - len(records)} more"
    assert "ref m7" in note["_note"]


def test_a_value_printed_by_python_is_read_as_data():
    assert ORDERS[137] in loaded(reduced(SAMPLES["python"], 150, "order 1137"))


def test_json_that_was_cut_off_is_still_searched_in_chinese():
    text = json.dumps({"rows": [*ORDERS[:99], {"city": "乌鲁木齐", "phone": "0991-555"}, *ORDERS]})[:-30]
    assert "0991-555" in reduced(text, 200, "乌鲁木齐的电话")


@pytest.mark.parametrize("delimiter", ",\t;|")
def test_a_table_keeps_its_header_its_count_and_the_matching_row(delimiter):
    text = SAMPLES["csv"].replace(",", delimiter)
    result = reduced(text, 100, "order 1137")
    note, *rows = (row for row in result.splitlines() if row != "…")
    assert rows[0] == delimiter.join(["id", "name", "price"])
    assert delimiter.join(["1137", "item 137", "137.50"]) in rows
    assert f"{201 - len(rows)} of 200 rows" in note
    assert_only_cut(result, text)


def test_a_row_with_a_line_break_is_one_row():
    result = reduced(SAMPLES["csv"].replace("item 137", '"two\nlines"'), 100, "order 1137")
    assert ["1137", "two\nlines", "137.50"] in csv.reader(result.splitlines(keepends=True))
    assert "of 200 rows" in result


@pytest.mark.parametrize(
    ("kind", "record"),
    [
        ("yaml", "- id: 1137\n  name: item 137\n  price: 137.50"),
        ("xml", "<item>\n <title>item 137</title>\n <guid>1137</guid>\n</item>"),
        ("commits", f"commit {137:040x}\nAuthor: A\nDate:   day 137\n\n    Ship order 1137"),
    ],
)
def test_a_record_of_several_lines_is_kept_whole(kind, record):
    result = reduced(SAMPLES[kind], 150, "order 1137")
    assert record in result


@pytest.mark.parametrize(
    ("question", "wanted"),
    [("Which is the most expensive?", 1077), ("哪个最便宜？", 1123), ("What is the highest price in Oslo?", 1150)],
)
@pytest.mark.parametrize("as_json", [True, False])
def test_a_superlative_keeps_the_records_at_the_extremes(question, wanted, as_json):
    prices = {77: 1250.5, 123: 0.25, 150: 900}
    rows = [(1000 + n, "Lima" if n % 3 else "Oslo", prices.get(n, 10 + n % 7)) for n in range(300)]
    if as_json:
        text = json.dumps([dict(zip(("id", "city", "price"), row, strict=True)) for row in rows])
    else:
        text = "id,city,price\n" + lines(lambda n: ",".join(map(str, rows[n])), 300)
    assert f"{wanted}," in reduced(text, 130, question)


def test_the_extremes_do_not_crowd_out_a_record_that_was_named():
    rows = [{"id": 1000 + n} | {key: n * step % 199 for step, key in enumerate("abcd", 3)} for n in range(200)]
    assert rows[137] in loaded(reduced(json.dumps(rows), 110, "What is the latest on order 1137?"))


@pytest.mark.parametrize(
    "record",
    ["commit {0:040x}\nDate:   Mon 10:00:07\n\n    Ship order {0}\n", "- id: {0}\n  sent: 2025-03-01T10:00:07Z"],
)
def test_records_that_have_times_are_no_log(record):
    assert record.format(1137).strip() in reduced(lines(lambda n: record.format(1000 + n), 200), 200, "order 1137")
