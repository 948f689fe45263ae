"""Fits a camera's `ResponseModel` to the frames before and after its latest writes, starting from a broad prior.

The fit compares distributions of grey levels, not pixels, so subjects may move between the frames. No image is stored.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Literal

import cv2
import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from camtuner.core.controls.ids import NEUTRAL_ADJUSTMENT, ImageAdjustment
from camtuner.core.imaging.images import BgrImage, Mask, to_grey
from camtuner.core.imaging.jpeg import decode_jpeg, encode_jpeg
from camtuner.core.imaging.measurements import measure_colourfulness
from camtuner.core.imaging.response import LEVELS, ResponseModel, to_signed_fraction
from camtuner.scene.previews import BLACK_LEVEL, WHITE_LEVEL, Frame, sample_pixels

Vector = NDArray[np.float64]

PRIOR = np.array(ResponseModel())
"""The parameters of the default `ResponseModel`, which are the mean of the prior."""
PRIOR_DEVIATION = np.array(
    ResponseModel(
        gamma_stops=0.4,
        gain_stops=0.5,
        offset_before_contrast=0.28,
        offset_after_contrast=0.28,
        contrast_stops=0.45,
        contrast_bend=0.25,
        pivot=0.08,
        pivot_follows_mean=0.4,
        colour_stops=0.5,
        colour_bend=0.3,
        sharpness_stops=0.6,
        sharpness_bend=0.3,
        sharpness_radius_px=0.0,
        colour_follows_tone=0.6,
        clips_after_contrast=0.6,
        curve_after_contrast=0.6,
    )
)
"""The prior's standard deviation of each parameter. A parameter with 0 is not fitted."""
BAND_COUNT = 16
"""The number of equal-sized groups into which an image's pixels are sorted by grey level."""
LEVEL_ERROR = 2 / 255
"""The error in grey level, on 0..1, that remains because `ResponseModel` only approximates a real camera."""
COLOUR_SHARPNESS_ERROR_STOPS = 0.3
"""The standard error of a measured change of colour or sharpness. Compression makes both imprecise."""
MIN_COLOURFULNESS = 2.0
"""The colourfulness at or below which a change of colour is not measured."""
MAX_OBSERVATION_COUNT = 8
MAX_ITERATION_COUNT = 25
MIN_COST_REDUCTION = 0.005
"""The optimizer stops after a step that reduces the cost by less than this."""
SAMPLE_COUNT = 60
MAX_COST_PER_WRITE = 30.0
"""The maximum acceptable cost for each write in a fit.

The cost is the sum of the squared residuals and the squared distance from the prior, both in standard deviations.
"""


@dataclass(frozen=True)
class WriteObservation:
    """The measured effect of one write on the image. The field names are keys of the stored calibration."""

    old: ImageAdjustment
    new: ImageAdjustment
    before: list[float]
    """The result of `measure_level_bands` under the `old` adjustment."""
    after: list[float]
    """The result of `measure_level_bands` under the `new` adjustment."""
    noise: list[float]
    """The standard deviation of each band's change, estimated from the variation between frames."""
    colour_stops: float | None = None
    """The measured change of colourfulness in excess of `tone_stops`, or None if it was not measurable."""
    sharpness_stops: float | None = None
    """The measured change of sharpness, or None if it was not measurable."""
    tone_stops: float = 0.0
    """The change of colourfulness that brightness and contrast alone would cause, if they acted on colour too."""
    strongest: list[float] | None = None
    """The bands at the peak of the write's effect, if auto-exposure then compensated for part of it."""

    def compute_residuals(self, response: ResponseModel) -> Vector:
        """Returns the errors of `response` in predicting this write's effect, in standard deviations.

        They cover grey levels, colour and sharpness. Grey levels are predicted from whichever of the old and new
        adjustments is closer to neutral.
        """
        # Levels that a strong adjustment has flattened or clipped cannot be recovered, so predict from the milder one.
        sides = [(self.old, np.array(self.before)), (self.new, np.array(self.after))]
        sides.sort(key=lambda side: math.dist(side[0][:2], NEUTRAL_ADJUSTMENT[:2]))
        mild_adjustment, source_bands = sides[0]
        strong_adjustment, observed_bands = sides[1]
        band_fractions = np.full(BAND_COUNT, 1 / BAND_COUNT)
        predicted_bands = response.map_levels(source_bands, band_fractions, strong_adjustment, mild_adjustment)
        is_above_black = source_bands > BLACK_LEVEL / 255 + LEVEL_ERROR
        is_below_white = source_bands < WHITE_LEVEL / 255 - LEVEL_ERROR
        band_residuals = (predicted_bands - observed_bands) / np.hypot(LEVEL_ERROR, self.noise)
        residuals = list(band_residuals[is_above_black & is_below_white])
        if self.colour_stops is not None:
            unapplied_tone_stops = (1 - response.colour_follows_tone) * self.tone_stops
            predicted_stops = _predict_change_stops(response, "colour", self.old, self.new) - unapplied_tone_stops
            residuals.append((predicted_stops - self.colour_stops) / COLOUR_SHARPNESS_ERROR_STOPS)
        if self.sharpness_stops is not None:
            predicted_stops = _predict_change_stops(response, "sharpness", self.old, self.new)
            residuals.append((predicted_stops - self.sharpness_stops) / COLOUR_SHARPNESS_ERROR_STOPS)
        return np.array(residuals)


