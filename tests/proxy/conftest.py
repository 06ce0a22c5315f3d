import dataclasses
import json
import logging
from contextlib import ExitStack

import pytest

from ctxfold.proxy.app import Proxy
from ctxfold.proxy.options import Options
from ctxfold.settings.loading import load_settings
from tests.proxy.provider import Provider
from tests.proxy.servers import running

OPTIONS = {field.name for field in dataclasses.fields(Options)}


@pytest.fixture
def provider():
    provider = Provider()
    with running(provider) as provider.url:
        yield provider


@pytest.fixture
def proxy(provider):
    """Starts a proxy with these options and settings, and gives its URL."""
    with ExitStack() as stack:

        def start(**keywords):
            options = {"upstream": provider.url} | {name: keywords.pop(name) for name in OPTIONS & keywords.keys()}
            application = Proxy(Options(settings=load_settings(**keywords), **options))
            return stack.enter_context(running(application, lifespan="on"))

        yield start


@pytest.fixture
def lines(caplog):
    """The log's lines for requests, so far."""
    caplog.set_level(logging.INFO, "ctxfold")
    return lambda: [json.loads(text) for text in caplog.messages if text.startswith('{"method"')]
