"""Probes the control endpoints of one of Frigate's cameras, for `init --from-frigate`."""

import re
import shlex
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from functools import partial

from camtuner.cameras.base import LoginRefusedError, PasswordRefusedError
from camtuner.cameras.connect import open_camera
from camtuner.cameras.drivers.vapix_views import CompositeViewError, find_view_channel
from camtuner.cameras.http import CameraHttp
from camtuner.config.secrets import Passwords
from camtuner.core.errors import CamtunerError
from camtuner.integrations.frigate.endpoints import ControlEndpoint
from camtuner.integrations.frigate.setup import FrigateCamera
from camtuner.tools.init import probe
from camtuner.tools.init.config_editor import ConfigFile, DuplicateCameraError

DUAL_LENS_MODEL_PATTERN = re.compile(r"trackmix|trackflex|rlc-81ma|\bduo\b", re.IGNORECASE)
"""The Reolink cameras whose second lens shares the settings of channel 1, even if they report two channels."""


class CameraSkippedError(CamtunerError):
    """A camera is not added, and that is not a failure: it needs no entry, or cannot or should not be probed."""


class _CertificateRejectedError(CamtunerError):
    """The user has not accepted the certificate of a host."""


@dataclass(frozen=True)
class FrigateCameraImporter:
    """Adds Frigate's cameras to `config_file`."""

    config_file: ConfigFile
    username: str | None
    """The value of --username, which replaces the user name of every endpoint."""
    get_password: Callable[[str], str]
    """Returns the password that a prompt text describes. Raises `CamtunerError` if there is none."""
    confirm_certificate: Callable[[str, str], None]
    """Takes a remedy template and a fingerprint, and raises `CamtunerError` unless the user accepts the certificate."""

    def probe_camera(self, camera: FrigateCamera, extra_keys: probe.ConfigEntry) -> tuple[probe.ProbeResult, str]:
        """Returns the result and the password of the first endpoint of `camera` that works.

        Raises `CameraSkippedError` or `DuplicateCameraError` if it is not to be added, and otherwise `CamtunerError`
        with the cause of each host's failure.
        """
        if any(camera.name in (existing.name, existing.frigate_camera_name) for existing in self.config_file.cameras):
            raise CameraSkippedError("It is in the file already.")
        if not camera.endpoints:
            remedy = f"Frigate does not show its address, so add it with {_format_init_command(camera)}."
            raise CameraSkippedError(" ".join([remedy, *camera.unused_source_reasons]))
        entry: probe.ConfigEntry = {"name": camera.name, "url": "", "username": ""}
        entry["password_credential"] = self.config_file.choose_credential_name(camera.name)
        messages: list[str] = []
        for host in dict.fromkeys(endpoint.host for endpoint in camera.endpoints):
            endpoints = [endpoint for endpoint in camera.endpoints if endpoint.host == host]
            username = self.username or endpoints[0].username
            try:
                # A recorder and the camera behind it have separate accounts, so each host has its own prompt.
                password = self.get_password(f"The password of {username} on {camera.name} ({host})")
                return self._probe_host(
                    camera, endpoints, entry | {"username": username} | extra_keys, password
                ), password
            except DuplicateCameraError:
                raise
            except CameraSkippedError:
                if not messages:
                    raise
            except CamtunerError as error:
                messages.append(str(error))
                if all(endpoint.may_be_relay for endpoint in endpoints):
                    command = _format_init_command(camera)
                    messages.append(f"If {host} is a relay and not the camera, add the camera with {command}.")
        raise CamtunerError(" ".join([*dict.fromkeys(messages), *camera.unused_source_reasons]))

    def _probe_host(
        self, camera: FrigateCamera, endpoints: list[ControlEndpoint], entry: probe.ConfigEntry, password: str
    ) -> probe.ProbeResult:
        """Returns the result of the first of one host's `endpoints` that works, or raises the most relevant error.

        Cameras count rejected logins, so a rejection ends the attempt. The exception is Frigate's ONVIF account, which
        a vendor's own API need not know: it is tried once more, over ONVIF.
        """
        errors = []
        for endpoint in endpoints:
            try:
                return self._probe_endpoint(camera, endpoint, entry, password)
            except PasswordRefusedError as error:
                is_onvif_untried = "protocol" not in entry and not isinstance(error, probe.OnvifPasswordRefusedError)
                if not (is_onvif_untried and entry["username"] == endpoint.onvif_username):
                    raise
                onvif_endpoint = next(candidate for candidate in endpoints if candidate.is_onvif_port)
                try:
                    return self._probe_endpoint(camera, onvif_endpoint, entry | {"protocol": "onvif"}, password)
                except DuplicateCameraError:
                    raise
                except CamtunerError:
                    raise error from None
            except probe.ChannelRequiredError as error:
                command = _format_init_command(camera, endpoint.address, "--channel", "N")
                raise CamtunerError(
                    f"{endpoint.address} has {error.channel_count} channels, and Frigate's stream URL does not "
                    f"identify one. Add it with {command}, counted from 1."
                ) from None
            except (LoginRefusedError, DuplicateCameraError, CompositeViewError, _CertificateRejectedError):
                raise
            except CamtunerError as error:
                errors.append(error)
        raise errors[0]

    def _probe_endpoint(
        self, camera: FrigateCamera, endpoint: ControlEndpoint, entry: probe.ConfigEntry, password: str
    ) -> probe.ProbeResult:
        """Probes the sensor that `endpoint` refers to. Raises `DuplicateCameraError` if the file has that sensor."""
        inherited_keys = self.config_file.inherited_connection_keys
        origins = probe.list_candidate_origins(endpoint.address)
        confirm_certificate = partial(self._confirm_endpoint_certificate, camera, endpoint)
        entry = entry | probe.resolve_connection(origins, None, confirm_certificate, inherited_keys | entry)
        with probe.add_option_hints():
            channel = _resolve_channel(endpoint, probe.merge_inherited_keys(entry, inherited_keys), password)
        if channel:
            entry["channel"] = channel
        self.config_file.check_address_is_new(probe.validate_camera_entry(entry).address)
        result = probe.probe_camera(entry, password, inherited_keys)
        self.config_file.check_serial_is_new(result.device.serial)
        return result

    def _confirm_endpoint_certificate(self, camera: FrigateCamera, endpoint: ControlEndpoint, fingerprint: str) -> None:
        """Raises `_CertificateRejectedError` unless the user accepts the certificate with `fingerprint`."""
        channel_options = ["--channel", str(endpoint.channel)] if endpoint.channel else []
        command = _format_init_command(camera, endpoint.address, *channel_options, "--certificate-sha256", fingerprint)
        remedy_template = f"add it with {command}.".replace("{", "{{").replace("}", "}}")
        try:
            self.confirm_certificate(remedy_template, fingerprint)
        except CamtunerError as error:
            raise _CertificateRejectedError(str(error)) from None


