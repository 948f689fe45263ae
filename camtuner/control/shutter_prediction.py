"""Predicts the gain of an untried shutter limit from the limits tried in the same lighting condition."""

import math
from dataclasses import dataclass

import numpy as np

from camtuner.config.tuning import TUNING
from camtuner.control.context import PlanningContext
from camtuner.scene.reward import SubjectReward


@dataclass(frozen=True)
class ShutterResponse:
    """The measured image quality and video size at each observed shutter time, from the longest to the shortest."""

    reward: SubjectReward
    stops: np.ndarray
    """Each shutter time, in stops below one second."""
    still_points: np.ndarray
    """The predicted score of a stationary subject at each time."""
    log_size_ratios: np.ndarray
    """The natural logarithm of the video size ratio at each time."""

    @classmethod
    def measure(cls, context: PlanningContext, reward: SubjectReward) -> "ShutterResponse | None":
        """Returns a `ShutterResponse` with the score under `reward` and the video size at each shutter time tried in
        this lighting condition, or None until a trial has changed the shutter time.
        """
        knots: dict[float, tuple[float, float, float]] = {}
        first_log_ratio = math.log(context.size_reference.video_size_ratio)
        for result in context.record.results:
            if result.comparison is None or result.control != "shutter" or not result.has_effect:
                continue
            comparison = result.comparison
            old_points = comparison.predict_still_points(comparison.old, reward)
            new_points = comparison.predict_still_points(comparison.new, reward)
            old_stops = -math.log2(comparison.get_expected_time_s(comparison.old))
            new_stops = -math.log2(comparison.get_expected_time_s(comparison.new))
            # Each trial has its own static regions, so only its difference is used.
            _, start_points, _ = knots.setdefault(comparison.old.limit_s, (old_stops, old_points, first_log_ratio))
            log_size_ratio = math.log(result.video_size_ratio)
            knots[comparison.new.limit_s] = (new_stops, start_points + new_points - old_points, log_size_ratio)
        return cls(reward, *np.array(sorted(knots.values())).T) if knots else None

    def predict_gain(self, context: PlanningContext, old_limit_s: float, new_limit_s: float) -> float:
        """Returns the gain of changing from `old_limit_s` to `new_limit_s`, minus the cost of the added video size.

        The result is minus infinity if the size would exceed its cap.
        """
        score_change = self.predict_points(new_limit_s) - self.predict_points(old_limit_s)
        return score_change - self.predict_size_cost(context, old_limit_s, new_limit_s)

    def predict_size_cost(self, context: PlanningContext, old_limit_s: float, new_limit_s: float) -> float:
        """Returns the cost, in points, of the video size that the new limit adds. It is infinite beyond the cap."""
        old_size_ratio = math.exp(self._interpolate_value(self._get_stops(old_limit_s), self.log_size_ratios))
        new_size_ratio = math.exp(self._interpolate_value(self._get_stops(new_limit_s), self.log_size_ratios))
        if context.size_budget.find_violation(new_size_ratio):
            return math.inf
        return context.size_budget.get_cost(old_size_ratio, new_size_ratio)

    def predict_points(self, limit_s: float) -> float:
        """Returns the predicted score, including motion blur, under `limit_s`."""
        stops = self._get_stops(limit_s)
        still_points = max(self._interpolate_value(stops, self.still_points), 0)
        return still_points * self.reward.get_fraction_after_blur(2**-stops)

    def _get_stops(self, limit_s: float) -> float:
        """Returns the actual shutter time under `limit_s`, in stops below one second."""
        return max(-math.log2(limit_s), float(self.stops[0]))

    def _interpolate_value(self, stops: float, values: np.ndarray) -> float:
        """Interpolates or extrapolates `values` at `stops`, on a power curve on which each further stop costs more."""
        exponent = TUNING.shutter_cost_exponent
        positions = (self.stops - self.stops[0]) ** exponent
        position = (stops - self.stops[0]) ** exponent
        slope = (values[-1] - values[0]) / max(positions[-1], TUNING.min_extrapolation_stops**exponent)
        return float(np.interp(position, positions, values) + slope * max(position - positions[-1], 0))
