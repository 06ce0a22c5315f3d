"""Logs, and the output of tests and builds."""

import subprocess
import sys

import pytest

from tests.reducers.reducing import SAMPLES, assert_only_cut, lines, reduced

CRASH = "2025-03-01 10:00:30 ERROR payment gateway refused the card\n"


def with_line_in_the_middle(text, line):
    middle = text.index("\n", len(text) // 2) + 1
    return text[:middle] + line + text[middle:]


def test_a_log_shows_each_pattern_with_its_count_and_a_real_line():
    result = reduced(with_line_in_the_middle(SAMPLES["log"], CRASH), 150)
    assert "×200 2025-03-01 10:00:00 INFO served request 0 in 0 ms\n" in result
    assert CRASH in result


def test_an_error_outlasts_common_lines():
    verbs = ["opened", "closed", "cached", "synced", "queued", "parsed", "signed", "loaded"]
    text = lines(lambda n: f"2025-03-01 10:00:00 INFO {verbs[n % 8]} and {verbs[n // 8 % 8]} entry {n}", 640)
    assert "payment gateway refused the card" in reduced(with_line_in_the_middle(text, CRASH), 60)


def test_a_line_with_the_id_in_question_is_kept_whole():
    assert "10:00:17 INFO served request 137 in 2 ms" in reduced(SAMPLES["log"], 150, "What became of request 137?")


def test_a_stack_trace_stays_under_its_error():
    trace = CRASH + "java.io.IOException: closed\n\tat shop.Pay.charge(Pay.java:41)\n"
    assert trace in reduced(with_line_in_the_middle(SAMPLES["log"], trace), 200)


def test_a_failed_status_is_a_pattern_of_its_own():
    text = lines(lambda n: f'10.0.0.{n} [01/Mar/2025:10:00:00] "GET /a HTTP/1.1" {503 if n == 77 else 200} 9', 200)
    assert '" 503 ' in reduced(text, 150)


def test_a_real_pytest_run_keeps_each_failure_and_the_totals(tmp_path):
    (tmp_path / "test_shop.py").write_text(
        "import pytest\n"
        "@pytest.mark.parametrize('n', range(80))\n"
        "def test_fine(n): pass\n"
        "def test_total():\n    assert 19 + 1 == 21\n"
        "def test_lookup():\n    {}['customer']\n"
    )
    command = [sys.executable, "-m", "pytest", "-v", "--color=yes", "--disable-plugin-autoload"]
    result = reduced(subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout, 250)
    for kept in ("test_total", "assert (19 + 1) == 21", "test_lookup", "KeyError: 'customer'", "2 failed, 80 passed"):
        assert kept in result
    assert "\x1b" not in result


def test_a_traceback_keeps_the_projects_frames_with_their_source():
    library = lines(lambda n: f'  File "/venv/site-packages/orm/q{n}.py", line {n}, in run\n    return go_{n}()', 40)
    own = '  File "/shop/pay.py", line 41, in charge\n    card.debit(total)\n'
    text = f"Traceback (most recent call last):\n{library}{own}{library}orm.Missing: no such card\n"
    result = reduced(text, 100)
    assert own in result
    assert result.endswith("orm.Missing: no such card")
    assert_only_cut(result, text)


@pytest.mark.parametrize(
    ("failure", "totals"),
    [
        ("--- FAIL: TestTotal (0.00s)\n    pay_test.go:14: got 20, want 21", "FAIL\tshop/pay\t0.012s"),
        ("  ● cart › adds up\n    Expected: 21\n    Received: 20", "Tests:       1 failed, 200 passed, 201 total"),
        ("error[E0308]: mismatched types\n --> src/pay.rs:4:9", "error: could not compile `shop`"),
        ("[ERROR] PayTest.total:14 expected: <21> but was: <20>", "[INFO] BUILD FAILURE"),
        ("pay.c:4:9: error: 'total' undeclared", "make: *** [Makefile:2: all] Error 1"),
    ],
    ids=["go", "jest", "cargo", "maven", "gcc"],
)
def test_other_tools_keep_their_failure_and_totals(failure, totals):
    steps = lines(lambda n: f"Compiling unit{n} v1.{n}", 100)
    result = reduced(f"{steps}{failure}\n{steps}{totals}\n", 100)
    assert failure in result
    assert totals in result


def test_one_files_errors_do_not_hide_another_files():
    text = lines(lambda n: f"src/a.ts({n},2): error TS2304: Cannot find name '{'x' * n}'.", 40)
    assert "src/b.ts" in reduced(f"{text}src/b.ts(8,1): error TS2554: Expected 1 arguments.\n{text}", 120)


def test_colours_and_progress_bars_go():
    bars = "".join(f"\r{n}%|{'█' * (n // 5)}| {n}/100" for n in range(101))
    result = reduced(f"\x1b[32mFetching\x1b[0m\n{bars}\nSaved model.bin\n", 100)
    assert result.split("\n", 1)[1] == "Fetching\nSaved model.bin\n"


def test_a_repeated_error_hides_no_other_and_is_counted():
    causes = ["KeyError: 'id'"] * 40 + ["ValueError: no price"]
    text = lines(lambda n: f"____ test_{n} ____\n>   run()\nE   {causes[n]}", 41) + "41 failed in 1s\n"
    result = reduced(text, 150)
    assert "____ test_40 ____\n>   run()\nE   ValueError: no price" in result
    assert f"; {40 - result.count('KeyError')} of them repeat a line" in result


def test_errors_that_differ_in_a_name_do_not_crowd_out_the_other_events():
    def name(n):
        return "".join(chr(97 + int(digit)) for digit in str(n))

    flood = lines(lambda n: f"2025-03-01 10:00:00 ERROR login was refused for user {name(n)}", 900)
    result = reduced(with_line_in_the_middle(flood, "2025-03-01 10:00:00 INFO session opened for root\n"), 400)
    assert "session opened for root" in result
