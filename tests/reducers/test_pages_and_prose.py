import pytest

from tests.reducers.reducing import SAMPLES, assert_only_cut, lines, reduced, sentence

PAGE = f"""<!doctype html><html><head><title>Ferry fares &amp; times</title>
<meta property="article:published_time" content="2025-03-01"><script>{"track('visit');" * 300}</script></head><body>
<nav><a href="/">Home</a> <a href="/login">Sign in</a></nav><div class="advert">Buy gold now</div>
<article><h2>Fares</h2>{lines(lambda n: f"<p>{sentence(n)}</p>", 40)}<p>Bicycles travel free on Sundays.</p>
<table><tr><th>Route</th><th>Child</th><th>Adult</th></tr><tr><td>North</td><td></td><td>12</td></tr></table>
<pre>if late:
    refund()</pre></article><footer>All rights reserved</footer></body></html>"""


def test_a_page_keeps_its_title_date_text_tables_and_code():
    result = reduced(PAGE, 1000)
    for kept in ("| North |  | 12 |", "if late:\n    refund()"):
        assert kept in result
    assert "Title: Ferry fares & times\narticle:published_time: 2025-03-01" in result
    for dropped in ("track(", "Sign in", "Buy gold", "rights reserved", "<p>"):
        assert dropped not in result


def test_a_page_too_long_for_its_text_keeps_the_answer():
    result = reduced(PAGE, 120, "Can I take a bicycle?")
    assert "Bicycles travel free on Sundays." in result
    assert "Ferry fares" in result


def test_markup_that_is_being_worked_on_stays_markup():
    assert "<title>" in reduced(PAGE, 300, path="site/index.html")
    snippet = lines(lambda n: f'<dd><p>See <a class="internal" href="#n{n}">name {n}</a></p></dd>', 40)
    assert 'class="internal"' in reduced(f"<returncode>0</returncode>\n<output>\n{snippet}</output>", 200)


def test_a_sentence_from_a_search_comes_with_its_source():
    text = SAMPLES["search"].replace("com/17\n", "com/17\nThe lighthouse opened in 1874. ")
    result = reduced(text, 120, "When did the lighthouse open?")
    assert "[18] Page 17\nhttps://example.com/17\nThe lighthouse opened in 1874." in result
    assert_only_cut(result, text)


def test_the_calls_arguments_count_as_a_question():
    text = SAMPLES["search"].replace("com/17\n", "com/17\nThe lighthouse opened in 1874. ")
    assert "1874" in reduced(text, 120, query="lighthouse")
    assert "1874" not in reduced(text, 120)


def test_a_chinese_question_finds_its_sentence():
    text = SAMPLES["chinese"].replace("第41号", "退货的运费由卖家承担。第41号")
    assert "退货的运费由卖家承担。" in reduced(text, 80, "退货运费谁出？")


@pytest.mark.parametrize("tokens", [100, 200, 400])
def test_a_document_keeps_its_outline_and_never_half_a_fence(tokens):
    block = "```ini\n" + lines(lambda n: f"option_{n} = {n}", 90) + "```\n"
    result = reduced(SAMPLES["markdown"] + block, tokens, "What is option_44?")
    assert "option_44 = 44" in result
    assert "## Part 0" in result
    assert result.count("```") % 2 == 0


def test_a_link_under_a_short_section_does_not_lose_the_heading():
    text = "# Guide\n\n## Start\n" + sentence(1) + "\nhttps://example.com/start\n" + SAMPLES["markdown"]
    assert "# Guide" in reduced(text, 200)


@pytest.mark.parametrize("filler", [sentence, lambda n: f"k{n * 7919}"])
def test_a_line_is_never_shown_under_another_outputs_title(filler):
    text = "===\n".join(f"Ticket {name}\n{lines(filler, 90)}" for name in ("one", "two", "three"))
    text = text.replace(f"three\n{lines(filler, 40)}", f"three\n{lines(filler, 40)}The owner is Marguerite.\n")
    result = reduced(text, 100, "Who is the owner?")
    assert result.index("Ticket three") < result.index("Marguerite")


def test_the_last_search_result_gets_no_room_for_being_last():
    def hit(n):
        answer = "博物馆门票为九十六元。" * (n == 17)
        return f"[{n}] 游记{n}\nhttps://example.com/{n}\n{answer}{'这里的夜景很有名，适合慢慢逛。' * 6}\n"

    result = reduced(lines(hit, 30), 90, "博物馆门票多少钱？", query="博物馆")
    assert "https://example.com/17\n博物馆门票为九十六元。" in result
    assert result.count("left out") == 1