class Calibration(BaseModel):
    """The stored response model of one camera, and the writes that it was fitted to."""

    model_config = ConfigDict(frozen=True)

    version: Literal[1, 2] = 2
    response: ResponseModel = ResponseModel()
    observations: tuple[WriteObservation, ...] = ()
    settled_s: float | None = None
    """Seconds from a write until it is visible and auto-exposure has settled. None until that is measured."""

    @classmethod
    def from_json(cls, data: bytes) -> "Calibration":
        """Parses a stored calibration. For version 1, it keeps the observations but discards the fitted response.

        Version 1 may have been fitted to frames that did not show a write yet, so a new write must confirm it.
        """
        stored = cls.model_validate_json(data)
        return stored if stored.version == 2 else cls(observations=stored.observations)

    @property
    def is_uncalibrated(self) -> bool:
        """Whether `response` is still the prior, because no write has been fitted."""
        return self.response == ResponseModel()

    def sample_plausible_responses(self) -> list[list[ResponseModel]]:
        """Returns samples of the responses that are consistent with the observed writes.

        The first list is for the settled image. If auto-exposure compensated for any write, a second list is for the
        image before that compensation.
        """
        settled_observations = [] if self.is_uncalibrated else list(self.observations)
        peak_observations = [
            replace(observation, after=observation.strongest or observation.after)
            for observation in settled_observations
        ]
        observation_lists = [settled_observations]
        if peak_observations != settled_observations:
            observation_lists.append(peak_observations)
        return [_fit_response(observations).sample_responses() for observations in observation_lists]

    def with_observed_write(
        self, before: Sequence[Frame], after: Sequence[Frame], strongest: Frame | None = None
    ) -> "Calibration":
        """Returns a calibration that is refitted to include the write between the frames `before` and `after`.

        `strongest` is the frame at the peak of the write's effect. Returns `self` if no response explains the frames,
        as when the lighting changed between them.
        """
        mask = after[0].mask
        old_bands = np.array([measure_level_bands(frame.image, mask) for frame in before])
        new_bands = np.array([measure_level_bands(frame.image, mask) for frame in after])
        noise = np.sqrt(old_bands.var(0) + new_bands.var(0))
        observation = WriteObservation(
            old=before[0].adjustment,
            new=after[0].adjustment,
            before=old_bands.mean(0).tolist(),
            after=new_bands.mean(0).tolist(),
            noise=noise.tolist(),
        )
        peak_bands = np.array(measure_level_bands(strongest.image, mask) if strongest else observation.after)
        if np.abs(peak_bands - observation.after).mean() > LEVEL_ERROR + 2 * noise.mean():
            observation = replace(observation, strongest=peak_bands.tolist())
        single_write_fit = _fit_response([observation])
        if single_write_fit.cost > MAX_COST_PER_WRITE:
            return self

        sharpness_stops = _measure_sharpness_change(single_write_fit.response, before[-1], after[0])
        observation = replace(observation, sharpness_stops=sharpness_stops)
        without_colour_change = observation.new._replace(colour=observation.old.colour)
        toned_image = single_write_fit.response.render(before[-1].image, without_colour_change, observation.old)
        old_colour, toned_colour, new_colour = (
            _measure_masked_colourfulness(image, mask) for image in (before[-1].image, toned_image, after[0].image)
        )
        if min(old_colour, toned_colour, new_colour) > MIN_COLOURFULNESS:
            observation = replace(
                observation,
                colour_stops=math.log2(new_colour / toned_colour),
                tone_stops=math.log2(toned_colour / old_colour),
            )

        # Drop the oldest observations until the remaining ones are consistent with the new one.
        observations = (*self.observations, observation)[-MAX_OBSERVATION_COUNT:]
        fit = _fit_response(observations)
        while fit.cost > MAX_COST_PER_WRITE * len(observations) and len(observations) > 1:
            observations = observations[1:]
            fit = _fit_response(observations)
        return self.model_copy(update={"response": fit.response, "observations": observations})


