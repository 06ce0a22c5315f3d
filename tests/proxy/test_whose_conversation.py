import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from click.testing import CliRunner

from ctxfold.cli import main
from ctxfold.settings import RECALL_TOOL
from ctxfold.stores import open_store
from tests.chats import assistant, prose, small_talk, system, user
from tests.proxy.clients import APIS, post
from tests.proxy.provider import Say

QUESTION = user("Earlier we talked about the heron. Where did it nest?")
NOTICE = user("<<<BEGIN_OPENCLAW_INTERNAL_CONTEXT>>> nothing new")


def secret(place):
    return [user("Tell me of the heron."), assistant(f"{prose(1, 5)} The heron nests in {place}. {prose(2, 5)}")]


def conversation(url, messages, **keywords):
    return post(url, messages, **keywords).headers["x-ctxfold-id"]


def play(url, history, tail=lambda question: [question]):
    """Sends each request that led to this history, and gives their conversations."""
    ends = [index for index, message in enumerate(history) if message["role"] == "user"]
    return [conversation(url, [*history[:end], *tail(history[end])]) for end in ends]


def looks_everywhere(seen):
    if "Where did it nest" not in seen.last:
        return Say("Noted.")
    return Say(calls=[(RECALL_TOOL, {"query": "heron"}), *((RECALL_TOOL, {"ref": f"m{n}"}) for n in range(1, 70))])


def sent_since(provider, start):
    return b"".join(seen.content for seen in provider.seen[start:])


@pytest.mark.parametrize(
    ("first", "second", "same_owner"),
    [
        ({"authorization": "Bearer a"}, {"authorization": "Bearer b"}, False),
        ({"authorization": "Bearer a"}, {}, False),
        ({"api-key": "a"}, {"api-key": "b"}, False),
        ({"cookie": "sid=a"}, {"cookie": "sid=b"}, False),
        ({"cookie": "who=a; AWSALB=1"}, {"cookie": "AWSALB=2; who=a"}, True),
        ({"api-key": "unused", "cookie": "session=a"}, {"api-key": "unused", "cookie": "session=b"}, False),
        ({"x-ctxfold-user": "bo", "cookie": "sid=a"}, {"x-ctxfold-user": "bo", "cookie": "sid=b"}, True),
        ({"api-key": "a", "cookie": "seen=1"}, {"api-key": "a", "cookie": "seen=2"}, True),
        ({"x-api-key": "gateway", "x-auth-token": "a"}, {"x-api-key": "gateway", "x-auth-token": "b"}, False),
        ({"x-portkey-virtual-key": "a"}, {"x-portkey-virtual-key": "b"}, False),
        ({"x-api-key": "a", "idempotency-key": "1"}, {"x-api-key": "a", "idempotency-key": "2"}, True),
        ({"authorization": "Bearer a"}, {"x-api-key": "a"}, True),
        ({"x-api-key": "a", "x-ctxfold-user": "安".encode()}, {"x-api-key": "a", "x-ctxfold-user": "bo"}, False),
        ({"x-api-key": "a", "x-ctxfold-user": "bo"}, {"x-api-key": "b", "x-ctxfold-user": "bo"}, False),
        ({"x-api-key": "old", "x-tenant": "acme"}, {"x-api-key": "new", "x-tenant": "acme"}, True),
        ({"x-api-key": "a", "x-tenant": "acme"}, {"x-api-key": "a", "x-tenant": "apex"}, False),
        ({"x-tenant": "acme"}, {"x-api-key": "acme"}, False),
    ],
)
def test_only_its_owner_recalls_from_a_conversation(proxy, provider, first, second, same_owner):
    url, history = proxy(budget=2000, owner_header="X-Tenant"), [*secret("Oxbow"), *small_talk(10)]
    post(url, history[:-1], headers={"x-ctxfold-id": "one", **first})
    post(url, [*history[-6:], QUESTION], headers={"x-ctxfold-id": "one", **second})  # a client that drops old turns

    assert (b"Oxbow" in provider.seen[1].content) is same_owner
    assert "x-tenant" not in provider.seen[0].headers


