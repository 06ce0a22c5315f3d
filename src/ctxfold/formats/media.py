"""The size of an image, a PDF, a sound or a video, read from its base64 text. Nothing is fetched or fully parsed."""

from __future__ import annotations

import binascii
import re
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

_JPEG_FRAMES = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}  # the segments that state the size
_MOST_JPEG_SEGMENTS = 1000
_PDF_PAGE = re.compile(rb"/Type\s{0,8}/Page\b")
_BYTES_PER_PDF_PAGE = 20_000  # for a PDF whose pages cannot be counted
_MOST_UNPACKED_BYTES = 20_000_000
_BYTES_PER_SECOND = 8000  # 64 kbit/s, at the low end for compressed speech, so that the length is not underrated
_VIDEO_BYTES_PER_SECOND = 30_000  # as low, for video
_MOVIE_HEADER_REACH = 1_000_000  # bytes


@dataclass(frozen=True, slots=True)
class Image:
    media_type: str
    width: int
    height: int


def payload(source: str) -> str:
    """The base64 text of a data URL or of bare data; empty for a link."""
    if source.startswith("data:"):
        return source.partition(",")[2]
    return "" if ":" in source[:16] else source


def decoded_length(data: str) -> int:
    return len(data) * 3 // 4


def image(data: str) -> Image | None:
    """None unless the data starts like a PNG, JPEG, GIF or WebP."""
    if "\n" in data[:100]:  # wrapped in lines, as the base64 command writes it
        data = "".join(data.split())
    head = _bytes_at(data, 0, 30)
    try:
        if head.startswith(b"\x89PNG"):
            found: Image | None = Image("image/png", *struct.unpack_from(">II", head, 16))
        elif head.startswith(b"GIF8"):
            found = Image("image/gif", *struct.unpack_from("<HH", head, 6))
        elif head[8:12] == b"WEBP":
            found = Image("image/webp", *_webp_size(head))
        else:
            found = _jpeg(data) if head.startswith(b"\xff\xd8") else None
    except struct.error:  # cut short
        return None
    return found if found and found.width and found.height else None


def pdf_pages(data: str) -> int | None:
    """None if the data is no PDF."""
    if not _bytes_at(data, 0, 5).startswith(b"%PDF"):
        return None
    file = decoded(data)
    pages = sum(len(_PDF_PAGE.findall(part)) for part in (file, *_packed_objects(file)))
    return pages or 1 + len(file) // _BYTES_PER_PDF_PAGE


def seconds(data: str) -> int:
    head = _bytes_at(data, 0, 32)
    wav_rate = int.from_bytes(head[28:32], "little") if head[8:16] == b"WAVEfmt " else 0
    return 1 + decoded_length(data) // (wav_rate or _BYTES_PER_SECOND)


def video_seconds(data: str) -> int:
    """From the header of an MP4 or QuickTime file, which is near one of its ends; otherwise by the file's size."""
    size = decoded_length(data)
    for offset in (0, max(size - _MOVIE_HEADER_REACH, 0)):
        header = _bytes_at(data, offset, _MOVIE_HEADER_REACH).partition(b"mvhd")[2]
        with suppress(struct.error, ZeroDivisionError):
            per_second, length = struct.unpack_from(">20xIQ" if header[:1] == b"\x01" else ">12xII", header)
            if length:  # a file that is written in fragments states none
                return int(1 + length // per_second)
    return 1 + size // _VIDEO_BYTES_PER_SECOND


def decoded(data: str) -> bytes:
    try:
        return binascii.a2b_base64(data.replace("-", "+").replace("_", "/") + "==")  # Google's SDKs write - and _
    except ValueError:
        return b""


def _bytes_at(data: str, offset: int, length: int) -> bytes:
    """Four characters hold three bytes, so a slice can be decoded by itself."""
    group, skip = divmod(offset, 3)
    return decoded(data[4 * group : 4 * (group + length // 3 + 2)])[skip : skip + length]


def _packed_objects(pdf: bytes) -> Iterator[bytes]:
    """Most PDF writers compress their pages' entries into object streams."""
    room = _MOST_UNPACKED_BYTES
    for rest in pdf.split(b"/ObjStm")[1:]:
        with suppress(zlib.error):  # encrypted
            yield (objects := zlib.decompressobj().decompress(rest.partition(b"stream")[2].lstrip(), room))
            if not (room := room - len(objects)):
                return


def _webp_size(head: bytes) -> tuple[int, int]:
    if head[12:16] == b"VP8X":  # extended: 24 bits each, less one
        return 1 + int.from_bytes(head[24:27], "little"), 1 + int.from_bytes(head[27:30], "little")
    if head[12:16] == b"VP8L":  # lossless: 14 bits each, less one
        (bits,) = struct.unpack_from("<I", head, 21)
        return 1 + (bits & 0x3FFF), 1 + (bits >> 14 & 0x3FFF)
    width, height = struct.unpack_from("<HH", head, 26)
    return width & 0x3FFF, height & 0x3FFF


def _jpeg(data: str) -> Image | None:
    offset = 2
    for _ in range(_MOST_JPEG_SEGMENTS):
        lead, kind, length, _, height, width = struct.unpack(">BBHBHH", _bytes_at(data, offset, 9))
        if lead != 0xFF:
            break
        if kind in _JPEG_FRAMES:
            return Image("image/jpeg", width, height)
        offset += 1 if kind == 0xFF else 2 + length  # 0xFF is padding
    return None
