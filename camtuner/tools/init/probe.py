"""Detects a camera's URL scheme, certificate and protocol, without changing anything on the camera."""

import re
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace

from pydantic import ValidationError

from camtuner.cameras.base import CameraError, LoginRefusedError, NoControlsError, PasswordRefusedError, TlsError
from camtuner.cameras.connect import open_camera
from camtuner.cameras.connection import fetch_certificate_fingerprint
from camtuner.cameras.http import CameraHttp
from camtuner.config.camera import CameraConfig
from camtuner.config.defaults import apply_defaults
from camtuner.config.loading import describe_validation_error
from camtuner.config.secrets import Passwords
from camtuner.config.vendors import VENDORS
from camtuner.core.controls.device import Device
from camtuner.core.controls.values import Values
from camtuner.core.errors import CamtunerError, InvalidInputError
from camtuner.core.imaging.images import BgrImage

AXIS_MJPEG_PATH = "/axis-cgi/mjpg/video.cgi"

CONNECTION_KEYS = ("timeout_s", "allow_basic_over_http", "ca_file")
"""The keys of `defaults` that affect whether a probe succeeds, and that a probe does not detect."""
OPTION_HINT_BY_KEY = {
    "allow_basic_over_http": "With `init`, the option for that key is --allow-basic-over-http.",
    "timeout_s": "With `init`, set it with --timeout SECONDS, or under `defaults`.",
}
"""The sentence to add to an error that advises a key, because the camera has no entry yet in which to set it."""

ConfigEntry = dict[str, str | int | float | bool]
"""The keys and values of one camera or section, as they will be written to the configuration file."""


@dataclass(frozen=True)
class ProbeResult:
    """A camera entry that worked, with the identity, control values and frame that were read through it."""

    entry: ConfigEntry
    device: Device
    values: Values
    frame: BgrImage


class LoginRequiredError(LoginRefusedError):
    """The camera requires a login, and the probe had no password."""


class OnvifPasswordRefusedError(PasswordRefusedError):
    """The camera's ONVIF service rejected the user name or the password."""


@contextmanager
def add_option_hints() -> Iterator[None]:
    """Adds the matching option of `init` to the message of an error that advises a configuration key."""
    try:
        yield
    except CamtunerError as error:
        hints = [hint for key, hint in OPTION_HINT_BY_KEY.items() if f"`{key}" in str(error)]
        error.args = (" ".join([str(error), *hints]),)
        raise


def merge_inherited_keys(entry: ConfigEntry, inherited_keys: ConfigEntry) -> ConfigEntry:
    """Returns `entry` with the `inherited_keys` that it would receive from the `defaults` section."""
    merged_entry: ConfigEntry = apply_defaults({"defaults": inherited_keys, "cameras": [entry]})["cameras"][0]
    return merged_entry


def validate_camera_entry(entry: ConfigEntry) -> CameraConfig:
    """Returns `entry` as a validated `CameraConfig`. Raises `InvalidInputError` with the first validation error."""
    try:
        return CameraConfig.model_validate(entry)
    except ValidationError as error:
        raise InvalidInputError(f"{describe_validation_error(error)}.") from None


def list_candidate_origins(address: str) -> list[str]:
    """Returns the base URLs to try for `address`: HTTPS and then HTTP, unless it names a scheme.

    Any path is dropped, because the address may have been pasted from a browser. Raises `InvalidInputError` if
    `address` is malformed or contains a login.
    """
    if "@" in address:
        raise InvalidInputError(
            "The address must not hold a login, which others could read. Give --username separately."
        )
    match = re.fullmatch(r"(?:(https?)://)?([\w.-]+|\[[\da-f:]+\])(:\d{1,5})?([/?#].*)?", address.strip().lower(), re.A)
    if not match or (match[3] and not 0 < int(match[3].removeprefix(":")) < 65536):
        raise InvalidInputError("The camera's address should look like 192.0.2.10, or https://gate.example:8443.")
    explicit_scheme, host, port_suffix, _ = match.groups("")
    schemes = [explicit_scheme] if explicit_scheme else ["https", "http"]
    return [f"{scheme}://{host}{port_suffix}" for scheme in schemes]


def resolve_connection(
    origins: list[str],
    pinned_fingerprint: str | None,
    confirm_certificate: Callable[[str], None],
    camera_keys: ConfigEntry,
) -> ConfigEntry:
    """Chooses among the base URLs `origins` without sending credentials, and returns the connection's entry keys.

    They are `url`, and `certificate_sha256` if `pinned_fingerprint` is given or no certificate authority vouches for
    the camera. In the latter case `confirm_certificate` is first called with the fingerprint, and may raise.
    The `CONNECTION_KEYS` among `camera_keys` apply to the requests.
    """
    url = origins[0]
    if pinned_fingerprint:
        validated_config = validate_camera_entry(_build_minimal_entry(url, pinned_fingerprint))
        return {"url": url, "certificate_sha256": validated_config.certificate_sha256 or ""}
    if url.startswith("http:"):
        return {"url": url}
    connection_keys = {key: camera_keys[key] for key in CONNECTION_KEYS if key in camera_keys}
    config = validate_camera_entry(connection_keys | _build_minimal_entry(url))
    fingerprint = fetch_certificate_fingerprint(url, config.timeout_s)
    if not fingerprint:
        return {"url": origins[-1]}
    with closing(CameraHttp(config, None)) as http, suppress(CameraError):
        try:
            http.get("/", {})
        except TlsError:
            confirm_certificate(fingerprint)
            return {"url": url, "certificate_sha256": fingerprint}
    return {"url": url}


