"""Predicts the score of a shutter time for the subjects that one camera sees.

    score = mean over subjects of  detected_fraction(signal and noise on their path, height, speed x shutter time)

Speed times shutter time is the motion blur. Measured in a subject's own heights, it does not depend on the
subject's distance, and no subject needs to be in view. For plates and faces the fraction is the one that is recognised,
which also depends on their own level, since they can be clipped or dark in a well exposed scene.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import NormalDist

import numpy as np

from camtuner.core.plates import PLATE_ASPECT_RATIO
from camtuner.scene.signal_comparison import get_scene_level, scale_noise_features
from camtuner.scene.subjects.estimate import (
    CARRIERS,
    PRIOR_ESTIMATES,
    Subject,
    SubjectEstimate,
    SubjectEstimates,
    get_analytic_subject,
)
from camtuner.scene.subjects.luminance import to_linear_stops
from estimators.quality.signal_models import load_blur_curves, predict_detections, predict_recognitions

GOOD_LIGHTING_POINTS = 70.0
"""A small detector's AP50 on a fixed camera in good lighting. It converts detected fractions to points."""
CALIBRATION_SLOPE = 1.12
"""The ratio of a true change of score to the predicted one.

`build_signal_models.py` measures it with a detector and images that were not used in training.
"""
SPEED_DEVIATIONS = np.array([NormalDist().inv_cdf(fraction) for fraction in (0.1, 0.3, 0.5, 0.7, 0.9)])
"""Equally likely errors of the estimated speeds, in standard errors. The first gives the lowest plausible speed."""
RECOGNISABLE_HEIGHTS_PX: dict[Subject, float] = {"plate": 90 / PLATE_ASPECT_RATIO, "face": 32}
"""The heights at which most sharp plates and faces are recognised.

Frames are reduced for tuning, so if subjects are smaller in them, the recogniser is assumed to use a larger stream.
"""
MAX_STREAM_SCALE = 4.0
"""The maximum ratio of that stream's width to the frames': 3840 to 960 pixels."""

SpeedRanges = dict[Subject, tuple[float, float]]
"""The lowest plausible speed and the median speed of each kind of subject, in heights per second."""


