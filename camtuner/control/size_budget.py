"""The cost of a larger video, and the cap on its size. Each ratio is a predicted H.264 size over the baseline's."""

import math
from dataclasses import dataclass

from camtuner.config.camera import CameraConfig
from camtuner.config.tuning import TUNING
from camtuner.control.memory import LightingRecord, TrialResult


@dataclass(frozen=True)
class SizeBudget:
    """Converts a growth of the video size to a cost in points, and checks it against `caps.video_size_ratio`."""

    free_ratio: float
    """The size ratio up to which growth has no cost."""
    capped_ratio: float
    """The size ratio that `max_growth` is relative to."""
    max_growth: float
    """The maximum predicted growth: the cap, reduced by a margin for the prediction error."""

    @classmethod
    def create(cls, record: LightingRecord, reference: TrialResult, config: CameraConfig) -> "SizeBudget":
        """Returns the `SizeBudget` (cost-free size ratio and cap on video growth) for the lighting condition `record`,
        relative to the trial result `reference`.

        Fog, backlight and darkness shrink the video. Growing back to the size of a clear video uses no more disk space
        than usual, so it has no cost. It counts towards the cap only if the user has set the cap.
        """
        caps = config.caps
        statistics = reference.statistics
        is_flat = record.classified_condition in ("fog", "glare", "backlight") or statistics.level < TUNING.dark_level
        allowance = max(caps.clear_bits_per_pixel / statistics.bits_per_pixel, 1) if is_flat else 1
        free_ratio = allowance * reference.video_size_ratio
        capped_ratio = 1 if caps.has_custom_size_cap else free_ratio
        # Any shutter time that reads plates can be far noisier than a slow one, so a default cap could forbid all.
        is_uncapped = config.may_go_dark and not caps.has_custom_size_cap
        max_ratio = math.inf if is_uncapped else caps.video_size_ratio
        return cls(free_ratio, capped_ratio, max_ratio**TUNING.size_margin_exponent)

    def get_cost(self, old_ratio: float, new_ratio: float) -> float:
        """Returns the cost, in points, of a video size change from `old_ratio` to `new_ratio`: a constant for each
        doubling.

        It is negative for a decrease. Changes below `free_ratio` cost nothing.
        """
        return TUNING.size_cost_points * math.log2(max(new_ratio, self.free_ratio) / max(old_ratio, self.free_ratio))

    def find_violation(self, ratio: float) -> str | None:
        """Returns a phrase that completes "The tuning ..." if the size `ratio` exceeds the cap, or else None."""
        if ratio / self.capped_ratio <= self.max_growth:
            return None
        return f"makes the video about {ratio:.1f} times as large, which caps.video_size_ratio does not allow"
