import os

import pytest

for name in [name for name in os.environ if name.startswith(("AWS_", "GOOGLE_", "GEMINI_", "CTXFOLD_"))]:
    del os.environ[name]
# Read when the frameworks are imported.
os.environ.update(
    LITELLM_LOCAL_MODEL_COST_MAP="True",
    LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS="True",
    LITELLM_TELEMETRY="False",
    OTEL_SDK_DISABLED="true",
    AWS_EC2_METADATA_DISABLED="true",
    NO_GCE_CHECK="true",
    GOOGLE_API_KEY="dummy",
)


@pytest.fixture
def anyio_backend():
    return "asyncio"
