"""The measurements of a shutter trial. They do not depend on subject speed, so the trial can be rescored later."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from camtuner.config.tuning import TUNING
from camtuner.control.claim import Claim
from camtuner.scene.reward import SubjectReward
from estimators.quality.signal_models import SHUTTER_FRACTIONS, predict_shutter_fractions


class ShutterSide(NamedTuple):
    """The shutter limit and the image quality features on one side (before or after) of a trial."""

    limit_s: float
    features: tuple[float, ...]
    """The result of `measure_quality_features` before any brightening, which adds no information."""


@dataclass(frozen=True)
class ShutterComparison:
    """The measurements before (`old`) and after (`new`) a shutter trial. The field names are stored keys."""

    old: ShutterSide
    new: ShutterSide
    long_side_px: int
    share_probabilities: tuple[float, ...]
    """The probability of each fraction (0 to 1) of the limit's change that the actual shutter time followed.

    No camera reports its shutter time, so it is inferred from the change in the image.
    """

    @classmethod
    def create(
        cls,
        old: ShutterSide,
        new: ShutterSide,
        long_side_px: int,
        consistent_changes: np.ndarray,
        *,
        is_at_old_limit: bool,
    ) -> "ShutterComparison":
        """Returns a `ShutterComparison` of the measurements before (`old`) and after (`new`) a shutter trial, with
        probabilities for how far the actual shutter time changed.

        They are inferred from `consistent_changes`, which comes from `measure_consistent_changes`. `is_at_old_limit`
        means that an earlier trial has shown that auto-exposure was at the old limit.
        """
        old_features = np.array(old.features)
        new_features = old_features + consistent_changes
        if new.limit_s >= old.limit_s:
            probabilities = predict_shutter_fractions(new_features, old_features, new.limit_s, old.limit_s)
        elif is_at_old_limit:
            probabilities = (SHUTTER_FRACTIONS == 1).astype(float)
        else:
            probabilities = predict_shutter_fractions(old_features, new_features, old.limit_s, new.limit_s)
        return cls(old, new, long_side_px, tuple(probabilities.tolist()))

    @property
    def effect_probability(self) -> float:
        """The probability that the new limit changed the actual shutter time at all."""
        return 1 - self.share_probabilities[0]

    def get_expected_time_s(self, side: ShutterSide) -> float:
        """Returns the estimated actual shutter time, in seconds, on `side` (before or after the trial), as a
        probability-weighted geometric mean.
        """
        return float(np.exp(np.log(self._list_times_s(side)) @ self.share_probabilities))

    def predict_still_points(self, side: ShutterSide, reward: SubjectReward) -> float:
        """Returns the predicted detection score of a stationary subject on `side`."""
        return reward.predict_stationary_points(side.features, self.long_side_px)

    def estimate_gain(self, reward: SubjectReward) -> Claim:
        """Returns a `Claim` with the expected detection score gain of the new shutter limit over the old one for the
        subjects in `reward`, its variance, and its blur and detail components.
        """
        old_points = reward.predict_points(self.old.features, self.long_side_px, self._list_times_s(self.old))
        new_points = reward.predict_points(self.new.features, self.long_side_px, self._list_times_s(self.new))
        gains = new_points - old_points
        gains_by_fraction = gains.mean(axis=1)
        mean_gain = float(self.share_probabilities @ gains_by_fraction)
        shutter_time_variance = float(self.share_probabilities @ np.square(gains_by_fraction - mean_gain))
        slow_gain = float(self.share_probabilities @ gains[:, 0])
        if reward.has_recognition:
            # Lost detail can cost only what was recognised despite the old blur, which is often nothing.
            blurred_points = reward.predict_points(self.new.features, self.long_side_px, self._list_times_s(self.old))
            detail_gain = float(self.share_probabilities @ (blurred_points - old_points).mean(axis=1))
        else:
            detail_gain = self.predict_still_points(self.new, reward) - self.predict_still_points(self.old, reward)
        return Claim(
            points=mean_gain,
            variance=shutter_time_variance + TUNING.scene_drift_points**2,
            blur_points=mean_gain - detail_gain,
            detail_points=detail_gain,
            speed_shortfall_points=mean_gain - slow_gain,
        )

    def _list_times_s(self, side: ShutterSide) -> list[float]:
        """Returns the actual shutter time on `side` for each hypothesis in `share_probabilities`."""
        short_limit_s = min(self.old.limit_s, self.new.limit_s)
        return list((short_limit_s * (side.limit_s / short_limit_s) ** SHUTTER_FRACTIONS).tolist())
