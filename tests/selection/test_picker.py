from itertools import count

from ctxfold.selection.picker import Picker


def test_the_best_units_that_fit_are_picked():
    picker = Picker(10, len)
    picker.fill(["far too long to fit", "best", "good", "low"])
    assert list(picker.picked) == ["best", "good"]
    assert picker.left == 2


def test_what_a_unit_needs_comes_first_and_is_paid_for_once():
    picker = Picker(12, len, lambda unit: ["header"] if unit.startswith("r") else [])
    picker.fill(["r1", "r2", "r3", "r4"])
    assert list(picker.picked) == ["header", "r1", "r2", "r3"]


def test_a_unit_is_left_out_with_all_that_it_needs():
    picker = Picker(7, len, lambda unit: ["header"] if unit == "row" else [])
    assert not picker.take("row")
    assert (picker.picked, picker.left) == ({}, 7)


def test_needs_may_be_long_chains_and_circles():
    picker = Picker(5000, lambda _: 1, lambda unit: [(unit + 1) % 5000])
    assert picker.take(0)
    assert picker.left == 0


def test_an_endless_offer_is_read_only_until_the_room_is_used():
    picker = Picker(100, lambda _: 10)
    picker.fill(count(), leave=30)
    assert list(picker.picked) == list(range(7))


def test_a_text_that_counts_more_than_its_parts_loses_the_last_take_as_a_whole():
    picker = Picker(8, len)
    picker.take("aaaa")
    picker.take("bb", "cc")
    assert picker.written(lambda: " ".join(picker.picked), len, 9) == "aaaa"
    assert picker.written(lambda: " ".join(picker.picked), len, 3) == ""
