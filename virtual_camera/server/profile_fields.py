"""Maps each vendor's settings to the fields of a day or night profile.

Each class has `NIGHT_DEFAULTS`: the initial values in which the night profile differs from the day profile.
"""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

from virtual_camera.camera import VirtualCamera
from virtual_camera.day_night.storage import Fields
from virtual_camera.imaging.sensor import Exposure
from virtual_camera.server import dahua, exposure_parameters, onvif, onvif_exposure, parameters, reolink
from virtual_camera.server.hikvision import HikvisionDevice


class VapixFields:
    """Reads and writes a camera's settings as profile fields, named by the last part of their VAPIX parameters."""

    NIGHT_DEFAULTS: Mapping[str, str] = {
        "Brightness": "54",
        "ColorLevel": "40",
        "Sharpness": "42",
        "MaxExposureTime": "200000",
        "MaxGain": "90",
        "SNF": "60",
    }

    def __init__(self, camera: VirtualCamera) -> None:
        self._camera = camera

    def read_fields(self) -> Fields:
        """Returns the camera's current image and exposure settings as text, by field name."""
        fields = {}
        for name, control in parameters.CONTROL_BY_PARAMETER.items():
            fields[name] = str(getattr(self._camera.settings, control))
        if self._camera.exposure:
            fields |= exposure_parameters.format_exposure_parameters(self._camera.exposure)
        return {name.removeprefix(exposure_parameters.PARAMETER_PREFIX): value for name, value in fields.items()}

    def write_fields(self, fields: Mapping[str, str]) -> None:
        """Applies `fields` to the camera. Raises `ValueError` if a name or a value is invalid."""
        changes = {exposure_parameters.PARAMETER_PREFIX + name: value for name, value in fields.items()}
        reply = parameters.update_parameters(self._camera, changes)
        if reply != "OK":
            raise ValueError(reply)


class OnvifFields:
    """Reads and writes an ONVIF device's settings as profile fields, named by their XML elements."""

    NIGHT_DEFAULTS: Mapping[str, str] = {
        "Brightness": "138.0",
        "ColorSaturation": "40.0",
        "Sharpness": "-8.0",
        "Exposure/MaxExposureTime": "200000",
        "Exposure/MaxGain": "90",
        "NoiseReduction/Level": "0.6",
    }

    def __init__(self, device: onvif.OnvifDevice) -> None:
        self._device = device

    def read_fields(self) -> Fields:
        """Returns the device's current image and exposure settings as text, by field name."""
        image_controls = self._device.get_image_controls()
        fields = {name: str(self._device.get_control_value(control)) for name, control in image_controls.items()}
        if exposure := self._device.camera.exposure:
            fields["Exposure/MaxExposureTime"] = str(round(1e6 * exposure.shutter_s))
            fields["Exposure/MaxGain"] = str(exposure.gain)
            fields["WideDynamicRange/Mode"] = onvif_exposure.BOOLEAN_MODES[exposure.wdr]
            fields["Defogging/Mode"] = onvif_exposure.BOOLEAN_MODES[exposure.defog]
            fields["NoiseReduction/Level"] = str(exposure.denoise / 100)
        return fields

    def write_fields(self, fields: Mapping[str, str]) -> None:
        """Applies `fields`, which must have every field that `read_fields` returns, to the device."""
        image_controls = self._device.get_image_controls()
        self._device.set_control_values({control: float(fields[name]) for name, control in image_controls.items()})
        if self._device.camera.exposure:
            exposure = Exposure(
                shutter_s=float(fields["Exposure/MaxExposureTime"]) / 1e6,
                gain=int(fields["Exposure/MaxGain"]),
                exposure=self._device.camera.exposure.exposure,  # ONVIF has no exposure compensation.
                wdr=fields["WideDynamicRange/Mode"] == "ON",
                defog=fields["Defogging/Mode"] == "ON",
                denoise=round(100 * float(fields["NoiseReduction/Level"])),
            )
            self._device.camera.set_exposure(exposure)


