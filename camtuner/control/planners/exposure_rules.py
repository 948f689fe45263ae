"""Decides which exposure trials are safe, untried and worth a write. The agent chooses only among those."""

from camtuner.agent.exposure_actions import (
    ALL_SHUTTER_TIMES_S,
    SHUTTER_TIMES_S,
    get_action_control,
    get_shutter_limit_s,
    list_exposure_actions,
)
from camtuner.agent.exposure_values import calculate_blur_gains
from camtuner.config.tuning import TUNING
from camtuner.control.constraints import predict_added_shadows
from camtuner.control.context import PlanningContext
from camtuner.control.fixed_exposure import limit_fixed_gain, would_disable_auto_shutter
from camtuner.control.forecast import is_gain_change_useful
from camtuner.control.memory import WriteGroup
from camtuner.control.planners.recovery import find_recovery
from camtuner.core.controls.settings import Settings
from camtuner.core.events import ReasonCode
from camtuner.scene.conditions import has_high_gain, measure_frame_noise


def is_auto_exposure_saturated(context: PlanningContext) -> bool:
    """Returns whether the image is dark despite high gain, so that auto-exposure must be at its limits.

    Only then does a shutter or gain limit without an effect suggest that the control does not work.
    """
    is_dark = context.statistics.level < TUNING.dark_level
    return is_dark and has_high_gain(measure_frame_noise(context.frames), daylight_noise=None)


def get_shutter_effect(context: PlanningContext) -> bool | None:
    """Returns whether the latest kept change of the shutter limit had a visible effect, or None if there is none."""
    chain = context.record.list_chain(context.observation.settings)
    return next((result.has_effect for result in reversed(chain) if result.control == "shutter"), None)


def list_safe_actions(context: PlanningContext) -> dict[str, Settings]:
    """Maps each exposure action that is untried in this lighting, and safe in the worst case, to its settings."""
    frame = context.frames[-1]
    is_adjusted = context.current_result is not context.anchor
    if not context.has_write_capacity(WriteGroup.EXPOSURE):
        return {}
    if is_adjusted or frame.signature.is_blank:
        return {}
    camera = context.camera
    if not camera.config.may_go_dark and (frame.histogram.is_degraded or find_recovery(context)):
        return {}
    observation = context.observation
    actions = list_exposure_actions(
        observation.settings,
        observation.baseline,
        camera.device.controls,
        observation.allowed_values,
        camera.mains_hz,
        reads_plates=camera.config.reads_plates,
    )
    safe_actions = {}
    for action, settings in actions.items():
        changes_gain = settings.get("gain") != observation.settings.get("gain")
        must_keep_gain = changes_gain and not is_gain_change_useful(
            context, settings, is_reduction=action == "gain down"
        )
        safe_settings = settings | {"gain": observation.settings["gain"]} if must_keep_gain else settings
        safe_settings = limit_fixed_gain(safe_settings, context)
        if safe_settings != observation.settings and _is_action_eligible(action, safe_settings, context):
            safe_actions[action] = safe_settings
    return safe_actions


def _is_action_eligible(action: str, settings: Settings, context: PlanningContext) -> bool:
    """Returns whether the exposure `action`, which results in `settings`, suits the camera and is not ruled out."""
    config = context.camera.config
    control = get_action_control(action)
    if context.camera.device.is_control_ignored(control, settings):
        return False
    if config.may_go_dark and "shutter" in settings and not _can_expose_daylight(settings, context):
        return False
    if control == "shutter":
        if would_disable_auto_shutter(settings, context):
            return False
        if action not in SHUTTER_TIMES_S and not (config.may_go_dark or _is_next_step(action, context)):
            return False  # The forecast does not cover the caps on darkness, so they are approached in steps.
        is_safe = config.may_go_dark or _is_darkening_safe(settings, context)
        return is_safe and _is_shutter_action_eligible(action, settings, context)
    results = [result for result in context.record.results if result.control == control]
    if not config.is_plate_only:
        return not results and action != "gain down"
    # The other controls change the tones of a plate in ways that its metering does not predict.
    is_forecast = control == "gain" and "shutter" in settings
    if not (is_forecast and (context.record.condition == "night" or _is_limit_reached(context))):
        return False
    return all(result.action == action and not result.failure for result in results)


def _can_expose_daylight(settings: Settings, context: PlanningContext) -> bool:
    """Returns whether the shutter and gain limits in `settings` would still expose a dull day, if the host failed.

    Settings that allow no less exposure than the current ones always pass.
    """

    def get_max_exposure_s(values: Settings) -> float:
        """Returns the shutter time that would equal the limits in `values` without gain."""
        gain_control = context.camera.device.controls.get("gain")
        gain_percent = gain_control.to_percent(values["gain"]) if gain_control else 100
        return float(get_shutter_limit_s(values) * 2 ** (TUNING.gain_range_stops * gain_percent / 100))

    current_exposure_s = get_max_exposure_s(context.observation.settings)
    return get_max_exposure_s(settings) >= min(TUNING.daylight_exposure_s, current_exposure_s)


