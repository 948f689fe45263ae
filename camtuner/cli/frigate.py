"""Logs in to Frigate for the commands, and imports its cameras for `init --from-frigate`."""

import sys
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, TypeVar

from pydantic import ValidationError

from camtuner.cameras.base import MissingCredentialsError
from camtuner.cameras.frigate_api import TIMEOUT_S, FrigateApi
from camtuner.cli.common import print_table
from camtuner.cli.prompts import Prompter
from camtuner.config.loading import describe_validation_error
from camtuner.config.servers import FrigateConfig, MqttConfig
from camtuner.config.vendors import VENDORS
from camtuner.core.errors import CamtunerError, InvalidInputError
from camtuner.integrations.frigate.setup import FrigateCamera, FrigateSetup, fetch_frigate_setup
from camtuner.integrations.frigate.stream_urls import UnusableSourceError, reject_placeholder
from camtuner.tools.init import probe
from camtuner.tools.init.analytics import choose_analytics
from camtuner.tools.init.config_editor import ConfigFile, DuplicateCameraError, Sections
from camtuner.tools.init.frigate_import import CameraSkippedError, FrigateCameraImporter, get_stream_number

SectionT = TypeVar("SectionT", FrigateConfig, MqttConfig)


class _BrokerConnectionError(CamtunerError):
    """The broker is not added, although the user has given its password."""


class FrigateConnection(NamedTuple):
    """Frigate's setup, and the connection details with which it was read."""

    setup: FrigateSetup
    section: probe.ConfigEntry
    """The keys for the `frigate` section of camtuner's configuration."""
    password: str | None


@dataclass
class ImportSummary:
    """The outcome of `add_frigate_cameras`."""

    addition_count: int = 0
    """One for each added camera, and one if `frigate` or `mqtt` sections were added to a file that had cameras."""
    omissions: list[str] = field(default_factory=list)
    """For the broker and each camera that was not added, a message with the reason."""
    failed_names: list[str] = field(default_factory=list)
    """The cameras, and "the MQTT broker", that the user asked for and that could not be added."""

    def print_omissions(self) -> None:
        """Prints `omissions` to stderr, after everything that was printed to stdout."""
        sys.stdout.flush()
        if self.omissions:
            print("", *self.omissions, sep="\n", file=sys.stderr)


def connect_to_frigate(
    address: str, username: str, certificate_sha256: str | None, prompter: Prompter, timeout_s: float = TIMEOUT_S
) -> FrigateConnection:
    """Reads the setup of the Frigate server at `address`, and returns it with the connection keys and the password.

    The user must confirm an untrusted certificate. It logs in as `username` only if Frigate requires it, with the
    password from `FRIGATE_PASSWORD` or a prompt, and raises `InvalidInputError` if there is none.
    """

    def read_setup(password: str | None) -> FrigateSetup:
        """Returns the `FrigateSetup` that it fetches from the Frigate server, logging in if `password` is given."""
        login_keys = {"username": username, "password_env": "FRIGATE_PASSWORD"} if password else {}
        frigate_config = FrigateConfig.model_validate(section | login_keys)
        with closing(FrigateApi(frigate_config, password, timeout_s)) as api:
            return fetch_frigate_setup(api)

    url = address if "://" in address else f"http://{address}"
    url = url.strip().rstrip("/").removesuffix("/api")
    _validate_section(FrigateConfig, {"url": url}, "--from-frigate")
    confirm_certificate = partial(prompter.confirm_certificate, "Frigate's", "add --certificate-sha256 {}")
    section = probe.resolve_connection([url], certificate_sha256, confirm_certificate, {"timeout_s": timeout_s})
    try:
        return FrigateConnection(read_setup(None), section, None)
    except MissingCredentialsError:
        password = prompter.get_optional_password(f"The password of {username} in Frigate", "FRIGATE_PASSWORD")
        if not password:
            password_source = prompter.describe_password_source("FRIGATE_PASSWORD")
            raise InvalidInputError(f"Frigate asks for a login. Put the password in {password_source}.") from None
    return FrigateConnection(read_setup(password), section | {"username": username}, password)


