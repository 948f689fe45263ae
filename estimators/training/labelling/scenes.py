"""Generates scenes: sets of images that share a simulated lighting condition, camera and list of settings."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from camtuner.core.controls.ids import NEUTRAL_ADJUSTMENT, ImageAdjustment
from camtuner.core.imaging.images import BgrImage, to_grey
from camtuner.core.imaging.jpeg import decode_jpeg, encode_jpeg
from camtuner.core.imaging.response import ResponseModel, sample_response
from estimators.training.labelling.framing import MIN_DETECTABLE_SIZE_PX
from estimators.training.labelling.sources import ImageSource, SourceImage
from virtual_camera.imaging.weather import NIGHT_LEVEL, WEATHER_PROBABILITIES, Weather, sample_weather

TRAINING_VARIANT_COUNT = 8
"""Number of variants of each training image. At equal cost, more images improve a model more than more variants do."""
TEST_VARIANT_COUNT = 16
"""Number of variants of each test image."""
TEST_IMAGE_COUNT = 24
"""Number of images in a test scene. It is large, since one image's AP50 jumps by several points at any small change."""


@dataclass(frozen=True)
class CaptureConditions:
    """The simulated lighting and camera of one scene, and the settings at which its images are rendered."""

    weather: Weather
    blur_px: float
    """Standard deviation of the Gaussian blur, or 0 for none."""
    response: ResponseModel
    jpeg_quality: int
    settings: tuple[ImageAdjustment, ...]
    """The settings of each variant. The first is neutral."""

    def render_variants(self, image: BgrImage, rng: np.random.Generator) -> list[BgrImage]:
        """Applies the blur and the weather to `image`, and returns a JPEG-compressed rendering at each setting."""
        if self.blur_px:
            image = np.asarray(cv2.GaussianBlur(image, (0, 0), self.blur_px), np.uint8)
        sensor_image = self.weather.apply(image, rng)
        return [
            decode_jpeg(encode_jpeg(self.response.render(sensor_image, adjustment), self.jpeg_quality))
            for adjustment in self.settings
        ]


@dataclass(frozen=True)
class LabelledScene:
    """Labelled images from one source, and the conditions under which their variants are rendered."""

    is_test: bool
    number: int
    source: ImageSource
    images: list[SourceImage]
    lighting: str
    """The name of the lighting condition."""
    conditions: CaptureConditions
    should_reframe: bool
    """Whether each image is randomly zoomed, mirrored and cropped before it is rendered."""


class SceneGenerator:
    """Generates training and test scenes deterministically: the same sources and number give the same scene."""

    def __init__(self, sources: Sequence[ImageSource], has_face_crops: bool) -> None:
        """`has_face_crops` means that each image is a crop of one face, which must not be cropped further."""
        self._has_face_crops = has_face_crops
        self._training_images = [
            (source, image) for source in sources for image in source.images if not image.is_held_out
        ]
        self._training_probabilities = _compute_sampling_probabilities([image for _, image in self._training_images])
        self._test_sources: list[tuple[ImageSource, list[SourceImage]]] = []
        for source in sources:
            held_out_images = [image for image in source.images if image.is_held_out]
            if held_out_images:
                self._test_sources.append((source, held_out_images))
        self.can_train = bool(self._training_images)
        self.can_test = bool(self._test_sources)

    def create_training_scene(self, number: int) -> LabelledScene:
        """Returns training scene `number`, which is one random training image under a random lighting condition."""
        rng = np.random.default_rng([0, number])
        image_index = rng.choice(len(self._training_images), p=self._training_probabilities)
        source, image = self._training_images[image_index]
        lighting = str(rng.choice(list(WEATHER_PROBABILITIES), p=list(WEATHER_PROBABILITIES.values())))
        should_reframe = not self._has_face_crops and (not source.is_fixed_view or rng.random() < 0.5)
        lighting, conditions = _sample_conditions([image], lighting, TRAINING_VARIANT_COUNT, rng)
        return LabelledScene(False, number, source, [image], lighting, conditions, should_reframe)

    def create_test_scene(self, number: int) -> LabelledScene:
        """Returns test scene `number`. Consecutive numbers cycle through the sources, then the lighting conditions."""
        rng = np.random.default_rng([1, number])
        cycle_index, source_index = divmod(number, len(self._test_sources))
        source, held_out_images = self._test_sources[source_index]
        image_count = min(TEST_IMAGE_COUNT, len(held_out_images))
        probabilities = _compute_sampling_probabilities(held_out_images)
        image_indices = rng.choice(len(held_out_images), image_count, replace=False, p=probabilities)
        images = [held_out_images[index] for index in image_indices]
        lighting = list(WEATHER_PROBABILITIES)[cycle_index % len(WEATHER_PROBABILITIES)]
        should_reframe = not self._has_face_crops and not source.is_fixed_view
        lighting, conditions = _sample_conditions(images, lighting, TEST_VARIANT_COUNT, rng)
        return LabelledScene(True, number, source, images, lighting, conditions, should_reframe)