@dataclass(frozen=True)
class _Fit:
    """A Gaussian approximation of the posterior over the response's parameters."""

    point: Vector
    """The most probable parameters, as offsets from `PRIOR` in units of `PRIOR_DEVIATION`."""
    precision: Vector
    """The inverse of the covariance matrix of `point`."""
    cost: float

    @property
    def response(self) -> ResponseModel:
        """The `ResponseModel` (how the camera's controls change the image) with this fit's most probable parameters."""
        return _create_response(self.point)

    def sample_responses(self) -> list[ResponseModel]:
        """Returns up to `SAMPLE_COUNT` camera response models drawn from the posterior with a fixed seed.

        Those whose brightness control darkens are dropped, unless all of them do.
        """
        # The seed is fixed, so that repeating a constraint check cannot turn a rejection into an approval.
        draws = np.random.default_rng(0).standard_normal((SAMPLE_COUNT, len(PRIOR)))
        covariance_factor = np.linalg.cholesky(np.linalg.inv(self.precision))
        responses = [_create_response(self.point + covariance_factor @ draw) for draw in draws]
        # The symmetric prior allows a brightness control that darkens. Keep those only if no sample brightens.
        return list(filter(_is_brightening, responses)) or responses


def _is_brightening(response: ResponseModel) -> bool:
    """Returns whether brightness at 100% darkens no grey level by `LEVEL_ERROR` or more."""
    uniform_fractions = np.full(len(LEVELS), 1 / len(LEVELS))
    mapped_levels = response.map_levels(LEVELS, uniform_fractions, ImageAdjustment(brightness=100), NEUTRAL_ADJUSTMENT)
    return bool((mapped_levels > LEVELS - LEVEL_ERROR).all())


def _create_response(point: Vector) -> ResponseModel:
    """Returns the response whose parameters are offset from `PRIOR` by `point` standard deviations."""
    return ResponseModel(*(PRIOR + PRIOR_DEVIATION * point).tolist())


def _fit_response(observations: Sequence[WriteObservation]) -> _Fit:
    """Fits the camera response model to the observed writes and the prior, and returns the `_Fit` (parameters,
    precision and cost).

    If the first fit is poor, it tries a second starting point and returns the better one.
    """
    fit = _minimize_cost(observations, np.zeros(len(PRIOR)))
    if fit.cost < MAX_COST_PER_WRITE / 4 * max(len(observations), 1):
        return fit
    # No response near the prior explains clipping at a level between black and white, so try a second starting point,
    # at which brightness acts after contrast.
    brightness_last = np.array(ResponseModel(0, 0.3, 0, 0.25, clips_after_contrast=0.9, curve_after_contrast=0.9))
    second_start = np.divide(brightness_last - PRIOR, PRIOR_DEVIATION, np.zeros(len(PRIOR)), where=PRIOR_DEVIATION > 0)
    return min(fit, _minimize_cost(observations, second_start), key=lambda candidate: candidate.cost)


