"""Finding things on the page, in a real browser."""

import re
from pathlib import Path

from playwright.sync_api import expect

from tests.agent_logs.entries import claude, tool_use
from tests.chats import assistant, prose, small_talk, system, user
from tests.replay.replaying import TWO_TURNS, after_a_lookup, replay, saved, saved_lines

HISTORY = after_a_lookup("The order is ORD-48213 (rush).", assistant("Cancelling ORD-48213."))


def stretches(page, strategy):
    return page.locator(f"#trails button[title^={strategy}]").evaluate_all("all => all.map(one => one.title)")


def test_a_search_shows_where_a_text_was_in_view_and_where_it_dropped_out(show):
    page = show(saved([*HISTORY, user("Done?")]), *TWO_TURNS)
    page.keyboard.press("/")
    page.keyboard.type("ord-48213")
    expect(page.locator("#found")).to_have_text("It first appears in m3. Requests that show it: 2–3, 7.")
    expect(page.locator("#losses")).to_have_text("It drops out at request 4, where m3 is folded.")
    assert stretches(page, "full") == ["full, request 1: not yet said", "full, request 2–7: in view"]
    page.get_by_role("button", name="window, request 4–6: out of view").click()
    expect(page.locator("#facts")).to_contain_text("Request 4 of 7")
    expect(page.locator(".folded[data-ref=m3] mark")).to_be_in_viewport()
    expect(page).to_have_url(re.compile("request=4&find=ord-48213$"))
    page.fill("#find", "(RUSH).")
    expect(page.locator("#found")).to_contain_text("Requests that show it: 2–3.")
    page.fill("#find", ".*")
    expect(page.locator("#found")).to_have_text("No message of this log holds it.")


def test_a_text_that_the_record_quotes_is_still_in_view(show):
    history = [user("My sister is called Ines."), assistant("Noted."), *small_talk(12)]
    page = show(saved(history), "--budget", "900", "--strategy", "summary", place="#request=99&find=ines")
    expect(page.locator("#found")).to_contain_text("Requests that show it: 1–13. It never drops out.")
    expect(page.locator(".block.folded_history mark")).to_have_text("Ines")


def test_a_text_that_only_an_excerpt_showed_is_no_longer_quoted(show):
    history = [
        user("Hi"),
        assistant("The zeppelin is at gate B-17."),
        user("Where is the zeppelin?"),
        assistant("Out."),
    ]
    page = show(saved([*history, user("Xylophone.")]), "--budget", "900", "--strategy", "retrieval", place="#find=B-17")
    expect(page.locator("#losses")).to_contain_text("request 3: m2 was folded before, and these words are no longer")


def test_a_search_leads_to_other_logs(show):
    page = show(
        saved(HISTORY), saved([user("预订东湖宾馆"), assistant("好")], "b.json"), *TWO_TURNS, place="#find=东湖"
    )
    page.locator("#elsewhere").get_by_role("button", name="b.json").click()
    expect(page.locator("#rows mark")).to_have_text("东湖")


def test_a_lost_message_of_the_users_leads_to_where_it_dropped_out(show):
    page = show(saved(HISTORY), *TWO_TURNS)
    expect(page.locator("#user-misses b")).to_have_text(["m1 · user", "m5 · user", "m7 · user"])
    page.locator("#user-misses button").nth(1).click()
    expect(page.locator("#losses")).to_contain_text("It drops out at request 5, where m5 is folded.")
    expect(page.locator("#found")).to_be_in_viewport()


def test_the_advice_names_a_larger_budget_and_copies_its_settings(show):
    arguments = (saved(small_talk(40)), "--budget", "400", "--strategy", "hybrid")
    budget = replay(*arguments)["larger_budget"]["budget"]
    page = show(*arguments, permissions=["clipboard-read", "clipboard-write"])
    expect(page.locator(".cure")).to_contain_text(f"The cure is a larger one: {budget:,} would do")
    page.locator(".cure").get_by_role("button", name="Copy settings").click()
    expect(page.locator(".cure button")).to_have_text("Copied")
    assert (
        page.evaluate("navigator.clipboard.readText()") == f'ctxfold.Conversation(strategy="hybrid", budget={budget})'
    )
    page.evaluate("delete Navigator.prototype.clipboard")
    page.get_by_role("button", name="Copy settings").click()
    assert page.evaluate("getSelection().toString()") == 'ctxfold.Conversation(strategy="hybrid", budget=400)'


