"""Any Python text as text that a database accepts and a person can read. This is part of the store's format.

Databases refuse NUL and lone surrogates, so those are escaped. Everything else, Chinese included, stays as it is.
"""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable, Mapping

import msgspec

from ctxfold.stores.base import Record
from ctxfold.text.json_codec import encode_json, load_json

_UNSAFE = re.compile("[\\\\\0\ud800-\udfff]")
_ESCAPE = re.compile(r"\\u([0-9a-f]{4})")
_ADJACENT_SURROGATES = re.compile(r"(\\ud[89ab]..)\\u(d[c-f]..)")
_RECORD_FRAME = 10  # levels of JSON around a message
_LONGEST_KEY = 200  # characters; PostgreSQL indexes about 2,000 bytes at most

dump_record = encode_json
dump_counts = msgspec.json.Encoder(enc_hook=dict).encode
load_counts = msgspec.json.Decoder(dict[str, int]).decode


def escape(text: str) -> str:
    return _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def unescape(text: str) -> str:
    return _ESCAPE.sub(lambda found: chr(int(found[1], 16)), text)


def digest(*texts: str) -> str:
    return hashlib.sha256("\0".join(map(escape, texts)).encode()).hexdigest()


def index_key(text: str) -> str:
    """A term or a model's name in a form that every index takes. Different texts have different keys."""
    if not 0 < len(text) <= _LONGEST_KEY:
        return "\\#" + digest(text)
    return text if text.isalnum() else escape(text)


def index_keys(counts: Mapping[str, int]) -> Mapping[str, int]:
    """The counts under their terms' keys. Nearly always each term is its own key, which is quicker to check at once."""
    joined = "".join(counts)
    is_short = len(joined) <= _LONGEST_KEY or max(map(len, counts)) <= _LONGEST_KEY
    if is_short and joined.isprintable() and "\\" not in joined and "" not in counts:
        return counts
    return {index_key(term): count for term, count in counts.items()}


def load_records(bodies: Iterable[str]) -> list[Record]:
    text = f"[{','.join(bodies)}]"
    # The parser would join two escaped halves into one character, and the text would no longer be the one given.
    text = _ADJACENT_SURROGATES.sub(lambda found: found[1] + chr(int(found[2], 16)), text)
    records: list[Record] = load_json(text, frame=_RECORD_FRAME)
    return records
