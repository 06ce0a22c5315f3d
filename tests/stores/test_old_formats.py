"""Every format that was ever released still opens, with all that it holds."""

import json
import shutil

import pytest

from ctxfold import Conversation, RefError
from ctxfold.stores.sqlite_schema import MIGRATIONS
from tests.chats import assistant, text_of, user
from tests.stores import make_fixture as made
from tests.stores.helpers import query_file


@pytest.fixture(params=range(1, len(MIGRATIONS) + 1))
def old(request, path):
    shutil.copy(made.FOLDER / f"{request.param}.db", path)
    assert query_file(path, "PRAGMA user_version") == [(request.param,)]
    return path


@pytest.fixture
def chat(old):
    with Conversation("long", store=old, **made.SETTINGS) as opened:
        yield opened


def test_its_messages_are_behind_their_refs(chat):
    assert [chat.expand(ref) for ref in ("m1", "m5.1", "m286")] == [made.RULE, made.REPORT, "The puffins have left."]
    assert chat.expand("m288") == made.HISTORY[-1]["content"]


def test_its_pins_are_in_force(chat):
    assert [(pin.ref, pin.text, pin.given) for pin in chat.pins] == [
        ("p1", made.GIVEN_PIN, True),
        ("p3", made.RULE, False),
    ]


def test_its_abandoned_branch_stays_gone(old, chat):
    assert query_file(old, "SELECT number FROM messages WHERE text LIKE '%swordfish%'") == [(287,)]
    assert chat.search("swordfish") == []
    with pytest.raises(RefError):
        chat.expand("m287")


@pytest.mark.parametrize(("query", "ref"), [("breed an axolotl", "m3"), ("INV-20417", "m5"), ("puffin", "m286")])
def test_its_word_index_finds_them(chat, query, ref):
    assert chat.search(query)[0].ref.partition(".")[0] == ref


def test_its_vectors_are_used(old):
    count = "SELECT count(*) FROM vectors"
    before = query_file(old, count)
    with Conversation("long", store=old, embedder=made.embed, **made.SETTINGS) as chat:
        assert chat.search("salamander")[0].ref == "m3"
    assert query_file(old, count) == before


def test_its_dates_documents_and_awkward_text_are_kept(old):
    with Conversation("dated", store=old, **made.SETTINGS) as chat:
        hit = chat.search("钥匙")[0]
        assert (hit.ref, hit.text, hit.at) == ("m1", made.CHINESE, made.SAID_AT)
        assert [chat.expand("m2"), chat.expand("m3")] == [made.AWKWARD, made.DOCUMENT]


def test_its_fold_stands_and_the_conversation_goes_on(old, chat):
    [(fold,)] = query_file(old, "SELECT body FROM decisions WHERE kind = 'fold' ORDER BY position DESC LIMIT 1")
    result = chat.fit(made.HISTORY)
    assert not result.report.folded
    assert made.GIVEN_PIN in json.loads(fold)["warm"] in text_of(result.messages)
    chat.fit([*made.HISTORY, assistant("Axolotls."), user("And I keep geckos.")])
    assert chat.search("gecko")[0].ref == "m290"