def probe_camera(entry: ConfigEntry, password: str | None, inherited_keys: ConfigEntry) -> ProbeResult:
    """Detects the protocol and the frame source of the camera in `entry`. Raises `CamtunerError` if that fails.

    `inherited_keys` apply to the requests, and are not copied into the result's entry.
    """
    merged_entry = merge_inherited_keys(entry, inherited_keys)
    with add_option_hints():
        result = _probe_protocols(merged_entry, password)
    detected_keys = {key: value for key, value in result.entry.items() if key not in merged_entry}
    return replace(result, entry=entry | detected_keys)


def _probe_protocols(entry: ConfigEntry, password: str | None) -> ProbeResult:
    """Tries each protocol on the camera, or only the one that `entry` names, and returns the first `ProbeResult`.

    If none works, the most informative error is raised. A refused password is raised at once, because cameras count
    failed logins. So is a TLS error, a missing channel or a missing image.
    """
    error_by_vendor: dict[str, CamtunerError] = {}
    protocols = [str(entry["protocol"])] if "protocol" in entry else VENDORS
    for protocol in protocols:
        try:
            return _probe_entry(entry | {"protocol": protocol}, password)
        except _NoFrameError as error:
            if protocol == "vapix" and "rtsp" not in entry:
                with suppress(CameraError):
                    return _probe_entry(entry | {"protocol": protocol, "mjpeg": AXIS_MJPEG_PATH}, password)
            raise CameraError(f"The controls were found, but no image. {error}") from None
        except PasswordRefusedError as error:
            if protocol == "onvif":
                raise OnvifPasswordRefusedError(str(error)) from None
            raise PasswordRefusedError(f"{error} If the account is only for ONVIF, add --protocol onvif.") from None
        except (ChannelRequiredError, TlsError):
            raise
        except CamtunerError as error:
            error_by_vendor[VENDORS[protocol].title] = error
    errors = list(error_by_vendor.values())
    if password is None and any(isinstance(error, LoginRefusedError) for error in errors):
        raise LoginRequiredError(f"{entry['url']} asks for a login. Give --username and --password-env.")
    if len(set(map(str, errors))) == 1:
        raise errors[0]
    # These errors are the most informative, because they show that the camera does implement the protocol.
    specific_errors = [error for error in errors if isinstance(error, LoginRefusedError | NoControlsError)]
    if specific_errors:
        raise specific_errors[-1]
    details = "".join(f"\n{vendor}: {error}" for vendor, error in error_by_vendor.items())
    raise CameraError(
        f"{entry['url']} offers no image controls. Its API or ONVIF may be switched off, or on another port, "
        f"such as 8000, 8080 or 2020.{details}"
    )


class _NoFrameError(CameraError):
    """The camera's controls could be read, but no frame could."""


class ChannelRequiredError(InvalidInputError):
    """The device has several video channels, and the entry names none."""

    def __init__(self, channel_count: int) -> None:
        """Sets an error message that states the device's `channel_count`, and asks for `--channel`."""
        super().__init__(f"It has {channel_count} channels. Add each that you want with --channel, counted from 1.")
        self.channel_count = channel_count


def _build_minimal_entry(url: str, pinned_fingerprint: str | None = None) -> ConfigEntry:
    """Returns the smallest valid camera entry for `url`, which has no credentials."""
    entry: ConfigEntry = {"name": "new", "url": url}
    if pinned_fingerprint:
        entry["certificate_sha256"] = pinned_fingerprint
    return entry


def _probe_entry(entry: ConfigEntry, password: str | None) -> ProbeResult:
    """Connects to the camera as `entry` specifies, and returns a `ProbeResult` of its identity, values and a frame.

    Raises `ChannelRequiredError` if it has several channels and `entry` names none, and `_NoFrameError` if the capture
    fails.
    """
    # It first probes without any stream, so that a recorder's missing channel is reported in terms of --channel.
    entry_without_stream = {key: value for key, value in entry.items() if key not in ("rtsp", "mjpeg")}
    if entry_without_stream != entry:
        with suppress(_NoFrameError):
            _probe_entry(entry_without_stream, password)
    with open_camera(validate_camera_entry(entry), Passwords(password, None), is_protocol_guessed=True) as camera:
        device = camera.identify_device()
        values = camera.read_settings()
        if device.channel_count > 1 and "channel" not in entry:
            raise ChannelRequiredError(device.channel_count)
        try:
            return ProbeResult(entry, device, values, camera.capture_frame())
        except CameraError as error:
            raise _NoFrameError(str(error)) from None
