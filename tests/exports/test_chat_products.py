"""ChatGPT's and Claude.ai's exports, and choosing among the conversations of a file."""

import json
import zipfile
from pathlib import Path

import pytest

from tests.agent_logs.entries import outline, text
from tests.chats import assistant, prose, system, text_of, user
from tests.cli.running import output, refusal, run
from tests.exports.shapes import CHATGPT, CLAUDE_AI, SECONDS, chatgpt, chatgpt_says, claude_ai, claude_says, read
from tests.replay.replaying import replay, saved

BUDGET = ("--budget", "4000")
EXPORT = [
    chatgpt(chatgpt_says("user", title), chatgpt_says("assistant", "Yes."), title=title, id=f"id-{number}")
    for number, title in enumerate(["Trip", "Trip to 宁波", "Tax return"], 1)
]


@pytest.mark.parametrize("leaf", ["n6", None, "gone"])
def test_chatgpt_is_read_along_the_branch_that_was_shown_or_else_the_latest(leaf):
    chat = chatgpt(*CHATGPT) | {"current_node": leaf}
    chat["mapping"]["x"] = {"message": chatgpt_says("assistant", "A first try.", create_time=1), "parent": "n2"}
    history = read(chat)
    assert history.messages == read(chatgpt(*CHATGPT)).messages
    assert (history.model, history.warnings) == ("gpt-4o", ("chat.json: Left out 1 message on abandoned branches.",))


def test_chatgpts_custom_instructions_speech_and_images():
    custom = {"content_type": "user_editable_context", "user_profile": "A nurse.", "user_instructions": "Be brief."}
    heard = [{"content_type": "audio_transcription", "text": "And this?"}, {"content_type": "audio_asset_pointer"}]
    history = read(
        chatgpt(
            chatgpt_says("user", content=custom),
            chatgpt_says("user", {"content_type": "image_asset_pointer"}, *heard),
            chatgpt_says("assistant", content={"content_type": "hologram", "frames": 3}),
            chatgpt_says("assistant", "A rash."),
        )
    )
    said = user("[attachment: image]\n\nAnd this?")
    assert history.messages == [system("A nurse.\n\nBe brief."), said, assistant("A rash.")]
    assert history.warnings == (
        "chat.json: Skipped 1 unknown part, starting at message n3: 'hologram' (1).",
        "chat.json: Left out 1 attachment that the file only names.",
    )


def test_what_chatgpts_tools_say_unasked_stays_a_tools():
    page = {"content_type": "tether_quote", "title": "lease.pdf", "text": "Rent is $900."}
    uploaded = [chatgpt_says("tool", content=page, name="file.search"), chatgpt_says("tool", "All files are loaded.")]
    _, asked, answered = read(chatgpt(chatgpt_says("user", "Read it."), *uploaded)).messages
    assert asked["tool_calls"][0]["function"]["name"] == "file_search"
    assert answered["content"] == "lease.pdf\n\nRent is $900.\n\nAll files are loaded."


def test_the_record_has_the_exports_dates():
    days = [
        chatgpt_says(role, f"Day {day}." if role == "user" else prose(day, 12), create_time=SECONDS + day * 86400)
        for day in range(12)
        for role in ("user", "assistant")
    ]
    assert "[2026-03-02]\nm3 user: Day 1." in text_of(output("fit", saved([chatgpt(*days)]), "--budget", "1500"))


def test_claude_ai_holds_the_text_of_pastes_and_the_names_of_images():
    files = {"attachments": [{"file_name": "a.txt", "extracted_content": "Rent"}], "files": [{"file_name": "b.png"}]}
    history = read(claude_ai(claude_says("human", text="Read these", **files)))
    assert outline(history) == [
        ("user", "Read these", "<attachment name='a.txt'>\nRent\n</attachment>", "[attachment: b.png]")
    ]


def test_claude_ais_search_results_keep_their_sources_and_other_results_their_json():
    found = [{"type": "knowledge", "title": "Tides", "url": "https://example.org", "text": "High at 6."}, {"rows": 2}]
    turn = claude_says("assistant", {"type": "tool_use", "name": "search"}, {"type": "tool_result", "content": found})
    [result] = read(claude_ai(CLAUDE_AI[0], turn)).messages[2]["content"]
    assert result["content"] == [text("Tides\nhttps://example.org\nHigh at 6."), text('{"rows": 2}')]


