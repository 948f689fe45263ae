"""Tells the user about a shutter limit that is too long. The advice needs no write to the camera."""

from collections.abc import Mapping

from camtuner.agent.exposure_actions import get_shutter_limit_s, list_exposure_actions
from camtuner.config.tuning import TUNING
from camtuner.control.context import PlanningContext
from camtuner.control.forecast import calculate_forecast_points
from camtuner.core.controls.device import Device, ShutterMode
from camtuner.core.controls.shutter import format_shutter
from camtuner.core.controls.values import Value
from camtuner.scene.reward import SubjectReward

SHARP_SHUTTER_S = 1 / 60
"""The shutter time that the camera's limit is compared with."""
SHARP_PLATE_SHUTTER_S = 1 / 500
MIN_SCORE_FRACTION = 0.85
"""A limit gets a warning if its expected score is below this fraction of the score at `SHARP_SHUTTER_S`."""
SUBJECT_NAMES = {"person": "a walker", "car": "a moving car", "plate": "a moving plate", "face": "a walker's face"}


def get_shutter_advice(device: Device, settings: Mapping[str, Value], reward: SubjectReward) -> str | None:
    """Returns a warning if the shutter limit in `settings` is long enough to blur moving subjects, or else None."""
    score_fraction = reward.get_fraction_after_blur(get_shutter_limit_s(settings))
    sharp_shutter_s = SHARP_PLATE_SHUTTER_S if reward.subject == "plate" else SHARP_SHUTTER_S
    sharp_score_fraction = reward.get_fraction_after_blur(sharp_shutter_s)
    if score_fraction >= MIN_SCORE_FRACTION * sharp_score_fraction:
        return None
    subject_name = SUBJECT_NAMES[reward.subject]
    if device.get_shutter_mode(settings["shutter"]) == ShutterMode.UNLIMITED:
        return f"The shutter has no limit, and may smear {subject_name} at night."
    return f"The shutter may reach {settings['shutter']}, which smears {subject_name} at night."


def describe_plate_conflict(context: PlanningContext) -> str | None:
    """Returns a message if plates need a much shorter shutter than the camera's other analytics allow, or else None.

    Call it once no planner has a candidate.
    """
    config = context.camera.config
    observation = context.observation
    is_shared = config.reads_plates and not config.is_plate_only
    if not (is_shared and observation.allowed_values.get("shutter") and context.record.condition == "night"):
        return None
    reward = SubjectReward({"plate": 1}, observation.subjects)
    limit_s = get_shutter_limit_s(observation.settings)
    device = context.camera.device
    actions = list_exposure_actions(
        observation.settings,
        observation.baseline,
        device.controls,
        observation.allowed_values,
        context.camera.mains_hz,
        reads_plates=True,
    )
    shorter_times_s = [time_s for time_s in map(get_shutter_limit_s, actions.values()) if time_s < limit_s]
    points_by_time = {
        time_s: calculate_forecast_points(context, reward, time_s) for time_s in (limit_s, *shorter_times_s)
    }
    best_time_s = max(points_by_time, key=points_by_time.__getitem__)
    gain_points = points_by_time[best_time_s] - points_by_time[limit_s]
    if gain_points < TUNING.min_conflict_points:
        return None
    other_names = " and ".join(name for name in config.analytic_weights if name.lower() != "plate")
    return (
        f"One camera cannot serve both plate and {other_names} in this light. About {gain_points:.0f} more plates in "
        f"100 could be read at {format_shutter(best_time_s)}, but camtuner has found no way there within the caps of a "
        f"camera that also serves {other_names}. For plates, use a camera with `analytics: [plate]` alone."
    )
