"""The page, in a real browser. Every test also fails on a console error, a dialog or a request."""

import json
import re

import pytest
from playwright.sync_api import expect

import ctxfold
from tests.chats import assistant, call, prose, result, small_talk, system, tool_rounds, user
from tests.replay.replaying import TWO_TURNS, after_a_lookup, replay, saved

HISTORY = after_a_lookup("The order is ORD-48213.", assistant("Cancelling ORD-48213."))
MARKUP = (
    "</script><script>window.ran = 1; alert(1)</script><!--<script> <img src=x onerror='window.ran = 1'> "
    "<svg onload=alert(1)><iframe src='frame.html'></iframe></pre><style>*{display:none}</style> "
    "<a href='javascript:alert(1)'>a</a> $data ${script} {0} &lt; \u2028 end"
)


def go_to(page, request):
    page.fill("#number", str(request))
    page.press("#number", "Enter")


def open_all(page):
    for group in page.locator("#rows details:not([open]) > summary").element_handles():
        group.click()
    for button in page.locator("#rows .stack > .controls button").element_handles():
        button.click()
    expect(page.locator("#rows details:not(:has(pre))")).to_have_count(0)


def test_the_table_and_the_charts_show_the_figures(show):
    arguments = (saved([system(), *small_talk(16)]), "--budget", "700", "--input-price", "1000")
    page, results = show(*arguments, place="#strategy=summary"), replay(*arguments)["results"]
    expect(page.locator("#outcomes .amount")).to_have_text([f"${one['cost']:,.2f}" for one in results])
    expect(page.locator("#caveat")).to_contain_text("The cost is simulated")
    drawn = "id => Object.fromEntries(Chart.getChart(id).data.datasets.map(set => [set.label, set.data]))"
    tokens, costs = page.evaluate(drawn, "tokens"), page.evaluate(drawn, "cost")
    requests = results[2]["logs"][0]["requests"]
    stacked = zip(tokens["system"], tokens["record of what was folded"], tokens["latest turns"], strict=True)
    assert [sum(point["y"] for point in stack) for stack in stacked] == [one["tokens"] for one in requests]
    assert [point["x"] for point in tokens["fold"]] == [n for n, one in enumerate(requests, 1) if one["folded"]]
    assert {point["y"] for point in tokens["budget"]} == {700}
    assert [costs[one["strategy"]][-1]["y"] for one in results] == pytest.approx([one["cost"] for one in results])


def test_a_request_is_chosen_by_number_by_button_and_in_the_chart(show):
    page = show(saved(HISTORY), *TWO_TURNS)
    facts = page.locator("#facts")
    go_to(page, 2)
    expect(facts).to_contain_text("Request 2 of 6")
    expect(page.locator("#rows pre")).to_have_text(
        ["Look it up.", "→ lookup\n{}", "The order is ORD-48213.", "I have it."]
    )
    page.click("#previous")
    expect(facts).to_contain_text("Request 1 of 6")
    page.click("#next-fold")
    expect(facts).to_contain_text(re.compile("Request 4 of 6.*folded here"))
    page.click(
        "#tokens", position={"x": page.evaluate("Chart.getChart('tokens').scales.x.getPixelForValue(5)"), "y": 99}
    )
    expect(facts).to_contain_text("Request 5 of 6")
    page.click("#previous-fold")
    expect(facts).to_contain_text("Request 4 of 6")
    go_to(page, 99)
    expect(facts).to_contain_text("Request 6 of 6")


def test_a_miss_leads_to_its_request_and_its_source(show):
    page = show(saved(HISTORY), *TWO_TURNS, place="#request=1")
    page.get_by_role("button", name=re.compile(r"Request 6\s*ORD-48213\s*was in m3")).click()
    expect(page.locator("#facts")).to_contain_text("Request 6 of 6")
    expect(page.locator("#missed")).to_be_in_viewport()
    expect(page.locator(".reply mark")).to_have_text("ORD-48213")
    page.locator("#missed").get_by_role("button", name="m3").click()
    expect(page.locator(".folded[data-ref=m3] mark")).to_be_in_viewport()


def test_it_shows_all_that_would_have_been_sent_and_why(show):
    history = [
        user("Never touch the production database. The zeppelin is moored at gate B-17."),
        assistant("Understood."),
        user("Tell me a story."),
        assistant(f"{prose(40, 8)} The pilot of the zeppelin is called Amundsen. {prose(41, 8)}"),
        *small_talk(40),
        user("Read the page."),
        call("big"),
        result("big", prose(1, 60)),
        assistant("It is long."),
        user("Who did you say earlier is the pilot of the zeppelin?"),
    ]
    flags = ("--budget", "4000", "--fresh-result-tokens", "80", "--strategy", "hybrid")
    page = show(saved(history), *flags, place="#request=99")
    with ctxfold.Conversation(budget=4000, fresh_result_tokens=80) as chat:
        for end in range(1, len(history) + 1, 2):
            last = chat.fit(history[:end])
    open_all(page)
    sent = page.locator(
        "#rows > .message:not(.reply) pre, #rows > .group pre, [data-side=Sent] pre"
    ).all_text_contents()
    expected = [message["content"] or "→ lookup {}" for message in last.messages]
    assert " ".join(sent).split() == " ".join(expected).split()
    expect(page.locator("#rows [data-ref]")).to_have_count(len(history))
    expect(page.locator("[data-ref=m1] .why")).to_contain_text("the record quotes from it")
    expect(page.locator("[data-ref=m4] .badge")).to_have_text("recalled")
    expect(page.locator("[data-ref=m87] h3")).to_contain_text(re.compile("reduced.*large tool result"))
    expect(page.locator(".block.folded_history")).to_contain_text(
        re.compile("The record.*Never touch the production", re.S)
    )
    expect(page.locator(".block.recalled")).to_contain_text("Amundsen")