class HikvisionFields:
    """Reads and writes a Hikvision device's settings as profile fields, named by their ISAPI element paths."""

    NIGHT_DEFAULTS: Mapping[str, str] = {
        "Color/brightnessLevel": "54",
        "Color/saturationLevel": "40",
        "Sharpness/SharpnessLevel": "42",
        "Shutter/ShutterLevel": "1/3",
        "Gain/GainLevel": "90",
        "NoiseReduce/GeneralMode/generalLevel": "60",
        "WDR/WDRLevel": "30",
    }

    def __init__(self, device: HikvisionDevice) -> None:
        self._device = device

    def read_fields(self) -> Fields:
        """Returns a copy of the device's current settings, by element path."""
        return dict(self._device.current_settings)

    def write_fields(self, fields: Mapping[str, str]) -> None:
        """Applies `fields` to the device, without validation."""
        self._device.apply_settings(dict(fields))


class ReolinkFields:
    """Reads and writes a Reolink device's settings as profile fields, named by their dotted JSON paths.

    Mirroring, anti-flicker and the day/night mode belong to the device, so they are not in a profile.
    """

    NIGHT_DEFAULTS: Mapping[str, str] = {
        "Image.bright": "138",
        "Image.saturation": "102",
        "Image.sharpen": "107",
        "Isp.gain.max": "80",
        "Isp.shutter.max": "100",
    }
    FIELD_NAMES = (
        *(f"Image.{key}" for key in (*reolink.IMAGE_CONTROL_KEYS, "hue")),
        "Isp.backLight",
        "Isp.exposure",
        "Isp.gain.min",
        "Isp.gain.max",
        "Isp.shutter.min",
        "Isp.shutter.max",
    )

    def __init__(self, device: reolink.ReolinkDevice) -> None:
        self._device = device

    def read_fields(self) -> Fields:
        """Returns the current value of each of `FIELD_NAMES` as text."""
        fields = {}
        for name in self.FIELD_NAMES:
            parent, key = _find_json_member(self._device.current_settings, name)
            fields[name] = str(parent[key])
        return fields

    def write_fields(self, fields: Mapping[str, str]) -> None:
        """Applies `fields` to the device. Decimal text is stored as an integer."""
        settings = deepcopy(self._device.current_settings)
        for name, value in fields.items():
            parent, key = _find_json_member(settings, name)
            parent[key] = int(value) if value.isdecimal() else value
        self._device.apply_settings(settings)


class DahuaProfileStorage:
    """Reads and writes the profiles of a Dahua device, which stores all of them itself and addresses each by index."""

    NIGHT_DEFAULTS: Mapping[str, str] = {
        "VideoColor.Brightness": "54",
        "VideoColor.Saturation": "40",
        "VideoInSharpness.Sharpness": "42",
        "VideoInExposure.Value2": "80",
        "VideoInExposure.GainMax": "90",
        "VideoInDenoise.3DAutoType.AutoLevel": "60",
    }
    PROFILE_NAMES = ("day", "night", "normal")
    FIELD_NAMES = tuple(f"{table}.{key}" for table, fields in dahua.FACTORY_SETTINGS.items() for key in fields)

    def __init__(self, device: dahua.DahuaDevice) -> None:
        self._device = device

    def get_active_profile(self) -> str:
        """Returns the name of the Dahua device's profile in effect: "day", "night" or "normal"."""
        return self.PROFILE_NAMES[self._device.get_active_profile_index()]

    def read_profiles(self) -> dict[str, Fields]:
        """Returns the field values of every profile, by profile name."""
        return {
            profile: {name: self._device.current_settings[self._format_key(profile, name)] for name in self.FIELD_NAMES}
            for profile in self.PROFILE_NAMES
        }

    def write_profile(self, profile: str, changes: Mapping[str, str]) -> None:
        """Stores the field values in `changes` in the profile named `profile`."""
        self._device.apply_settings({self._format_key(profile, name): value for name, value in changes.items()})

    def activate_profile(self, profile: str) -> None:
        """Selects `profile` as the one for the current lighting. A device in fixed-profile mode keeps its own."""
        self._device.lighting_profile_index = self.PROFILE_NAMES.index(profile)
        self._device.apply_settings({})

    def _format_key(self, profile: str, field_name: str) -> str:
        """Returns the configuration key of `field_name` in `profile`, such as `VideoColor[0][1].Brightness`."""
        table, _, key = field_name.partition(".")
        return f"{table}[0][{self.PROFILE_NAMES.index(profile)}].{key}"


def _find_json_member(document: dict[str, Any], path: str) -> tuple[dict[str, Any], str]:
    """Returns the object that contains the member at the dotted `path`, and the member's key."""
    *parent_keys, key = path.split(".")
    parent = document
    for parent_key in parent_keys:
        parent = parent[parent_key]
    return parent, key
