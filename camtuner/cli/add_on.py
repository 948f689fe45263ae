"""The `camtuner add-on` command. The Dockerfile supplies the Supervisor's paths and addresses as its options."""

import os
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated

import typer

from camtuner.cli.common import ConfigOption, format_journal_entry
from camtuner.cli.tuning import create_logger
from camtuner.config.loading import load_config, read_default_mqtt
from camtuner.core.addresses import parse_listen_address
from camtuner.core.errors import CamtunerError, InvalidInputError
from camtuner.daemon import process
from camtuner.integrations.home_assistant import commands
from camtuner.integrations.home_assistant.files import AddOnFiles
from camtuner.integrations.home_assistant.options import AddOnOptions, load_options
from camtuner.integrations.home_assistant.supervisor import SupervisorApi, SupervisorError, create_mqtt_environment
from camtuner.integrations.web.ingress import IngressEndpoint

RECOVERY_COMMANDS = ("resolve", "restore", "status")
"""The commands that run with any `state_dir`."""


def run_add_on(
    config_path: ConfigOption,
    data_directory: Annotated[
        Path, typer.Option("--data-dir", metavar="DIR", help="The directory with the add-on's options and state.")
    ],
    supervisor_address: Annotated[
        str, typer.Option("--supervisor", metavar="HOST:PORT", help="The address of the Supervisor's API.")
    ],
    listen_address: Annotated[
        str,
        typer.Option(
            "--ingress-listen",
            metavar="HOST:PORT",
            help="The address at which the web page is served to Home Assistant.",
        ),
    ],
    proxy_address: Annotated[
        str, typer.Option("--ingress-proxy", metavar="IP", help="The only client address that may open the web page.")
    ],
    socket_path: Annotated[
        Path | None,
        typer.Option(
            "--supervisor-socket",
            envvar="SUPERVISOR_SOCKET",
            metavar="FILE",
            help="The Supervisor's Unix socket, which is used in preference to --supervisor.",
        ),
    ] = None,
) -> None:
    """Run as a Home Assistant add-on. The Supervisor starts this command. Elsewhere, use `run`."""
    logger = create_logger()
    ingress = _create_ingress_endpoint(listen_address, proxy_address)
    supervisor_host, supervisor_port = parse_listen_address(supervisor_address)
    supervisor = SupervisorApi(supervisor_host, supervisor_port, os.environ.get("SUPERVISOR_TOKEN"), socket_path)
    files = AddOnFiles(config_path.absolute(), data_directory.absolute())
    options = load_options(files.data_directory)
    arguments = commands.parse_command(options.command)
    files.create_missing_files()
    mqtt_message = _set_default_broker(supervisor)

    if arguments:
        if arguments[0] not in RECOVERY_COMMANDS:
            files.check_state_is_persistent()
        commands.record_command(arguments, files)
        logger.info(f"Running `camtuner {arguments[0]}`, and then stopping. Clear the option `command` to tune again.")
        commands.execute_command(arguments, options, files)

    commands.record_command([], files)
    logger.info("To run a `camtuner` command that a message names, put it in the option `command` and restart.")
    if files.needs_cameras():
        _add_first_cameras(options, files, logger.info)
    config = load_config(files.config_path)
    files.check_state_is_persistent(config.state_dir)
    if config.mqtt == read_default_mqtt():
        logger.info(mqtt_message)
    process.run_daemon(
        files.config_path, lambda entry: logger.info(format_journal_entry(entry)), logger.info, ingress=ingress
    )


def _create_ingress_endpoint(listen_address: str, proxy_address: str) -> IngressEndpoint:
    """Returns the endpoint for the two options. Raises `InvalidInputError` if either is malformed."""
    host, port = parse_listen_address(listen_address)
    try:
        return IngressEndpoint(host, port, ip_address(proxy_address))
    except ValueError:
        raise InvalidInputError(f"--ingress-proxy is '{proxy_address}'. Give one IP address.") from None


def _set_default_broker(supervisor: SupervisorApi) -> str:
    """Makes the Supervisor's MQTT service the default broker of this process and its commands, if there is one.

    Returns a message that reports the result.
    """
    try:
        service = supervisor.fetch_mqtt_service()
        os.environ.update(create_mqtt_environment(service))
    except SupervisorError as error:
        return (
            f"{error} Tuning works without MQTT, but Home Assistant gets no entities. "
            "For those, start the Mosquitto add-on or add an `mqtt` section, and restart this add-on."
        )
    return f"Using the Supervisor's MQTT broker, at {service.host}:{service.port}."


def _add_first_cameras(options: AddOnOptions, files: AddOnFiles, announce: process.MessageCallback) -> None:
    """Adds Frigate's cameras to a configuration that has none. Raises `CamtunerError` unless at least one is added."""
    is_complete = commands.import_frigate_cameras(options, files)
    if files.needs_cameras():
        raise CamtunerError(
            "The add-on has no camera, for the reason above. Correct that, and start it again. The passwords are the "
            "options `camera_password` and `frigate_password`. To add a `--` option, set `command` to `init` with it."
        )
    if not is_complete:
        announce("Starting with the cameras that were added. To retry the others, set the option `command` to `init`.")
