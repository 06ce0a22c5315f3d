import json

import pytest

from tests.chats import assistant, call, result, user
from tests.warm.layers import ledger, line_with, tokens


def used(name, output, **arguments):
    return [call("c", name, **arguments), result("c", output if isinstance(output, str) else json.dumps(output))]


def test_a_value_has_its_label_its_speaker_and_its_ref():
    assert ledger([user("Hello there. The order number is A-1042.")]) == "m1 user: order number is A-1042"


def test_a_field_stands_under_its_record_and_its_call():
    order = {"id": "A-1042", "status": "shipped", "items": [{"sku": "SKU-88", "price": "$19.50"}]}
    written = ledger(used("get_order", order, id="A-1042"))
    assert written == "m2 get_order(A-1042) → status shipped; items (SKU-88 (price $19.50))"


def test_a_person_is_named_and_not_numbered():
    guests = {"guests": [{"first_name": "Ana", "last_name": "Ruiz", "dob": "1990-10-11"}]}
    assert "guests (Ana Ruiz (dob 1990-10-11))" in ledger(used("get_booking", guests))


def test_part_of_a_list_says_how_much_is_missing():
    history = used("get_user", {"orders": [f"ORD-{number}" for number in range(7000, 7040)]})
    written = ledger(history, room=60)
    assert written.endswith(f"…+{40 - written.count('ORD-')})")
    assert "…" not in ledger(history)


def test_a_figure_in_a_table_keeps_the_name_of_its_row():
    table = "Branch         Opens            Texts\nMarket Square  late morning     127\n"
    assert "Market Square | late morning | 127" in ledger(used("run_report", table))


def test_a_negation_is_not_cut_off_its_value():
    written = ledger([assistant("The bank did not accept the second of the two transfers of $480.")])
    assert "not accept" in line_with(written, "$480")


def test_an_error_is_kept_and_its_line_numbers_are_not():
    failure = 'Traceback (most recent call last):\n  File "app/cart.py", line 592, in total\nKeyError: sku_id'
    written = ledger(used("bash", failure, command="python shop.py"))
    assert written.startswith("m2 bash(python shop.py) failed")
    assert "KeyError" in written
    assert "app/cart.py" in written
    assert "592" not in written


def test_asking_again_supersedes_the_earlier_answer():
    history = [
        *used("get_balance", "Balance: $120.00", of="AC-77"),
        *used("get_balance", "Balance: $95.50", of="AC-77"),
    ]
    assert ledger(history) == "m4 get_balance(AC-77) → Balance: $95.50"


def test_a_changed_field_supersedes_that_of_the_same_record_only():
    history = [
        *used("get_order", {"order_id": "A-1042", "delivery": "2031-05-02"}, order_id="A-1042"),
        *used("get_order", {"order_id": "A-2077", "delivery": "2031-06-14"}, order_id="A-2077"),
        *used("update_order", {"order_id": "A-1042", "delivery": "2031-05-09"}, order_id="A-1042"),
    ]
    written = ledger(history)
    assert "2031-05-02" not in written
    assert "A-1042" in line_with(written, "2031-05-09")
    assert "A-2077" in line_with(written, "2031-06-14")


@pytest.mark.parametrize(
    ("first", "then", "old", "new"),
    [
        ("The quote comes to $4,200.", "The quote is now $3,900.", "$4,200", "$3,900"),
        ("报价 4,200 元。", "报价调整为 3,900 元。", "4,200 元", "3,900 元"),
    ],
)
def test_a_value_changed_in_words_is_superseded(first, then, old, new):
    written = ledger([assistant(first), user("ok"), assistant(then)])
    assert new in written
    assert old not in written


@pytest.mark.parametrize("then", ["The taxi price is now $35.", "What if the hotel price is now $35?"])
def test_another_thing_or_a_supposition_supersedes_nothing(then):
    assert "$140" in ledger([assistant("The hotel price is $140."), user(then)])


def test_finished_work_is_marked_and_told_from_failed_work():
    history = [*used("cancel_order", "ok", id="A-1042"), *used("cancel_order", "Error: already shipped", id="A-2077")]
    assert ledger(history).splitlines() == ["m2 cancel_order(A-1042) done", "m4 cancel_order(A-2077) failed"]


def test_calls_on_one_file_share_its_path():
    history = [*used("read", "def add_item(): ...", path="src/cart.py"), *used("edit", "ok", path="src/cart.py")]
    assert ledger(history) == "src/cart.py — m2 read → names add_item | m4 edit done"


def test_chinese_has_chinese_labels():
    written = ledger([user("帮我查一下，订单号是 YQ-583920。"), *used("cancel_order", "退款 7,800 元", id="YQ-583920")])
    assert "m3 cancel_order(YQ-583920) 已完成 → 退款 7,800 元" in written


def test_what_is_in_view_or_pinned_is_not_repeated():
    history = [user("Our budget is $5,000. The ticket is LIB-4172. The invoice is INV-88213.")]
    assert ledger(history, shown="about LIB-4172") == "m1 user: invoice is INV-88213"


@pytest.mark.parametrize("room", [0, 5, 40, 200])
def test_the_room_is_kept_to_and_the_users_value_goes_last(room):
    lookups = (used("lookup", f"Found parcel PK-{number}00", page=number) for number in range(60))
    written = ledger([user("My account is AC-99120."), *(message for pair in lookups for message in pair)], room)
    assert tokens(written) <= room
    assert ("AC-99120" in written) == (room >= 40)


def test_the_request_steers_what_is_kept():
    history = used(
        "report", "\n".join(f"The {item} cost ${n}10." for n, item in enumerate(("kettle", "ladder", "saddle"), 1))
    )
    assert "$110" not in ledger(history, room=13)
    assert "$110" in ledger(history, room=13, question="How much was the kettle?")


def test_the_users_value_outlives_more_notes_than_are_held():
    reads = (used("search", " ".join(f"name_{n}_{k}" for k in range(300)), page=n) for n in range(30))
    assert "AC-99120" in ledger([user("My account is AC-99120."), *(message for pair in reads for message in pair)])


def test_a_tracebacks_steps_through_installed_code_are_left_out():
    frames = '  File "app/cart.py", line 9\n    load_cart()\n  File "/usr/lib/python3.11/json/decoder.py", line 3\n'
    written = ledger(used("bash", f"{frames}    scan_once(s)\nValueError", command="make"))
    assert written == "m2 bash(make) → names app/cart.py load_cart ValueError"
