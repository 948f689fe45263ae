"""The `camtuner run` command."""

import logging
import math
from typing import Annotated

import typer

from camtuner.cli.common import DEFAULT_CONFIG_PATH, ConfigOption, format_journal_entry, validate_positive
from camtuner.daemon import process


def run_daemon(
    config_path: ConfigOption = DEFAULT_CONFIG_PATH,
    duration_s: Annotated[
        float | None,
        typer.Option("--duration", metavar="S", callback=validate_positive, help="Stop after this many seconds."),
    ] = None,
) -> None:
    """Tune the cameras until stopped, then restore your settings. Each decision is logged."""
    logger = create_logger()
    process.run_daemon(
        config_path, lambda entry: logger.info(format_journal_entry(entry)), logger.info, duration_s or math.inf
    )


def create_logger() -> logging.Logger:
    """Returns the daemon's logger, which writes to stderr."""
    # Unlike print, logging does not raise on a closed pipe or terminal.
    logger = logging.Logger("camtuner")  # noqa: LOG001 (detached from the root logger, which libraries write to)
    logger.addHandler(logging.StreamHandler())
    return logger
