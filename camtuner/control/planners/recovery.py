"""Plans the recovery trial, which sets brightness and contrast to neutral.

It applies if the baseline values clip so much of the image that no other change can be evaluated.
"""

from camtuner.agent.image_actions import ActionSpace
from camtuner.config.camera import DEFAULT_MIN_GAIN_POINTS
from camtuner.config.caps import Caps
from camtuner.config.tuning import TUNING
from camtuner.control.context import PlanningContext
from camtuner.control.memory import RECOVERY_ACTION
from camtuner.core.controls.ids import NEUTRAL_ADJUSTMENT, ImageAdjustment


def get_neutral_tone_adjustment(adjustment: ImageAdjustment, actions: ActionSpace) -> ImageAdjustment:
    """Returns `adjustment` with brightness and contrast at the allowed values nearest to neutral."""
    return actions.snap(adjustment, brightness=NEUTRAL_ADJUSTMENT.brightness, contrast=NEUTRAL_ADJUSTMENT.contrast)


def find_recovery(context: PlanningContext) -> ImageAdjustment | None:
    """Returns neutral brightness and contrast if extreme baseline values clip the image heavily, or else None.

    This trial precedes all others, and is made once in a lighting condition.
    """
    frame = context.frames[-1]
    observation = context.observation
    is_clipped = context.statistics.shadows + context.statistics.highlights >= TUNING.heavy_clipping_fraction
    if not (frame.histogram.is_degraded or (frame.histogram.has_strong_adjustment and is_clipped)):
        return None
    is_tried = any(result.action == RECOVERY_ACTION for result in context.record.results)
    can_probe = context.camera.config.least_gain_points <= DEFAULT_MIN_GAIN_POINTS
    if is_tried or not can_probe or observation.settings.image_values != observation.baseline.image_values:
        return None
    neutral = get_neutral_tone_adjustment(frame.adjustment, context.actions)
    return None if neutral == frame.adjustment else neutral


def get_recovery_caps(context: PlanningContext) -> Caps:
    """Returns the looser caps that apply to a recovery trial.

    Areas that the baseline already clipped do not count as added clipping, and a nearly uniform image has no grey level
    to protect.
    """
    caps = context.camera.config.caps
    statistics = context.statistics
    is_flat = context.frames[-1].histogram.is_degraded
    clipped_percent = 100 if is_flat else 100 * (statistics.shadows + statistics.highlights)
    fields = {
        "added_clipping_percent": max(caps.added_clipping_percent, clipped_percent / 2),
        "darkest_level": 0 if is_flat else caps.darkest_level,
    }
    return caps.model_copy(update=fields)
