"""What each agent's log says was billed."""

from tests.agent_logs.entries import GEMINI_HEADER, PI_HEADER, claude, codex, codex_says, gemini, pi, read, text


def billed(*entries):
    return [(one.input, one.cache_read, one.cache_write, one.output, one.purpose) for one in read(*entries).usage]


def claude_reply(uuid, parent, reply_id, output, **more):
    entry = claude(uuid, parent, "assistant", [text("Yes.")], **more)
    usage = {"input_tokens": 2, "cache_read_input_tokens": 900, "cache_creation_input_tokens": 98}
    entry["message"] |= {"id": reply_id, "usage": usage | {"output_tokens": output}}
    return entry


def test_claude_code_counts_a_reply_once_and_sets_side_chains_and_abandoned_replies_aside():
    assert billed(
        claude("1", None, "user", "Go"),
        claude_reply("x", "1", "edited away", 5),
        claude_reply("2", "1", "kept", 1),
        claude_reply("3", "2", "kept", 40),
        claude_reply("s", None, "a subagent's", 7, isSidechain=True),
    ) == [(1000, 900, 98, 5, "aside"), (1000, 900, 98, 40, ""), (1000, 900, 98, 7, "aside")]


def test_pi_has_paid_for_a_reply_that_was_aborted():
    usage = {"input": 2, "cacheRead": 900, "cacheWrite": 98, "output": 40, "cost": {"input": 0.1, "total": 0.3}}
    replies = [pi("assistant", [text("Yes.")], stopReason=reason, usage=usage) for reason in ("aborted", "stop")]
    assert billed(PI_HEADER, pi("user", "Go"), *replies) == [(1000, 900, 98, 40, "aside"), (1000, 900, 98, 40, "")]


def test_codex_repeats_its_counts():
    def count(total):
        last = {"input_tokens": 1000, "cached_input_tokens": 900, "output_tokens": 40, "reasoning_output_tokens": 30}
        info = {"last_token_usage": last, "total_token_usage": {"total_tokens": total}}
        return codex("event_msg", type="token_count", info=info)

    assert billed(codex_says("user", "Go"), count(1040), count(1040), count(2080)) == [(1000, 900, 0, 40, "")] * 2


def test_gemini_cli_counts_thoughts_as_output():
    reply = gemini("2", "gemini", "Yes.", tokens={"input": 1000, "cached": 900, "output": 10, "thoughts": 30})
    assert billed(GEMINI_HEADER, gemini("1", "user", "Go"), reply) == [(1000, 900, 0, 40, "")]