@dataclass(frozen=True)
class SubjectReward:
    """Predicts detection scores for one camera from its analytics and the estimated speed and size of its subjects."""

    analytic_weights: Mapping[str, float]
    estimates: SubjectEstimates = field(default_factory=lambda: PRIOR_ESTIMATES)

    @property
    def subject(self) -> Subject:
        """The kind of subject of the analytic with the highest weight. The agent uses its exposure weights.

        A detecting analytic takes precedence, since its first trial has no forecast and relies on those weights.
        """
        subject, _, _ = max(self._iter_subjects(), key=lambda entry: (entry[0] not in CARRIERS, entry[1]))
        return subject

    @property
    def has_recognition(self) -> bool:
        """Whether any analytic recognises plates or faces."""
        return any(subject in CARRIERS for subject, _, _ in self._iter_subjects())

    @property
    def has_detection(self) -> bool:
        """Whether any analytic detects people or cars."""
        return any(subject not in CARRIERS for subject, _, _ in self._iter_subjects())

    @property
    def plate_luminance_stops(self) -> float | None:
        """The median ratio of the plates' linear level to the scene's, or None if no analytic reads plates."""
        if "plate" not in map(get_analytic_subject, self.analytic_weights):
            return None
        return float(np.median(self.estimates["plate"].luminance_stops))

    def split_by_analytic(self) -> dict[str, "SubjectReward"]:
        """Returns the reward of each analytic on its own, by name."""
        return {analytic: replace(self, analytic_weights={analytic: 1}) for analytic in self.analytic_weights}

    def blend_points(self, points_by_analytic: Mapping[str, float]) -> float:
        """Returns the weighted mean of a number of points for each analytic."""
        weighted_sum = sum(weight * points_by_analytic[analytic] for analytic, weight in self.analytic_weights.items())
        return weighted_sum / sum(self.analytic_weights.values())

    @property
    def speed_ranges(self) -> SpeedRanges:
        """A dict of the (lowest plausible, median) speed of each kind of subject that the analytics detect, in subject
        heights per second.
        """
        speed_ranges = {}
        for subject, _, estimate in self._iter_subjects():
            slow_speed = estimate.median_speed * 2 ** (SPEED_DEVIATIONS[0] * estimate.speed_error_stops)
            speed_ranges[subject] = (float(slow_speed), estimate.median_speed)
        return speed_ranges

    def list_speed_changes(self, earlier_ranges: SpeedRanges) -> list[float]:
        """Returns the change of each speed in `speed_ranges` since `earlier_ranges`, in stops.

        A decrease is negative. The change is infinite for a kind of subject that `earlier_ranges` lacks.
        """
        return [
            math.log2(speed / earlier_ranges[subject][index]) if subject in earlier_ranges else math.inf
            for subject, speeds in self.speed_ranges.items()
            for index, speed in enumerate(speeds)
        ]

    def get_fraction_after_blur(self, shutter_s: float) -> float:
        """Returns the expected fraction of a typical image's score that remains after motion blur at `shutter_s`."""
        curves = load_blur_curves()
        return sum(
            weight * float(curves[subject].compute_retained_fractions(_list_speeds(estimate) * shutter_s).mean())
            for subject, weight, estimate in self._iter_subjects()
        )

    def predict_points(self, features: Sequence[float], long_side_px: int, times_s: Sequence[float]) -> np.ndarray:
        """Returns the predicted points for an image with the signal and noise `features`.

        The result has a row for each shutter time in `times_s`, and a column for each of `SPEED_DEVIATIONS`.
        """
        points = np.zeros((len(times_s), len(SPEED_DEVIATIONS)))
        for subject, weight, estimate in self._iter_subjects():
            if subject in CARRIERS:
                points += weight * predict_recognised_percent(subject, estimate, features, long_side_px, times_s)
                continue
            heights_px = estimate.heights * long_side_px
            curve = predict_detections(np.array(features), heights_px, long_side_px, is_car=subject == "car")
            fractions = curve.compute_retained_fractions(np.multiply.outer(times_s, _list_speeds(estimate)))
            points += weight * CALIBRATION_SLOPE * GOOD_LIGHTING_POINTS * fractions.mean(axis=-1)
        return points

    def predict_stationary_points(self, features: Sequence[float], long_side_px: int) -> float:
        """Returns the predicted AP50 points for an image with the signal and noise `features` and no motion blur."""
        return float(self.predict_points(features, long_side_px, [0])[0, 0])

    def get_position_weights(self) -> np.ndarray | None:
        """Returns the grid of how often the main kind of subject covers each part of the image, or None if unknown.

        Plates do not count. They are metered themselves, and are not lit like the ground that they pass.
        """
        candidates = [(weight, estimate) for subject, weight, estimate in self._iter_subjects() if subject != "plate"]
        if not candidates:
            return None
        _, estimate = max(candidates, key=lambda candidate: candidate[0])
        return estimate.position_weights

    def _iter_subjects(self) -> Iterator[tuple[Subject, float, SubjectEstimate]]:
        """Yields each analytic's kind of subject, its normalized weight, and the estimate for that subject."""
        total_weight = sum(self.analytic_weights.values())
        for analytic, weight in self.analytic_weights.items():
            subject = get_analytic_subject(analytic)
            yield subject, weight / total_weight, self.estimates[subject]


def predict_recognised_percent(
    subject: Subject,
    estimate: SubjectEstimate,
    features: Sequence[float],
    long_side_px: int,
    times_s: Sequence[float],
    lost_stops: float = 0.0,
) -> np.ndarray:
    """Returns the percentage of the plates or faces `subject` that is recognised in an image with `features`.

    The result has a row for each shutter time in `times_s`, and a column for each of `SPEED_DEVIATIONS`. It is a
    forecast if the shutter time is to be reduced by `lost_stops`.
    """
    frame_heights_px = estimate.heights * long_side_px
    stream_scale = float(np.clip(RECOGNISABLE_HEIGHTS_PX[subject] / np.median(frame_heights_px), 1, MAX_STREAM_SCALE))
    # Reducing a frame divides its noise by the scale.
    stream_features = scale_noise_features(features, stream_scale)
    level_stops = to_linear_stops(get_scene_level(features)) + estimate.luminance_stops
    heights_px = stream_scale * frame_heights_px
    curve = predict_recognitions(subject, stream_features, heights_px, level_stops[:, None], np.array(lost_stops))
    blurs_heights = np.multiply.outer(times_s, _list_speeds(estimate))
    # The last two axes index the levels and the subjects.
    return np.asarray(100 * curve.compute_retained_fractions(blurs_heights[:, :, None]).mean(axis=(-2, -1)))


def _list_speeds(estimate: SubjectEstimate) -> np.ndarray:
    """Returns speeds in heights per second: a row for each of `SPEED_DEVIATIONS`, and a column for each quantile."""
    return np.asarray(np.multiply.outer(2 ** (SPEED_DEVIATIONS * estimate.speed_error_stops), estimate.speeds))
