"""ctxfold serve"""

from __future__ import annotations

from typing import Any

import click

from ctxfold.cli.options import settings_options
from ctxfold.config import load_settings


@click.command("serve")
@click.option("--upstream", metavar="URL", required=True, help="The provider's base URL, with or without /v1.")
@click.option("--port", type=click.IntRange(0, 65535), default=8787, show_default=True, help="The port to listen on.")
@settings_options
def command(upstream: str, port: int, settings: dict[str, Any]) -> None:
    """Run a proxy that fits every request to a budget."""
    import uvicorn

    from ctxfold.proxy.thin import application

    uvicorn.run(application(upstream, load_settings(**settings)), port=port)
