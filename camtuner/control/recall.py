"""Chooses settings from a lighting record: the best ones to recall, and the fallback after a failure."""

from camtuner.config.tuning import TUNING
from camtuner.control.constraints import ClippingLimits, allow_darkness, find_image_violation, get_min_level, relax_caps
from camtuner.control.context import PlanningContext
from camtuner.control.fixed_exposure import would_overexpose_daylight
from camtuner.control.memory import TrialResult, WriteGroup, get_action_group
from camtuner.core.controls.device import strip_annotation
from camtuner.core.controls.settings import Settings
from camtuner.core.events import ReasonCode


def find_recall_target(context: PlanningContext) -> TrialResult:
    """Returns the best stored trial result of this lighting condition whose settings are already applied, or are safe
    and allowed to write now. The fallback is the baseline's result.
    """
    record = context.record
    observation = context.observation
    has_capacity = record.count_writes(observation.time_s, WriteGroup.RECALL) < TUNING.max_recall_count
    for result in reversed(record.kept_results[1:]):
        if result.settings == observation.settings:
            return result
        is_intermediate = result.is_adjustment and result is not record.kept_results[-1]
        if (
            has_capacity
            and not is_intermediate
            and _is_writable(result.settings, context)
            and _is_recall_safe(result, context)
        ):
            return result
    return record.results[0]


def reject_current_settings(
    context: PlanningContext, failure: ReasonCode, *, allow_previous_adjustment: bool = False
) -> Settings:
    """Records that the current settings have failed, and returns the fallback settings.

    The fallback is an earlier kept result or the baseline. It is an earlier adjustment of the image controls only with
    `allow_previous_adjustment`, and if a write remains to undo that too.
    """
    record = context.record
    observation = context.observation
    chain = record.list_chain(observation.settings)
    if len(chain) == 1:
        return observation.baseline
    failed_result = chain.pop()
    record.writes.append((observation.time_s, get_action_group(failed_result.action)))
    record.reject_result(failed_result, failure, observation.time_s)
    if failure == ReasonCode.FLICKER:
        context.camera.record_flicker(failed_result.settings)
    has_spare_write = record.count_writes(observation.time_s, WriteGroup.IMAGE) < TUNING.max_group_write_count
    while chain[-1].is_adjustment and not (allow_previous_adjustment and has_spare_write):
        record.results.remove(chain.pop())
    while len(chain) > 1 and _is_too_dark(chain[-1], context):
        record.reject_result(chain.pop(), failure, observation.time_s)
    context.camera.model.has_unsaved_changes = True
    fallback = chain[-1].settings
    return fallback if _is_writable(fallback, context) else observation.baseline


def _is_writable(settings: Settings, context: PlanningContext) -> bool:
    """Returns whether the guard would accept a write of `settings` now. Baseline values are always accepted."""
    observation = context.observation
    changes = settings.get_changes(observation.settings)
    tuned_changes = {name: value for name, value in changes.items() if value != observation.baseline[name]}
    if tuned_changes and observation.pause:
        return False
    return all(strip_annotation(value) in observation.allowed_values[name] for name, value in tuned_changes.items())


def _is_recall_safe(result: TrialResult, context: PlanningContext) -> bool:
    """Returns whether the stored `result` still satisfies the caps.

    The caps, the response model and the other known lighting conditions may all have changed since its trial.
    """
    camera = context.camera
    record = context.record
    caps = camera.config.caps
    if any(would_overexpose_daylight(step, context) for step in record.list_chain(result.settings)):
        return False
    reference = record.get_reference(result.settings)
    # The best result may be too dark if the lighting changed before its brightening. The image planner then brightens
    # it.
    is_unfinished = result is record.kept_results[-1] and not record.is_complete(context.observation.time_s)
    result_caps = allow_darkness(relax_caps(caps)) if is_unfinished else relax_caps(caps)
    if find_image_violation(result.statistics.metrics, reference.statistics.metrics, result_caps):
        return False
    # The current frames predict the result's clipping only if they have its exposure and no further adjustment.
    is_previewable = context.observation.settings == record.get_anchor(result.settings).settings
    limits = context.create_clipping_limits(context.frames[-1].histogram if is_previewable else None).limits
    clipping_limits = ClippingLimits(limits, camera.device.get_adjustment(reference.settings))
    adjustment = camera.device.get_adjustment(result.settings)
    return not clipping_limits.find_violation(adjustment, camera.response, caps.added_clipping_percent)


def _is_too_dark(result: TrialResult, context: PlanningContext) -> bool:
    """Returns whether the mean grey level of `result` violates the darkness cap, even with the hysteresis margin."""
    reference = context.record.get_reference(result.settings)
    return result.statistics.level < get_min_level(reference.statistics.level, relax_caps(context.camera.config.caps))