def test_claude_ai_is_read_without_a_message_that_was_edited_away():
    root = "00000000-0000-4000-8000-000000000000"
    turns = [("1", root, "human"), ("2", "1", "assistant"), ("3", root, "human"), ("4", "3", "assistant")]
    chat = claude_ai(*(claude_says(who, text(id), uuid=id, parent_message_uuid=parent) for id, parent, who in turns))
    assert outline(read(chat)) == [("user", "3"), ("assistant", "4")]
    assert outline(read(chat | {"current_leaf_message_uuid": "2"})) == [("user", "1"), ("assistant", "2")]


def test_fit_says_how_to_choose_among_several():
    line = refusal("fit", saved(EXPORT))
    assert "holds 3 conversations; choose one with --conversation" in line
    assert line.endswith("#1 Trip, #2 Trip to 宁波, #3 Tax return")
    assert refusal("fit", "chat.json", "--conversation", "tri").endswith("title: #1 Trip, #2 Trip to 宁波")
    assert "no conversation has the number, id or title '9'" in refusal("fit", "chat.json", "--conversation", "9")


@pytest.mark.parametrize(("wanted", "index"), [("2", 1), ("#3", 2), ("ID-3", 2), ("trip", 0), ("宁波", 1)])
def test_one_is_chosen_by_number_id_or_title(wanted, index):
    assert output("fit", saved(EXPORT), "--conversation", wanted, *BUDGET)[0] == user(EXPORT[index]["title"])


def test_replay_takes_all_and_skips_an_empty_one():
    figures = replay(saved([*EXPORT, chatgpt(title="New chat")]), *BUDGET)
    assert [log["name"][10:] for log in figures["logs"]] == ["#1 Trip", "#2 Trip to 宁波", "#3 Tax return"]
    assert figures["warnings"][0] == "Skipped chat.json #4 New chat: holds no messages"
    assert len(replay("chat.json", "--conversation", "tri", "--conversation", "1", *BUDGET)["logs"]) == 2
    assert "would overwrite" in refusal("replay", "chat.json", "--html", "chat.json", *BUDGET)


def test_the_lines_of_a_fine_tuning_file_are_conversations():
    rows = [{"messages": [user(word), assistant("Yes.")]} for word in ("One", "Two")]
    assert read(*rows, wanted="2").messages == rows[1]["messages"]


def archived(members):
    with zipfile.ZipFile("export.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return "export.zip"


def test_an_export_is_read_as_it_was_downloaded():
    shards = {"conversations-001.json": json.dumps(EXPORT[2:]), "conversations-000.json": json.dumps(EXPORT[:2])}
    archive = archived(shards | {"user.json": "{}", "file-1.png": b"\x89PNG"})
    assert run("fit", archive, "--conversation", "3").stdout == run("fit", saved(EXPORT[2:])).stdout


def test_a_bad_archive_is_refused(monkeypatch):
    assert "no conversations.json" in refusal("fit", archived({"word/document.xml": "<w/>"}))
    assert "conversations.json: line 1" in refusal("fit", archived({"conversations.json": "[{"}))
    whole = Path(archived({"conversations.json": json.dumps(EXPORT)})).read_bytes()
    Path("damaged.zip").write_bytes(whole[:60] + bytes(20) + whole[80:])
    assert "cannot be unpacked" in refusal("fit", "damaged.zip")
    monkeypatch.setattr("ctxfold.inputs.SIZE_LIMIT", 1000)
    assert "larger than the limit" in refusal("fit", "export.zip")


def test_the_summary_of_chatgpts_thinking_is_no_tools_output_and_its_model_has_the_apis_name():
    reply = chatgpt_says("assistant", "Seven.", metadata={"model_slug": "gpt-5-2-thinking"})
    history = read(chatgpt(chatgpt_says("user", "3 + 4?"), chatgpt_says("tool", "**Adding**", name="a8km123"), reply))
    assert (history.messages, history.model) == ([user("3 + 4?"), assistant("Seven.")], "gpt-5.2")


def test_a_result_without_an_id_answers_the_call_of_its_name():
    lost, made = ({"type": "tool_use", "name": name, "input": {}} for name in ("artifacts", "repl"))
    result = {"type": "tool_result", "name": "repl", "content": [text("42")]}
    _, reply, answer = read(
        claude_ai(claude_says("human", text("Go.")), claude_says("assistant", lost, made, result))
    ).messages
    assert answer["content"][0]["tool_use_id"] == reply["content"][1]["id"]
