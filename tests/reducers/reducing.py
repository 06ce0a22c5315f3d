"""Reducing a text while checking what holds for every reduction, and a sample of each kind."""

import base64
import json
import random
import re
from functools import reduce as reduce_left

from ctxfold.history import Call
from ctxfold.reducers import reduce
from ctxfold.text.tokens import tokenizer

REF = "m7"


def reduced(text, tokens, question="", **arguments):
    warnings = []
    call = Call(id="1", name="tool", arguments=json.dumps(arguments)) if arguments else None
    result = reduce(text, tokens, ref=REF, tokenizer=tokenizer(), question=question, call=call, warn=warnings.append)
    assert warnings == []
    assert tokenizer().count(result) <= tokens
    assert result == text or tokens < 16 or f"ref {REF}" in result
    return result


def assert_only_cut(result, text):
    """Between the note and the gaps, everything is in the text, and in its order."""
    position = 0
    for piece in re.split(rf"…|\n|\[[^\[\]\n]*left out[^\[\]\n]*ref {REF}\]", result):
        position = text.find(piece.strip(), position)
        assert position >= 0, piece


def expanded(value):
    """Reads a table as a model is meant to: each row is a record with the names of `_columns`."""
    members = value.values() if isinstance(value, dict) else value if isinstance(value, list) else None
    if members is None:
        return value
    header = next((m for m in ([value] if isinstance(value, dict) else value) if has_columns(m)), {})
    if isinstance(value, list) and header.keys() != {"_columns"}:
        header = {}

    def member(cells, key=None):
        if not (header and isinstance(cells, list)):
            return expanded(cells)
        record = {}
        named = [*zip(header["_columns"], cells, strict=True), *([(header["_key"], key)] if "_key" in header else [])]
        for name, cell in named:
            *path, last = name.split(".")
            reduce_left(lambda inner, step: inner.setdefault(step, {}), path, record)[last] = expanded(cell)
        return record

    if isinstance(value, dict):
        return {key: member(cells, key) for key, cells in value.items() if key not in ("_columns", "_key")}
    return [member(cells) for cells in value if cells is not header]


def has_columns(value):
    return isinstance(value, dict) and "_columns" in value


def loaded(text):
    return expanded(json.loads(text))


def lines(write, count):
    return "".join(f"{write(n)}\n" for n in range(count))


def sentence(n):
    words = ["river", "garden", "market", "winter", "letter", "harbour", "bridge", "forest", "village", "morning"]
    return "The {} near the {} was quiet by the {} that year.".format(*random.Random(n).sample(words, 3))


def function(n):
    return f"def step_{n}(order):\n    total = order.total + {n}\n    order.save()\n    return total\n"


def file_diff(n):
    added = "".join(f"+    value_{n}_{i} = {i}\n" for i in range(12))
    header = f"diff --git a/m{n}.py b/m{n}.py\n--- a/m{n}.py\n+++ b/m{n}.py\n"
    return f"{header}@@ -5,2 +5,13 @@ def f{n}():\n     start()\n-    old_{n}()\n{added}".rstrip()


ORDERS = [{"id": 1000 + n, "name": f"item {n}", "city": "北京", "price": n + 0.5} for n in range(200)]
PNG = base64.b64encode(b"\x89PNG\r\n\x1a\n" + random.Random(0).randbytes(6000)).decode()
SAMPLES = {
    "html": f"<html><title>Notes</title><body><article>{lines(lambda n: f'<p>{sentence(n)}</p>', 60)}</article></html>",
    "search": lines(lambda n: f"[{n + 1}] Page {n}\nhttps://example.com/{n}\n{sentence(n)} {sentence(-n)}\n", 30),
    "chinese": lines(lambda n: f"第{n}号仓库今天正常发货，没有出现任何延误。", 80),
    "markdown": lines(lambda n: f"## Part {n}\n\n{sentence(n)} {sentence(-n)}\n\n```sh\nrun part{n}\n```\n", 30),
    "json": json.dumps({"total": 200, "orders": ORDERS}),
    "json-lines": lines(lambda n: json.dumps(ORDERS[n]), 200),
    "python": repr(ORDERS),
    "csv": "id,name,price\n" + lines(lambda n: f"{1000 + n},item {n},{n}.50", 200),
    "yaml": "items:\n" + lines(lambda n: f"- id: {1000 + n}\n  name: item {n}\n  price: {n}.50", 150),
    "xml": '<?xml version="1.0"?>\n<rss>\n'
    + lines(lambda n: f"<item>\n <title>item {n}</title>\n <guid>{1000 + n}</guid>\n</item>", 150),
    "commits": lines(lambda n: f"commit {n:040x}\nAuthor: A\nDate:   day {n}\n\n    Ship order {1000 + n}\n", 150),
    "log": lines(lambda n: f"2025-03-01 10:00:{n % 60:02} INFO served request {n} in {n % 9} ms", 200),
    "tests": lines(lambda n: f"tests/test_a.py::test_{n} PASSED", 150) + "E   assert 1 == 2\n1 failed, 150 passed\n",
    "code": lines(function, 60),
    "diff": lines(file_diff, 12),
    "paths": lines(lambda n: f"/srv/shop/src/unit{n // 50}/file_{n}.py", 200),
    "tree": "shop\n" + lines(lambda n: f"│   ├── file_{n}.py" if n % 50 else f"├── unit{n // 50}", 200),
    "grep": lines(lambda n: f"src/unit{n // 50}.py:{n}:    charge(order, {n})", 200),
    "base64": PNG,
    "tagged": f"<returncode>1</returncode>\n<output>\n{lines(function, 60)}</output>",
}
