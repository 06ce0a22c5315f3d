"""What the things in a request that are not text cost in tokens. Where the cost cannot be known, the guess is high."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable
from math import ceil, sqrt
from typing import Any, NamedTuple

from ctxfold.formats import media
from ctxfold.formats.catalog import claude_version, gemini_version, gpt_version, margin_of
from ctxfold.history import Image
from ctxfold.text.tokens import Tokenizer

UNSEEN_IMAGE = (2048, 1536)  # the size taken for an image behind a link or a file id
UNSEEN_FILE_TOKENS = 3000
PDF_PAGE_TOKENS = 3000  # a page is read both as text and as an image
GEMINI_PDF_PAGE_TOKENS = 1500  # 560 for the image, and the text of a full page
AUDIO_TOKENS_PER_SECOND = 32  # Gemini's rate; OpenAI's is lower
SEALED_BYTES_PER_TOKEN = 4
_LOW_DETAIL_TOKENS = 85
_GEMINI_IMAGE_TOKENS = {"LOW": 280, "MEDIUM": 560, "HIGH": 1120, "ULTRA_HIGH": 2240}
_GEMINI_FRAME_TOKENS, _GEMINI_SHARP_FRAME_TOKENS, _MOST_FPS = 70, 280, 24  # of a video
_OLDER_GEMINI_TILE_TOKENS = 258
_MOST_FILE_BYTES = 2_000_000  # a larger text file is counted by its length
_MOST_NAME_CHARACTERS = 200

_LINK = re.compile(r"[a-z][a-z0-9+]{1,15}://")
_BASE64 = re.compile(r"(?:data:[^,]{0,100},)?[A-Za-z0-9+/_=\r\n-]{200,}")


class Attachment(NamedTuple):
    description: str
    tokens: int
    image: Image | None = None
    unsized: str = ""  # a key for a file whose size is a mere guess


class Meter:
    def __init__(self, tokenizer: Tokenizer, model: str | None = None, files: Iterable[tuple[str, int]] = ()) -> None:
        """`files` has what unsized ones have since been found to cost beyond the guess, by their keys."""
        self.tokenizer, self._files = tokenizer, dict(files)
        self._model = (model or "").lower()
        self._claude = claude_version(self._model)
        self._gpt = gpt_version(self._model)
        gemini = gemini_version(self._model)
        self._is_older_gemini = gemini is not None and gemini < (3, 0)
        self._maker = "anthropic" if self._claude else "gemini" if gemini else "openai" if self._gpt else None
        # Whether the model refuses a call that has no thought signature.
        self.checks_signatures = gemini is not None and not self._is_older_gemini

    def text(self, text: str) -> int:
        return self.tokenizer.count(text) if text else 0

    def image(self, source: str, name: str = "", *, detail: Any = None, format: str | None = None) -> Attachment:
        """`source` is a link, a data URL or base64. `format` decides the price when the model's name does not."""
        found = media.image(media.payload(source))
        width, height = (found.width, found.height) if found else UNSEEN_IMAGE
        description = label(f"{found.media_type} {width}x{height}" if found else "image", name, source)
        match self._maker or format:
            case "anthropic":
                price = self._claude_image(width, height)
            case "gemini":
                price = self._gemini_image(width, height, detail)
            case _:
                price = self._openai_image(width, height, detail)
        # Counts are multiplied by the margin, which is for the tokenizer. An image's price does not depend on that.
        tokens = ceil(price / margin_of(self._model, format))
        return Attachment(description, tokens, Image(max(width, height) if found else 0, price, tokens))

    def file(self, source: str, name: str = "", *, format: str | None = None) -> Attachment:
        data = media.payload(source)
        if not data:
            return self._unseen("file", name, source)
        named = label("file", name, source)
        if pages := media.pdf_pages(data):
            price = GEMINI_PDF_PAGE_TOKENS if (self._maker or format) == "gemini" else PDF_PAGE_TOKENS
            return Attachment(f"{named}, PDF, {pages} page{'s' * (pages > 1)}", pages * price)
        if media.image(data):
            return self.image(data, name, format=format)
        size = media.decoded_length(data)
        content = media.decoded(data) if size <= _MOST_FILE_BYTES else b""
        is_text = content and b"\0" not in content
        tokens = self.text(content.decode(errors="replace")) if is_text else self.sealed(data)
        return Attachment(f"{named}, {size} bytes", tokens)

    def audio(self, source: str, name: str = "") -> Attachment:
        if not (data := media.payload(source)):
            return self._unseen("audio", name, source)
        seconds = media.seconds(data)
        return Attachment(label(f"audio {seconds} s", name), seconds * AUDIO_TOKENS_PER_SECOND)

    def video(
        self, source: str, name: str = "", *, seconds: int | None = None, fps: Any = None, detail: Any = None
    ) -> Attachment:
        """Priced as Gemini does. `seconds` is the length of the clip, if the request states one."""
        data = media.payload(source)
        seconds = seconds or (media.video_seconds(data) if data else None)
        frame = _OLDER_GEMINI_TILE_TOKENS if self._is_older_gemini else _GEMINI_FRAME_TOKENS
        frame = _GEMINI_SHARP_FRAME_TOKENS if str(detail).upper().endswith("HIGH") else frame
        rate = min(fps, _MOST_FPS) if type(fps) in (int, float) and fps > 0 else 1
        if not seconds:
            return self._unseen("video", name, source, ceil(UNSEEN_FILE_TOKENS * rate))
        return Attachment(label("video", name, source), ceil(seconds * (frame * rate + AUDIO_TOKENS_PER_SECOND)))

    def sealed(self, data: Any) -> int:
        """Encrypted text, such as reasoning, which the provider opens and shows to the model."""
        return media.decoded_length(data) // SEALED_BYTES_PER_TOKEN if isinstance(data, str) else 0

    def unknown(self, value: Any) -> int:
        """Any JSON value: its keys and texts as text, and its base64 as what that holds."""
        words, tokens, pending = [], 0, [value]
        while pending:
            item = pending.pop()
            if isinstance(item, dict):
                for key, inner in item.items():
                    if inner is not None and key != "cache_control":
                        pending += (key, inner)
            elif isinstance(item, list | tuple):
                pending += item
            elif isinstance(item, str) and _BASE64.fullmatch(item):
                data = media.payload(item)
                is_file = media.image(data) or media.pdf_pages(data)
                tokens += self.file(data).tokens if is_file else self.sealed(data)
            else:
                words.append(str(item))
        return tokens + self.text(", ".join(words))

    def _unseen(self, kind: str, name: str, source: str, guess: int = UNSEEN_FILE_TOKENS) -> Attachment:
        """What stands behind a link or an id, which is never fetched. The key is stored, so it is a hash."""
        key = hashlib.sha256(ascii((name, source)).encode()).hexdigest()[:16]
        tokens = guess + self._files.get(key, 0)
        return Attachment(label(kind, name, source), tokens, unsized="" if key in self._files else key)

    def _claude_image(self, width: int, height: int) -> int:
        longest, most = (1568, 1600) if self._claude and self._claude < (4, 7) else (2576, 4784)
        return min(most, _patches(width, height, 28, longest / max(width, height)))

    def _gemini_image(self, width: int, height: int, level: Any) -> int:
        """From Gemini 3 on the price is set by the resolution that is asked for. Before, it was by tiles."""
        if not self._is_older_gemini:
            return _GEMINI_IMAGE_TOKENS.get(
                str(level).upper().removeprefix("MEDIA_RESOLUTION_"), _GEMINI_IMAGE_TOKENS["HIGH"]
            )
        side = min(max(int(min(width, height) / 1.5), 256), 768)
        tiles = 1 if max(width, height) <= 384 else _patches(width, height, side, 3072 / max(width, height))
        return tiles * _OLDER_GEMINI_TILE_TOKENS

    def _openai_image(self, width: int, height: int, detail: Any) -> int:
        """OpenAI has priced images in three ways. A model that is not known pays the dearer of the two capped ones."""
        if detail == "original" or (self._gpt and self._gpt >= (5, 5) and detail not in ("low", "high")):
            return ceil(1.2 * _patches(width, height, 32, 6000 / max(width, height)))
        patches = min(1536, _patches(width, height, 32, sqrt(1536 * 32 * 32 / (width * height))))
        if "gpt-4o" not in self._model and (small := re.search(r"\b(?:mini|nano)\b", self._model)):
            return ceil(patches * (2.46 if small[0] == "nano" else 1.62))
        if detail == "low":
            return _LOW_DETAIL_TOKENS
        tiles = _patches(width, height, 512, min(2048 / max(width, height), 768 / min(width, height)))
        tiled = _LOW_DETAIL_TOKENS + 170 * tiles
        return tiled if self._gpt and self._gpt < (5, 2) else max(tiled, ceil(1.62 * patches))


def _patches(width: int, height: int, side: int, scale: float) -> int:
    """How many squares cover an image that is shrunk by the scale. No provider enlarges one."""
    scale = min(scale, 1.0)
    return ceil(max(1, round(width * scale)) / side) * ceil(max(1, round(height * scale)) / side)


def label(kind: str, name: str, source: str = "") -> str:
    """One line for an attachment: its kind, its name, and its source if that is a link and not data."""
    link = source if _LINK.match(source) else ""
    return " ".join(f"{kind} {name[:_MOST_NAME_CHARACTERS]} {link[:_MOST_NAME_CHARACTERS]}".split())