def test_it_opens_on_the_first_miss_of_the_log_that_has_most(show):
    page = show(saved(small_talk(1), "a.json"), saved(small_talk(9), "b.json"), saved(HISTORY, "c.json"), *TWO_TURNS)
    expect(page.locator("#log option:checked")).to_have_text("c.json · misses: 1")
    expect(page.locator("#missed")).to_contain_text("ORD-48213")
    expect(page.locator("#advice")).to_be_in_viewport()


def test_the_mark_on_a_missed_value_is_on_screen_and_on_no_longer_word(show):
    found = "\n".join(["Rooms 4420 and A442 are taken.", *(prose(n, 1) for n in range(90)), "Room 442 is free."])
    page = show(saved(after_a_lookup(found, assistant("Go to 442."), 8)), *TWO_TURNS)
    page.click("#misses button")
    expect(page.locator("#missed code")).to_have_text("Room 442 is free.")
    expect(page.locator("#missed mark")).to_be_in_viewport()
    page.click("#missed button")
    mark = page.locator("[data-ref=m3] mark")
    expect(mark).to_be_in_viewport(ratio=1)
    assert mark.evaluate("mark => mark.nextSibling.data") == " is free."


def test_a_link_to_a_request_scrolls_to_it(show):
    page = show(saved(HISTORY), *TWO_TURNS, place="#strategy=window&request=4")
    expect(page.locator("#facts")).to_be_in_viewport()
    expect(page.locator("#facts")).to_contain_text("Request 4 of 6")


def test_the_request_is_one_stop_away_and_a_list_is_one_stop(show):
    page = show(saved(small_talk(20)), *TWO_TURNS)
    assert page.locator("#user-misses button").count() > 10
    assert page.locator("#user-misses button[tabindex='0']").count() == 1
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    page.keyboard.press("Tab")
    expect(page.locator("#previous")).to_be_focused()
    expect(page.locator("#previous")).to_be_in_viewport()


def test_each_colour_of_a_message_is_in_the_legend(show):
    page = show("--example", "en", "--budget", "3000", "--strategy", "hybrid", place="#request=99")
    keys = page.locator("#fates-legend .swatch").evaluate_all(
        "all => all.map(e => getComputedStyle(e).backgroundColor)"
    )
    cards = page.locator(".message, .group").evaluate_all("all => all.map(e => getComputedStyle(e).borderLeftColor)")
    assert len(set(keys)) == len(keys)
    assert len(set(cards)) > 2
    assert set(cards) <= set(keys)


def test_the_chinese_page_has_its_warnings_in_chinese(show):
    Path("日志").mkdir()
    entries = [
        claude("1", None, "user", "改"),
        claude("x", "1", "assistant", "弃"),
        claude("2", "1", "assistant", [tool_use("7")]),
        claude("s", None, "user", "子", isSidechain=True),
        {"type": "全息"},
        claude("3", "2", "user", "摘", isCompactSummary=True),
        claude("4", "3", "user", "停"),
        claude("5", "4", "assistant", "好"),
    ]
    log = Path(saved_lines(entries, "日志/一.json"))
    log.write_text(f"标题\n{log.read_text()}坏\n{{")
    saved([system(prose(0, 40)), user("问") | {"来源": [{"页": 1}]}], "日志/二.json")
    saved({"主题": "深色"}, "日志/三.json")
    saved([], "日志/四.json")
    page = show("日志", "--budget", "200", "--strategy", "hybrid", locale="zh-CN", place="#log=2")
    warnings = page.locator("#warnings li").all_text_contents()
    assert len(warnings) == 13
    words = set(re.findall("[a-z]{2,}", " ".join([*warnings, page.text_content("#facts")])))
    assert words <= {"json", "token", "hybrid", "model", "input", "price", "docs", "cli", "md"}
