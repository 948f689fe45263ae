"""Simulates sites at several shutter limits, and labels which subjects are recognised at each limit.

A site is a background, a light and a camera. The kind of subject is given by a `RecognitionSubject`.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Protocol

import cv2
import numpy as np

from camtuner.core.archives import Arrays
from camtuner.core.controls.ids import NEUTRAL_ADJUSTMENT
from camtuner.core.errors import InvalidInputError
from camtuner.core.imaging.images import LUMA_WEIGHTS, BgrImage, resize_image
from camtuner.core.sampling import sample_log_uniform
from estimators.quality.signal import TileSignal, select_static_tiles
from estimators.quality.signal_features import Features, summarize_quality
from estimators.training.signal.scenes import SimulatedCamera
from virtual_camera.imaging.compositing import composite_subject
from virtual_camera.imaging.sensor import Exposure, Metering
from virtual_camera.imaging.weather import sample_weather

FRAME_WIDTH_RANGE_PX = (640, 1280)
BACKGROUND_CROP_SIZE_PX = (512, 288)
"""The width and height of the part of a frame on which features are measured."""
LIGHT_PROBABILITIES = {"night": 0.45, "infrared": 0.43, "clear": 0.12}
NIGHT_EXPOSURE_RANGE_S = (0.03, 30.0)
"""The range of the shutter time that a night scene requires without gain."""
DAY_EXPOSURE_RANGE_S = (0.001, 0.03)
TRAINING_LIMIT_COUNT = 7
MIN_SHUTTER_S = 1 / 2500
MAX_UNDEREXPOSURE_STOPS = 9.0
"""A training site has no shorter limit after one that is underexposed by this much, since its frames are black."""
TEST_LIMITS_S = tuple(1 / denominator for denominator in (4, 8, 15, 30, 60, 120, 250, 500, 1000, 2000))
TEST_SPREAD_STOPS = 0.4
"""The standard deviation of the speed, and of the level, among the subjects of one test site."""
CROP_MARGIN = 0.12
"""The margin around a subject in its crop, on each side, as a fraction of the subject's height."""


class SubjectSample(NamedTuple):
    """One subject, before any degradation."""

    radiance: np.ndarray
    """A rectangle of linear float32 BGR, in which the reference level (a plate's white ground; skin) is 1."""
    identity: str
    """The correct result of recognition: a plate's text, or the key of a person's reference image."""


class RecognitionSubject(Protocol):
    """A kind of subject and its recogniser. It is sent to worker processes, so it must load its model lazily."""

    @property
    def name(self) -> str:
        """The stem of the model file: "plate" or "face"."""

    @property
    def height_range_px(self) -> tuple[float, float]:
        """The range of the subjects' heights."""

    @property
    def max_blur_heights(self) -> float:
        """A blur at which almost no subject is recognised. Most training blurs are shorter."""

    @property
    def speed_range(self) -> tuple[float, float]:
        """The range of the test sites' median speeds, in heights per second."""

    def sample_level_stops(self, rng: np.random.Generator, *, is_infrared: bool, is_test: bool) -> float:
        """Returns log2 of a random subject's linear level when the scene is correctly exposed, where 0 is clipping.

        A test level should be plausible. Training levels should cover a wider range.
        """

    def draw_sample(self, rng: np.random.Generator, height_px: float, *, is_test: bool) -> SubjectSample:
        """Returns a random subject whose height is `height_px`. With `is_test`, its identity is a held-out one."""

    def recognise_crops(self, crops: Sequence[BgrImage], identities: Sequence[str]) -> Sequence[bool]:
        """Returns whether each of `crops`, a degraded sample with `CROP_MARGIN` around it, yields its identity."""


