"""Predicts from previews how an adjustment of the image controls changes the video size."""

import math
from collections.abc import Sequence

from camtuner.config.tuning import TUNING
from camtuner.control.context import PlanningContext
from camtuner.core.controls.ids import ImageAdjustment
from camtuner.scene.previews import Frame
from camtuner.scene.signal_comparison import measure_signal, predict_size_ratio


def preview_size_ratio(frames: Sequence[Frame], adjustment: ImageAdjustment) -> float:
    """Returns the ratio of the predicted video size under `adjustment` to that under the adjustment of `frames`."""
    if adjustment == frames[-1].adjustment:
        return 1
    latest_frames = frames[-TUNING.search_frame_count :]
    ratio = predict_size_ratio(measure_signal(latest_frames), measure_signal(latest_frames, adjustment))
    return float(ratio**TUNING.preview_size_exponent)


def preview_size_cost(context: PlanningContext, adjustment: ImageAdjustment) -> float:
    """Returns the video size cost, in points, of changing to `adjustment`, or infinity if the size exceeds its cap."""
    frames = [frame.with_response(context.camera.response) for frame in context.frames]
    old_ratio = context.current_result.video_size_ratio
    new_ratio = old_ratio * preview_size_ratio(frames, adjustment)
    if context.size_budget.find_violation(new_ratio):
        return math.inf
    return context.size_budget.get_cost(old_ratio, new_ratio)
