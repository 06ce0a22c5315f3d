"""Counting by block type, and what is known about models."""

import base64
import io
import random
import struct
import subprocess
import sys
import wave
import zlib

import pytest

from ctxfold.formats.catalog import model_facts
from ctxfold.formats.meter import PDF_PAGE_TOKENS, Meter
from ctxfold.formats.usage import input_tokens
from ctxfold.text.tokens import tokenizer
from tests.formats.wire import METER, assistant, read, text, user
from tests.histories import history, png


def encoded(data):
    return base64.b64encode(data).decode()


def webp(chunk, body):
    return b"RIFF\0\0\0\0WEBP" + chunk + b"\0\0\0\0" + body


EXIF = b"\xff\xe1" + struct.pack(">H", 60_002) + b"\xff\xc0" * 30_000  # holds what looks like a frame
IMAGES = [
    ("png", base64.b64decode(png(640, 480))),
    ("gif", b"GIF89a" + struct.pack("<HH", 640, 480) + bytes(20)),
    ("jpeg", b"\xff\xd8" + EXIF + b"\xff\xff\xc2" + struct.pack(">HBHH", 17, 8, 480, 640) + bytes(10)),
    ("webp", webp(b"VP8 ", b"\0\0\0\x9d\x01\x2a" + struct.pack("<HH", 640, 480))),
    ("webp", webp(b"VP8L", b"\x2f" + struct.pack("<I", 639 | 479 << 14))),
    ("webp", webp(b"VP8X", bytes(4) + (639).to_bytes(3, "little") + (479).to_bytes(3, "little"))),
]


@pytest.mark.parametrize(("kind", "data"), IMAGES, ids=[kind for kind, _ in IMAGES])
def test_an_images_size_is_read_from_its_header(kind, data):
    for source in (encoded(data), "data:image/x;base64," + encoded(data), base64.encodebytes(data).decode()):
        assert METER.image(source).description == f"image/{kind} 640x480"


@pytest.mark.parametrize("source", ["https://example.com/a.png", "", "não é base64", png(9, 9)[:20], "/9j/4AAQ"])
def test_an_image_that_cannot_be_seen_counts_as_a_large_one(source):
    assert METER.image(source).tokens >= METER.image(png(1920, 1080)).tokens


@pytest.mark.parametrize(
    ("model", "size", "detail", "tokens"),
    [
        ("gpt-4o", (1024, 1024), None, 765),
        ("gpt-4o", (2048, 4096), "high", 1105),
        ("gpt-4o", (4096, 4096), "low", 85),
        ("gpt-5-2025-08-07", (1024, 1024), None, 765),
        ("gpt-4.1-mini", (1024, 1024), None, 1659),
        ("gpt-6-sol", (4000, 3000), "auto", 14_100),
        ("claude-sonnet-4-5", (4000, 3000), None, 1600),
        ("claude-opus-5-5", (4000, 3000), None, 4784),
        ("claude-opus-5-5", (280, 140), None, 50),
    ],
)
def test_an_image_costs_what_its_model_charges(model, size, detail, tokens):
    assert Meter(tokenizer(), model).image(png(*size), detail=detail).image.price == tokens


def test_base64_is_not_counted_as_text_in_any_block():
    data = encoded(base64.b64decode(png(200, 200)) + random.Random(0).randbytes(300_000))
    url = f"data:image/png;base64,{data}"
    for name, raw in [
        ("openai", user([{"type": "image_url", "image_url": {"url": url}}])),
        ("openai", user([{"type": "x_picture", "bytes": data}])),
        ("anthropic", user([{"type": "image", "source": {"type": "base64", "data": data}}])),
        ("responses", user([{"type": "input_image", "image_url": url}])),
        ("responses", {"type": "image_generation_call", "id": "ig_1", "result": data}),
        ("responses", {"type": "computer_call_output", "call_id": "a", "output": {"image_url": url}}),
    ]:
        assert 50 < read(name, [raw])[0].tokens < 300


def test_base64_in_text_is_counted_as_text():
    data = encoded(random.Random(0).randbytes(3000))
    assert read("openai", [user(data)])[0].tokens > len(data) / 2


@pytest.mark.parametrize("packed", [False, True])
def test_a_pdf_costs_by_its_pages(packed):
    objects = b"<</Type /Pages /Count 7>>" + b"<</Type/Page /Parent 1 0 R>>" * 7
    if packed:
        objects = b"<</Type /ObjStm /Filter /FlateDecode>>\nstream\r\n" + zlib.compress(objects) + b"\nendstream"
    url = "data:application/pdf;base64," + encoded(b"%PDF-1.5\n" + objects)
    (message,) = read("openai", [user([{"type": "file", "file": {"filename": "q3.pdf", "file_data": url}}])])
    assert message.attachments == ("file q3.pdf, PDF, 7 pages",)
    assert message.tokens // PDF_PAGE_TOKENS == 7


def test_a_text_document_costs_its_text():
    words = "第三季度收入增长了百分之十五。" * 200
    inline = {"type": "document", "source": {"type": "text", "data": words}}
    attached = {"type": "input_file", "filename": "a.txt", "file_data": encoded(words.encode())}
    for message in read("anthropic", [user([inline])]) + read("responses", [user([attached])]):
        assert 0 < message.tokens - METER.text(words) < 30


