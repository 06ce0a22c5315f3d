"""Export and import."""

import io
import json
import stat

import pytest

import ctxfold
from ctxfold import ConfigError, Conversation, InputError, StoreError
from ctxfold.core.memory import transfer
from tests.chats import assistant, small_talk, text_of, user
from tests.memory.samples import KEY, stored
from tests.stores import make_fixture as made
from tests.stores.helpers import query_store, restore

LONG = [user("I'm allergic to peanuts."), assistant(f"{made.AWKWARD} \u2028 {made.CHINESE}"), *small_talk(25)]
EDITED = [user("I'm allergic to walnuts."), *LONG[1:], user("What about scene 3?")]
ASK = [user("What did I say that I am allergic to?")]


def opened(store, id, user="ann", **settings):
    return Conversation(id, store=store, user=user, budget=1500, **settings)


def fill(store):
    with opened(store, "long") as long, opened(store, "ask") as ask, opened(store, "bo", "bo") as bo:
        long.pin("Be brief.")
        long.fit(LONG, documents=[made.DOCUMENT])
        long.forget("m3")
        bo.fit([user("I keep bees.")])
        return [long.fit(EDITED).messages, ask.fit(ASK).messages]


def exported(store, **choice):
    file = io.StringIO()
    ctxfold.export_conversations(file, store=store, **choice)
    return file.getvalue()


def imported(text, store):
    return ctxfold.import_conversations(io.BytesIO(text) if isinstance(text, bytes) else io.StringIO(text), store=store)


@pytest.fixture(scope="module")
def text(tmp_path_factory):
    fill(store := tmp_path_factory.mktemp("source") / "memory.db")
    return exported(store)


def test_a_store_moves_to_postgres_and_back_and_gives_the_same_requests(path, postgres_url, tmp_path):
    sent, back = fill(path), tmp_path / "back.db"
    assert imported(exported(path), postgres_url) == (3, 0) == imported(exported(postgres_url), back)
    assert exported(path) == exported(back)
    next_requests = []
    for store in (path, postgres_url, back):
        with opened(store, "long") as long, opened(store, "ask") as ask, opened(store, "new") as new:
            assert [long.fit(EDITED).messages, ask.fit(ASK).messages] == sent
            next_requests.append((new.fit(ASK).messages, new.search("scene 3 walnuts", 20), long.search("scene 0")))
    assert "walnuts" in text_of(next_requests[0][0]) and "peanuts" not in text_of(next_requests[0][0])
    assert next_requests[0] == next_requests[1] == next_requests[2]


def test_a_store_of_format_1_moves(location, tmp_path):
    restore(location, 1)
    assert imported(exported(location), tmp_path / "new.db") == (2, 0)
    with Conversation("dated", store=tmp_path / "new.db", **made.SETTINGS) as chat:
        assert [chat.expand("m2"), chat.search("钥匙")[0].at] == [made.AWKWARD, made.SAID_AT]


def test_a_user_or_a_conversation_is_exported_alone_and_from_one_namespace(path, text):
    imported(text, path)
    with opened(path, "long", namespace="rival") as other:
        other.append(user("The kiln is hot."))
    for choice, ids in (({"user": "ann"}, {"long", "ask"}), ({"id": "long"}, {"long"}), ({"user": "bo"}, {"bo"})):
        lines = [json.loads(line) for line in exported(path, **choice).splitlines()]
        assert {line["id"] for line in lines if line["kind"] == "conversation"} == ids and "kiln" not in repr(lines)
    assert "kiln" in exported(path) and "bees" not in exported(path, namespace="rival")
    for choice in ({"user": "cy"}, {"id": "none"}, {"id": "bo", "user": "ann"}):
        with pytest.raises(StoreError):
            exported(path, **choice)


def test_importing_again_changes_nothing_and_brings_nothing_forgotten_back(location, text):
    imported(text, location)
    assert imported(text + text, location) == (0, 6) and exported(location) == text
    with opened(location, "bo", "bo") as bo:
        bo.forget("m1")
        bo.append(user("Hello."))
    assert imported(text, location) == (0, 3) and "bees" not in exported(location)


def test_a_later_export_adds_what_is_new(path, text, tmp_path):
    imported(text, path), imported(text, target := tmp_path / "target.db")
    with opened(path, "bo", "bo") as bo:
        bo.append(user("The hive is blue."))
    assert imported(exported(path), target) == (1, 2)
    with opened(target, None, "bo") as new:
        assert new.search("hive")[0].ref == "c1.m2"


def test_a_later_export_brings_what_was_forgotten_meanwhile(location, tmp_path):
    fill(source := tmp_path / "source.db")
    imported(exported(source), location)
    with opened(location, "own") as own:
        assert "walnuts" in text_of(own.fit(ASK).messages)
    history = [*ASK, assistant("I cannot say."), user("The kiln is hot.")]
    with opened(source, "ask") as ask:
        ask.forget(ask.search("allergic walnuts")[0].ref)
        sent = ask.fit(history).messages
    assert imported(exported(source), location) == (2, 1) and imported(exported(source), location) == (0, 3)
    assert b"walnuts" not in stored(location)
    with opened(location, "ask") as ask, opened(location, "own") as own:
        assert ask.fit(history).messages == sent and own.search("kiln")[0].ref == "c2.m3"


