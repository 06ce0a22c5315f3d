import os
import stat
import sys

import pytest

from ctxfold.text.files import private_file

posix = pytest.mark.skipif(sys.platform == "win32", reason="modes, links and pipes")


@posix
def test_a_file_that_others_could_read_becomes_private_also_behind_a_link(tmp_path):
    file, link = tmp_path / "page.html", tmp_path / "latest.html"
    file.write_text("old")
    file.chmod(0o644)
    link.symlink_to(file)
    with private_file(link) as stream:
        stream.write("新的\n")
    assert link.is_symlink()
    assert file.read_bytes() == "新的\n".encode()
    assert stat.S_IMODE(file.stat().st_mode) == 0o600


def test_a_failure_leaves_the_earlier_file_and_nothing_else(tmp_path):
    file = tmp_path / "backup.jsonl"
    file.write_text("old")

    def write_half():
        with private_file(file) as stream:
            stream.write("half")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_half()
    assert [(one, one.read_text()) for one in tmp_path.iterdir()] == [(file, "old")]


def test_an_error_names_the_file_that_was_asked_for(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"report\.json"), private_file(tmp_path / "absent" / "report.json"):
        pass


@posix
def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        with private_file(pipe) as stream:
            stream.write("through")
        assert reader.read() == "through"
