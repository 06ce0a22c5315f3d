import json

import pytest

from ctxfold import InputError
from ctxfold.inputs import read_input


def line(role, text, encoding="utf-8"):
    entry = {"type": role, "message": {"role": role, "content": text}}
    return json.dumps(entry, ensure_ascii=False).encode(encoding)


@pytest.mark.parametrize(("character", "kept"), [("é", 1), ("票", 1), ("票", 2), ("🎫", 3)])
@pytest.mark.parametrize("goes_on", [None, b"\n", b"\r\n", b""], ids=["at the end", "LF", "CRLF", "on the same line"])
def test_a_log_that_is_cut_inside_a_character_loses_only_that_line(tmp_path, character, kept, goes_on):
    cut = line("assistant", f"lost {character}")
    data = line("user", "订两张票") + b"\n" + cut[: cut.index(character.encode()) + kept]
    data += b"" if goes_on is None else goes_on + line("assistant", "订好了")
    (tmp_path / "log.jsonl").write_bytes(data)
    history = read_input(tmp_path / "log.jsonl")
    text = json.dumps(history.messages, ensure_ascii=False)
    assert ("订两张票" in text, "lost" in text, "订好了" in text) == (True, False, goes_on is not None)
    assert history.warnings


def test_a_log_in_another_encoding_is_still_refused(tmp_path):
    (tmp_path / "log.jsonl").write_bytes(line("user", "Hi") + b"\n" + line("assistant", "订好了", "gbk"))
    with pytest.raises(InputError, match="line 2: not UTF-8"):
        read_input(tmp_path / "log.jsonl")
