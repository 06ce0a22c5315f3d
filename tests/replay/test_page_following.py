"""Following a miss, a text, a question or an address on the page, in a real browser."""

import json
import re

from playwright.sync_api import expect

from tests.chats import assistant, call, prose, result, small_talk, user
from tests.replay.replaying import TWO_TURNS, after_a_lookup, saved, saved_lines
from tests.replay.test_bill import session

HISTORY = after_a_lookup("The orders are ORD-48213 and ORD-50001.", assistant("Cancelling ORD-48213 and ORD-50001."))
SENT = "#rows > .message:not(.reply) pre, #rows > .group pre, [data-side=Sent] pre"


def search(page, text):
    page.fill("#find", text)
    page.wait_for_function("text => state.find === text", arg=text)
    return page.text_content("#found")


def test_no_listed_miss_stands_in_the_text_that_is_shown_as_sent(show):
    theme = json.dumps({"borderAccent": "cyan", "paddingInlineStart": 4}, indent=2)
    history = after_a_lookup("Use borderAccent and shadowDepth.\n" + theme.splitlines()[2], call("c2"))
    history += [result("c2", theme), assistant(f"I set borderAccent and shadowDepth.\n{theme.splitlines()[2]}")]
    page = show(saved(history), *TWO_TURNS, place="#strategy=window&request=7")
    for group in page.locator("#rows > details > summary").all():
        group.click()
    expect(page.locator("#rows > details:not(:has(pre))")).to_have_count(0)
    sent, listed = (page.locator(selector).all_text_contents() for selector in (SENT, "#missed mark"))
    assert listed == ["shadowDepth"]
    assert [word in "\n".join(sent) for word in ("shadowDepth", "borderAccent")] == [False, True]


def test_a_lost_message_tells_its_own_story_and_not_that_of_an_earlier_one_with_its_words(show):
    said = [user("Then run the linter again, please."), assistant("Yes."), *small_talk(3), user("run the linter")]
    page = show(saved([*said, assistant("Done."), *small_talk(3, start=9)]), *TWO_TURNS)
    page.locator("#user-misses button", has_text="m9 · user").click()
    expect(page).to_have_url(re.compile("&from=m9$"))
    page.reload()
    expect(page.locator("#found")).to_have_text("It is followed from m9 on. Requests that show it: 5–6.")
    expect(page.locator("#losses li")).to_have_text(["It drops out at request 7, where m9 is folded."])
    assert search(page, "run the LINTER") == "It first appears in m1. Requests that show it: 1–2, 5–6."
    expect(page.locator("#losses li")).to_have_text([re.compile("request 3, where m1"), re.compile("7, where m9")])
    page.locator("#losses button").last.click()
    expect(page.locator("#facts")).to_contain_text("Request 7 of 8")


def test_what_was_never_shown_does_not_drop_out(show):
    page_text = f"{prose(1, 60)} The kite stands beside the gate near the well. {prose(2, 60)}"
    history = [user("Read it."), call("c"), result("c", page_text), assistant("Long."), user("And?")]
    flags = ("--budget", "9000", "--fresh-result-tokens", "60", "--strategy", "window")
    page = show(saved(history), *flags, place="#find=kite stands beside the gate")
    expect(page.locator("#losses li")).to_have_text(["Request 2 follows it and does not show it: m3 is reduced."])


def test_a_search_finds_whole_numbers_call_ids_and_chinese_in_any_spacing(show):
    opening = [user("预算是 18 万元。"), call("toolu_01x3y"), result("toolu_01x3y", "TS2554, 48px"), assistant("OK.")]
    page = show(saved([*opening, *small_talk(2), user("Is m3 a ref?")]), *TWO_TURNS, place="#request=2")
    assert [search(page, text) for text in ("255", "3")] == ["No message of this log holds it."] * 2
    assert all("appears in m3" in search(page, text) for text in ("2554", "48"))
    assert all("appears in m1" in search(page, text) for text in ("18万元", "预算 是18  万元"))
    assert "It first appears in m2. Requests that show it: 2–3." in search(page, "toolu_01x3y")
    expect(page.locator("#rows h3 mark")).to_have_text(["toolu_01x3y"] * 2)