def _is_next_step(action: str, context: PlanningContext) -> bool:
    """Returns whether the shutter `action` is a night's step of about one stop, on a camera for plates or faces.

    These may need a shorter time than a baseline that is already short enough for detection.
    """
    step_ratio = get_shutter_limit_s(context.observation.settings) / ALL_SHUTTER_TIMES_S[action]
    is_forecast = context.reward.has_recognition and context.record.condition == "night"
    return is_forecast and step_ratio <= TUNING.max_step_ratio


def _is_limit_reached(context: PlanningContext) -> bool:
    """Returns whether a trial in this lighting has shown that auto-exposure reaches a shutter or gain limit."""
    return any(result.comparison and result.has_effect for result in context.record.results)


def can_justify_write(action: str, settings: Settings, context: PlanningContext) -> bool:
    """Returns whether the exposure `action`, which results in `settings`, could gain enough to justify a real write.

    Pre-training skips this filter, since its writes cost nothing.
    """
    camera = context.camera
    observation = context.observation
    control = get_action_control(action)
    if camera.memory.is_ineffective(control):
        return False
    if control == "wdr":
        return observation.remaining_wdr_switch_count >= 2  # The trial may need an undo.
    if control != "shutter" or camera.config.may_go_dark:
        return True
    limit_s = get_shutter_limit_s(observation.settings)
    time_s = ALL_SHUTTER_TIMES_S[action]
    if time_s < limit_s and not camera.config.reads_plates:
        # A shorter limit can gain only by reducing blur, regardless of the learnt values.
        max_gain_points = calculate_blur_gains(context.reward, 100, limit_s)[action]
        if max_gain_points <= TUNING.write_cost_points:
            return False
    # Outside the night, a limit is set only in anticipation of dusk, and stays on the camera if the host fails.
    is_anticipatory = context.record.condition != "night"
    if is_anticipatory and camera.is_limit_unsafe(settings, observation.baseline):
        return False
    has_effect = get_shutter_effect(context)
    is_limit_reached = _is_limit_reached(context)
    if has_effect is None and not is_limit_reached:
        return time_s >= TUNING.min_anticipatory_shutter_s or _is_next_step(action, context)
    return is_limit_reached


def _is_shutter_action_eligible(action: str, settings: Settings, context: PlanningContext) -> bool:
    """Returns whether the shutter `action` is untried in this lighting, and no earlier trial rules it out."""
    current_s = get_shutter_limit_s(context.observation.settings)
    new_s = get_shutter_limit_s(settings)
    kept_limits_s = {get_shutter_limit_s(result.settings) for result in context.record.kept_results}
    for result in context.record.results:
        if (
            result.failure == ReasonCode.LOSS
            and result.comparison
            and result.comparison.old.limit_s not in kept_limits_s
        ):
            # This trial lost against a limit that is no longer kept.
            continue
        result_s = get_shutter_limit_s(result.settings)
        # The camera may have rounded the action's time. After flicker, the same action has another time.
        is_tried = result_s == new_s or (result.action == action and result.failure != ReasonCode.FLICKER)
        has_failed = result.control == "shutter" and result.failure is not None
        is_weaker = has_failed and result.failure == ReasonCode.NO_EFFECT and result_s < new_s < current_s
        is_beyond_failure = has_failed and min(current_s, new_s) < result_s < max(current_s, new_s)
        if is_tried or is_weaker or is_beyond_failure:
            return False
    # If auto-exposure does not reach the current limit, a longer one cannot have an effect either.
    return new_s < current_s or get_shutter_effect(context) is not False


def _is_darkening_safe(settings: Settings, context: PlanningContext) -> bool:
    """Returns whether the shutter limit in `settings` satisfies the shadow clipping caps in the worst case.

    The worst case is a camera with no gain left to compensate for the shorter time. It is checked for the current
    lighting, and for the darkest lighting seen, in which the limit would stay set if the host failed.
    """
    camera = context.camera
    caps = camera.config.caps
    observation = context.observation
    cases = [(context.frames[-1].histogram, observation.settings, caps.daylight_clipping_percent)]
    if darkest := camera.model.extremes.darkest:
        cases.append((darkest.to_histogram(), observation.baseline, caps.dark_clipping_percent))
    for histogram, old_settings, max_added_percent in cases:
        light_ratio = get_shutter_limit_s(settings) / get_shutter_limit_s(old_settings)
        if 100 * predict_added_shadows(histogram, camera.response, light_ratio) > max_added_percent:
            return False
    return True