def get_stream_number(camera: FrigateCamera) -> int:
    """Returns the channel or the view number in the stream URL of `camera`, or 1 if it has none."""
    stream_format = camera.endpoints[0].stream_format if camera.endpoints else None
    if not stream_format:
        return 1
    return stream_format.channel or stream_format.view_number or 1


def _resolve_channel(endpoint: ControlEndpoint, entry: probe.ConfigEntry, password: str) -> int | None:
    """Returns the channel whose settings apply to the stream, asking the camera if it numbers its streams differently.

    None means unknown. A probe without a channel succeeds only on a device that has one channel.
    """
    stream_format = endpoint.stream_format
    if not stream_format or entry.get("protocol", stream_format.protocol) != stream_format.protocol:
        return endpoint.channel
    config = probe.validate_camera_entry(entry | {"protocol": stream_format.protocol})
    try:
        if stream_format.view_number:
            with closing(CameraHttp(config, password, is_protocol_guessed=True)) as http:
                return find_view_channel(http, stream_format.view_number)
        if stream_format.protocol == "reolink" and stream_format.channel == 2:
            with open_camera(config, Passwords(password, None)) as camera:
                device = camera.identify_device()
            is_second_lens = device.channel_count == 1 or DUAL_LENS_MODEL_PATTERN.search(device.model)
            return 1 if is_second_lens else 2
    except (LoginRefusedError, CompositeViewError):
        raise
    except CamtunerError:
        # Channel 1 of a recorder may be empty, and this port may serve only ONVIF. The probe reports a lasting fault.
        return endpoint.channel
    return endpoint.channel


def _format_init_command(camera: FrigateCamera, address: str = "ADDRESS", *options: str) -> str:
    """Returns the command, in backquotes, that adds `camera` under its name in Frigate."""
    return f"`{shlex.join(['camtuner', 'init', address, '--name', camera.name, *options])}`"
