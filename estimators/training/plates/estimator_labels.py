"""Labels the plate estimator's scenes: the rate of exact reads at several settings of the image controls.

The labelled plates are separate crops in the scene's light, since most frames of a real camera show no plate.
"""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from camtuner.core.archives import Arrays
from camtuner.core.controls.ids import NEUTRAL_ADJUSTMENT, ImageAdjustment
from camtuner.core.imaging.images import BgrImage
from camtuner.core.imaging.jpeg import decode_jpeg, encode_jpeg
from camtuner.core.imaging.response import count_levels
from camtuner.core.sampling import sample_log_uniform
from estimators.quality.runtime import extract_features
from estimators.quality.views import create_views
from estimators.training.baseline import score_by_exposure_rule
from estimators.training.signal.recognition import (
    RecognitionSubject,
    compose_crop,
    illuminate_sample,
    read_background,
    sample_camera,
)
from estimators.training.signal.scenes import SimulatedCamera
from virtual_camera.imaging.compositing import composite_subject
from virtual_camera.imaging.sensor import Exposure, Metering
from virtual_camera.imaging.weather import sample_weather

DAY_LIGHTINGS = ("clear", "fog", "backlight", "glare")
LIGHTINGS = (*DAY_LIGHTINGS, "night", "night", "night", "infrared", "infrared", "infrared")
"""Each scene has one of these at random, so a repeated name is more frequent."""
PLATE_HEIGHT_RANGE_PX = (11.0, 36.0)
VISIBLE_PLATE_PROBABILITY = 0.3


@dataclass(frozen=True)
class EstimatorSceneTask:
    """Renders one scene and `plate_count` plates at `variant_count` settings, of which the first is neutral."""

    background_path: Path
    seed: tuple[int, ...]
    variant_count: int
    plate_count: int

    def run(self, subject: RecognitionSubject) -> Arrays:
        """Returns each variant's `settings`, backbone `features`, `exposure_rule_scores` and `read_percents`."""
        rng = np.random.default_rng(self.seed)
        background = read_background(self.background_path, rng)
        lighting = str(rng.choice(LIGHTINGS))
        camera, metering = _sample_exposed_camera(background, lighting, rng)
        plate_radiances, texts = self._draw_plates(subject, camera, background, rng)
        radiance = camera.weather.compute_radiance(background)
        if rng.random() < VISIBLE_PLATE_PROBABILITY:
            centre_x, centre_y = rng.uniform(0.1, 0.9, 2) * radiance.shape[1::-1]
            composite_subject(radiance, plate_radiances[0], (centre_x, centre_y))
        exposure_factor = np.float32(2 ** metering.compute_exposure_stops(camera.weather))
        frame, *crops = (
            camera.sensor.capture_radiance(exposure_factor * image, camera.weather, camera.baseline, metering, rng)
            for image in (radiance, *plate_radiances)
        )
        settings = [NEUTRAL_ADJUSTMENT, *(_sample_adjustment(rng) for _ in range(self.variant_count - 1))]
        views = []
        read_percents = []
        for adjustment in settings:
            transform = camera.response.create_transform(count_levels(frame), adjustment)
            adjusted_frame, *adjusted_crops = (
                decode_jpeg(encode_jpeg(transform.apply(image), camera.jpeg_quality)) for image in (frame, *crops)
            )
            views.append(create_views(adjusted_frame))
            read_percents.append(100 * np.mean(subject.recognise_crops(adjusted_crops, texts)))
        return {
            "settings": np.array(settings),
            "features": np.stack([extract_features(variant_views) for variant_views in views]),
            "exposure_rule_scores": score_by_exposure_rule(np.stack(views)),
            "read_percents": np.array(read_percents, np.float32),
            "lighting": np.array(lighting),
            "background_name": np.array(self.background_path.name),
        }

    def _draw_plates(
        self, subject: RecognitionSubject, camera: SimulatedCamera, background: BgrImage, rng: np.random.Generator
    ) -> tuple[list[np.ndarray], list[str]]:
        """Returns the radiance of each plate's crop, in the light at a random position of the scene, and its text."""
        veils = camera.weather.compute_radiance(np.zeros_like(background))
        illuminations = (camera.weather.compute_radiance(np.full_like(background, 255)) - veils).mean(axis=2)
        radiances = []
        texts = []
        for _ in range(self.plate_count):
            row, column = (rng.uniform((0.3, 0.1), 0.9) * illuminations.shape).astype(int)
            illumination = float(illuminations[row, column])
            height_px = sample_log_uniform(*PLATE_HEIGHT_RANGE_PX, rng)
            sample = subject.draw_sample(rng, height_px, is_test=False)
            level = 2 ** subject.sample_level_stops(rng, is_infrared=camera.weather.is_infrared, is_test=True)
            blur_heights = 0.4 * subject.max_blur_heights * rng.random() ** 2 * np.array([1, rng.normal(0, 0.2)])
            plate_radiance = illuminate_sample(sample, level * illumination, camera)
            surround_level = illumination * sample_log_uniform(0.02, 0.3, rng)
            crop = compose_crop(plate_radiance, surround_level, height_px, blur_heights, rng.uniform(0.3, 0.8))
            radiances.append(crop + veils[row, column])
            texts.append(sample.identity)
        return radiances, texts


def _sample_exposed_camera(
    background: BgrImage, lighting: str, rng: np.random.Generator
) -> tuple[SimulatedCamera, Metering]:
    """Returns a random camera in `lighting`, and its metering. At night, a short limit may leave the scene dark."""
    exposure_range_s = (0.0005, 0.02) if lighting in DAY_LIGHTINGS else (0.03, 6.0)
    weather = replace(sample_weather(lighting, rng), required_exposure_s=sample_log_uniform(*exposure_range_s, rng))
    camera = replace(sample_camera(rng), weather=weather)
    exposure = Exposure(sample_log_uniform(1 / 1000, 1 / 15, rng), gain=int(rng.choice([100, 100, 60, 30])))
    return camera, camera.compute_metering(background, exposure)


def _sample_adjustment(rng: np.random.Generator) -> ImageAdjustment:
    """Returns random settings near to or far from the neutral ones, of which some controls are unchanged."""
    changes = rng.normal(0, rng.choice([15, 35]), 4) * (rng.random(4) < 0.7)
    return ImageAdjustment(*(50 + changes).clip(0, 100).astype(int).tolist())
