"""Source code, diffs, listings and bytes."""

import re

import pytest

from tests.reducers.reducing import PNG, SAMPLES, assert_only_cut, file_diff, function, lines, reduced

CODE = SAMPLES["code"]


def test_code_keeps_an_outline_and_the_whole_function_in_question():
    result = reduced(CODE, 300, "Why is step_41 wrong?")
    assert function(41) in result
    assert "def step_3(order):" in result
    assert_only_cut(result, CODE)


@pytest.mark.parametrize(
    ("arguments", "first"),
    [({"path": "shop.py"}, 1), ({"command": "cat shop.py"}, 1), ({"command": "sed -n '101,400p' shop.py"}, 101)],
)
def test_lines_get_their_true_numbers(arguments, first):
    numbered = re.findall(r"^(\d+)\t(.*)$", reduced(CODE, 300, "step_41", **arguments), re.MULTILINE)
    assert (str(first + 205), "def step_41(order):") in numbered
    assert all(CODE.split("\n")[int(number) - first] == line for number, line in numbered)


@pytest.mark.parametrize("arguments", [{"path": "shop.py", "offset": 50}, {"command": "tail -300 shop.py"}])
def test_no_numbers_are_made_up_when_the_start_is_unknown(arguments):
    assert_only_cut(reduced(CODE, 300, "step_41", **arguments), CODE)


def test_a_readers_own_numbers_stay():
    text = "".join(f"{n:6}→{line}\n" for n, line in enumerate(CODE.splitlines(), 1))
    result = reduced(text, 300, "step_41", file_path="shop.py")
    assert "   206→def step_41(order):\n   207→    total = order.total + 41\n" in result
    assert_only_cut(result, text)


def test_a_method_is_shown_under_its_class():
    method = "    def handle_{}(self):\n        return 1\n".format
    text = "".join(f"class C{c}:\n{lines(lambda n, c=c: method(30 * c + n), 30)}" for c in range(20))
    assert re.findall(r"class C\d+", reduced(text, 80, "handle_400").split("handle_400")[0])[-1] == "class C13"


def test_a_diff_lists_its_files_and_keeps_the_hunk_in_question_whole():
    result = reduced(SAMPLES["diff"], 400, "What replaced old_7?")
    assert file_diff(7).split("m7.py\n")[-1] in result
    assert "12 files, +144 -12" in result
    assert all(f"+++ b/m{n}.py [+12 -1]" in result for n in range(12))


def test_a_lock_file_does_not_crowd_out_the_change():
    text = file_diff(1).replace("m1.py", "uv.lock") + "\n" + lines(lambda n: f"+pin{n}", 400) + file_diff(2)
    assert "-    old_2()" in reduced(text, 200)


@pytest.mark.parametrize(
    ("text", "title"),
    [
        (SAMPLES["paths"], "unit2/ (50):"),
        (SAMPLES["tree"], "unit2/ (49):"),
        ("- shop/\n" + lines(lambda n: f"    - file_{n}.py" if n % 50 else f"  - unit{n // 50}/", 200), "unit2/ (49):"),
        (lines(lambda n: f"file_{n}.py" if n % 50 else f"\n./unit{n // 50}:", 200), "unit2/ (49):"),
    ],
    ids=["find", "tree", "dashes", "ls -R"],
)
def test_a_listing_is_grouped_by_folder_with_counts(text, title):
    result = reduced(text, 150, "Where is file_137.py?")
    assert "file_137.py" in next(line for line in result.splitlines() if title in line)
    assert all(f"unit{n}/ (" in result for n in range(4))


def test_grep_is_grouped_by_file_with_counts_and_line_numbers():
    result = reduced(SAMPLES["grep"], 150)
    assert all(f"src/unit{n}.py (50):\n{50 * n}:    charge(order, {50 * n})" in result for n in range(4))


@pytest.mark.parametrize("place", ["{}:", "src/unit{}.py:"])
def test_grep_hits_with_commas_are_neither_a_table_nor_a_log(place):
    result = reduced(lines(lambda n: f"{place.format(9 * n)}    def equals(self, other):", 60), 150)
    assert "of 60 lines" in result
    assert "×" not in result


def test_the_tools_own_remark_on_a_listing_stays():
    remark = "(Results are truncated. Use a narrower path/pattern.)"
    assert remark in reduced(SAMPLES["paths"] + remark, 150)


def test_base64_becomes_a_description_and_the_text_around_it_stays():
    result = reduced(f"Saved. data:image/png;base64,{PNG} Done.", 100)
    assert result == "Saved. data:image/png;base64,[PNG image in base64, 6,008 bytes, left out; ref m7] Done."


def test_raw_bytes_become_one_line():
    text = (b"%PDF-1.7" + bytes(range(256)) * 40).decode("utf-8", "replace")
    assert reduced(text, 100) == f"[PDF file, {len(text):,} characters, left out; ref m7]"


def test_a_hit_is_shown_before_the_context_around_it():
    text = lines(lambda n: f"src/u{n}.py-7-before()\nsrc/u{n}.py:8:charge()\nsrc/u{n}.py-9-after()\n--", 60)
    result = reduced(text, 150)
    assert "8:charge()" in result
    assert result.count("8:charge()") == result.count("(3):")


def test_of_many_hits_the_definition_stays():
    hits = lines(lambda n: f"src/unit{n % 30}.py:{n}:    parse_total(order_{n})", 300)
    text = f"{hits}src/util.py:9:def parse_total(order):\n{hits}"
    assert "9:def parse_total(order):" in reduced(text, 150, pattern="parse_total")


def test_a_folder_of_dependencies_does_not_hide_the_projects_files():
    text = lines(lambda n: f"node_modules/lib{n // 3}/part{n}.js", 3000) + lines(lambda n: f"src/page{n}.js", 8)
    assert all(f"page{n}.js" in reduced(text, 300) for n in range(8))
