import os

import pytest
from hypothesis import HealthCheck, settings

# Quick and seeded by default. FUZZ_EXAMPLES=100000 makes any property test a long fuzz run with new inputs.
examples = int(os.environ.get("FUZZ_EXAMPLES", "0"))
settings.register_profile(
    "ctxfold",
    max_examples=examples or 60,
    derandomize=not examples,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("ctxfold")


@pytest.fixture(autouse=True)
def no_settings_from_the_environment(monkeypatch, tmp_path_factory):
    for name in list(os.environ):
        if name.startswith("CTXFOLD_"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path_factory.getbasetemp() / "data"))  # not the store of a real run
