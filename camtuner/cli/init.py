"""The `camtuner init` command."""

import os
import shlex
import sys
from functools import partial
from pathlib import Path
from typing import Annotated
from urllib.parse import unquote, urlsplit

import typer

from camtuner.cli.common import DEFAULT_CONFIG_PATH, ConfigOption, FrigateUserOption, read_password_variable
from camtuner.cli.frigate import add_frigate_cameras, connect_to_frigate
from camtuner.cli.prompts import Prompter
from camtuner.cli.streams import AllowBasicAuthOption
from camtuner.config.vendors import VENDORS
from camtuner.core.addresses import normalize_listen_address
from camtuner.core.controls.values import get_active_values
from camtuner.core.errors import CamtunerError, InvalidInputError
from camtuner.tools.init import probe
from camtuner.tools.init.config_editor import DEFAULT_LISTEN_ADDRESS, PLACEHOLDER_CAMERA, ConfigFile

SERVICE_BIN_DIRECTORY = "/opt/camtuner/bin"


def initialize_config(
    address: Annotated[str | None, typer.Argument(help="The camera's address, such as 192.0.2.10.")] = None,
    config_path: ConfigOption = DEFAULT_CONFIG_PATH,
    frigate_url: Annotated[
        str | None,
        typer.Option(
            "--from-frigate",
            metavar="URL",
            help="Add the cameras of this Frigate server, with their analytics and its MQTT broker. With --name, add"
            " only that camera.",
        ),
    ] = None,
    frigate_username: FrigateUserOption = "admin",
    camera_name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="The camera's name. [default: its address]")
    ] = None,
    username: Annotated[
        str | None, typer.Option(metavar="NAME", help="The user name of a camera account with operator rights.")
    ] = None,
    password_env: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Copy the password from this environment variable instead of asking for it."),
    ] = None,
    certificate_sha256: Annotated[
        str | None, typer.Option(metavar="HEX", help="Accept the certificate with this SHA-256 fingerprint.")
    ] = None,
    channel: Annotated[
        int | None,
        typer.Option(min=1, max=256, metavar="N", help="The channel of a recorder, or of a multi-sensor camera."),
    ] = None,
    protocol: Annotated[
        str | None,
        typer.Option(metavar="NAME", help=f"The camera's API: one of {', '.join(VENDORS)}. [default: detected]"),
    ] = None,
    rtsp_url: Annotated[
        str | None, typer.Option("--rtsp", metavar="URL", help="Take frames from this RTSP stream.")
    ] = None,
    allow_basic_over_http: AllowBasicAuthOption = False,
    timeout_s: Annotated[
        float | None,
        typer.Option("--timeout", metavar="SECONDS", help="The camera's `timeout_s`. [default: from `defaults`, or 5]"),
    ] = None,
    should_tune: Annotated[
        bool | None,
        typer.Option(
            "--tune/--observe",
            help="Let camtuner change the settings, or only report what it would change. [default: ask, or --observe"
            " without prompts]",
        ),
    ] = None,
    listen_address: Annotated[
        str,
        typer.Option(
            "--listen",
            envvar="CAMTUNER_LISTEN",
            metavar="HOST:PORT",
            help="The address of the web page. It is used only for a new configuration file.",
        ),
    ] = DEFAULT_LISTEN_ADDRESS,
    no_input: Annotated[
        bool, typer.Option("--no-input", help="Do not prompt. This is automatic if there is no terminal.")
    ] = False,
    # The add-on passes --add-on, because its user has no shell and its page needs no `listen`.
    is_add_on: Annotated[bool, typer.Option("--add-on", hidden=True)] = False,
) -> None:
    """Detect how to connect to a camera, and add it to the configuration. Nothing is changed on the camera.

    The command asks for missing details, detects the protocol and the controls, and fetches a frame. It adds the camera
    only if all of that works. It creates the file if needed, and otherwise keeps its comments and layout. The password
    is saved in `credentials/`, beside the file.

    HTTPS is tried first. If the certificate is unknown, no login is sent until you accept it. Without prompts, the
    command then prints the fingerprint for --certificate-sha256 and stops.
    """
    is_interactive = sys.stdin.isatty() and not no_input
    is_service_config = config_path.absolute() == DEFAULT_CONFIG_PATH
    state_directory = "/var/lib/camtuner" if is_service_config else "state"
    config_file = ConfigFile(config_path, state_directory, normalize_listen_address(listen_address))
    prompter = Prompter(is_interactive, is_add_on)
    is_new_config = not config_file.cameras

    option_keys: probe.ConfigEntry = {}
    if protocol:
        option_keys["protocol"] = protocol.lower()
    if allow_basic_over_http:
        option_keys["allow_basic_over_http"] = True
    if timeout_s is not None:
        option_keys["timeout_s"] = timeout_s
    inherited_keys = config_file.inherited_connection_keys
    # Invalid options are reported once, before any request.
    option_config = probe.validate_camera_entry(inherited_keys | option_keys | PLACEHOLDER_CAMERA)

    if frigate_url:
        if address or channel or rtsp_url:
            raise InvalidInputError(
                "--from-frigate finds each camera's address and channel. Leave out the address and its options."
            )
        if password_env:
            read_password_variable(password_env, "--password-env")  # Fails early if the variable is not set.
        frigate = connect_to_frigate(
            frigate_url, frigate_username, certificate_sha256, prompter, option_config.timeout_s
        )
        common_keys = option_keys | {"mode": "tune" if should_tune else "observe"}
        summary = add_frigate_cameras(config_file, frigate, camera_name, username, password_env, common_keys, prompter)
        if summary.addition_count:
            print(f"\n{'Wrote' if is_new_config else 'Added to'} {config_path}, with `mode: {common_keys['mode']}`.")
        if summary.addition_count and not is_add_on:
            init_arguments = [f"--from-frigate={frigate.section['url']}", *_format_common_options(common_keys)]
            _print_next_steps(
                config_path, init_arguments, is_service_config=is_service_config, is_new_config=is_new_config
            )
        summary.print_omissions()
        if not summary.addition_count:
            raise CamtunerError(f"No camera was added to {config_path}.")
        if summary.failed_names:
            raise CamtunerError(f"Adding failed for {', '.join(summary.failed_names)}. The rest is saved.")
        return

    if not (address or is_interactive):
        raise InvalidInputError("Give the camera's address, as in `camtuner init 192.0.2.10`.")
    origins = probe.list_candidate_origins(address or typer.prompt("The camera's address"))
    channel_suffix = f" channel {channel}" if channel else ""
    entry: probe.ConfigEntry = {"name": camera_name or urlsplit(origins[0]).netloc + channel_suffix}
    confirm_certificate = partial(prompter.confirm_certificate, "the camera's", "add --certificate-sha256 {}")
    entry |= probe.resolve_connection(origins, certificate_sha256, confirm_certificate, inherited_keys | option_keys)
    entry |= option_keys
    if channel:
        entry["channel"] = channel
    camera_endpoint = probe.validate_camera_entry(entry).address
    if is_interactive and not camera_name:
        entry["name"] = typer.prompt("A name for it", entry["name"]).strip()
    config_file.check_address_is_new(camera_endpoint)
    for existing in config_file.cameras:
        if existing.name == entry["name"]:
            raise InvalidInputError(
                f"{config_path} already has '{existing.name}', at {existing.address}. Choose another --name."
            )

    username, password = prompter.get_credentials(username, password_env)
    if username:
        entry["username"] = username
        entry["password_credential"] = config_file.choose_credential_name(str(entry["name"]))
    if rtsp_url:
        entry["rtsp"] = rtsp_url
    probe.validate_camera_entry(entry)
    if rtsp_url and password and password != username and _has_password_outside_authority(rtsp_url, password):
        raise InvalidInputError(
            "--rtsp holds the password, which must stay out of the file. Leave it out: ONVIF names the stream."
        )

    try:
        probe_result = probe.probe_camera(entry, password, inherited_keys)
    except probe.LoginRequiredError:
        if not is_add_on:
            raise
        raise CamtunerError(
            f"{entry['url']} asks for a login. Set the add-on's options `camera_username` and `camera_password`."
        ) from None
    device = probe_result.device
    entry = probe_result.entry
    config_file.check_serial_is_new(device.serial)
    print(f"Found {device.model}, firmware {device.firmware}, over {VENDORS[str(entry['protocol'])].title}.")
    for control_name, control in device.controls.items():
        value = get_active_values(probe_result.values)[control_name]
        range_text = " to ".join(map(str, control.bounds))
        print(f"  {control_name}: {value}, of {range_text}")
    height_px, width_px = probe_result.frame.shape[:2]
    print(f"  A frame came, and is used at {width_px}x{height_px}.", flush=True)
    if should_tune is None and is_interactive:
        should_tune = typer.confirm("Let camtuner change these settings? If not, it only reports what it would do.")
    entry |= {"analytics": "person", "mode": "tune" if should_tune else "observe"}
    config_file.add_entries(entry, password)

    print(f"\n{'Wrote' if is_new_config else 'Added it to'} {config_path}, with `mode: {entry['mode']}`.")
    if username:
        password_path = config_file.credentials_directory / str(entry["password_credential"])
        print(f"The password is in {password_path}, which only you can read.")
    if is_add_on:
        return
    init_arguments = _build_init_arguments(inherited_keys | entry)
    if not config_file.config.listen:
        print(f"For the page, add the line `listen: {DEFAULT_LISTEN_ADDRESS}`.")
    _print_next_steps(config_path, init_arguments, is_service_config=is_service_config, is_new_config=is_new_config)