def test_a_sound_costs_by_its_length():
    with wave.open(file := io.BytesIO(), "wb") as sound:
        sound.setparams((1, 2, 16_000, 0, "NONE", ""))
        sound.writeframes(bytes(2 * 16_000 * 9))
    (message,) = read("openai", [user([{"type": "input_audio", "input_audio": {"data": encoded(file.getvalue())}}])])
    assert message.attachments == ("audio 10 s",) and 300 < message.tokens < 350


def test_hidden_thinking_counts_by_what_is_sealed():
    thinking = {"type": "thinking", "thinking": "", "signature": "A" * 8000}
    reasoning = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "A" * 8000}
    for message in read("anthropic", [assistant([thinking])]) + read("responses", [reasoning]):
        assert message.thinking and 1500 <= message.tokens < 1600


def test_a_chat_message_counts_its_texts_and_a_little_framing():
    raws = [raw for seed in range(5) for raw in history(random.Random(seed), "openai", 8)]
    for message in read("openai", [*raws, user([text("a"), text("b")])]):
        texts = [message.text, *(r.text for r in message.results), message.raw.get("reasoning_content", "")]
        texts += [part for call in message.calls for part in (call.name, call.arguments)]
        framing = message.tokens - sum(map(tokenizer().count, texts))
        assert framing >= 3
        assert framing <= 4 + 4 * len(message.calls) or message.attachments or message.opaque


@pytest.mark.parametrize(
    ("model", "format_name", "vocabulary", "margin", "bound"),
    [
        (None, None, "o200k_base", 1.0, True),
        (None, "anthropic", "o200k_base", 1.25, True),
        ("our-own-model", "openai", "o200k_base", 1.0, True),
        ("our-own-model", "responses", "o200k_base", 1.0, False),
        ("our-own-model", "anthropic", "o200k_base", 1.25, True),
        ("gpt-4", None, "cl100k_base", 1.0, False),
        ("gpt-4.1", None, "o200k_base", 1.0, False),
        ("claude-3-5-sonnet-20241022", None, "o200k_base", 1.25, False),
        ("claude-sonnet-4-20250514", "openai", "o200k_base", 1.25, False),
        ("anthropic/claude-opus-4.7", "openai", "o200k_base", 1.6, False),
        ("claude-fable-5", "anthropic", "o200k_base", 1.6, False),
        ("us.anthropic.claude-fable-5-1-v1:0", "anthropic", "o200k_base", 1.6, True),
        ("deepseek-v4-pro", "anthropic", "deepseek_v3", 1.0, False),
        ("Qwen/Qwen3-32B", "openai", "qwen3", 1.0, False),
    ],
)
def test_a_models_name_gives_its_vocabulary_and_margin(model, format_name, vocabulary, margin, bound):
    facts = model_facts(model, format_name)
    assert (facts.vocabulary, facts.margin, facts.bound_thinking) == (vocabulary, margin, bound)


@pytest.mark.parametrize(
    "model",
    ["gpt-4", "qwen3", "llama-3.3", "deepseek", "glm-5", "kimi-k3", "kimi-k2", "gemini", "gemma-4", "mistral", "phi-4"],
)
def test_each_vocabulary_is_bundled(model):
    assert 2 < tokenizer(model_facts(model, None).vocabulary).count("Hello, 世界 \ud800<|endoftext|>") < 20


def test_the_window_is_the_most_input_that_a_model_takes():
    windows = {"gpt-4o": 128_000, "openai:gpt-4o": 128_000, "openai/GPT-5": 272_000, "our-own-model": None}
    windows |= {"claude-haiku-4-5-20251001": 200_000, "us.anthropic.claude-haiku-4-5-20251001-v1:0": 200_000}
    windows |= {"models/gemini-2.5-pro": 1_048_576, "dashscope/qwen3-max": 258_048, "claude-mythos-5-2": 1_000_000}
    assert {model: model_facts(model, None).window for model in windows} == windows


def test_the_model_tables_are_not_loaded_without_a_model():
    code = "import sys, ctxfold.formats.catalog as c; c.model_facts(None, None); print('genai_prices' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "False\n"


@pytest.mark.parametrize(
    ("usage", "tokens"),
    [
        (900, 900),
        ({"prompt_tokens": 900, "cache_read_input_tokens": 800}, 900),
        ({"input_tokens": 900, "input_tokens_details": {"cached_tokens": 800}}, 900),
        ({"input_tokens": 0, "cache_read_input_tokens": 800, "cache_creation_input_tokens": 100}, 900),
        ({"input_tokens": 50, "iterations": [{"type": "compaction", "input_tokens": 900}, {"input_tokens": 50}]}, 900),
        ({"promptTokenCount": 900, "cachedContentTokenCount": 800}, 900),
        ({"requests": 2, "input_tokens": 1700, "request_usage_entries": [{}, {"input_tokens": 900}]}, 900),
        ({"requests": 2, "input_tokens": 1700}, None),
        *((usage, None) for usage in (None, True, -1, "900", {}, {"output_tokens": 9}, {"prompt_tokens": "many"})),
    ],
)
def test_usage_gives_all_input_tokens(usage, tokens):
    assert input_tokens(usage) == tokens
