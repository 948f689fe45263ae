"""Labels one image under one simulated lighting and sensor, at several exposures, with and without motion blur."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from camtuner.core.archives import Arrays
from camtuner.core.controls.ids import NEUTRAL_ADJUSTMENT, ImageAdjustment
from camtuner.core.imaging.images import BgrImage
from camtuner.core.imaging.jpeg import decode_jpeg, encode_jpeg
from camtuner.core.imaging.response import sample_response
from estimators.analytics.base import Analytic
from estimators.analytics.scoring import score_detections
from estimators.quality.runtime import extract_features
from estimators.quality.views import create_views
from estimators.training.labelling.framing import create_random_view
from estimators.training.labelling.sources import SourceImage
from virtual_camera.imaging.motion import blur_subjects
from virtual_camera.imaging.sensor import Exposure, Sensor
from virtual_camera.imaging.weather import DAYLIGHT_EXPOSURE_S, Weather, sample_doorway_weather, sample_sensor_weather

SHARP_VARIANT_COUNT = 6
BLURRED_VARIANT_COUNT = 2
SUBJECT_SIZE_RANGE_PX = (70, 220)
"""Subject sizes that are typical of a security camera. Noise and smoothing affect a close-up much less."""
MIN_CLEAN_AP50 = 40
"""Minimum AP50 on the undegraded image. Below it, degradation changes little, so the image is uninformative."""
MIN_BLUR_HEIGHTS = 0.01
"""Minimum length of the motion blur, in subject heights."""
MAX_BLUR_HEIGHTS = 1.0
FRAMING_ATTEMPT_COUNT = 3


@dataclass(frozen=True)
class ExposureTask:
    """A worker task that produces one training scene for the exposure estimator."""

    source_image: SourceImage
    seed: tuple[int, ...]
    is_doorway: bool
    """Whether the lighting is backlight from a bright doorway, and not a random lighting condition."""

    def run(self, analytic: Analytic) -> Arrays:
        """Returns the features, motion blur and AP50 of each variant, or {} if no framing reaches `MIN_CLEAN_AP50`.

        A blurred variant gets the features of the sharp variant with the same exposure, since the daemon's frames may
        contain no moving subject.
        """

        def measure_ap50(image: BgrImage) -> float:
            """Runs the detector on `image`, and returns its average precision at IoU 0.5, in percent."""
            # Stricter IoU thresholds are not used: a blurred subject's box is imprecise, but still raises an alarm.
            detections = analytic.find(image).select_by_name(self.source_image.names)
            return score_detections([detections], [ground_truth]).ap50

        def capture_frame(image: BgrImage, exposure: Exposure, adjustment: ImageAdjustment) -> BgrImage:
            """Returns `image` as the simulated camera delivers it. The exposure is metered on the sharp scene."""
            metering = sensor.compute_metering(scene, weather, exposure)
            sensor_image = sensor.capture(image, weather, exposure, metering, np.random.default_rng(self.seed))
            return decode_jpeg(encode_jpeg(response.render(sensor_image, adjustment), jpeg_quality))

        assert self.source_image.ground_truth
        rng = np.random.default_rng(self.seed)
        original = self.source_image.read()
        for _ in range(FRAMING_ATTEMPT_COUNT):
            scene, ground_truth = create_random_view(
                original, self.source_image.ground_truth, rng, rng.uniform(*SUBJECT_SIZE_RANGE_PX)
            )
            clean_ap50 = measure_ap50(scene)
            if clean_ap50 >= MIN_CLEAN_AP50:
                break
        else:
            return {}

        if self.is_doorway:
            lighting = "doorway"
            weather = sample_doorway_weather(rng)
        else:
            lighting, weather = sample_sensor_weather(rng)
        sensor = Sensor.create_random(rng)
        response = sample_response(rng)
        jpeg_quality = int(rng.integers(40, 96))
        variants = [
            (exposure, _sample_brightening(sensor, scene, weather, exposure, rng))
            for exposure in _sample_exposures(weather, rng)
        ]
        sharp_frames = [capture_frame(scene, *variant) for variant in variants]
        ap50_values = list(map(measure_ap50, sharp_frames))

        blurred_indices = rng.choice(SHARP_VARIANT_COUNT, BLURRED_VARIANT_COUNT, replace=False).tolist()
        blurs_heights = MIN_BLUR_HEIGHTS * (MAX_BLUR_HEIGHTS / MIN_BLUR_HEIGHTS) ** rng.random(BLURRED_VARIANT_COUNT)
        for variant_index, blur_heights in zip(blurred_indices, blurs_heights, strict=True):
            blurred_scene = blur_subjects(scene, ground_truth.boxes, blur_heights)
            ap50_values.append(measure_ap50(capture_frame(blurred_scene, *variants[variant_index])))
        features = np.stack([extract_features(create_views(frame)) for frame in sharp_frames])
        return {
            "features": np.vstack([features, features[blurred_indices]]),
            "blur_heights": np.concatenate([np.zeros(SHARP_VARIANT_COUNT), blurs_heights]),
            "merit": np.array(ap50_values),
            "clean_merit": np.array(clean_ap50),
            "subjects": np.array(ground_truth.subject_count),
            "category": np.array(self.source_image.names[0]),
            "held_out": np.array(self.source_image.is_held_out),
            "light": np.array(lighting),
        }


def iter_exposure_tasks(
    images: Sequence[SourceImage], task_count: int, seed: int, *, is_doorway: bool
) -> Iterator[ExposureTask]:
    """Yields `task_count` tasks, each for a random one of `images`.

    Images with more subjects are sampled more often, since their scores are less noisy.
    """
    weights = np.sqrt([min(image.ground_truth.subject_count, 8) if image.ground_truth else 0 for image in images])
    for task_index in range(task_count):
        image_index = np.random.default_rng([7, seed, task_index]).choice(len(images), p=weights / weights.sum())
        yield ExposureTask(images[image_index], (8, seed, task_index), is_doorway)


def _sample_exposures(weather: Weather, rng: np.random.Generator) -> Iterator[Exposure]:
    """Yields random exposure settings for each sharp variant.

    In the dark they differ mostly in the shutter limit. In daylight that has no effect, so other controls vary more.
    """
    is_dark = weather.required_exposure_s > 30 * DAYLIGHT_EXPOSURE_S
    change_probability = 0.2 if is_dark else 0.5
    shutter_limits_s = np.geomspace(1 / 4, 1 / 120, SHARP_VARIANT_COUNT) * 2 ** rng.uniform(
        -0.5, 0.5, SHARP_VARIANT_COUNT
    )
    for shutter_limit_s in shutter_limits_s:
        random_levels = {name: int(rng.integers(10, 101)) for name in ("gain", "exposure", "denoise")}
        candidate_changes = random_levels | {"wdr": True, "defog": True}
        changes = {name: value for name, value in candidate_changes.items() if rng.random() < change_probability}
        yield Exposure(shutter_limit_s)._replace(**changes)  # type: ignore[arg-type]


def _sample_brightening(
    sensor: Sensor, scene: BgrImage, weather: Weather, exposure: Exposure, rng: np.random.Generator
) -> ImageAdjustment:
    """Returns a random brightening adjustment for half of the underexposed frames, and otherwise the neutral one.

    This reflects that an image that the sensor leaves dark is often brightened afterwards.
    """
    shutter_s, gain, iris = sensor.compute_metering(scene, weather, exposure)
    is_well_exposed = shutter_s * gain * iris > weather.required_exposure_s / 2
    if is_well_exposed or rng.random() < 0.5:
        return NEUTRAL_ADJUSTMENT
    return ImageAdjustment(int(rng.integers(55, 91)), int(rng.integers(50, 66)))
