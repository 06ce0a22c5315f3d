import asyncio
import re
import threading

import pytest

import ctxfold
from ctxfold.text.tokens import tokenizer
from tests.chats import assistant, prose, small_talk, text_of, user
from tests.core.promises import check_prefix
from tests.summarizer.aids import BUDGET, RULE, Model, check_sound, history, let_finish, our_threads, summary_of
from tests.summarizer.server import GOOD, HANG


def talk(chat, messages, folds):
    """Each request, until so many folds have been made."""
    while folds:
        messages[-1:-1] = small_talk(1, start=len(messages))
        yield (fitted := chat.fit(messages[:-2]))
        folds -= fitted.report.folded
        let_finish()


def test_over_fifty_folds_the_cap_and_the_first_pin_hold():
    model = Model(lambda prompt: prose(len(prompt), 60))
    messages = history(0)
    with ctxfold.Conversation(budget=BUDGET, summarizer=model, summary_tokens=120) as chat:
        for fitted in talk(chat, messages, 50):
            assert RULE in text_of(fitted.messages)
            if fitted.report.folded:
                check_sound(fitted, messages[:-2])
                assert summary_of(fitted).startswith("The ")
                assert tokenizer().count(summary_of(fitted)) <= 120
    scenes = re.findall(r"<user>Describe scene (\d+)", "".join(model.prompts))
    assert len(scenes) == len(set(scenes)) > 300
    assert len(model.prompts) <= 75


def test_a_fold_uses_what_was_written_ahead_and_extracts_the_rest():
    model = Model()
    with ctxfold.Conversation(budget=BUDGET, summarizer=model) as chat:
        folds = [fitted for fitted in talk(chat, history(0), 4) if fitted.report.folded]
    assert [fitted.report.summarizer.waited for fitted in folds] == [0] * 4
    assert all(summary_of(fitted).startswith(GOOD) for fitted in folds)
    assert all(re.search(r"\nm\d+ user: ", text_of(fitted.messages)) for fitted in folds)
    assert GOOD not in model.prompts[0] and GOOD in model.prompts[1]


def test_a_late_summary_changes_no_prefix_and_is_used_at_the_next_fold():
    model, messages = Model(), history()
    model.gate.clear()
    with ctxfold.Conversation(budget=BUDGET, summarizer=model, summarizer_wait=0.05) as chat:
        first = chat.fit(messages)
        assert "not done within" in first.report.warnings[0]
        model.gate.set()
        let_finish()
        messages += [assistant("Here it is."), user("More.")]
        second = chat.fit(messages)
        check_prefix(first, second)
        assert GOOD not in text_of(second.messages)
        model.gate.clear()
        assert GOOD in summary_of(chat.fit([*messages, *small_talk(15, 100)[1:-1]]))
        model.gate.set()


def test_another_process_builds_the_same_request_and_summarizes_nothing_again(tmp_path):
    model = Model()
    settings = {"store": tmp_path / "memory.db", "budget": BUDGET, "summarizer": model}
    requests = []
    for _ in range(2):
        with ctxfold.Conversation("chat", **settings) as chat:
            requests.append(chat.fit(history()).messages)
    assert requests[0] == requests[1]
    assert len(model.prompts) == 1
    with ctxfold.Conversation("chat", **settings) as chat:
        chat.fit([*history(), *small_talk(30, 100)[1:-1]])
    assert GOOD in model.prompts[1] and "scene 0." not in model.prompts[1]


def test_a_summary_that_ends_after_the_last_request_is_stored_on_closing(tmp_path):
    model = Model()
    model.gate.clear()
    settings = {"store": tmp_path / "memory.db", "budget": BUDGET, "summarizer": model, "summarizer_wait": 0}
    with ctxfold.Conversation("chat", **settings) as chat:
        chat.fit(history())
        model.gate.set()
        let_finish()
    with ctxfold.Conversation("chat", **settings) as chat:
        assert GOOD in summary_of(chat.fit([*history(), *small_talk(30, 100)[1:-1]]))


@pytest.mark.parametrize("how", ["edited", "deleted"])
@pytest.mark.parametrize("late", [False, True])
def test_the_summary_of_what_was_taken_back_is_never_used(how, late):
    model = Model(lambda prompt: "They spoke of the zeppelin." if "zeppelin" in prompt else GOOD)
    first = history()
    first[3] = user("Describe the zeppelin.")
    if late:
        model.gate.clear()
    with ctxfold.Conversation(budget=BUDGET, summarizer=model, summarizer_wait=0.05 if late else 20) as chat:
        assert ("spoke of" in summary_of(chat.fit(first))) != late
        model.gate.set()
        let_finish()
        if how == "deleted":
            chat.delete()
        assert "zeppelin" not in text_of(chat.fit(history()).messages)
        let_finish()
    assert "zeppelin" not in model.prompts[-1]


