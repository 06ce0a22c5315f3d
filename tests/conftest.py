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

NO_CLOUD = {"AWS_EC2_METADATA_DISABLED": "true", "NO_GCE_CHECK": "true"}
NO_CLOUD |= dict.fromkeys(("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"), os.devnull)


@pytest.fixture(autouse=True)
def no_settings_from_the_environment(monkeypatch, tmp_path_factory):
    for name in list(os.environ):
        if name.startswith("CTXFOLD_"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path_factory.getbasetemp() / "data"))  # not the store of a real run


@pytest.fixture(autouse=True)
def no_real_cloud(monkeypatch):
    """No client of AWS or Google finds this machine's credentials, or asks a metadata server for any."""
    for name in [name for name in os.environ if name.startswith(("AWS_", "GOOGLE_", "GEMINI_"))]:
        monkeypatch.delenv(name)
    for name, value in NO_CLOUD.items():
        monkeypatch.setenv(name, value)
