from contextlib import ExitStack, closing

import pytest

from ctxfold.cli.openclaw import install_plugin
from tests.openclaw.claw import Host, Session


@pytest.fixture(scope="module")
def shared_host(tmp_path_factory):
    folder = tmp_path_factory.mktemp("openclaw")
    install_plugin(folder / "ctxfold" / "plugin")
    with closing(Host(folder, {"budget": 10_000})) as host:
        yield host


@pytest.fixture
def session(shared_host, request):
    """A new session with a budget of 10,000. The plugin must have nothing to complain of."""
    yield Session(shared_host, request.node.name)
    assert shared_host.call("log") == []


@pytest.fixture
def new_host(tmp_path):
    install_plugin(tmp_path / "ctxfold" / "plugin")
    with ExitStack() as stack:
        yield lambda **config: stack.enter_context(closing(Host(tmp_path, config)))
