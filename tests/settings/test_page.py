"""docs/settings.md says what the code does."""

import re
from functools import reduce
from pathlib import Path

import yaml

from ctxfold.settings.loading import load_settings
from ctxfold.settings.schema import all_settings
from ctxfold.settings.vocabulary import SESSION_KEYS

PAGE = (Path(__file__).parents[2] / "docs" / "settings.md").read_text(encoding="utf-8")


def test_it_has_every_setting_with_its_default_and_no_other():
    defaults = dict(re.findall(r"^\| `(\w+)` \| (.+) \| .+ \|$", PAGE, re.MULTILINE))
    assert defaults.keys() == all_settings().keys()
    for name, setting in all_settings().items():
        if setting.default not in (None, ()):
            assert defaults[name] == f"`{setting.default}`".lower(), name


def test_its_example_loads_and_names_the_setting_of_every_key_of_the_session_vocabulary():
    [example] = re.findall(r"```yaml\n(.*?)```", PAGE, re.DOTALL)
    tree = yaml.safe_load(example)
    settings = load_settings(tree)
    assert (settings.max_hot_messages, settings.top_k, settings.warnings) == (5, 3, ())
    for key, meaning in SESSION_KEYS.items():
        assert key.endswith("priority") or reduce(dict.get, key.split("."), tree) is not None
        if isinstance(meaning, str) and not key.endswith(meaning):
            assert re.search(rf"{key.rpartition('.')[2]}: .*# {meaning}\b", example), key
