"""Keeps a shutter or gain value safe for daylight on a camera that may apply it as it is, and not as a limit.

Frames cannot prove that a value is only a limit: at night auto-exposure is at its limits anyway, and by day an iris can
hide a fixed value. They do show how bright the image is relative to the baseline, and under fixed values that ratio is
the same in any lighting. The gain may therefore only compensate for a shorter shutter, never brighten beyond it.
"""

import math

from camtuner.agent.exposure_actions import get_shutter_limit_s
from camtuner.control.context import PlanningContext, TunedCamera
from camtuner.control.memory import LIMIT_CONTROLS, TrialResult
from camtuner.core.controls.device import ShutterMode
from camtuner.core.controls.settings import Settings
from camtuner.core.imaging.images import DISPLAY_GAMMA

MAX_GAIN_RANGE_STOPS = 10.0
"""Assumed gain between 0 and 100% of the control. It is an overestimate (60 dB), so that a rise errs towards dark."""
OVEREXPOSURE_PHRASE = "brightens the image with a gain that may be fixed, which would overexpose daylight"


def limit_fixed_gain(settings: Settings, context: PlanningContext) -> Settings:
    """Returns the proposed `settings`, with a possibly fixed gain lowered to what only compensates for the shutter."""
    observation = context.observation
    baseline = observation.baseline
    if not _has_raised_fixed_gain(settings, baseline, context.camera):
        return settings
    if settings.get_changes(observation.settings).keys().isdisjoint(LIMIT_CONTROLS):
        return settings
    controls = context.camera.device.controls
    if not ("shutter" in controls and controls["shutter"].may_be_fixed):
        # A shutter limit is not reached by day, so it offsets no gain then.
        return settings | {"gain": baseline["gain"]}

    if settings["shutter"] == observation.settings["shutter"] != baseline["shutter"]:
        start_gain = observation.settings["gain"]
        level_ratio = max(context.size_reference.statistics.level, 1) / max(context.statistics.level, 1)
        lost_stops = DISPLAY_GAMMA * math.log2(level_ratio)
    else:
        start_gain = baseline["gain"]
        lost_stops = math.log2(get_shutter_limit_s(baseline) / get_shutter_limit_s(settings))
    to_percent = controls["gain"].to_percent
    min_percent = to_percent(start_gain)
    max_percent = min(min_percent + 100 * lost_stops / MAX_GAIN_RANGE_STOPS, to_percent(settings["gain"]))
    gains = (gain for gain in observation.allowed_values["gain"] if min_percent < to_percent(gain) <= max_percent)
    return settings | {"gain": max(gains, key=to_percent, default=start_gain)}


def would_overexpose_daylight(result: TrialResult, context: PlanningContext) -> bool:
    """Returns whether `result` is a shutter or gain trial with a raised, possibly fixed gain, whose frames are clearly
    brighter than those under the baseline's exposure.
    """
    if result.control not in LIMIT_CONTROLS:
        return False
    if not _has_raised_fixed_gain(result.settings, context.observation.baseline, context.camera):
        return False
    record = context.record
    chain_settings = result.settings if record.find_kept_result(result.settings) else context.observation.settings
    reference = record.get_size_reference(chain_settings).statistics
    return result.statistics.level > reference.level and result.statistics.get_distance(reference, ["level"]) > 1


def would_disable_auto_shutter(settings: Settings, context: PlanningContext) -> bool:
    """Returns whether `settings` may replace the baseline's automatic shutter with a fixed time.

    A time that is shorter than a fixed baseline cannot overexpose any lighting, but any time can in place of automatic.
    """
    camera = context.camera
    baseline = context.observation.baseline
    if "shutter" not in settings.get_changes(baseline) or not _needs_daylight_check("shutter", camera):
        return False
    return camera.device.get_shutter_mode(baseline["shutter"]) == ShutterMode.UNLIMITED


def _has_raised_fixed_gain(settings: Settings, baseline: Settings, camera: TunedCamera) -> bool:
    """Returns whether the gain in `settings` is above that in `baseline`, and may be fixed."""
    if not _needs_daylight_check("gain", camera):
        return False
    control = camera.device.controls["gain"]
    return control.to_percent(settings["gain"]) > control.to_percent(baseline["gain"])


def _needs_daylight_check(name: str, camera: TunedCamera) -> bool:
    """Returns whether the control `name` may be fixed, unless `caps.daylight_clipping_percent` allows any clipping."""
    control = camera.device.controls.get(name)
    return control is not None and control.may_be_fixed and camera.config.caps.daylight_clipping_percent < 100
