"""Conversion between ISAPI's `ImageChannel` document and control values."""

from contextlib import suppress
from dataclasses import replace
from xml.etree.ElementTree import Element

from camtuner.cameras.drivers.expected_settings import Reading
from camtuner.cameras.drivers.hikvision_exposure import (
    LEVEL_PATHS,
    LIMIT_PATHS,
    MIN_SHUTTER_PATH,
    MODE_PATH,
    describe_unused_limits,
    select_exposure_paths,
)
from camtuner.cameras.drivers.hikvision_xml import get_child_contents, get_options, get_text
from camtuner.cameras.drivers.signature import compute_signature
from camtuner.cameras.drivers.switches import (
    LEVEL_GROUP,
    MAIN_PARAMETER,
    Parameters,
    Switch,
    format_switch,
    parse_groups,
)
from camtuner.cameras.drivers.xml_paths import add_namespace_wildcards
from camtuner.core.controls.device import Control, ShutterControl, strip_annotation
from camtuner.core.controls.shutter import format_shutter, parse_shutter_s
from camtuner.core.controls.values import Value, Values, get_control_id

PATHS = {
    "brightness": "Color/brightnessLevel",
    "contrast": "Color/contrastLevel",
    "colour": "Color/saturationLevel",
    "sharpness": "Sharpness/SharpnessLevel",
    **LEVEL_PATHS,
    "wdr": "WDR/mode",
    "defog": "Dehaze/DehazeMode",
    "denoise": "NoiseReduce/GeneralMode/generalLevel",
}
"""The element path of each control in the `ImageChannel` document, unless the model has exposure limits."""
MODES = {"close": "off", "open": "on"}
DEVICE_MODES = {mode: device_mode for device_mode, mode in MODES.items()}
EXCLUSIVE_FEATURES = {"wdr": ("BLC", "HLC"), "defog": ()}
"""For each switch, the sections that must be disabled before the switch is enabled."""
MAIN_PARAMETERS = {"WDR": "WDRLevel", "Dehaze": "DehazeLevel", "BLC": "BLCMode", "HLC": "HLCLevel"}
STATE_ELEMENTS = ("enabled", "mode", "DehazeMode")
"""The elements that switch a section on or off.

The section's other children are parameters, which may be absent or reset while it is off.
"""
DEFAULT_BLC_MODES = ("CENTER", "AUTO")
SIGNATURE_PATHS = (
    "WhiteBalance/WhiteBalanceStyle",
    "Color/hueLevel",
    "Color/grayScale/grayScaleMode",
    "gammaCorrection/gammaCorrectionEnabled",
    "gammaCorrection/gammaCorrectionLevel",
    "NoiseReduce/mode",
    "NoiseReduce/AdvancedMode/FrameNoiseReduceLevel",
    "NoiseReduce/AdvancedMode/InterFrameNoiseReduceLevel",
    MODE_PATH,
)
MANUAL_WHITE_BALANCE_PATHS = ("WhiteBalance/WhiteBalanceRed", "WhiteBalance/WhiteBalanceBlue")
"""Signature fields for manual white balance only. In automatic mode they may vary with the lighting."""