def test_an_owner_header_counts_only_where_it_is_configured(proxy):
    url = proxy(budget=500)
    one, two = (conversation(url, [user("Hi")], headers={"x-api-key": key, "x-tenant": "acme"}) for key in "ab")
    assert one != two


@pytest.mark.parametrize(
    ("headers", "name"),
    [
        ({"x-ctxfold-id": "预算 1".encode(), "thread-id": "t"}, "%E9%A2%84%E7%AE%97%201"),
        ({"thread-id": "t", "session-id": "s"}, "t"),
        ({"session_id": "s"}, "s"),
        ({"x-claude-code-session-id": "s", "x-claude-code-agent-id": "a"}, "s/a"),
    ],
)
def test_headers_name_the_conversation(proxy, headers, name):
    tools = [{"type": "function", "function": {"name": "read"}}]
    assert conversation(proxy(budget=500), [user("Hi")], headers=headers, tools=tools) == name


def test_claude_codes_errands_stay_out_of_its_conversation(proxy):
    assert conversation(proxy(budget=500), [user("Name it.")], headers={"x-claude-code-session-id": "s"}) != "s"


def test_what_codex_compacts_away_can_still_be_recalled(proxy, provider):
    url, history, headers = proxy(budget=3000), [*secret("Oxbow"), *small_talk(10)], {"thread-id": "t"}
    metadata = {"x-codex-turn-metadata": json.dumps({"request_kind": "compaction"})}
    post(url, [*history, user("Summarize.")], "responses", headers | metadata)
    post(url, [user("We described some scenes."), QUESTION], "responses", headers)
    assert b"Oxbow" in provider.seen[1].content


@pytest.mark.parametrize("alike", [0, 1, 14], ids=["nothing", "a greeting", "past a fold"])
def test_chats_that_open_alike_never_recall_from_each_other(proxy, provider, alike):
    url, opening = proxy(budget=1500, recall_tool=True), [system(), *small_talk(alike, 100)]
    chats = {place: [*opening, *secret(place), *small_talk(12), QUESTION] for place in ("Oxbow", "Tarn")}
    provider.script = looks_everywhere
    for end in range(2, len(chats["Tarn"]) + 1, 2):
        for place, history in chats.items():
            start = len(provider.seen)
            assert post(url, history[:end]).is_success
            sent = sent_since(provider, start)
            assert all(other.encode() not in sent for other in chats if other != place)
            assert history[end - 1] is not QUESTION or place.encode() in sent


def test_a_chat_that_repeats_itself_is_not_taken_for_the_end_of_another(proxy, provider):
    url, again = proxy(budget=1000), small_talk(1)
    play(url, [*again * 12, *secret("Oxbow"), *again * 16])
    start = len(provider.seen)
    post(url, [*again * 14, QUESTION])
    assert b"Oxbow" not in sent_since(provider, start)


def test_chats_on_one_template_get_a_conversation_each_even_at_once(proxy, tmp_path):
    urls = [proxy(budget=1000, store=tmp_path / "memory.db") for _ in range(2)]
    template = small_talk(20)

    def chat(n):
        history = [*template, user(f"Case {n}"), assistant("Seen."), user("Next."), assistant("Seen."), user("More.")]
        return {conversation(urls[(n + step) % 2], history[: len(template) + step]) for step in (1, 3, 5)}

    with ThreadPoolExecutor(6) as pool:
        names = list(pool.map(chat, range(6)))
    assert [len(found) for found in names] == [1] * 6
    assert len(set.union(*names)) == 6


def test_a_greeting_does_not_lead_into_the_chat_that_began_with_it(proxy):
    url, opening = proxy(budget=1000), [user("Hi"), assistant("Hello!")]
    first = play(url, [*opening, user("One"), assistant("Yes."), user("Two")])
    second = play(url, [*opening, user("Uno"), assistant("Yes."), user("Dos")])

    assert len(set(first)) == len(set(second[1:])) == 1
    assert first[0] not in second