def _minimize_cost(observations: Sequence[WriteObservation], point: Vector) -> _Fit:
    """Minimizes the squared residuals of the camera response model on `observations` and the prior, by
    Levenberg-Marquardt steps from `point`. Returns the `_Fit` with the parameters, precision matrix and cost.

    SciPy's implementation would add 25 MB to the daemon, which would then exceed 200 MB with RTSP or ONVIF.
    """

    def compute_residuals(point: Vector) -> Vector:
        """Returns the least-squares residual vector at the parameters `point`: its offsets from the prior, followed by
        the prediction errors of each observed write.
        """
        write_residuals = [observation.compute_residuals(_create_response(point)) for observation in observations]
        return np.concatenate([point, *write_residuals])

    identity = np.eye(len(PRIOR))
    damping = 1.0
    residuals = compute_residuals(point)
    for _ in range(MAX_ITERATION_COUNT):
        jacobian = np.array([(compute_residuals(point + 1e-4 * axis) - residuals) / 1e-4 for axis in identity])
        step = np.linalg.solve(jacobian @ jacobian.T + damping * identity, jacobian @ residuals)
        candidate = (point - step).clip(-3, 3)
        candidate_residuals = compute_residuals(candidate)
        cost_reduction = residuals @ residuals - candidate_residuals @ candidate_residuals
        if cost_reduction > 0:
            point = candidate
            residuals = candidate_residuals
            damping /= 4
            if cost_reduction < MIN_COST_REDUCTION:
                break
        else:
            damping *= 10
    return _Fit(point, jacobian @ jacobian.T, float(residuals @ residuals))


def _predict_change_stops(response: ResponseModel, control: str, old: ImageAdjustment, new: ImageAdjustment) -> float:
    """Returns the predicted effect, in stops, of moving `control` ("colour" or "sharpness") from `old` to `new`."""
    start = to_signed_fraction(getattr(old, control))
    end = to_signed_fraction(getattr(new, control))
    stops = getattr(response, f"{control}_stops")
    bend = getattr(response, f"{control}_bend")
    return float(stops * (end - start) + bend * (end**2 - start**2))


def _measure_sharpness_change(response: ResponseModel, before: Frame, after: Frame) -> float | None:
    """Returns the observed change of sharpness in stops, or None if the expected change is too small to measure.

    The expected change is scaled by how the detail in `after` compares with previews with and without that change.
    """
    without_sharpness_change = after.adjustment._replace(sharpness=before.adjustment.sharpness)
    previews = (
        decode_jpeg(encode_jpeg(response.render(before.image, adjustment, before.adjustment)))
        for adjustment in (without_sharpness_change, after.adjustment)
    )
    unchanged_detail, expected_detail, actual_detail = (
        np.log(_measure_detail(image, after.mask) + 0.5) for image in chain(previews, [after.image])
    )
    if abs(expected_detail - unchanged_detail) < 0.1:
        return None
    effect_ratio = np.clip((actual_detail - unchanged_detail) / (expected_detail - unchanged_detail), 0, 2)
    return float(effect_ratio * _predict_change_stops(response, "sharpness", before.adjustment, after.adjustment))


def measure_level_bands(image: BgrImage, mask: Mask | None) -> list[float]:
    """Sorts the pixels in `mask` by grey level, and returns the mean level (0..1) of each sixteenth, darkest first."""
    sorted_levels = np.sort(sample_pixels(to_grey(image), mask), kind="stable")
    return [band.mean() / 255 for band in np.array_split(sorted_levels, BAND_COUNT)]


def _measure_masked_colourfulness(image: BgrImage, mask: Mask | None) -> float:
    """Returns the colourfulness of a subsample of the pixels of `image` where `mask` is true, or of the whole image for
    None.
    """
    return measure_colourfulness(sample_pixels(image, mask))


def _measure_detail(image: BgrImage, mask: Mask | None) -> float:
    """Returns the mean absolute Laplacian of the grey levels in `mask`."""
    laplacian = cv2.Laplacian(to_grey(image), cv2.CV_16S)
    return float(np.abs(sample_pixels(laplacian, mask)).mean())
