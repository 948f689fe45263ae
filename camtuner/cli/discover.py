"""The `camtuner discover` command."""

from typing import Annotated

import typer

from camtuner.cli.common import JsonOption, print_json, print_table, validate_positive
from camtuner.core.errors import require_extra


def list_discovered_cameras(
    address: Annotated[
        str | None, typer.Argument(help="Probe only this address, for example a camera on another subnet.")
    ] = None,
    timeout_s: Annotated[
        float,
        typer.Option(
            "--timeout",
            metavar="S",
            max=60,
            callback=validate_positive,
            help="The time to wait for replies, in seconds.",
        ),
    ] = 3,
    as_json: JsonOption = False,
) -> None:
    """List the cameras on the local network that answer WS-Discovery. No login is sent. The command requires the
    `onvif` extra.
    """
    with require_extra("onvif"):
        from camtuner.tools import discovery

    cameras = discovery.discover_cameras(address, timeout_s)
    if as_json:
        print_json([camera._asdict() for camera in cameras])
    elif cameras:
        print_table(("Address", "Name", "Model"), cameras)
        print("Add one with `camtuner init ADDRESS`. For a maker's own API, leave out an ONVIF port such as 8000.")
    else:
        print("No camera answered. One on another subnet, or with ONVIF off, does not; give `init` its address.")