@pytest.mark.parametrize(
    "tail",
    [
        lambda question: [question, NOTICE],
        lambda question: [user(f"<context>{prose(0, 2)}</context> {question['content']}")],
    ],
    ids=["a passing notice", "a wrapped question"],
)
def test_a_client_that_rewrites_its_tail_keeps_its_conversation_and_its_folds(proxy, lines, tail):
    names = play(proxy(budget=1500), small_talk(30), tail)
    assert len(set(names[1:])) == 1
    assert 1 <= sum(line["action"] == "folded" for line in lines()) <= 6


def test_a_retry_an_edit_and_a_new_system_prompt_keep_the_fold(proxy, provider):
    url, history = proxy(budget=1500), [system("It is Monday."), *small_talk(16)]
    (name,) = set(play(url, history))
    last = provider.seen[-1]

    assert conversation(url, history[:-1]) == name
    assert provider.seen[-1].content == last.content
    for changed in ([*history[:-4], user("No, another.")], [system("It is Tuesday."), *history[1:], user("Go on.")]):
        assert conversation(url, changed) == name
        assert provider.seen[-1].messages[1] == last.messages[1]


def test_the_proxys_own_records_hold_no_text_and_nothing_holds_the_key(proxy, tmp_path, caplog, lines):
    url = proxy(budget=1000, store=tmp_path / "memory.db")
    for end in (1, 3, 41):
        post(url, small_talk(21)[:end], headers={"authorization": "Bearer sk-hidden"}, path="?key=sk-hidden")

    with closing(open_store(tmp_path / "memory.db")) as store:
        own = [
            store.conversation(listing.namespace, listing.id).read(0)
            for listing in store.conversations("ctxfold-proxy")
        ]
        assert len([listing for listing in store.conversations() if listing.messages]) == 1
    assert own
    assert "scene" not in json.dumps(own) + caplog.text
    assert not any(b"sk-hidden" in path.read_bytes() for path in tmp_path.iterdir())
    assert "sk-hidden" not in json.dumps(lines())


@pytest.mark.parametrize("name", ["user:42", "预算 1", "100%", "%00"])
def test_the_id_in_a_response_names_the_same_conversation(proxy, name):
    url = proxy(budget=500)
    given = conversation(url, [user("Hi")], headers={"x-ctxfold-id": name.encode()})
    assert conversation(url, [user("Hi")], headers={"x-ctxfold-id": given}) == given


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("goes_on", ["Millrace", "Oxbow"])
def test_a_lookup_does_not_reach_a_chat_that_differs_only_in_its_system_prompt(proxy, provider, api, goes_on):
    def send(prompt, messages):
        key = {"anthropic": "system", "responses": "instructions"}.get(api)
        post(url, messages if key else [system(prompt), *messages], api, **({key: prompt} if key else {}))
        return provider.seen[-1].content

    url, opening = proxy(budget=2000, recall_tool=True), [user("Where is my order?")]
    replies = iter([Say("Sent."), Say(calls=[(RECALL_TOOL, {"query": "parcel for Oxbow"})])])
    provider.script = lambda seen: next(replies, Say("Sent."))
    for place in ("Millrace", "Oxbow"):
        send(f"The customer lives in {place}.", opening)
    sent = send(f"The customer lives in {goes_on}.", [*opening, assistant("Sent."), user("When?")])

    assert (b"parcel for Oxbow" in sent) is (goes_on == "Oxbow")
    assert provider.refused == []


def test_the_proxys_own_records_are_listed_only_if_named(proxy, tmp_path):
    def namespaces(*flags):
        listed = CliRunner().invoke(main, ["list", "--store", str(tmp_path / "memory.db"), "--json", *flags])
        return [row["namespace"].partition("/")[0] for row in json.loads(listed.stdout)]

    post(proxy(budget=500, store=tmp_path / "memory.db"), [user("Hi")])
    assert namespaces() == ["default"]
    assert namespaces("--namespace", "ctxfold-proxy") == ["ctxfold-proxy"]
