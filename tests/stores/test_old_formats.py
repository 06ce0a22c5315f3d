"""Every format that was ever released still opens, with all that it holds."""

import json
from itertools import count

import pytest

from ctxfold import Conversation, RefError
from ctxfold.stores.base import FORMAT
from tests.chats import assistant, prose, text_of, user
from tests.memory.samples import stored
from tests.stores import make_fixture as made
from tests.stores.helpers import FORMATS, format_of, query_store, restore

RELEASED = sorted(int(file.stem) for file in FORMATS.glob("*.db"))


@pytest.fixture(params=RELEASED)
def version(request):
    return request.param


@pytest.fixture
def old(location, version):
    restore(location, version)
    return location


@pytest.fixture
def chat(old):
    with Conversation("long", store=old, **made.SETTINGS) as opened:
        yield opened


def test_every_format_has_a_fixture():
    assert list(range(1, FORMAT + 1)) == RELEASED


def test_it_is_brought_to_the_current_format(old, chat):
    assert format_of(old) == FORMAT


def test_its_messages_are_behind_their_refs(chat):
    assert [chat.expand(ref) for ref in ("m1", "m5.1", "m286")] == [made.RULE, made.REPORT, "The puffins have left."]
    assert chat.expand("m288") == made.HISTORY[-1]["content"]


def test_its_pins_are_in_force(chat, version):
    assert [(pin.ref, pin.text, pin.given) for pin in chat.pins] == [
        ("p1", made.GIVEN_PIN, True),
        ("p1.1", made.RULE, False),
    ]
    assert chat.expand("p3" if version == 1 else "p1.1") == made.RULE  # the ref that its release gave it


def test_its_abandoned_branch_stays_gone(old, chat):
    [(body,)] = query_store(old, "SELECT body FROM journal WHERE kind = 'message' AND body LIKE '%swordfish%'")
    assert json.loads(body)["number"] == 287
    assert chat.search("swordfish") == []
    with pytest.raises(RefError):
        chat.expand("m287")


@pytest.mark.parametrize(("query", "ref"), [("breed an axolotl", "m3"), ("INV-20417", "m5"), ("puffin", "m286")])
def test_its_word_index_finds_them(chat, query, ref):
    assert chat.search(query)[0].ref.partition(".")[0] == ref


def test_it_is_searched_by_meaning_and_embedded_again_only_after_a_migration(old, version):
    vectors = "SELECT count(*) FROM vectors"
    before = query_store(old, vectors)
    with Conversation("long", store=old, embedder=made.embed, **made.SETTINGS) as chat:
        assert chat.search("salamander")[0].ref == "m3"
    assert query_store(old, vectors) == before or version < FORMAT


def test_its_dates_documents_and_awkward_text_are_kept(old):
    with Conversation("dated", store=old, **made.SETTINGS) as chat:
        hit = chat.search("钥匙")[0]
        assert (hit.ref, hit.text, hit.at) == ("m1", made.CHINESE, made.SAID_AT)
        assert [chat.expand("m2"), chat.expand("m3")] == [made.AWKWARD, made.DOCUMENT]


def test_its_fold_stands_and_the_conversation_goes_on(old, chat):
    [(fold,)] = query_store(old, "SELECT body FROM journal WHERE kind = 'fold' ORDER BY position DESC LIMIT 1")
    result = chat.fit(made.HISTORY)
    assert not result.report.folded
    assert made.GIVEN_PIN in json.loads(fold)["warm"] in text_of(result.messages)
    chat.fit([*made.HISTORY, assistant("Axolotls."), user("And I keep geckos.")])
    assert chat.search("gecko")[0].ref == "m290"


def test_it_sends_what_its_release_sent_until_its_next_fold(chat, version):
    sent = json.loads((FORMATS / f"{version}.json").read_text(encoding="utf-8"))
    history = list(made.HISTORY)
    for turn in count():
        result = chat.fit(history)
        if result.report.folded:
            break
        assert result.messages[: len(sent)] == sent
        history += [assistant(prose(turn, 10)), user("Go on.")]
    assert turn > (1 if version == 1 else 0)  # the fold of format 2 made room for excerpts, and ends with their turn
    assert made.GIVEN_PIN in text_of(result.messages)


def test_it_joins_a_user_and_forgets(old):
    Conversation("long", store=old, user="ann", **made.SETTINGS).close()
    with Conversation("new", store=old, user="ann", **made.SETTINGS) as new:
        [hit] = [hit for hit in new.search("neighbour breeding axolotls") if "axolotls" in hit.text]
        assert (hit.conversation, new.search("swordfish")) == ("long", [])
        new.forget(hit.ref)
    assert b"axolotl" not in stored(old)


@pytest.mark.parametrize("version", [version for version in RELEASED if version >= 2])
def test_its_users_chats_remember_one_another_and_not_what_was_forgotten(old):
    [(recalled,)] = query_store(old, "SELECT body FROM journal WHERE conversation = 'asked' AND kind = 'recall'")
    with Conversation("asked", store=old, **made.OF_ANN) as asked:
        sent = text_of(asked.fit(made.ASKED).messages)
        assert "c1.m10 user: I'm allergic to peanuts." in sent and "4417" in sent
        assert json.loads(recalled).get("text", "") in sent
        hit = asked.search("4417")[0]
        assert (hit.conversation, hit.ref, asked.expand("c1.m13")) == ("told", "c1.m14", made.TOLD[5]["content"])
    with Conversation("told", store=old, **made.OF_ANN) as told:
        assert told.fit(made.EDITED).messages[4:] == [user("[forgotten]"), *made.EDITED[5:]]
    assert b"zebraquartz" not in stored(old)