def _has_password_outside_authority(url: str, password: str) -> bool:
    """Returns whether `password` occurs in `url` apart from `user:password@host`, such as in the path or the query."""
    url_without_authority = urlsplit(url)._replace(netloc="").geturl()
    return password in unquote(url_without_authority)


def _build_init_arguments(entry: probe.ConfigEntry) -> list[str]:
    """Returns the arguments of `camtuner init` that would add the camera in `entry` to another configuration."""
    arguments = [str(entry["url"])]
    for key in ("name", "protocol", "channel", "username", "certificate_sha256", "rtsp"):
        if key in entry:
            option_name = key.replace("_", "-")
            arguments.append(f"--{option_name}={entry[key]}")
    return arguments + _format_common_options(entry)


def _format_common_options(entry: probe.ConfigEntry) -> list[str]:
    """Returns the options of `camtuner init` for `mode`, `timeout_s` and `allow_basic_over_http` of `entry`."""
    arguments = [f"--{entry['mode']}"]
    if "timeout_s" in entry:
        arguments.append(f"--timeout={entry['timeout_s']:g}")
    if "allow_basic_over_http" in entry:
        arguments.append("--allow-basic-over-http")
    return arguments


def _print_next_steps(
    config_path: Path, init_arguments: list[str], *, is_service_config: bool, is_new_config: bool
) -> None:
    """Prints the shell commands that start camtuner with the new configuration, or install it as a service.

    `init_arguments` are the arguments of `camtuner init` that add the same cameras to the service's configuration.
    """
    if os.environ.get("CAMTUNER_CONFIG") == str(config_path):  # This is the case in the container.
        verb = "start" if is_new_config else "restart"
        print(f"\nNow {verb} camtuner. `camtuner status` then prints the page's link.")
        return
    install_unit_commands = [
        "sudo install -m 644 configs/camtuner.service /etc/systemd/system/",
        "sudo systemctl enable --now camtuner",
    ]
    if is_service_config:
        start_commands = install_unit_commands if is_new_config else ["sudo systemctl restart camtuner"]
        _print_shell_commands(
            "Next, from the checkout:",
            *start_commands,
            f"sudo {SERVICE_BIN_DIRECTORY}/camtuner status    # with the page's link",
        )
        return
    config_option = f"--config {shlex.quote(os.fspath(config_path))}"
    _print_shell_commands(
        "Try it:",
        f"camtuner run {config_option}       # Ctrl-C gives your settings back",
        f"camtuner status {config_option}    # from another terminal, with the page's link",
        f"camtuner audit {config_option}     # does your detector find more?",
    )
    _print_shell_commands(
        "To leave it running as a service, stop that, and from the checkout:",
        "sudo python3 -m venv /opt/camtuner",
        f"sudo {SERVICE_BIN_DIRECTORY}/pip install '.[onvif]'",
        f"sudo {SERVICE_BIN_DIRECTORY}/camtuner init {shlex.join(init_arguments)}",
        *install_unit_commands,
    )


def _print_shell_commands(heading: str, *commands: str) -> None:
    """Prints a blank line, `heading`, and each of `commands` indented on its own line."""
    print(f"\n{heading}", *commands, sep="\n  ")
