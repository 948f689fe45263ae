"""The driver for Dahua and Amcrest cameras, over their CGI API. They store each setting separately for each profile."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress

from camtuner.cameras.base import (
    CameraError,
    CameraReplacedError,
    DeviceBusyError,
    NoControlsError,
    NotFoundError,
    UnreadableSettingsError,
)
from camtuner.cameras.drivers.dahua_cgi import DahuaCgi, get_table_name
from camtuner.cameras.drivers.dahua_controls import (
    CONTROL_KEYS,
    create_controls,
    decode_value,
    encode_value,
    find_config_keys,
    get_key_prefix,
)
from camtuner.cameras.drivers.dahua_inputs import HYBRID_RECORDER_PATTERN, INPUT_TABLE, parse_camera_uids
from camtuner.cameras.drivers.dahua_profiles import (
    LEGACY_MODE_TABLE,
    MODE_TABLE,
    get_active_profiles,
    get_profile_name,
    get_selected_profiles,
)
from camtuner.cameras.drivers.dahua_snapshots import SnapshotIndexResolver, capture_snapshot
from camtuner.cameras.drivers.menus import create_dahua_entries
from camtuner.cameras.http import CameraHttp
from camtuner.cameras.recorder_ids import ChannelCameraTracker
from camtuner.cameras.serials import format_device_id
from camtuner.core.controls.device import Device
from camtuner.core.controls.ids import IMAGE_CONTROLS
from camtuner.core.controls.values import PROFILE_KEY, Values, get_control_id
from camtuner.core.imaging.images import BgrImage

CONTROL_TABLES = tuple(dict.fromkeys(get_table_name(key) for keys in CONTROL_KEYS.values() for key in keys))
MAINS_HZ = {"1": 50, "2": 60}
"""The mains frequency for each value of `AntiFlicker`."""


class DahuaCamera:
    def __init__(self, http: CameraHttp) -> None:
        self._http = http
        self._cgi = DahuaCgi(http)
        self._channel = (http.config.channel or 1) - 1
        self._config_keys: dict[str, str] = {}
        """The camera's configuration key for each profile-qualified control ID, such as `night.gain`."""
        self._config: dict[str, str] = {}
        """The entries of the camera's configuration tables, as last read or written."""
        self._identity: dict[str, str] = {}
        """Those of the fields `type`, `sn` and `version` that the device has reported."""
        self._table_names: list[str] = []
        """The tables that the controls need. The device has returned each of them, so none can be absent."""
        self._channel_count = 1
        self._snapshot_index: int | None = None
        self._camera_tracker = ChannelCameraTracker(self._fetch_camera_uid)

    def identify_device(self) -> Device:
        """Queries the Dahua camera, and returns its `Device`. It stores the configuration key of each control.

        Raises `NotFoundError` if it is not a Dahua camera, `NoControlsError` if it has no image control, and
        `DeviceBusyError` if it fails a request that it has served before.
        """
        self._update_identity()
        self._snapshot_index = None
        config = self._fetch_tables([MODE_TABLE, *CONTROL_TABLES])
        self._channel_count = _count_channels(config, self._channel)
        # A recorder's legacy table is large, and does not describe the cameras that are connected to it.
        if self._channel_count == 1 and not get_selected_profiles(config, self._channel):
            config |= self._fetch_tables([LEGACY_MODE_TABLE])
        config_keys = find_config_keys(config, self._channel)
        active_profiles = self._get_active_profiles(config, config_keys)
        controls, untunable_reasons = create_controls(config, config_keys, active_profiles)
        if controls.keys().isdisjoint(IMAGE_CONTROLS):
            self._cgi.check_table_access(CONTROL_TABLES[0])
            raise NoControlsError
        selected_profiles = self._get_selected_profiles(config, config_keys)
        if _list_image_profiles(config_keys).isdisjoint(selected_profiles):
            reason = (
                f"The camera has no image controls for its {selected_profiles[0]} profile, which is selected. "
                "To have it tuned, select another profile."
            )
            untunable_reasons = dict.fromkeys(controls, reason)
        channel_id = self._get_device_id(self._identity.get("sn"))
        serial, former_serial = self._camera_tracker.resolve_device_ids(channel_id, is_recorder=self._channel_count > 1)
        self._config = config
        self._config_keys = {name: key for name, key in config_keys.items() if get_control_id(name) in controls}
        required_tables = {MODE_TABLE, LEGACY_MODE_TABLE, *map(get_table_name, self._config_keys.values())}
        self._table_names = sorted(required_tables & set(map(get_table_name, config)))
        exposure_prefix = get_key_prefix(self._config_keys.get(f"{active_profiles[0]}.shutter", ""))
        return Device(
            model=f"Dahua {self._identity['type']}",
            serial=serial,
            firmware=self._identity.get("version", "unknown"),
            controls=controls,
            mains_hz=MAINS_HZ.get(config.get(f"{exposure_prefix}AntiFlicker", "")),
            channel_count=self._channel_count,
            former_serial=former_serial,
            untunable_reasons=untunable_reasons,
            menu_entries=create_dahua_entries(controls),
        )

    def capture_frame(self) -> BgrImage:
        """Returns a Dahua snapshot as a BGR image.

        On a device with several channels, it first finds and caches the channel's snapshot index.
        """
        if self._channel_count == 1:
            return capture_snapshot(self._http, (1, 0))  # Some old firmware counts from 0.
        if self._snapshot_index is None:
            resolver = SnapshotIndexResolver(self._http, self._channel, self._channel_count)
            self._snapshot_index = resolver.resolve_index(
                lambda: self._fetch_tables(["Encode"]), self._fetch_enabled_channels
            )
        return capture_snapshot(self._http, (self._snapshot_index,))

    def read_settings(self) -> Values:
        """Returns each control's value in each Dahua profile, keyed like `night.gain`, and the active profile's name.

        Raises `UnreadableSettingsError` for a malformed value, `CameraReplacedError` if the serial number has changed,
        and `DeviceBusyError` if the device fails to return a table or the serial number.
        """
        config = self._fetch_tables(self._table_names)
        try:
            values = {name: decode_value(get_control_id(name), key, config) for name, key in self._config_keys.items()}
        except (KeyError, ValueError, OverflowError):
            raise UnreadableSettingsError from None
        self._verify_serial()
        self._camera_tracker.verify_camera()
        self._config = config
        return values | {PROFILE_KEY: "+".join(self._get_active_profiles(config, self._config_keys))}

    def get_signature(self) -> str:
        """Returns an empty signature, because this driver addresses each profile explicitly."""
        return ""

    def write_settings(self, values: Values) -> None:
        """Sends `values` in one Dahua `setConfig` request. Raises `SettingRefusedError` unless the response is OK."""
        changes: dict[str, str] = {}
        # Defog blocks the backlight modes, so the controls that are turned off are sent first.
        for name, value in sorted(values.items(), key=lambda pair: pair[1] != "off"):
            changes |= encode_value(get_control_id(name), self._config_keys[name], value, self._config)
        self._cgi.write_entries(changes)
        self._config |= changes

    def close(self) -> None:
        """Does nothing, because this driver keeps no session on the camera."""

    def _update_identity(self) -> None:
        """Requests the model, the serial number and the firmware version. If one has changed, no table is required."""
        known_identity = self._identity
        identity = {}
        for name in ("type", "sn", "version"):
            text = self._cgi.fetch_information(name, is_required=name in known_identity)
            if text is not None:
                identity[name] = text
            elif name == "type":
                raise NotFoundError(
                    f"{self._http.config.url} did not answer as a Dahua camera. Check `url` and `protocol`."
                )
            if known_identity.get(name, text) != text:
                known_identity = {}
        self._identity = identity
        if not known_identity:
            self._table_names = []

    def _verify_serial(self) -> None:
        """Requests the serial number, and raises `CameraError` unless it gives the ID that the device was given."""
        known_serial = self._identity.get("sn")
        serial = self._cgi.fetch_information("sn", is_required=known_serial is not None)
        if self._get_device_id(serial) == self._get_device_id(known_serial):
            return
        if known_serial is None:
            raise DeviceBusyError("The camera did not report its serial number at first, so it is identified again.")
        raise CameraReplacedError

    def _fetch_camera_uid(self, is_required: bool) -> str:
        """Returns the serial number of the camera on this channel of a recorder, or else ""."""
        return self._fetch_camera_uids(is_required=is_required).get(self._channel, "")

    def _fetch_enabled_channels(self) -> set[int]:
        """Returns the indexes of a recorder's channels that have a camera, or no index if it does not list them."""
        with suppress(CameraError):
            return set(self._fetch_camera_uids(is_required=False))
        return set()

    def _fetch_camera_uids(self, *, is_required: bool) -> dict[int, str]:
        """Returns the result of `parse_camera_uids`, or {} for a recorder with analogue inputs."""
        uids = parse_camera_uids(self._cgi.fetch_table(INPUT_TABLE, is_required=is_required))
        if is_required or not uids:
            return uids
        device_class = None
        with suppress(NotFoundError):
            device_class = self._cgi.fetch_information("class", is_required=False)
        return {} if HYBRID_RECORDER_PATTERN.search(f"{self._identity['type']} {device_class}") else uids

    def _get_device_id(self, serial: str | None) -> str:
        """Returns this channel's device ID, or "" if `serial` is None or a placeholder."""
        return format_device_id(serial or "", self._channel + 1)

    def _get_active_profiles(self, config: Mapping[str, str], config_keys: Mapping[str, str]) -> list[str]:
        """Returns the selected profiles or, if they have no image control, one whose controls permit a restore."""
        selected_profiles = self._get_selected_profiles(config, config_keys)
        image_profiles = _list_image_profiles(config_keys)
        if not image_profiles or image_profiles.intersection(selected_profiles):
            return selected_profiles
        control_counts = Counter(name.partition(".")[0] for name in config_keys)
        return [max(sorted(image_profiles), key=lambda profile: control_counts[profile])]

    def _get_selected_profiles(self, config: Mapping[str, str], config_keys: Mapping[str, str]) -> list[str]:
        """Returns the names of the profiles that may be active.

        Returns every profile in `config_keys` if `config` selects none of them.
        """
        known_profiles = {name.partition(".")[0] for name in config_keys}
        selected_profiles = map(get_profile_name, get_active_profiles(config, self._channel))
        return [profile for profile in selected_profiles if profile in known_profiles] or sorted(known_profiles)

    def _fetch_tables(self, names: Iterable[str]) -> dict[str, str]:
        """Returns the entries of the configuration tables in `names`, by key. A table that is absent adds none."""
        config: dict[str, str] = {}
        for name in names:
            config |= self._cgi.fetch_table(name, is_required=name in self._table_names)
        return config


def _list_image_profiles(config_keys: Mapping[str, str]) -> set[str]:
    """Returns the names of the profiles that have an image control in `config_keys`."""
    return {name.partition(".")[0] for name in config_keys if get_control_id(name) in IMAGE_CONTROLS}


def _count_channels(config: Mapping[str, str], channel_index: int) -> int:
    """Returns the number of channels in the colour tables of `config`, which is at least `channel_index` plus 1."""
    matches = (re.match(r"Video(?:In)?Color\[(\d+)", key) for key in config)
    return max({channel_index, *(int(match[1]) for match in matches if match)}) + 1