def test_the_working_set_and_the_tools_have_their_titles(show):
    source = "\n".join(f"LIMIT_{number} = compute_limit({number})" for number in range(9))
    history = [user("Fix it."), call("r", "read_file", path="a.py"), result("r", source), *tool_rounds(14)]
    tools = [{"type": "function", "function": {"name": "read_file", "parameters": {}}}]
    page = show(saved({"messages": history, "tools": tools}), "--budget", "3000", place="#strategy=summary&request=99")
    expect(page.locator(".block.working_set")).to_contain_text(re.compile(r"Working set.*compute_limit\(8\)", re.S))
    expect(page.locator("#rows > details").first).to_contain_text(re.compile("Tool definitions.*read_file", re.S))


def test_markup_in_a_log_stays_text(show):
    history = [system("<h1>Hello</h1><script>alert(1)</script>"), *after_a_lookup(MARKUP, assistant(MARKUP))]
    history[2] = call("c1", "<b>tool</b>", **{MARKUP: "\ud800\0"})
    logs = saved({"model": MARKUP, "messages": history}, "<img src=x onerror=alert(1)>.json"), saved(HISTORY)
    page = show(*logs, *TWO_TURNS)
    page.locator("#misses button").first.click()
    page.fill("#find", MARKUP)
    expect(page.locator("#losses")).to_contain_text("m3")
    open_all(page)
    assert page.locator("[data-ref=m3] pre").text_content() == MARKUP
    assert page.locator("#log option").first.text_content() == f"{logs[0]} · misses: 1"
    assert MARKUP in page.locator("#subject").text_content()
    assert page.evaluate("window.ran") is None
    assert page.locator("body :is(img, svg, iframe, style, a)").count() == 0
    assert page.locator("script").count() == 3


def test_it_works_by_keyboard(show):
    page = show(saved(HISTORY), *TWO_TURNS, place="#strategy=full&request=1")

    def tab_to(selector):
        for _ in range(15):
            page.keyboard.press("Tab")
            if page.evaluate("selector => document.activeElement.matches(selector)", selector):
                return
        pytest.fail(f"Tab does not reach {selector}")

    tab_to("tbody button")
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    tab_to("#misses button")
    page.keyboard.press("Enter")
    expect(page.locator("#facts")).to_contain_text("Request 6 of 6")
    tab_to("#slider")
    page.keyboard.press("ArrowLeft")
    expect(page.locator("#facts")).to_contain_text("Request 5 of 6")
    tab_to("#next-miss")
    page.keyboard.press("Enter")
    expect(page.locator("#missed")).to_contain_text("ORD-48213")


def test_a_reload_keeps_the_log_the_strategy_and_the_request(show):
    page = show(saved(HISTORY), saved(small_talk(3), "b.json"), *TWO_TURNS, place="#log=9&request=x&strategy=none")
    page.select_option("#log", label="b.json · misses: 0")
    page.select_option("#run", label="full · 50,000")
    go_to(page, 2)
    expect(page).to_have_url(re.compile("#strategy=full&budget=50000&log=2&request=2$"))
    page.reload()
    expect(page.locator("#facts")).to_contain_text("Request 2 of 3")
    expect(page.locator("tr.chosen")).to_contain_text("full")


def test_a_request_that_could_not_be_built_says_why(show):
    page = show(saved([system(prose(0, 40)), *small_talk(1)]), "--budget", "100")
    expect(page.locator("#advice")).to_contain_text("No strategy fits")
    expect(page.locator("#facts")).to_contain_text(re.compile("could not be built.*system prompt"))


def test_on_a_chinese_phone_in_the_dark(show):
    phone = {"viewport": {"width": 360, "height": 740}, "locale": "zh-CN", "color_scheme": "dark"}
    page = show("--example", "zh", "--budget", "2000", "--model", "gpt-4o", **phone)
    expect(page.locator("#advice h2")).to_contain_text("推荐")
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")
    overflow = "[document.documentElement, document.querySelector('.scroll')].map(e => e.scrollWidth - e.clientWidth)"
    assert page.evaluate(overflow) == [0, 0]
    reasons = {reason for _, reason in json.loads(page.text_content("#data"))["fates"]} - {"fits", "system prompt"}
    assert len(reasons) > 2
    assert not re.findall("[a-z]{2,}", " ".join(page.evaluate("reasons => reasons.map(explain)", [*reasons])))
    page.click("#language")
    page.click("#theme")
    expect(page.locator("#advice h2")).to_contain_text("Recommended")
    expect(page.locator("html")).to_have_attribute("data-theme", "light")
    assert page.evaluate(overflow) == [0, 0]
