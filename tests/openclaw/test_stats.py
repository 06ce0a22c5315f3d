from tests.cli.running import output
from tests.openclaw.claw import call, long_history, reply, result, user


def test_each_reply_of_a_turn_is_counted_once_and_openclaws_own_price_is_no_reported_cost(session):
    session.turn(long_history(2), "Well?")
    usage = {"input": 100, "cacheRead": 900, "output": 5, "cost": {"total": 3}}
    turn = [
        user("Well?"),
        reply(call("c"), usage=usage),
        result("c", "ok"),
        reply("Yes.", usage=usage | {"input": 120}),
    ]
    for _ in range(2):
        session.commit(turn)
    store, id = session.host.state_dir / "ctxfold" / "conversations.db", f"main/{session.names['sessionId']}"
    reported = output("stats", "--store", str(store), "--id", id, "--json")["reported"]
    assert [reported[name] for name in ("replies", "input_tokens", "cache_read_tokens", "cost")] == [
        2,
        2020,
        1800,
        None,
    ]