def test_an_unpinned_rule_leaves_the_summary_too():
    model = Model(f"{GOOD} The production database is never to be touched.")
    with ctxfold.Conversation(budget=BUDGET, summarizer=model) as chat:
        assert "production" in summary_of(chat.fit(history()))
        chat.unpin(chat.pins[0].ref)
        assert "production" not in text_of(chat.fit(history()).messages)


def test_a_single_request_near_the_trigger_calls_nothing():
    model = Model()
    report = ctxfold.fit(history(14), budget=BUDGET, trigger=0.8, summarizer=model).report
    assert not report.folded and report.tokens_after > 0.72 * BUDGET
    assert model.prompts == []


def test_folding_on_every_message_does_not_wait_on_every_message():
    with ctxfold.Conversation(budget=BUDGET, summarizer=Model(), fold_on="message") as chat:
        requests = list(talk(chat, history(0), 20))
    assert sum(fitted.report.summarizer.waited > 0 for fitted in requests) == 0
    assert GOOD in summary_of(requests[-1])
    assert 2 < sum(fitted.report.summarizer.calls for fitted in requests) < 15


def test_a_hung_server_is_waited_for_once_and_leaves_no_thread(server):
    server.answers = [HANG]
    with ctxfold.Conversation(budget=BUDGET, summarizer_wait=0.2, **server.settings()) as chat:
        reports = [chat.fit(history(turns)).report for turns in (30, 60)]
        assert our_threads()
    assert [(report.folded, report.summarizer.waited > 0) for report in reports] == [(True, True), (True, False)]
    assert not our_threads()
    check_sound(ctxfold.fit(history(), budget=BUDGET, summarizer_wait=0.2, **server.settings()), history())
    assert not our_threads()


def test_an_async_function_works_from_fit_and_stays_on_one_loop():
    loops = []

    async def summarize(prompt):
        loops.append(asyncio.get_running_loop())
        return await asyncio.to_thread(lambda: GOOD)

    async def from_inside_a_loop():
        with ctxfold.Conversation(budget=BUDGET, summarizer=lambda prompt: summarize(prompt)) as chat:
            return [summary_of(chat.fit(history(turns))) for turns in (30, 60)]

    before = set(threading.enumerate())
    assert asyncio.run(from_inside_a_loop()) == [GOOD, GOOD]
    assert loops[0] is loops[1] and loops[0].is_closed()
    assert summary_of(ctxfold.fit(history(), budget=BUDGET, summarizer=summarize)) == GOOD
    assert set(threading.enumerate()) <= before


def test_afit_runs_an_async_function_on_the_callers_loop_and_keeps_that_free():
    async def main():
        asked, answer = asyncio.Event(), asyncio.get_running_loop().create_future()

        async def summarize(prompt):
            asked.set()
            return await answer

        with ctxfold.Conversation(budget=BUDGET, summarizer=summarize) as chat:
            fitting = asyncio.create_task(chat.afit(history()))
            await asked.wait()
            answer.set_result(GOOD)
            return await fitting

    assert summary_of(asyncio.run(main())) == GOOD


def test_closing_ends_a_wait_and_cancels_the_task_on_the_callers_loop():
    async def main():
        asked, cancelled = asyncio.Event(), asyncio.Event()

        async def summarize(prompt):
            asked.set()
            try:
                await asyncio.Event().wait()
            finally:
                cancelled.set()

        chat = ctxfold.Conversation(budget=BUDGET, summarizer=summarize, summarizer_wait=3600, summarizer_timeout=3600)
        fitting = asyncio.create_task(chat.afit(history()))
        await asked.wait()
        chat.close()
        check_sound(await fitting, history())
        await asyncio.wait_for(cancelled.wait(), 20)
        assert asyncio.all_tasks() == {asyncio.current_task()}

    asyncio.run(main())
    assert not our_threads()


def test_a_loop_for_each_request_loses_only_the_call_under_way():
    stuck = [True]

    async def summarize(prompt):
        await asyncio.sleep(3600 if stuck and stuck.pop() else 0)
        return GOOD

    with ctxfold.Conversation(budget=BUDGET, summarizer=summarize, summarizer_wait=1) as chat:
        asyncio.run(chat.afit(history()))
        let_finish()
        assert summary_of(asyncio.run(chat.afit(history(60)))) == GOOD