@dataclass(frozen=True)
class SiteTask:
    """Labels one simulated site.

    A training site has random limits, and unrelated subjects whose blur is the same at each limit. A test site has
    `TEST_LIMITS_S`, and subjects of one height and of similar speed and level, whose blur follows the shutter time.
    """

    background_path: Path
    seed: tuple[int, ...]
    is_test: bool
    subject_count: int = 24

    def run(self, subject: RecognitionSubject) -> Arrays:
        """Returns the site's labels.

        `features`, `shutter_times_s` and `exposure_stops` have a row for each limit. `heights_px` and `level_stops`
        (at `exposure_stops` 0) have an element for each subject. `blurs_heights` and `is_recognised` have both axes.
        """
        rng = np.random.default_rng(self.seed)
        background = read_background(self.background_path, rng)
        camera = sample_camera(rng)
        meterings = self._list_meterings(camera, background, rng)
        shutter_times_s = np.array([metering.shutter_s for metering in meterings])
        heights_px, level_stops, blurs_heights = self._sample_subjects(subject, camera, shutter_times_s, rng)
        radiance = camera.weather.compute_radiance(background)
        lens_blur_px = rng.uniform(0.3, 0.8)
        is_recognised = []
        for height_px, stops, subject_blurs_heights in zip(heights_px, level_stops, blurs_heights.T, strict=True):
            sample = subject.draw_sample(rng, height_px, is_test=self.is_test)
            subject_radiance = illuminate_sample(sample, 2**stops, camera)
            surround_level = float(radiance.mean()) * 2 ** rng.uniform(-3, 1)
            angle = rng.normal(0, 0.2) if rng.random() < 0.85 else rng.uniform(0, math.pi)
            direction = np.array([math.cos(angle), math.sin(angle)])
            radiance_by_blur = {
                blur: compose_crop(subject_radiance, surround_level, height_px, blur * direction, lens_blur_px)
                for blur in set(subject_blurs_heights)
            }
            crops = [
                camera.capture_radiance(radiance_by_blur[blur], metering, rng)
                for blur, metering in zip(subject_blurs_heights, meterings, strict=True)
            ]
            is_recognised.append(subject.recognise_crops(crops, [sample.identity] * len(crops)))
        return {
            "features": np.array([_measure_features(camera, radiance, metering, rng) for metering in meterings]),
            "shutter_times_s": shutter_times_s,
            "exposure_stops": np.array([metering.compute_exposure_stops(camera.weather) for metering in meterings]),
            "heights_px": heights_px,
            "level_stops": level_stops,
            "blurs_heights": blurs_heights,
            "is_recognised": np.array(is_recognised, bool).T,
            "is_infrared": np.array(camera.weather.is_infrared),
        }

    def _list_meterings(
        self, camera: SimulatedCamera, background: BgrImage, rng: np.random.Generator
    ) -> list[Metering]:
        """Returns auto-exposure's result at each of the site's shutter limits, from the longest to the shortest."""
        if self.is_test:
            return [camera.compute_metering(background, Exposure(limit_s)) for limit_s in TEST_LIMITS_S]
        meterings: list[Metering] = []
        limit_s = sample_log_uniform(1 / 60, 1 / 3, rng)
        while len(meterings) < TRAINING_LIMIT_COUNT and limit_s >= MIN_SHUTTER_S:
            metering = camera.compute_metering(background, Exposure(limit_s))
            meterings.append(metering)
            if metering.compute_exposure_stops(camera.weather) < -MAX_UNDEREXPOSURE_STOPS:
                break
            limit_s = metering.shutter_s / 2 ** rng.uniform(0.4, 2.2)
        return meterings

    def _sample_subjects(
        self,
        subject: RecognitionSubject,
        camera: SimulatedCamera,
        shutter_times_s: np.ndarray,
        rng: np.random.Generator,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Returns each subject's height in pixels and level in stops, and its blur in heights at each shutter time."""
        count = self.subject_count
        is_infrared = camera.weather.is_infrared
        heights_px = np.array([sample_log_uniform(*subject.height_range_px, rng) for _ in range(count)])
        level_stops = np.array(
            [subject.sample_level_stops(rng, is_infrared=is_infrared, is_test=self.is_test) for _ in range(count)]
        )
        if self.is_test:
            speeds = sample_log_uniform(*subject.speed_range, rng) * 2 ** rng.normal(0, TEST_SPREAD_STOPS, count)
            level_stops = rng.normal(level_stops[0], TEST_SPREAD_STOPS, count)
            # Beyond this limit the result is the same, and the blur kernel would be larger than the crop.
            blurs_heights = np.minimum(np.outer(shutter_times_s, speeds), 4 * subject.max_blur_heights)
            return np.full(count, heights_px[:2].max()), level_stops, blurs_heights
        blur_scales = np.where(rng.random(count) < 0.07, 3, 1)
        blurs_heights = subject.max_blur_heights * blur_scales * rng.random(count) ** 1.7
        return heights_px, level_stops, np.tile(blurs_heights, (len(shutter_times_s), 1))


def read_background(path: Path, rng: np.random.Generator) -> BgrImage:
    """Returns a random crop of the image at `path`, at a random frame size, and sometimes with little contrast."""
    image = cv2.imread(str(path))
    if image is None:
        raise InvalidInputError(f"Cannot read the background {path}. Remove it, and repeat the command.")
    crop_width, crop_height = BACKGROUND_CROP_SIZE_PX
    height, width = image.shape[:2]
    scale = max(sample_log_uniform(*FRAME_WIDTH_RANGE_PX, rng) / width, crop_height / height)
    frame = resize_image(np.asarray(image, np.uint8), math.ceil(scale * width), math.ceil(scale * height))
    top = rng.integers(frame.shape[0] - crop_height + 1)
    left = rng.integers(frame.shape[1] - crop_width + 1)
    crop = frame[top : top + crop_height, left : left + crop_width]
    contrast = rng.uniform(0.15, 1) if rng.random() < 0.35 else 1.0  # A road has less texture than a photograph.
    return np.asarray(cv2.convertScaleAbs(crop, alpha=contrast, beta=(1 - contrast) * rng.uniform(70, 130)), np.uint8)


def sample_camera(rng: np.random.Generator) -> SimulatedCamera:
    """Returns a random camera with neutral tone controls, in light from day to very deep night."""
    camera = SimulatedCamera.create_random(rng)
    light = str(rng.choice(list(LIGHT_PROBABILITIES), p=list(LIGHT_PROBABILITIES.values())))
    exposure_range_s = DAY_EXPOSURE_RANGE_S if light == "clear" else NIGHT_EXPOSURE_RANGE_S
    weather = replace(sample_weather(light, rng), required_exposure_s=sample_log_uniform(*exposure_range_s, rng))
    sensor = replace(camera.sensor, max_gain_stops=rng.uniform(4, 8), ignored_controls=())
    if rng.random() < 0.3:
        sensor = replace(sensor, smoothing=0.0, gain_smoothing_px=0.0, temporal_frame_count=1.0)
    return replace(
        camera,
        weather=weather,
        sensor=sensor,
        baseline=Exposure(denoise=camera.baseline.denoise),
        adjustment=NEUTRAL_ADJUSTMENT._replace(sharpness=camera.adjustment.sharpness),
    )


def illuminate_sample(sample: SubjectSample, level: float, camera: SimulatedCamera) -> np.ndarray:
    """Returns the radiance of `sample` at the reference `level`, in the colour of the light at `camera`."""
    colour_cast = np.array(camera.weather.colour_cast)
    colour_matrix = np.diag(colour_cast / (colour_cast @ LUMA_WEIGHTS))
    if camera.weather.is_infrared:
        colour_matrix = np.tile(LUMA_WEIGHTS, (3, 1))
    return np.asarray(cv2.transform(sample.radiance, level * colour_matrix))


def compose_crop(
    subject_radiance: np.ndarray, surround_level: float, height_px: float, blur_heights: np.ndarray, lens_blur_px: float
) -> np.ndarray:
    """Returns the radiance of a crop: the subject on a uniform surround, blurred by `blur_heights` in x and y."""
    margin_px = round(CROP_MARGIN * height_px)
    height, width = (side + 2 * margin_px for side in subject_radiance.shape[:2])
    crop = np.full((height, width, 3), surround_level, np.float32)
    blur_x_px, blur_y_px = (height_px * blur_heights).tolist()
    composite_subject(crop, subject_radiance, (width / 2, height / 2), (blur_x_px, blur_y_px), lens_blur_px)
    return crop


def _measure_features(
    camera: SimulatedCamera, radiance: np.ndarray, metering: Metering, rng: np.random.Generator
) -> Features:
    """Returns the quality features of two frames of the background's `radiance`."""
    signal = TileSignal.measure([camera.capture_radiance(radiance, metering, rng) for _ in range(2)])
    return summarize_quality(signal, select_static_tiles([signal]), np.ones(signal.shape, np.float32))