def test_a_miss_keeps_its_marks_beside_a_search_and_in_a_link_and_leads_to_its_reply(show):
    page = show(saved(HISTORY), *TWO_TURNS, place="#request=6&find=cancelling", viewport={"width": 900, "height": 420})
    expect(page.locator("#rows mark.miss")).to_have_text(["ORD-48213"] * 2)
    page.locator("#missed li", has=page.locator("mark", has_text="ORD-50001")).get_by_text("in the reply").click()
    expect(page.locator(".reply mark.miss")).to_be_in_viewport()
    expect(page.locator(".reply pre")).to_be_focused()
    expect(page).to_have_url(re.compile("&miss=2&find=cancelling$"))
    page.reload()
    expect(page.locator(".reply mark")).to_have_text(["Cancelling", "ORD-50001"])
    expect(page.locator("[data-ref=m3] mark.miss")).to_have_text("ORD-50001")
    expect(page.locator("#misfit")).to_be_empty()


def test_an_address_that_does_not_fit_says_what_is_shown_instead(show):
    page = show(saved(HISTORY), *TWO_TURNS, place="#strategy=full&budget=123&log=2&request=40")
    notice = page.locator("#misfit")
    expect(notice).to_have_text("This page has no budget=123, log=2, request=40. It shows full · 50,000, request 6.")
    expect(notice).to_be_in_viewport()
    page.click("#previous")
    expect(notice).to_be_empty()


def test_the_buttons_stop_at_the_first_fold_and_the_last_miss_and_say_so(show):
    page = show(saved(HISTORY), *TWO_TURNS, place="#request=2")
    page.click("#previous-fold")
    expect(page.locator("#no-further")).to_have_text("There is no earlier fold.")
    expect(page.locator("#facts")).to_contain_text("Request 2 of 6")
    page.click("#next-miss")
    expect(page.locator("#no-further")).to_be_empty()
    page.click("#next-miss")
    expect(page.locator("#no-further")).to_have_text("There is no later miss.")


def test_the_focus_stays_near_a_button_that_goes_away(show):
    page = show(saved(HISTORY), saved([user("ORD-48213?")], "b.json"), *TWO_TURNS, place="#request=6&find=ORD-48213")
    page.get_by_role("button", name="Show all").press("Enter")
    expect(page.locator("[data-ref=m1] pre")).to_be_focused()
    page.locator("#elsewhere button").press("Enter")
    expect(page.locator("#log option:checked")).to_contain_text("b.json")
    expect(page.locator("#find")).to_be_focused()


def test_each_strategy_is_explained_and_stands_beside_its_budget(show):
    page = show(saved(HISTORY), "--budget", "900", "--budget", "2000")
    expect(page.locator("#outcomes tr > :nth-child(2)")).to_have_text(["Budget", *["900"] * 5, *["2,000"] * 5])
    names = ("full", "window", "summary", "retrieval", "hybrid")
    expect(page.locator("#strategies li")).to_have_text([re.compile(rf"^{name}: \w+ \w+") for name in names])
    expect(page.locator("#quiz")).to_be_hidden()


def test_a_missed_question_leads_to_its_request(show, quiz):
    page = show(*quiz, "--yes", place="#strategy=window&request=1")
    expect(page.locator("#scores tbody th")).to_have_text(["full", "window", "hybrid", "a model's plain summary"])
    expect(page.locator("#scores tbody td:last-child").first).to_have_text("1.00 ± 0.07")
    first = page.locator("#questions button").first
    expect(first).to_contain_text(re.compile(r"code of locker-0\?Right answer: K-7000Its answer: unknown"))
    first.click()
    expect(page.locator("#facts")).to_contain_text(f"{first.locator('b').text_content()} of 36")
    expect(page.locator("#facts")).to_be_in_viewport()
    page.select_option("#run", label="full · 2,000")
    expect(page.locator("#questions-note")).to_have_text("From full, every answer was right.")


def test_with_no_budget_it_shows_what_run_would_do_and_the_bill(show):
    page = show(saved_lines(session([*range(9), *range(60, 69)], usage={"input_tokens": 9000, "output_tokens": 10})))
    expect(page.locator("#advice h2")).to_have_text("What ctxfold run would do")
    expect(page.locator("#bill p")).to_have_text(
        [re.compile(r"estimated .* saves \d+%"), re.compile("reported 162,000")]
    )
