"""docs/settings.md says what the code does."""

import re
from pathlib import Path

from ctxfold.settings.loading import load_settings
from ctxfold.settings.schema import all_settings
from ctxfold.settings.vocabulary import SESSION_KEYS

PAGE = (Path(__file__).parents[2] / "docs" / "settings.md").read_text(encoding="utf-8")


def test_it_has_every_setting_with_its_range_and_default_and_no_other():
    rows = re.findall(r"^\| `(\w+)` \| (.+) \| (.+) \| .+ \|$", PAGE, re.MULTILINE)
    listed = {name: (takes, default) for name, takes, default in rows}
    assert listed.keys() == all_settings().keys()
    for name, setting in all_settings().items():
        takes, default = listed[name]
        assert takes == setting.kind.allowed, name
        if setting.default not in (None, ()):
            assert default == f"`{setting.default}`".lower(), name


def test_it_has_every_key_of_the_session_vocabulary():
    for key, meaning in SESSION_KEYS.items():
        assert (f"| `{key}` | `{meaning}` |" if isinstance(meaning, str) else f"`{key}`") in PAGE


def test_its_example_file_loads(tmp_path):
    [example] = re.findall(r"```yaml\n(.*?)```", PAGE, re.DOTALL)
    (tmp_path / "c.yaml").write_text(example)
    settings = load_settings(tmp_path / "c.yaml")
    assert (settings.budget, settings.top_k, settings.warnings) == (8000, 3, ())
