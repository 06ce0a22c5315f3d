"""What the reading of a message tells the layers above."""

import pytest

from tests.formats.wire import read, text, user
from tests.histories import png


def test_a_chat_message_names_its_speaker_and_a_result_does_not():
    result = {"role": "function", "name": "read", "content": "found"}
    assert [message.speaker for message in read("openai", [{**user(), "name": "ann"}, user(), result])] == [
        "ann",
        "",
        "",
    ]


@pytest.mark.parametrize("name", ["openai", "anthropic", "responses"])
def test_several_text_blocks_are_told_apart(name):
    several, one = read(name, [user([text("a\nb"), text("c")]), user([text("a\nb")])])
    assert (several.blocks, several.text, one.blocks) == (("a\nb", "c"), "a\nb\nc", ())


@pytest.mark.parametrize(
    ("block", "description"),
    [
        ({"type": "image_url", "image_url": {"url": "gs://scans/a.png"}}, "image gs://scans/a.png"),
        ({"type": "input_image", "file_id": "file-7"}, "image file-7"),
        ({"type": "input_file", "filename": "plan.png", "file_data": png(8, 6)}, "image/png 8x6 plan.png"),
        ({"type": "input_file", "filename": "Q3\n.pdf", "file_url": "https://a.io/9"}, "file Q3 .pdf https://a.io/9"),
        ({"type": "video_url", "video_url": {"url": "https://a.io/9"}}, "video https://a.io/9"),
        ({"type": "search_result", "title": "Fares", "source": "https://a.io/9"}, "document Fares https://a.io/9"),
    ],
)
def test_an_attachment_is_described_by_its_kind_and_its_name_or_link(block, description):
    assert read("openai", [user([block])])[0].attachments == (description,)
