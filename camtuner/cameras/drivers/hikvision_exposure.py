"""Selects the ISAPI elements of the shutter and the gain, and decides whether the exposure mode applies them.

A model with automatic exposure has limit elements, which are tuned. Other models have only level elements, which may be
fixed values. If a mode omits a limit element, the control reads the level element, and `Device.renamed_controls` moves
the stored values, so a restore always writes the tuned element.
"""

from xml.etree.ElementTree import Element

from camtuner.cameras.base import sanitize_text
from camtuner.cameras.drivers.hikvision_xml import get_content, get_options, get_text

LEVEL_PATHS = {"shutter": "Shutter/ShutterLevel", "gain": "Gain/GainLevel"}
LIMIT_PATHS = {"shutter": "Shutter/maxShutterLevelLimit", "gain": "Gain/GainLimit"}
MIN_SHUTTER_PATH = "Shutter/minShutterLevelLimit"
MODE_PATH = "Exposure/ExposureType"
AUTO_MODE = "auto"
MODE_TITLES = {"manual": "Manual", "IrisFirst": "Iris Priority", "ShutterFirst": "Shutter Priority"}
"""The names of the exposure modes on the camera's web page."""


def select_exposure_paths(capabilities: Element, settings: Element) -> dict[str, str]:
    """Returns the element paths of the shutter and the gain, by control id.

    The mode alone does not decide: on models without limit elements, `auto` refers only to the iris.
    """
    limit_paths = _find_limit_paths(capabilities, settings)
    return LEVEL_PATHS | {name: path for name, path in limit_paths.items() if get_text(settings, path)}


def describe_unused_limits(capabilities: Element, settings: Element) -> dict[str, str]:
    """Returns the reason for each limit of the model that cannot be tuned in the exposure mode of `settings`."""
    limit_paths = _find_limit_paths(capabilities, settings)
    mode = sanitize_text(get_text(settings, MODE_PATH))
    if mode != AUTO_MODE:
        title = MODE_TITLES.get(mode, mode or "not reported")
        return {
            name: f"The camera's exposure mode is {title}: select Auto to tune the {name} limit."
            for name in limit_paths
        }
    if "shutter" in limit_paths and get_text(settings, MIN_SHUTTER_PATH) == get_text(settings, limit_paths["shutter"]):
        return {
            "shutter": "The camera's Auto mode has a fixed shutter. "
            "To have it tuned, make the minimum shutter limit shorter than the maximum on the camera's own page."
        }
    return {}


def _find_limit_paths(capabilities: Element, settings: Element) -> dict[str, str]:
    """Returns the paths of the model's limit elements by control id, including those that the current mode omits."""
    is_automatic = get_text(settings, MODE_PATH) == AUTO_MODE
    has_auto_mode = is_automatic or AUTO_MODE in get_options(capabilities, MODE_PATH)
    paths = {}
    for name, limit_path in LIMIT_PATHS.items():
        may_be_omitted = not is_automatic and get_content(capabilities, limit_path) is not None
        if has_auto_mode and (get_text(settings, limit_path) or may_be_omitted):
            paths[name] = limit_path
    return paths