class ImageChannelCodec:
    """Converts between control values and one channel's XML, given its `capabilities` and current `settings`."""

    def __init__(self, capabilities: Element, settings: Element) -> None:
        self._capabilities = capabilities
        self._paths = PATHS | select_exposure_paths(capabilities, settings)
        self._shutter_options: dict[Value, str] = {}
        self.controls: dict[str, Control] = {}
        for name, path in self._paths.items():
            if get_text(settings, path) and (control := self._create_control(name, settings)):
                self.controls[name] = replace(control, may_be_fixed=path in LEVEL_PATHS.values())
        self.level_keys = {name: f"manual.{name}" for name, path in LEVEL_PATHS.items() if self._paths[name] != path}
        """The key of the level element of each control that uses a limit. Earlier releases tuned those elements."""
        self.value_keys = set(self.controls)
        """The keys of a complete reading."""
        for name, key in self.level_keys.items():
            self._paths[key] = LEVEL_PATHS[name]
            if name in self.controls and get_text(settings, LEVEL_PATHS[name]):
                self.value_keys.add(key)
        self.untunable_reasons = describe_unused_limits(capabilities, settings)

    def has_same_controls(self, settings: Element) -> bool:
        """Returns whether `settings` give the same controls, legal values and elements as those of the constructor."""
        codec = ImageChannelCodec(self._capabilities, settings)
        return (codec.controls, codec.value_keys, codec._paths) == (self.controls, self.value_keys, self._paths)

    def decode_reading(self, settings: Element) -> Reading:
        """Returns the control values and the signature in the `ImageChannel` element `settings`.

        A control whose element is absent or malformed is omitted.
        """
        values: Values = {}
        for name in filter(self.value_keys.__contains__, self._paths):
            with suppress(ValueError):
                values[name] = self._decode_value(name, settings)
        signature_paths = list(SIGNATURE_PATHS)
        if get_text(settings, "WhiteBalance/WhiteBalanceStyle") == "manual":
            signature_paths += MANUAL_WHITE_BALANCE_PATHS
        signature = compute_signature({path: get_text(settings, path) for path in signature_paths})
        return Reading(values, signature)

    def encode_values(self, values: Values) -> dict[str, str]:
        """Returns the inner XML that sets the controls to `values`, by element path."""
        contents: dict[str, str] = {}
        for name, value in values.items():
            if name in EXCLUSIVE_FEATURES:
                contents |= _encode_switch(name, value)
            elif get_control_id(name) == "shutter":
                contents[self._paths[name]] = self._shutter_options.get(value, str(value).removesuffix(" s"))
            else:
                contents[self._paths[name]] = str(value)
        return contents

    def get_default_blc_mode(self) -> str | None:
        """Returns the first of `DEFAULT_BLC_MODES` that the camera offers for backlight compensation, or None."""
        options = get_options(self._capabilities, "BLC/BLCMode")
        return next((mode for mode in DEFAULT_BLC_MODES if mode in options), None)

    def _create_control(self, name: str, settings: Element) -> Control | None:
        """Builds control `name` from the capabilities. Returns None if they offer no choice of values."""
        path = self._paths[name]
        if self._capabilities.find(add_namespace_wildcards(path)) is None:
            path = PATHS[name]  # A limit has the same legal values as its level.
        capability = self._capabilities.find(add_namespace_wildcards(path))
        if capability is None:
            return None
        options = get_options(self._capabilities, path)
        if name in EXCLUSIVE_FEATURES:
            modes = tuple(MODES.get(option, option) for option in options)
            has_on_and_off = MODES.keys() <= set(options)
            return Switch(modes, exclusive_features=EXCLUSIVE_FEATURES[name]) if has_on_and_off else None
        with suppress(ValueError):
            if name == "shutter":
                return self._create_shutter_control(options, settings)
            minimum = int(capability.get("min", ""))
            maximum = int(capability.get("max", ""))
            return Control.from_range(minimum, maximum) if minimum < maximum else None
        return None

    def _create_shutter_control(self, options: list[str], settings: Element) -> Control | None:
        """Builds the shutter control from the camera's `options`. Returns None if they list fewer than two times.

        A limit is offered only above the camera's lower limit, unless that would leave no time.
        """
        times = (option for option in options if option[:1].isdigit())
        self._shutter_options = {format_shutter(parse_shutter_s(time)): time for time in times}
        values = list(map(str, self._shutter_options))
        if len(values) < 2:
            return None
        if self._paths["shutter"] == LIMIT_PATHS["shutter"]:
            with suppress(ValueError):
                shortest_s = parse_shutter_s(get_text(settings, MIN_SHUTTER_PATH))
                values = [value for value in values if parse_shutter_s(value) > shortest_s] or values
        return ShutterControl.from_times(values)

    def _decode_value(self, name: str, settings: Element) -> Value:
        """Returns the value of control `name` in `settings`. Raises `ValueError` if it is absent or malformed."""
        text = get_text(settings, self._paths[name])
        if get_control_id(name) == "shutter":
            return format_shutter(parse_shutter_s(text))
        if name not in EXCLUSIVE_FEATURES:
            return int(text)
        if not text.isalnum():
            raise ValueError(f"{PATHS[name]} is not a mode")
        groups = {}
        if name != "wdr" or self._has_omitted_parameters(settings):
            groups[LEVEL_GROUP] = _get_parameters(settings, get_section(PATHS[name]))
        for feature in EXCLUSIVE_FEATURES[name]:
            if get_text(settings, f"{feature}/enabled") == "true":
                groups[feature] = _get_parameters(settings, feature)
        return format_switch(MODES.get(text, text), groups)

    def _has_omitted_parameters(self, settings: Element) -> bool:
        """Returns whether this model omits the parameters of a disabled feature, so that the WDR level may be lost.

        BLC and HLC are disabled whenever WDR is enabled, so the result is the same in every process.
        """
        for feature in EXCLUSIVE_FEATURES["wdr"]:
            if get_child_contents(self._capabilities, feature).keys() - get_child_contents(settings, feature).keys():
                return True
        return False


def get_section(path: str) -> str:
    """Returns the top-level element name of `path`, such as `WDR` for `WDR/mode`."""
    return path.partition("/")[0]


def is_disabling(path: str, content: str) -> bool:
    """Returns whether setting the element at `path` to `content` switches a feature off."""
    return path.rpartition("/")[2] in STATE_ELEMENTS and content in ("false", "close")


def _get_parameters(settings: Element, section: str) -> Parameters:
    """Returns the non-empty children of `section` by name, except those that switch it on or off."""
    parameters = {}
    for name, content in get_child_contents(settings, section).items():
        if content and name not in STATE_ELEMENTS:
            parameters[MAIN_PARAMETER if name == MAIN_PARAMETERS[section] else name] = content
    return parameters


def _encode_switch(name: str, value: Value) -> dict[str, str]:
    """Returns the inner XML, by path, that sets switch `name` and the features in its annotation to `value`."""
    mode = str(strip_annotation(value))
    groups = parse_groups(value)
    contents = {PATHS[name]: DEVICE_MODES.get(mode, mode)}
    for feature in EXCLUSIVE_FEATURES[name]:
        contents[f"{feature}/enabled"] = "true" if feature in groups else "false"
    for group, parameters in groups.items():
        section = get_section(PATHS[name]) if group == LEVEL_GROUP else group
        for parameter, content in parameters.items():
            element_name = MAIN_PARAMETERS[section] if parameter == MAIN_PARAMETER else parameter
            contents[f"{section}/{element_name}"] = content
    return contents