def _compute_sampling_probabilities(images: Sequence[SourceImage]) -> np.ndarray:
    """Returns the probability of sampling each labelled image, which grows with its number of detectable subjects."""
    # A single subject is detected at nearly any setting, and a tiny one at none, so neither is informative.
    subject_counts = []
    for image in images:
        if image.ground_truth:
            subject_sizes_px = image.ground_truth.boxes[~image.ground_truth.is_ignored, 2:].max(1)
            subject_counts.append((subject_sizes_px > MIN_DETECTABLE_SIZE_PX).sum())
    weights = np.sqrt([min(subject_count, 8) + 0.05 for subject_count in subject_counts])
    return np.asarray(weights / weights.sum())


def _sample_conditions(
    images: Sequence[SourceImage], lighting: str, variant_count: int, rng: np.random.Generator
) -> tuple[str, CaptureConditions]:
    """Returns the name of the lighting condition that is used, and random capture conditions for `images`.

    The name is `lighting`, or "real night" if the images are already dark.
    """
    thumbnails = [image.thumbnail for image in images[:4]]
    if lighting != "infrared" and np.mean([image.thumbnail for image in images]) < NIGHT_LEVEL:
        # The images are dark enough already, so only sensor noise and a colour cast are added.
        weather = sample_weather("night" if rng.random() < 0.5 else "clear", rng)
        weather = replace(weather, exposure_stops=rng.normal(0, 0.5))
        lighting = "real night"
    else:
        weather = sample_weather(lighting, rng)
    blur_px = rng.uniform(0.5, 1.4) if rng.random() < 0.2 else 0.0
    response = sample_response(rng)
    sensor_image = np.vstack([weather.apply(thumbnail, rng) for thumbnail in thumbnails])
    settings = _sample_settings(sensor_image, response, variant_count, rng)
    jpeg_quality = int(rng.integers(30, 96))
    return lighting, CaptureConditions(weather, blur_px, response, jpeg_quality, settings)


def _sample_settings(
    sensor_image: BgrImage, response: ResponseModel, variant_count: int, rng: np.random.Generator
) -> tuple[ImageAdjustment, ...]:
    """Returns `variant_count` settings, starting with the neutral ones.

    A quarter are random. The rest favour settings that expose `sensor_image` well, since the tuner chooses among those.
    """
    candidates = [ImageAdjustment(*row) for row in rng.integers(-8, 109, (80, 4)).clip(0, 100).tolist()]

    def compute_exposure_weight(settings: ImageAdjustment) -> float:
        """Returns a sampling weight that favours high contrast, a mean near 115 grey levels and little clipping."""
        levels = to_grey(response.render(sensor_image, settings))
        clipped_fraction = np.mean((levels < 3) | (levels > 252))
        contrast_weight = min(levels.std(), 50) ** 2
        mean_penalty = ((levels.mean() - 115) / 90) ** 2
        return float(contrast_weight * np.exp(-mean_penalty - 5 * clipped_fraction)) + 1e-9

    random_count = variant_count // 4
    random_settings = candidates[:random_count]
    other_candidates = candidates[random_count:]
    weights = np.array([compute_exposure_weight(settings) for settings in other_candidates])
    weighted_count = variant_count - 1 - len(random_settings)
    indices = rng.choice(len(other_candidates), weighted_count, replace=False, p=weights / weights.sum())
    return (NEUTRAL_ADJUSTMENT, *random_settings, *(other_candidates[index] for index in indices))
