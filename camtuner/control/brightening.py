"""Brightens an image that an exposure trial has darkened, by the minimum that `caps.darkest_level` requires."""

from itertools import product

from camtuner.agent.image_actions import STEP_PERCENT
from camtuner.config.tuning import TUNING
from camtuner.control.context import PlanningContext
from camtuner.control.memory import BRIGHTENING_ACTION
from camtuner.core.controls.ids import ImageAdjustment
from camtuner.scene.previews import Frame


def find_brightening(frame: Frame, context: PlanningContext, *, include_recent: bool) -> ImageAdjustment:
    """Returns the smallest safe adjustment that raises the mean grey level of `frame` to `context.brightening_target`.

    Returns the frame's own adjustment if it is bright enough, or if no such adjustment exists. With `include_recent`,
    the clipping caps must also hold in recent lighting conditions.
    """
    if frame.image_metrics.level >= context.brightening_target:
        return frame.adjustment
    return _search_brightening(frame, context, frame.adjustment, include_recent=include_recent)


def find_reduced_brightening(frame: Frame, context: PlanningContext) -> ImageAdjustment:
    """Returns an adjustment that brightens less, if the current brightening has overshot its target grey level.

    A raised black level reduces detections. The search restarts from the adjustment before the brightening. Returns the
    frame's own adjustment if no brightening is applied, or the excess is small.
    """
    result = context.current_result
    # The trial's own frames must show the excess too, since the scene may have become brighter since then.
    level = min(result.statistics.level, frame.image_metrics.level)
    if result.action != BRIGHTENING_ACTION or level <= TUNING.max_brightening_excess * context.brightening_target:
        return frame.adjustment
    anchor_adjustment = context.camera.device.get_adjustment(context.anchor.settings)
    return _search_brightening(frame, context, anchor_adjustment, include_recent=True)


def _search_brightening(
    frame: Frame, context: PlanningContext, start: ImageAdjustment, *, include_recent: bool
) -> ImageAdjustment:
    """Returns the first adjustment that reaches the target level within the clipping caps, or else that of `frame`.

    It raises the brightness from `start`, first at the same contrast and then at lower contrasts.
    """
    target_level = context.brightening_target
    response = context.camera.response
    limits = context.create_clipping_limits(frame.histogram, include_recent=include_recent)
    contrast_offsets = (0, -STEP_PERCENT, -2 * STEP_PERCENT)
    brightnesses = range(start.brightness, 101, STEP_PERCENT // 2)
    for contrast_offset, brightness in product(contrast_offsets, brightnesses):
        adjustment = context.actions.snap(start, brightness=brightness, contrast=start.contrast + contrast_offset)
        level = frame.histogram.predict_tones(response, adjustment).level
        if level >= target_level and not limits.find_violation(adjustment, response):
            return adjustment
    return frame.adjustment