def add_frigate_cameras(
    config_file: ConfigFile,
    frigate: FrigateConnection,
    camera_name: str | None,
    username: str | None,
    password_env: str | None,
    common_keys: probe.ConfigEntry,
    prompter: Prompter,
) -> ImportSummary:
    """Adds Frigate's cameras, or only `camera_name`, to `config_file`, each with `common_keys` in its entry.

    Each camera is written as soon as its probe succeeds, even if others fail. A disabled camera is added only
    if `camera_name` names it.
    """
    setup = frigate.setup
    cameras = [camera for camera in setup.cameras if camera_name in (None, camera.name)]
    if not cameras:
        available_names = ", ".join(camera.name for camera in setup.cameras) or "none"
        name_text = f" {camera_name!r}" if camera_name else ""
        raise InvalidInputError(f"Frigate has no camera{name_text}. It has: {available_names}.")
    rows = [
        (
            camera.name,
            camera.endpoints[0].address if camera.endpoints else "not known",
            ", ".join(camera.tracked_labels),
        )
        for camera in cameras
    ]
    print_table(("Camera", "Address", "Tracks"), rows)

    summary = ImportSummary()
    sections = {"frigate": (frigate.section, frigate.password)}
    if not config_file.config.mqtt:
        try:
            sections["mqtt"] = _create_mqtt_section(setup, prompter)
        except CamtunerError as error:
            summary.omissions.append(f"MQTT is not added, so Home Assistant will not see the cameras yet. {error}")
            if isinstance(error, _BrokerConnectionError):
                summary.failed_names.append("the MQTT broker")
    missing_section_names = [name for name in sections if not getattr(config_file.config, name)]
    if config_file.cameras and missing_section_names:
        config_file.add_entries(None, None, sections)
        print(f"Added the section {' and '.join(missing_section_names)}.")
        summary.addition_count += 1

    get_password = partial(_get_camera_password, prompter, password_env)
    confirm_certificate = partial(prompter.confirm_certificate, "the camera's")
    importer = FrigateCameraImporter(config_file, username, get_password, confirm_certificate)
    # Of the cameras that share one sensor's settings, only the first is added. That must be the main lens or view.
    for camera in sorted(cameras, key=get_stream_number):
        try:
            if camera.is_replay:
                raise CameraSkippedError("It is Frigate's replay of a recording.")
            if not (camera.is_enabled or camera_name):
                raise CameraSkippedError("It is disabled in Frigate. To add it anyway, give its name in --name.")
            _add_camera(importer, camera, common_keys, sections)
        except CamtunerError as error:
            summary.omissions.append(f"{camera.name}: not added. {error}")
            if not isinstance(error, CameraSkippedError | DuplicateCameraError):
                summary.failed_names.append(camera.name)
                print(f"{camera.name}: failed. The reason follows the last camera.")
        else:
            summary.addition_count += 1
    return summary


def _add_camera(
    importer: FrigateCameraImporter, camera: FrigateCamera, common_keys: probe.ConfigEntry, sections: Sections
) -> None:
    """Probes `camera`, writes its entry and any missing `sections`, and prints the chosen analytics."""
    choice = choose_analytics(camera)
    result, password = importer.probe_camera(camera, {"analytics": ", ".join(choice.analytics), **common_keys})
    entry = result.entry
    importer.config_file.add_entries(entry, password, sections)
    importer.config_file.record_serial(camera.name, result.device.serial)
    print(f"{camera.name}: added, over {VENDORS[str(entry['protocol'])].title}, for {entry['analytics']}.")
    for reason in choice.reasons:
        print(f"  {reason}")


def _get_camera_password(prompter: Prompter, password_env: str | None, prompt: str) -> str:
    """Returns the password from `password_env` or `prompt`. Raises `CameraSkippedError` if the user skips it."""
    if password := prompter.get_optional_password(prompt, password_env):
        return password
    if prompter.is_interactive:
        raise CameraSkippedError("It was skipped.")
    raise InvalidInputError("It needs a password. Give --password-env.")


def _create_mqtt_section(setup: FrigateSetup, prompter: Prompter) -> tuple[probe.ConfigEntry, str | None]:
    """Tests Frigate's MQTT broker, and returns the keys and the password for camtuner's `mqtt` section.

    Raises `CamtunerError` with the cause and the remedy if Frigate has no broker, or the connection fails.
    """
    from camtuner.integrations.mqtt.connection import connect_to_broker

    manual_remedy = "the section `mqtt` to the file yourself"
    if not setup.broker:
        raise InvalidInputError(f"Frigate uses no broker. If you have one, add {manual_remedy}.")
    try:
        reject_placeholder(" ".join(setup.broker.values()))
    except UnusableSourceError as error:
        raise InvalidInputError(f"Frigate's broker is not known: {error}. Add {manual_remedy}.") from None
    username = setup.broker.get("username")
    password = None
    if username:
        password = prompter.get_optional_password(f"The password of {username} on the MQTT broker", "MQTT_PASSWORD")
        if not password:
            password_source = prompter.describe_password_source("MQTT_PASSWORD")
            raise InvalidInputError(
                f"It needs the password of {username}. Put it in {password_source}, and {prompter.retry_instruction}."
            )
    login_keys = {"password_env": "MQTT_PASSWORD"} if username else {}
    try:
        mqtt_config = _validate_section(MqttConfig, setup.broker | login_keys, "Frigate's broker")
        connect_to_broker(mqtt_config, password).disconnect()
    except CamtunerError as error:
        # A broker without a login is tried unasked and cannot be skipped, so its failure must not set the exit status.
        error_type = _BrokerConnectionError if password else CamtunerError
        raise error_type(f"{error} Then {prompter.retry_instruction}. To set a key, add {manual_remedy}.") from None
    return dict(setup.broker), password


def _validate_section(section_type: type[SectionT], keys: dict[str, Any], source_name: str) -> SectionT:
    """Returns `keys` parsed as the configuration model `section_type`.

    If they are invalid, raises `InvalidInputError` with a message that starts with `source_name`.
    """
    try:
        return section_type.model_validate(keys)
    except ValidationError as error:
        raise InvalidInputError(f"{source_name}: {describe_validation_error(error).removeprefix('url: ')}.") from None