def test_a_later_export_does_not_undo_what_the_store_has_forgotten(path, text, tmp_path):
    imported(text, path), imported(text, target := tmp_path / "target.db")
    with opened(path, "bo", "bo") as bo, opened(target, "bo", "bo") as copy:
        bo.append(user("The hive is blue."))
        bo.forget("m2"), copy.forget("m1")
    with pytest.raises(InputError, match="a different conversation 'bo'"):
        imported(exported(path), target)


def test_exports_that_each_begin_with_a_byte_order_mark_may_be_joined(path, text):
    assert imported(text.encode("utf-8-sig") * 2, path) == (3, 3)


def test_a_different_conversation_of_that_id_is_refused_and_nothing_is_imported(location, text):
    with opened(location, "ask") as ask:
        ask.append(user("Something else."))
    before = exported(location)
    line = next(number for number, line in enumerate(text.splitlines(), 1) if '"id":"ask"' in line)
    with pytest.raises(InputError, match=f"line {line}: the store has a different conversation 'ask'"):
        imported(text, location)
    assert exported(location) == before and len(query_store(location, "SELECT * FROM conversations")) == 2


def test_chats_whose_numbers_are_taken_get_others_and_no_ref_names_the_wrong_one(path, text):
    with opened(path, "own") as own:
        own.append(user("The kiln is hot."))
    imported(text, path)
    with opened(path, "ask") as ask:
        sent = text_of(ask.fit(ASK).messages)
        [ref] = {line.split()[0] for line in sent.splitlines() if "walnuts" in line}
        assert ask.expand(ref) == EDITED[0]["content"] and ask.expand("c1.m1") == "The kiln is hot."


@pytest.mark.parametrize("redact", ["secrets", lambda text: text.replace(KEY, "[secret]")])
def test_an_import_is_redacted(path, tmp_path, redact):
    said = user(f"I always deploy with the key {KEY}, so remember that for me.")
    rules, history = text_of(small_talk(8)), [said, *LONG[1:], said, assistant("Yes."), user("Which key is it?")]
    (source := tmp_path / "source").mkdir()
    with opened(source / "a.db", "a") as chat:
        chat.pin(f"Use {KEY}.")
        for line in ("No key.", f"Key {KEY}."):
            request = [{"role": "system", "content": f"{line}\n{rules[:1200]}"}, *history]
            chat.fit(request, documents=[f"A: {KEY}"], context=[f"B: {KEY}"])
    for counts in ((1, 0), (0, 1)):
        assert ctxfold.import_conversations(io.StringIO(exported(source / "a.db")), store=path, redact=redact) == counts
    assert KEY[-20:] not in exported(path)
    with opened(path, "a", redact=redact) as chat:
        assert chat.fit(request).messages[0] == request[0] and "with the key [secret]," in chat.expand("m1")


def _with(field, value):
    return lambda line: json.dumps(json.loads(line) | {field: value})


@pytest.mark.parametrize(
    ("kind", "damage", "cause"),
    [
        ("export", _with("format", 9), "upgrade"),
        ("export", lambda line: '{"role": "user", "content": "Hi"}', "not a line from"),
        ("conversation", _with("created", "yesterday"), "created"),
        ("conversation", _with("number", 2**31 - 1), "number"),
        ("conversation", _with("user", "bo"), "same user"),
        ("conversation", _with("records", 10**6), "records"),
        ("message", lambda line: line[:40], "not one JSON object"),
        ("message", _with("parent", 77), "does not have"),
        ("message", _with("number", 5), "should be 1"),
        ("message", _with("raw", {"role": "user", "content": 5}), "content"),
        ("message", _with("at", "noon"), "noon"),
        ("message", _with("kind", "poem"), "poem"),
        ("message", lambda line: line.replace("allergic", "\udcff"), "not UTF-8"),
        ("fold", _with("kept", [999]), "does not have"),
        ("end", _with("conversations", 4), "had 4"),
    ],
)
def test_a_bad_file_is_refused_with_its_line(path, text, kind, damage, cause):
    lines = text.splitlines()
    index = next(index for index, line in enumerate(lines) if json.loads(line)["kind"] == kind)
    lines[index] = damage(lines[index])
    with pytest.raises(InputError, match=rf"^line {index + 1}: .*{cause}.*Nothing was imported"):
        imported("\n".join(lines).encode(errors="surrogateescape"), path)
    assert not path.exists()


def test_an_endless_file_is_refused(path, text, monkeypatch):
    monkeypatch.setattr(transfer, "MOST_CONVERSATION_BYTES", len(text.encode()))
    assert imported(text * 3, path) == (3, 6)
    with pytest.raises(InputError, match="a conversation may have"):
        imported("\n" * 2 * len(text), path)


@pytest.mark.parametrize("kept", [0, 1, 2, 10, -1])
def test_a_file_that_is_cut_short_is_refused(path, text, kept):
    with pytest.raises(InputError, match=r"^line \d+"):
        imported("\n".join(text.splitlines()[:kept]), path)


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-8", "\n\n")])
def test_a_file_is_read_as_shells_and_editors_save_it(path, text, encoding, newline):
    imported(text.replace("\n", newline).encode(encoding), path)
    assert exported(path) == text


def test_a_file_by_name_is_private_and_is_never_the_store(path, text, tmp_path):
    imported(text, path)
    assert ctxfold.export_conversations(file := tmp_path / "all.jsonl", store=path) == 3
    assert stat.S_IMODE(file.stat().st_mode) == 0o600 and ctxfold.import_conversations(file, store=path) == (0, 3)
    with pytest.raises(ConfigError, match="the store itself"):
        ctxfold.export_conversations(path, store=path)
