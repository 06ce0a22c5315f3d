"""The examples in the manual run, and its links lead somewhere."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [*sorted(ROOT.glob("README*.md")), *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```([^\n]*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def examples(page):
    return [code for language, code in BLOCK.findall(page.read_text("utf-8")) if language == "python"]


def prose(page):
    return BLOCK.sub("", page.read_text("utf-8"))


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path):
    command = [sys.executable, "-X", "utf8", "-"]
    ran = subprocess.run(command, input="\n".join(examples(page)), cwd=tmp_path, capture_output=True, encoding="utf-8")
    assert ran.returncode == 0, ran.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.+)", prose(target), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("readme", ["README.md", "README.zh-CN.md"])
def test_the_readme_lists_every_page(readme):
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in prose(ROOT / readme)] == []


@pytest.mark.parametrize(("readme", "example"), [("README.md", "en"), ("README.zh-CN.md", "zh")])
def test_the_readme_shows_lines_of_the_examples_record(readme, example):
    command = [sys.executable, "-X", "utf8", "-m", "ctxfold", "fit", "--example", example, "--budget", "8000"]
    record = json.loads(subprocess.check_output(command))[1]["content"].splitlines()
    [shown] = [text for language, text in BLOCK.findall((ROOT / readme).read_text("utf-8")) if language == "text"]
    assert [line for line in shown.splitlines() if line not in record] == []
