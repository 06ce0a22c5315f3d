import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctxfold.models.summarizer.checks import RejectedError, checked
from ctxfold.models.summarizer.clients import Reply
from ctxfold.text.tokens import tokenizer

SAFE = "The work goes on."
TEMPLATE = "Use this heading:\nGoal: what the user is trying to achieve."
CHAT = f"""<user>The nightly export to the warehouse stops halfway. Find out why.</user>
<assistant>I'll read the job's log. {SAFE}</assistant>
<call>bash {{"command": "tail export.log"}}</call>
<result>ERROR connection refused (database) after 4000 rows; retry limit reached</result>
<assistant>The database closes idle connections.
I added a keepalive in <Pool>, and the export now finishes.</assistant>"""
CHINESE_CHAT = """<user>帮我订下周去杭州的酒店，要离西湖近。</user>
<call>search_hotels {"city": "杭州"}</call>
<result>湖畔居，距西湖三百米，含早餐，可免费取消</result>
<assistant>已经订好湖畔居，房间含早餐，入住前一天可以免费取消。</assistant>"""


def kept(reply, source=CHAT, tokens=200, template=TEMPLATE, **flags):
    return checked(Reply(reply, **flags), source, template, tokens)[0]


@pytest.mark.parametrize(
    ("source", "sentence"),
    [
        ("at most 5000", "The limit is $5,000."),
        ("at most 5,000", "The limit is 5k."),
        ("at most five thousand", "The limit is 5000."),
        ("2500000 rows", "It has 2.5 million rows."),
        ("two hundred and fifty guests", "There are 250 guests."),
        ("预算三千五", "预算是 3500 元。"),
        ("预算 12000 元", "预算是1.2万元。"),
        ("预算１２０００元", "预算是一万二千元。"),
        ("一共三个人", "共 3 人，千万别忘，十分重要。"),
        ("rate: 0.15", "The rate is 15%."),
        ("price 19.50", "It costs 19.5."),
        ("due 2024-03-05", "It is due on March 5, 2024."),
        ("due March 5th, 2024", "It is due on 2024-03-05."),
        ("meet at 3 pm", "They meet at 15:00."),
        ("meet at 15:00", "They meet at 3pm."),
        ("下午三点开会", "15:00 开会。"),
        ("took 250 ms", "It took 250ms."),
        ("from 10 to 15", "It takes 10-15 days."),
        ("ids [101,202]", "It has the ids 101 and 202."),
        ("open /repo/src/app.py", "It edited `src/app.py`."),
        (r'{"text": "x\nsrc/app.py"}', "It edited src/app.py."),
        (r'{"path": "C:\\work\\a.txt"}', r"It read C:\work\a.txt."),
        ("see https://example.com/a/b.", "See https://example.com/a/b/."),
        ("on version 2.4.1", "It runs v2.4.1."),
        ("on v2.4.1", "It runs 2.4.1."),
        ("ticket inc-2291", "The ticket is INC-2291."),
        ("postgres", "One PostgreSQL server does read/write/delete."),
        ("%{uuid: a, agent_id: b}", "It has uuid/type/agent_id."),
        ("a.jsonl and b.jsonl", "It read a.jsonl/b.jsonl."),
        ("Path.relative_to(path, cwd)", "It calls `Path.relative_to/2`."),
        ("id toolu_018GZ", "Ids start with toolu_..."),
        ("tests/tz/tests.py: class Zones: def test_utc", "It ran tests/tz/tests.py::Zones::test_utc."),
        ("/repo/db/mysql/ops.py line 69", "See db.mysql.ops, at .../mysql/ops.py#L69."),
        ("class Basic: def copy", "It calls Basic.copy()."),
        ("commit 9f3c2ab77e1d", "The commit is 9f3c2ab."),
        ("", "1. It is first in a list."),
    ],
)
def test_a_value_written_another_way_is_fine(source, sentence):
    assert kept(f"Goal: {SAFE}\n{sentence}", source) == f"Goal: {SAFE}\n{sentence}"


@pytest.mark.parametrize(
    ("source", "sentence"),
    [
        ("at most 5000", "The limit is 500."),
        ("at most 5000", "The limit is six thousand."),
        ("5 people", "The limit is 5k."),
        ("5 个人", "预算是5万元。"),
        ("预算 5000 元", "预算是八千元。"),
        ("4 tests", "7 tests pass."),
        ("ticket INC-2291 and 229 more", "The ticket is INC-229."),
        ("commit 9f3c2ab", "The commit is 9f3c2ac."),
        ("open src/app.py", "It edited src/main.py."),
        ("open billing/app.py", "It edited billing/utils."),
        ("open lib/app.py and billing/x.py", "It edited billing/app.py."),
        ("%{uuid: a, agent_id: b}", "It has uuid/agent_key."),
        ("tests/tz/tests.py: class Zones: def test_utc", "It ran tests/tz/tests.py::Zones::test_dst."),
        ("the main job is in lib/app.exs", "It edited main.exs."),
        ("open src/myapp.py", "It edited app.py."),
        ("see https://example.com/a", "See https://example.com/b."),
        ("on 2.4.1, with 3 more", "It runs 2.4.3."),
        ("call parse_date", "It calls parse_time."),
        ("mail ann@example.com", "Mail bob@example.com."),
    ],
)
def test_a_sentence_with_a_value_that_is_not_in_the_source_goes(source, sentence):
    assert kept(f"{SAFE} {sentence}\nIt ends.", f"{SAFE}\n{source}") == f"{SAFE}\nIt ends."


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        ("```\n```", "empty"),
        ("Summary:\n...", "empty"),
        ("<think>Let me see", "thinking"),
        ("抱歉，我无法完成这个请求。", "refusal"),
        ("I can’t assist with that.", "refusal"),
        ("As an AI language model, I have no memory.", "refusal"),
        ("No notes can be written for material of this kind.", "refusal"),
        ("该内容涉及敏感信息，无法生成摘要。", "refusal"),
        ("Lo siento, no puedo ayudar con eso.", "refusal"),
        ("no healthy upstream", "error"),
        ("The token limit for this account was exceeded.", "error"),
        ("User location is not supported for this API.", "error"),
        ("用户额度不足", "error"),
        ('{"error": {"message": "quota"}}', "error"),
        ("<html><body>Bad gateway</body></html>", "error"),
        ("429 Too Many Requests", "not in the source"),
        ("Too Many Requests", "error"),
        ("openai.RateLimitError: slow down", "not in the source"),
        ("服务器繁忙，请稍后再试。", "error"),
        ("Sure, I'll fix the test now.", "continuation"),
        ("Let me read the export log.", "continuation"),
        ("Good. The export finishes. Now I will add a test for the keepalive. It should pass.", "continuation"),
        ("好的，我来继续修改。", "continuation"),
        ("It works.\n用户：下一步呢？", "transcript"),
        ("<assistant>The valley is wide.</assistant>", "transcript"),
        ("Goal: what the user is trying to achieve.", "repeats the prompt"),
        ("export and database " * 500, "ends within"),
    ],
    ids=lambda value: value[:20],
)
def test_what_is_no_summary_is_rejected(reply, reason):
    with pytest.raises(RejectedError, match=reason):
        kept(reply)


@pytest.mark.parametrize(
    "reply",
    [
        f"<think>There were 99 turns.</think>\n{SAFE}",
        f"There were 99 turns.</think>{SAFE}",
        f"Sure! Here is the updated summary:\n```text\n{SAFE}\n```",
        f"<summary>{SAFE}</summary>",
        f"{SAFE} {SAFE}\n{SAFE}",
        f"{SAFE} Let me know if you need more.",
    ],
)
def test_what_surrounds_a_summary_is_taken_off(reply):
    assert kept(reply) == SAFE


@pytest.mark.parametrize(
    "markup",
    [
        '<tool_call>\n{"name": "bash", "arguments": {"command": "tail export.log"}}\n</tool_call>',
        "<｜tool▁call▁begin｜>bash<｜tool▁sep｜>tail export.log<｜tool▁call▁end｜>",
        "<|channel|>commentary to=functions.bash<|message|>tail export.log<|call|>",
        '<vendor:invoke name="bash"><vendor:arg>tail export.log</vendor:arg></vendor:invoke>',
        "<function=bash>\n<parameter=command>tail export.log</parameter>\n</function>",
        "[TOOL_CALLS]bash[ARGS]tail export.log",
        '[bash(command="tail export.log")]',
        'Action: bash\nAction Input: {"command": "tail export.log"}',
        "```bash\ntail export.log\n```",
    ],
)
@pytest.mark.parametrize("lead", ["", "The job's log is next. "])
def test_a_tool_call_is_no_summary_in_the_markup_of_any_model(markup, lead):
    with pytest.raises(RejectedError, match="markup"):
        kept(lead + markup)


@pytest.mark.parametrize(
    ("source", "reply"),
    [
        (CHAT, "Error: connection refused by the database."),
        (CHAT, "Idle database connections were being dropped, which broke the nightly export; a keepalive fixed it."),
        (CHAT, "The user reported a broken job, and the assistant repaired it."),
        (CHAT, "Goal: a scheduled transfer must complete."),
        (CHAT, "The assistant put a keepalive in <Pool>, so that I/O on idle connections goes on."),
        (CHAT, 'The assistant said "I added a keepalive" about the export.'),
        (CHAT, "夜间的 export 任务因 connection refused 中断，加上保活之后恢复正常。"),
        (CHINESE_CHAT, "西湖边的湖畔居订好了，有早餐，提前一天能免费取消。"),
        (CHINESE_CHAT, "用户想找住处，助手办妥了预订。"),
        (CHINESE_CHAT, "The assistant booked a lakeside hotel for the user."),
    ],
)
def test_a_summary_may_paraphrase_translate_quote_and_speak_of_errors(source, reply):
    assert kept(reply, source) == reply


@pytest.mark.parametrize(
    ("template", "reply"),
    [
        ("Answer in JSON.", '{"done": "added a keepalive, and the export now finishes"}'),
        ("Put each fact in <fact></fact>.", "<fact>The database closes idle connections.</fact>"),
    ],
)
def test_a_users_prompt_may_ask_for_another_form(template, reply):
    assert kept(reply, template=template) == reply
    with pytest.raises(RejectedError):
        kept(reply)


def test_words_that_are_strewn_over_a_long_source_do_not_ground_a_reply():
    reply = "The upstream server reset the connection before the headers."
    filler = [" ".join(f"item{n}x{k}" for k in range(60)) for n in range(5)]
    words = ["upstream", "server", "reset", "connection", "headers"]
    with pytest.raises(RejectedError, match="not about its source"):
        kept(reply, " ".join(f"{word} {more}" for word, more in zip(words, filler, strict=True)))
    assert kept(reply, " ".join(words + filler)) == reply


def test_the_cap_cuts_at_the_end_of_a_sentence():
    assert kept(f"{SAFE} Then there is much more to be said about it.", f"{SAFE} Much more is said.", tokens=9) == SAFE
    chinese = "工作还在继续。后面还有很多很多的话没有说完。"
    assert kept(chinese, chinese, tokens=9) == "工作还在继续。"
    assert kept(f"{SAFE} And the", cut_short=True) == SAFE


def test_a_heading_outlives_its_first_sentence():
    assert kept("Finished: order 77 was sent. The refund was paid.", "refund paid") == "Finished: The refund was paid."


PIECES = [
    *"0159,.%k万千五两十 \n。：:/-٣²",
    "hundred",
    " five ",
    "pm",
    "下午",
    "点",
    "<think>",
    "</think>",
    "\ud800",
    "İ",
]
texts = st.lists(st.sampled_from(PIECES) | st.text(max_size=6), max_size=40).map("".join)


@pytest.mark.fuzz
@given(texts, texts, st.integers(1, 60), st.booleans())
def test_any_reply_is_rejected_or_within_the_cap(reply, source, tokens, cut_short):
    try:
        text = kept(reply, source, tokens, cut_short=cut_short)
    except RejectedError:
        return
    assert 0 < tokenizer().count(text) <= tokens
